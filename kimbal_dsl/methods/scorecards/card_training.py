"""From a table to a card in logits: select columns, add rules, merge bins into lines, and refit."""

from dataclasses import dataclass, replace

import numpy as np

from kimbal_dsl.methods.scorecards.additive import AdditiveFit, AdditiveTerm, Outcomes
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.evidence import ShapePrior
from kimbal_dsl.methods.scorecards.histograms import histogram
from kimbal_dsl.methods.scorecards.interactions import with_best_rule
from kimbal_dsl.methods.scorecards.merging import best_partition, simplest_shape, with_jump
from kimbal_dsl.methods.scorecards.selection import ColumnSelector
from kimbal_dsl.methods.scorecards.split_search import match_rule
from kimbal_dsl.methods.scorecards.subsampling import informative_sample
from kimbal_dsl.table import Table

# What a line must gain on the shrunk scores, in nats: a number's, and a group of categories'.
_BIN_GAIN = 0.05
_GROUP_GAIN = 0.75
# Each digit of a cut costs this many nats, or if it is more, this share of what merging the column loses.
_DIGIT_COST = 0.1
_DIGIT_COST_SHARE = 0.04
# A digit more than the column's cuts usually have, as in 0.798, costs this many times as much.
_ODD_DIGIT_FACTOR = 5
# A cut that a rule also makes counts as so many digits fewer.
_SHARED_CUT_DIGITS = 2
# Added to the prior standard deviation of a step between lines, in logits, to keep that prior proper.
_MIN_STEP_SCALE = 0.02


@dataclass(frozen=True)
class CardSize:
    """The most columns, bins of a column, rules, and lines in all."""

    columns: int
    bins: int
    rules: int
    lines: int


def fit_lines(table: BinnedTable, size: CardSize) -> AdditiveFit:
    """The fitted card. The bins that share a line have equal rows in their term's basis."""
    sample = informative_sample(table)
    fit = _choose_lines(sample, size)
    return fit if sample is table else _refit(fit, table.codes, table.outcomes)


def _choose_lines(table: BinnedTable, size: CardSize) -> AdditiveFit:
    selector = ColumnSelector(table, size.columns)
    fit = selector.select(selector.empty_fit)
    blocks = _blocks(table, fit, set())
    if (with_rules := _add_rules(table, fit, selector, size)) is not fit:
        # A bend that appears only beside a rule makes up for that rule, and is no fact about the column.
        monotone = {block.term.column for block in blocks if block.is_monotone}
        fit = selector.select(with_rules)
        blocks = _blocks(table, fit, monotone)
    n_fixed = len(fit.terms) + sum(block.has_missing for block in blocks)
    n_cuts = _share_out([block.gains(size.bins) for block in blocks], size.lines - n_fixed)
    terms, coefs = list(fit.terms), list(fit.coefs)
    for block, count in zip(blocks, n_cuts, strict=True):
        terms[block.index], coefs[block.index] = block.merged(count + 1)
    return AdditiveFit(fit.outcomes, terms, coefs, fit.intercept)


def refit_on_resampled(table: BinnedTable, fit: AdditiveFit, resampled: Table) -> AdditiveFit:
    """The same lines with scores fitted to resampled rows, which prove no more than the real ones."""
    if not resampled.class_counts[table.outputs].all() or np.count_nonzero(resampled.class_counts) < 2:
        return fit
    outcomes = Outcomes.of(resampled.y, table.outputs, resampled.weight)
    real_empty, empty = AdditiveFit.empty(table.outcomes), AdditiveFit.empty(outcomes)
    outcomes = replace(outcomes, weight=outcomes.weight * real_empty.hessian.sum() / empty.hessian.sum())
    return _refit(fit, table.bin_mapper.transform(resampled.X), outcomes)


def _refit(fit: AdditiveFit, codes: np.ndarray, outcomes: Outcomes) -> AdditiveFit:
    """The same lines with scores fitted to other rows, whose classes may have other shares."""
    terms = []
    for term in fit.terms:
        if term.rule is None:
            terms.append(replace(term, codes=codes[term.column]))
        else:
            match_rule(codes, term.rule, -1, mask := np.empty(codes.shape[1], np.uint8))
            terms.append(replace(term, codes=mask.astype(np.int16)))
    return AdditiveFit(outcomes, terms, fit.coefs, fit.intercept_for(outcomes))


def _add_rules(table: BinnedTable, fit: AdditiveFit, selector: ColumnSelector, size: CardSize) -> AdditiveFit:
    n_blocks = len(fit.terms)
    for _ in range(size.rules):
        if (longer := with_best_rule(table, fit, selector.columns_for_rules(fit), size.columns)) is None:
            break
        fit = longer
    # Each rule was found before the later ones, so it is taken out and found again.
    n_rules = len(fit.terms) - n_blocks
    for _ in range(n_rules if n_rules > 1 else 0):
        columns, rule = selector.columns_for_rules(fit), fit.terms[n_blocks].rule
        fit = fit.without_term(n_blocks)
        fit = with_best_rule(table, fit, columns, size.columns, rule) or fit
    return fit


def bent_columns(table: BinnedTable, fit: AdditiveFit) -> list[int]:
    """The columns of this fit that have the evidence for a bend."""
    return [block.term.column for block in _blocks(table, fit, set()) if not block.is_monotone]


def _blocks(table: BinnedTable, fit: AdditiveFit, monotone: set[int]) -> list["_ColumnMerger"]:
    terms = enumerate(fit.terms)
    return [_ColumnMerger(table, fit, i, term.column in monotone) for i, term in terms if term.rule is None]


def _share_out(gains: list[np.ndarray], budget: int) -> list[int]:
    """How many cuts each block gets, the most gainful first. `gains` has those of its successive cuts."""
    counts = [min(len(block_gains), 1) for block_gains in gains]
    for _ in range(budget - sum(counts)):
        offers = [g[count] if count < len(g) else 0.0 for g, count in zip(gains, counts, strict=True)]
        if max(offers, default=0) <= 0:
            break
        counts[int(np.argmax(offers))] += 1
    return counts


class _ColumnMerger:
    """A column on its way from a smooth shape to lines."""

    def __init__(self, table: BinnedTable, fit: AdditiveFit, index: int, keep_monotone: bool) -> None:
        self.index, self.term = index, fit.terms[index]
        column, codes = self.term.column, self.term.codes
        counts, self._ordered = table.counts[column], table.bin_mapper.ordered[column]
        self.has_missing, self.is_monotone = bool(counts[0] > 0), True
        # The posterior mean given the other terms, with every cosine, so that a sharp step stays sharp.
        prior = ShapePrior.of(counts, self._ordered, len(counts))
        self._covariance = (prior.basis * (self.term.prior_weights @ prior.variances)) @ prior.basis.T
        weights = histogram(codes, len(counts), fit.hessian) + 1e-6
        observed = fit.scores(index) + histogram(codes, len(counts), fit.gradient) / weights
        bins = np.flatnonzero(counts[1:]) + 1
        if self._ordered and len(bins) > 3:
            values = np.ix_(bins, bins)
            self._covariance[values] = with_jump(
                self._covariance[values], weights[:, bins], observed[:, bins]
            )
        system = np.eye(len(counts)) + self._covariance * weights[:, None]
        self._smooth = np.linalg.solve(system, ((weights * observed) @ self._covariance)[..., None])[..., 0]

        if not self._ordered:
            bins = bins[_category_order(self._smooth[:, bins], weights[:, bins])]
        self._bins, self._scores, self._weights = bins, self._smooth[:, bins], weights[:, bins]
        self._signs, self._digits = np.zeros((len(weights), len(bins) - 1), np.int64), np.zeros(len(bins))
        if not self._ordered:
            return
        for output, direction in enumerate(table.constraints.directions[column] * table.output_signs):
            directions = (direction,) if direction else (1, -1) if keep_monotone else ()
            shape = simplest_shape(
                self._scores[output], weights[output, bins], observed[output, bins], directions
            )
            self._scores[output], self._signs[output] = shape.scores, shape.signs
            self.is_monotone &= shape.is_monotone
        if not (table.schema.columns[column].is_date or table.schema.columns[column].order):
            self._digits[1:] = _extra_digits(table.bin_mapper.points[column][bins[:-1] - 1])
        self._digits[1:] -= _SHARED_CUT_DIGITS * np.isin(bins[:-1], _rule_cuts(fit.terms, column))

    def gains(self, max_lines: int) -> np.ndarray:
        """What each further line gains beyond what it must."""
        losses = best_partition(self._scores, self._weights, max_lines, np.zeros(len(self._bins)))[1]
        return -np.diff(losses) - (_BIN_GAIN if self._ordered else _GROUP_GAIN)

    def merged(self, n_lines: int) -> tuple[AdditiveTerm, np.ndarray]:
        """The term whose coefficients are the steps from line to line, and a start for them."""
        starts, losses = best_partition(self._scores, self._weights, n_lines, np.zeros(len(self._bins)))
        if self._digits.any():
            costs = self._digits * max(_DIGIT_COST, _DIGIT_COST_SHARE * losses[-1])
            starts = best_partition(self._scores, self._weights, n_lines, costs)[0]
        weights, steps = self._weights.sum(0), slice(len(starts) - 1)
        beyond = (np.arange(len(self._bins))[:, None] >= starts).astype(np.float64)
        members = -np.diff(beyond, axis=1, append=0) * weights[:, None]
        # `contrasts` takes the scores of bins to the coefficients, and so gives these their prior.
        n_functions = len(starts) - 1 + self.has_missing
        basis, contrasts = np.zeros((2, len(self._covariance), n_functions))
        basis[self._bins, steps] = beyond[:, 1:] - weights @ beyond[:, 1:] / weights.sum()
        contrasts[self._bins, steps] = np.diff(members / members.sum(0), axis=1)
        signs = np.zeros((len(self._signs), n_functions))
        signs[:, steps] = self._signs[:, starts[1:] - 1]
        if self.has_missing:
            basis[0, -1] = contrasts[0, -1] = 1
            contrasts[self._bins, -1] = -weights / weights.sum()
        covariance = contrasts.T @ self._covariance @ contrasts + _MIN_STEP_SCALE**2 * np.eye(n_functions)
        term = replace(self.term, basis=basis, precision=np.linalg.inv(covariance), signs=signs)
        return term, self._smooth @ contrasts


def _extra_digits(cuts: np.ndarray) -> np.ndarray:
    """Each cut's significant digits beyond the usual ones of its column. A last 5 is half a digit."""
    texts = [f"{cut:e}".partition("e")[0].replace(".", "").strip("-0") for cut in cuts.tolist()]
    digits = np.array([max(len(text) - text.endswith("5") / 2, 1) for text in texts])
    extra = (digits - np.ceil(np.median(digits))).clip(-1) if texts else digits
    return np.where(extra > 0, _ODD_DIGIT_FACTOR * extra, extra)


def _category_order(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Categories by their scores; with several outputs, by the first principal component of those."""
    direction = np.linalg.eigh((scores * weights.sum(0)) @ scores.T)[1][:, -1]
    return np.argsort(direction @ scores, kind="stable")


def _rule_cuts(terms: list[AdditiveTerm], column: int) -> list[int]:
    """The bins at whose upper ends the rules cut an ordered column."""
    tests = [test for term in terms if term.rule is not None for test in term.rule.tolist()]
    return [high if low == 1 else low - 1 for tested, low, high, _ in tests if tested == column]
