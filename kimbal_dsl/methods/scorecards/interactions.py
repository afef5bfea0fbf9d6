"""Interaction detection: the few rules of two or three conditions that an additive model cannot express.

Pairs of cuts are ranked by the 2 × 2 contrast of the residuals, as in FAST (Lou et al., 2013). A rule is kept
only if its evidence outweighs the search, even when each of its conditions may have points of its own.
A split is a column and a bin: the bins up to it, that category, or, for bin 0, the missing cells.
"""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.scorecards.additive import AdditiveFit, AdditiveTerm
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.constraints import implied_signs
from kimbal_dsl.methods.scorecards.evidence import coefficient_evidence, free_share, weigh_evidence
from kimbal_dsl.methods.scorecards.selection import used_columns

Split = tuple[int, int]

# How many of the best pairs get the exact test, and are tried with a third condition.
_N_PAIRS = 3
# How many of the best rules are then fitted in full.
_N_REFITS = 2
# No rule is about fewer rows.
_MIN_ROWS = 15
# The prior variances of a rule's effect, in logits squared.
_VARIANCES = np.array([0.5, 1.0, 2.0, 4.0]) ** 2
# The log Bayes factor that a rule needs: this much, plus so much for each unit of log(conditions tried).
_BASE_EVIDENCE = 3.5
_SEARCH_EVIDENCE = 0.7
# What a rule needs besides for a third condition.
_THIRD_EVIDENCE = 2.0
# What a rule needs besides for going against the trend of one of its columns.
_CONTRARY_EVIDENCE = 2.0
# A cell of the 2 × 2 table has this added to its Hessian, so that a handful of rows is no contrast.
_RIDGE = 0.5
# The prior variance of the effect that each condition may have alone.
_STEP_VARIANCE = 1.0
# Beside those effects, a rule may fall short of the evidence that it needs by this much.
_PURE_SLACK = 1.0


@dataclass(frozen=True, eq=False)
class _ProposedRule:
    """A rule's `term`. `margin` is its evidence less what it needs, of which the score test gave `gain`."""

    margin: float
    gain: float
    design_effect: float
    term: AdditiveTerm


def with_best_rule(
    table: BinnedTable,
    fit: AdditiveFit,
    columns: list[int],
    max_columns: int,
    incumbent: np.ndarray | None = None,
) -> AdditiveFit | None:
    """The fit with the rule on `columns` that has most evidence, if it has enough. `incumbent` is a hint."""
    if len(columns) < 2:
        return None
    search = _InteractionSearch(table, fit, columns, max_columns)
    if incumbent is None:
        pairs = search.best_pairs(_N_PAIRS)
        proposals = [*pairs, *(search.refined(search.extended(pair)) for pair in pairs)]
    else:
        splits = list(map(_split_of, incumbent.tolist(), table.bin_mapper.ordered[incumbent[:, 0]]))
        proposals = [splits, search.refined(splits)]
        proposals += (
            [search.extended(splits)] if len(splits) == 2 else list(map(list, combinations(splits, 2)))
        )
    distinct = dict.fromkeys(tuple(sorted(splits)) for splits in proposals)
    return _confirmed(fit, [candidate for splits in distinct for candidate in search.judge(list(splits))])


def interacting_columns(table: BinnedTable, fit: AdditiveFit, columns: list[int]) -> set[int]:
    """Those of the columns that are in a pair with the evidence for a rule."""
    if len(columns) < 2:
        return set()
    search, found = _InteractionSearch(table, fit, columns, len(table.codes)), set[int]()
    for pair in search.best_pairs(len(columns)):
        pair_columns = {column for column, _ in pair}
        if not pair_columns <= found and _confirmed(fit, search.judge(pair)):
            found |= pair_columns
    return found


def _confirmed(fit: AdditiveFit, candidates: list[_ProposedRule]) -> AdditiveFit | None:
    """The fit with the best candidate, by the likelihood ratio, if its evidence still suffices.

    Where a class is rare, the score test makes too much of a few rows.
    """
    best, best_margin = None, 0.0
    for candidate in sorted(candidates, key=lambda candidate: -candidate.margin)[:_N_REFITS]:
        longer = fit.with_term(candidate.term)
        gain = (fit.loss - longer.loss) / candidate.design_effect
        if (margin := candidate.margin - candidate.gain + gain) > best_margin:
            best, best_margin = longer, margin
    return best


def _split_of(test: list[int], ordered: bool) -> Split:
    column, low, high, skip = test
    if ordered:
        return column, high if low <= 1 else low - 1
    return column, low if skip < 0 else skip


class _InteractionSearch:
    """One round of the search, on the residuals of one fit."""

    def __init__(self, table: BinnedTable, fit: AdditiveFit, columns: list[int], max_columns: int) -> None:
        self._table, self._fit, self._columns, self._max_columns = table, fit, columns, max_columns
        self._codes, self._ordered = table.codes[columns], table.bin_mapper.ordered[columns]
        self._n_bins = np.diff(table.bin_mapper.offsets)[columns]
        self._derivatives = fit.gradient + 1j * fit.hessian
        self._trends = np.zeros(len(table.codes), np.int64)
        for index, term in enumerate(fit.terms):
            if term.rule is None and len(fit.logits) == 1:
                trend = table.priors[term.column].trend * table.counts[term.column]
                self._trends[term.column] = np.sign(fit.scores(index)[0] @ trend)

    def best_pairs(self, count: int) -> list[list[Split]]:
        """The best splits of the best pairs of columns."""
        pairs = []
        for position in range(1, len(self._columns)):
            gains, bins = self._contrasts(
                self._codes[position], self._n_bins[position], self._ordered[position], position
            )
            pairs += [
                (gain, [(self._columns[other], second), (self._columns[position], first)])
                for other, (gain, (first, second)) in enumerate(
                    zip(gains.tolist(), bins.tolist(), strict=True)
                )
            ]
        return [pair for gain, pair in sorted(pairs, reverse=True)[:count] if gain > _BASE_EVIDENCE]

    def extended(self, splits: list[Split]) -> list[Split]:
        """These, and the split of another column that interacts most with any one of their cells."""
        cells = self._cells(splits) + np.int16(1)
        gains, bins = self._contrasts(cells, 2 ** len(splits) + 2, False, len(self._columns))
        gains[[self._columns.index(column) for column, _ in splits]] = 0
        best = int(gains.argmax())
        return [*splits, (self._columns[best], int(bins[best, 1]))] if gains[best] > 0 else splits

    def refined(self, splits: list[Split]) -> list[Split]:
        """Coordinate ascent: each split but the last chosen again, given the others."""
        for _ in splits[1:]:
            if len(changed := self.extended(splits[1:])) == len(splits):
                splits = changed
        return splits

    def judge(self, splits: list[Split]) -> list[_ProposedRule]:
        """The best of the rules that take one side of each split, if any is allowed."""
        table, columns = self._table, [column for column, _ in splits]
        if len(used_columns(self._fit.terms).union(columns)) > self._max_columns:
            return []
        sides = np.array(list(product((0, 1), repeat=len(splits))))
        cells = self._cells(splits)
        score, information = self._fit.likelihood_of_new(cells, np.eye(len(sides)))
        design_effect = float(table.design_effects[columns].mean())
        score, information = score / design_effect, information / design_effect
        # The same, if each condition alone may have points too.
        regression = information @ sides
        covariance = np.linalg.inv(sides.T @ regression + np.eye(len(splits)) / _STEP_VARIANCE)
        explained = regression @ covariance
        pure_score = score - (explained @ (score @ sides)[..., None])[..., 0]
        pure_information = np.einsum("kii->ki", information) - (explained * regression).sum(2)
        evidence = np.minimum(
            _log_bayes_factors(score, np.einsum("kii->ki", information)),
            _log_bayes_factors(pure_score, pure_information) + _PURE_SLACK,
        )
        n_tried = [len(self._columns) * np.sqrt(np.count_nonzero(table.counts[column])) for column in columns]
        evidence -= _THIRD_EVIDENCE * (len(splits) > 2)
        evidence -= _BASE_EVIDENCE + _SEARCH_EVIDENCE * np.log(n_tried).sum()
        # Given the blocks, several cells say the same; the smallest reads as the exception that it is.
        sizes = np.bincount(cells, minlength=len(sides))
        evidence = np.where(sizes < _MIN_ROWS, 0, evidence - sizes / len(cells))
        for cell in np.flatnonzero(evidence > 0).tolist():
            tests = list(map(self._test, splits, sides[cell]))
            sign = int(np.sign(table.output_signs @ score[:, cell]))
            if None in tests or -sign in implied_signs(np.array(tests), table.constraints.directions):
                evidence[cell] = 0
            elif -sign in implied_signs(np.array(tests), self._trends):
                evidence[cell] -= _CONTRARY_EVIDENCE  # Of two categories, the second counts as more.
        if evidence[cell := int(evidence.argmax())] <= 0:
            return []
        rule, mask = np.array(list(map(self._test, splits, sides[cell]))), cells == cell
        for column, _, high, _ in rule.tolist():
            if high > 0:  # A missing cell passes no other test.
                mask &= table.codes[column] > 0
        weights = weigh_evidence(
            score[:, [cell]], information[:, cell, cell, None, None], _VARIANCES[:, None]
        ).prior_weights
        precision = 1 / (weights @ _VARIANCES)
        gain = (score[:, cell] ** 2 / (information[:, cell, cell] + precision)).sum() / 2
        gain *= free_share(len(score))
        signs = sum(implied_signs(rule, table.constraints.directions)) * table.output_signs[:, None]
        term = AdditiveTerm(
            mask.astype(np.int16), np.eye(2, 1, -1), np.full((1, 1), precision), signs, rule=rule
        )
        return [_ProposedRule(float(evidence[cell]), float(gain), design_effect, term)]

    def _cells(self, splits: list[Split]) -> np.ndarray:
        """Each row's cell, with a bit for each split: 0 on its named side, and 1 elsewhere."""
        cells = np.zeros(self._codes.shape[1], np.int16)
        for column, bin_id in splits:
            codes = self._table.codes[column]
            is_threshold = bin_id and self._table.bin_mapper.ordered[column]
            cells = 2 * cells + ((codes > bin_id) | (codes == 0) if is_threshold else codes != bin_id)
        return cells

    def _test(self, split: Split, side: int) -> tuple[int, int, int, int] | None:
        """One side of a split as a test; None where no condition says it."""
        (column, bin_id), bin_mapper = split, self._table.bin_mapper
        top_bin = len(bin_mapper.points[column]) + 1
        if bin_id == 0:
            return None if side else (column, 0, 0, -1)
        if bin_mapper.ordered[column]:
            return (column, bin_id + 1, top_bin, -1) if side else (column, 1, bin_id, -1)
        if side and top_bin != 3:
            return column, 1, top_bin, bin_id
        category = 3 - bin_id if side else bin_id  # Of two categories, "not one" is the other.
        return column, category, category, -1

    def _contrasts(
        self, codes: np.ndarray, n_bins: int, ordered: bool, n_columns: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Against each of the first `n_columns`: the greatest gain, and the bins of its two splits."""
        shape = (n_bins, self._n_bins.max())
        gains, bins = np.zeros(n_columns), np.zeros((n_columns, 2), np.int64)
        _best_contrasts(
            codes,
            ordered,
            self._codes[:n_columns],
            self._ordered,
            self._n_bins,
            self._derivatives,
            np.empty((shape[0] + 1, shape[1] + 1), np.complex128),
            np.empty(shape),
            gains,
            bins,
        )
        return gains, bins


def _log_bayes_factors(score: np.ndarray, information: np.ndarray) -> np.ndarray:
    """`weigh_evidence` for each of several rules alone. Both arrays are outputs × rules."""
    logs = coefficient_evidence(score, information.clip(0), _VARIANCES[:, None, None]).sum(1)
    logs *= free_share(len(score))
    return np.logaddexp.reduce(logs) - np.log(len(_VARIANCES))


@kernel(allocates=False)
def _best_contrasts(
    first: np.ndarray,
    first_ordered: bool,
    codes: np.ndarray,
    ordered: np.ndarray,
    n_bins: np.ndarray,
    derivatives: np.ndarray,
    sums: np.ndarray,
    pair_gains: np.ndarray,
    gains: np.ndarray,
    bins: np.ndarray,
) -> None:
    """For `first` against each column of `codes`, find the two splits whose 2 × 2 contrast gains most.

    `derivatives` (outputs × rows) has the gradient as its real part and the Hessian as its imaginary one.
    `sums` and `pair_gains` are scratch space; the last row and column in use of `sums` hold its margins.
    """
    height = len(pair_gains)
    for column in range(len(codes)):
        second, width = codes[column], n_bins[column]
        for i in range(height):
            for j in range(width):
                pair_gains[i, j] = 0
        for output in range(len(derivatives)):
            for i in range(height + 1):
                for j in range(width + 1):
                    sums[i, j] = 0
            for row in range(len(first)):
                sums[np.uint16(first[row]), np.uint16(second[row])] += derivatives[output, row]
            for i in range(height):
                for j in range(width):
                    sums[i, width] += sums[i, j]
                for j in range(2, width if ordered[column] else 0):
                    sums[i, j] += sums[i, j - 1]
                for j in range(width + 1):
                    sums[height, j] += sums[i, j]
                    if first_ordered and i > 1:
                        sums[i, j] += sums[i - 1, j]
            for i in range(height - 1):
                for j in range(width - 1):
                    a = sums[i, j]
                    b, c = sums[i, width] - a, sums[height, j] - a
                    d = sums[height, width] - a - b - c
                    if min(a.imag, b.imag, c.imag, d.imag) > 1e-9:
                        va, vb = 1 / (a.imag + _RIDGE), 1 / (b.imag + _RIDGE)
                        vc, vd = 1 / (c.imag + _RIDGE), 1 / (d.imag + _RIDGE)
                        contrast = a.real * va - b.real * vb - c.real * vc + d.real * vd
                        pair_gains[i, j] += contrast * contrast / (va + vb + vc + vd) / 2
        for i in range(height - 1):
            for j in range(width - 1):
                if pair_gains[i, j] > gains[column] * (1 + 1e-9):
                    gains[column], bins[column, 0], bins[column, 1] = pair_gains[i, j], i, j
