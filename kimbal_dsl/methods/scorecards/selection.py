"""Stepwise selection of columns by their evidence, in an additive model with smooth shapes."""

import numpy as np

from kimbal_dsl.methods.scorecards.additive import AdditiveFit, AdditiveTerm
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.evidence import (
    Evidence,
    coefficient_evidence,
    inclusion_log_odds,
    joint_evidence,
    weigh_evidence,
)
from kimbal_dsl.methods.scorecards.histograms import histogram, histograms

# The log Bayes factor that a column needs beyond its prior odds, and the least that it ever needs.
_EXTRA_EVIDENCE = -0.5
_MIN_EVIDENCE = 0.1
# What the first column needs besides, so that noise alone rarely gives a card.
_FIRST_COLUMN_EVIDENCE = 2.0
# The log Bayes factor with which the columns together prove that many of them have an effect.
_JOINT_EVIDENCE = 1.0
_MAX_JOINT_COLUMNS = 200  # That test takes cubic time, and has little power among more.
# A column that then has these log odds of an effect, taken alone, needs only so much beside the others.
_PROVEN_ALONE = 1.5
_PROVEN_EVIDENCE = -0.7
# What any other column then needs beyond its prior odds.
_UNPROVEN_EVIDENCE = 0.7
# The prior variance of an effect in the rough test of a column alone, in logits squared.
_ALONE_VARIANCE = 0.1
# What a column of more than a few categories needs besides: its groups are long to read and to defend.
_MANY_CATEGORIES_EVIDENCE = 1.5
_FEW_CATEGORIES = 8
# The same for a column with one value in this share of the rows: a few lucky rows would earn many points.
_NEAR_CONSTANT_EVIDENCE = 2.5
_NEAR_CONSTANT_SHARE = 0.98
# A trend of this many standard errors, in a column taken alone, is one that a reader will expect to see.
_CLEAR_TREND = 3.0
# What a column needs besides to go against such a trend.
_REVERSAL_EVIDENCE = 8.0
# A column whose trend and bins, taken alone, are within so many standard errors of none is a suppressor:
# its points contradict the event rates printed beside them. It needs this much besides.
_SUPPRESSOR_Z = 1.5
_SUPPRESSOR_EVIDENCE = 3.0
# Columns whose normal scores correlate this much are twins, and neither may reverse the other's trend.
_TWIN_CORRELATION = 0.75
# What the second of two twins needs besides: a copy would otherwise pass by sharing the first one's effect.
_TWIN_EVIDENCE = 1.0
_CORRELATION_ROWS = 10_000  # Correlations are taken over no more rows.
# Rules are sought among up to this many columns, or all those of a larger card.
_MAX_RULE_COLUMNS = 14
# Candidates get the exact test in batches of this size, in the order of a rough one, and up to this many.
_BATCH = 3
_MAX_TESTED = 12


def used_columns(terms: list[AdditiveTerm]) -> set[int]:
    """The columns of these blocks and rules."""
    return {column for term in terms for column in term.columns}


class ColumnSelector:
    """Forward selection and backward elimination on one binned table, up to `max_columns`."""

    def __init__(self, table: BinnedTable, max_columns: int) -> None:
        self._table, self._max_columns = table, max_columns
        self._dropped: set[int] = set()
        self._scores: dict[int, np.ndarray] = {}
        offsets, priors = table.bin_mapper.offsets, table.priors
        self._trend = np.concatenate([prior.trend for prior in priors])
        self._has_trend = np.add.reduceat(abs(self._trend), offsets[:-1]) > 0
        self.empty_fit = AdditiveFit.empty(table.outcomes)
        gradient, hessian = self._histograms(self.empty_fit)
        score, information = self._trend_statistics(gradient, hessian)
        # For two classes, the sign of each column's clear trend when it is taken alone; else 0.
        is_clear = (score[0] ** 2 > _CLEAR_TREND**2 * information[0]) & (len(score) == 1)
        self.marginal_signs = np.sign(score[0]) * is_clear
        by_trend, by_bin = self._rough_tests(gradient, hessian, _ALONE_VARIANCE)
        self._is_suppressor = (score**2 < _SUPPRESSOR_Z**2 * information).all(0) & (by_bin < 0)
        # The most evidence that each column needs, given what all the columns show.
        self._most_needed = np.full(len(priors), np.inf)
        if self._have_joint_evidence():
            alone = np.where(self._has_trend, by_trend, by_bin)
            log_odds = inclusion_log_odds(alone[table.usable])
            is_proven = alone + log_odds > _PROVEN_ALONE
            needed = max(_UNPROVEN_EVIDENCE - log_odds, _MIN_EVIDENCE)
            self._most_needed = np.where(is_proven, _PROVEN_EVIDENCE, needed)

    def select(self, fit: AdditiveFit) -> AdditiveFit:
        """Add the best column while it has the evidence, and drop those that lose theirs to later ones."""
        table = self._table
        for column in np.flatnonzero(table.constraints.required & table.usable).tolist():
            if all(term.column != column for term in fit.terms):
                fit = self._add(fit, column, self.evidence_for(fit, column))
        for _ in range(self._max_columns):
            while best := self._best_candidate(fit):
                fit = self._add(fit, *best)
            n_terms = len(fit.terms)
            fit = self._eliminate(fit)
            if len(fit.terms) == n_terms:
                break
        return fit

    def evidence_for(self, fit: AdditiveFit, column: int) -> Evidence:
        """The evidence for adding a column to this fit."""
        table = self._table
        return self._weigh(column, *fit.likelihood_of_new(table.codes[column], table.priors[column].basis))

    def ranked_candidates(self, fit: AdditiveFit) -> list[int]:
        """The usable columns without a block, from the most promising by a rough test of all at once."""
        by_trend, by_bin = self._rough_tests(*self._histograms(fit))
        is_candidate = self._table.usable.copy()
        is_candidate[[*self._dropped, *(term.column for term in fit.terms if term.rule is None)]] = False
        order = np.argsort(-np.maximum(by_trend, by_bin), kind="stable")
        return order[is_candidate[order]].tolist()

    def columns_for_rules(self, fit: AdditiveFit) -> list[int]:
        """The card's columns and, if it has room, the most promising others that are no twins of those."""
        columns = sorted(used_columns(fit.terms))
        if len(columns) < self._max_columns:
            for column in self.ranked_candidates(fit)[: 2 * _MAX_RULE_COLUMNS]:
                if len(columns) < _MAX_RULE_COLUMNS and not self._has_twin(column, columns):
                    columns.append(column)
        return columns

    def _best_candidate(self, fit: AdditiveFit) -> tuple[int, Evidence] | None:
        used = used_columns(fit.terms)
        is_full = len(used) >= self._max_columns
        candidates = [column for column in self.ranked_candidates(fit) if column in used or not is_full]
        best, best_margin = None, 0.0
        for rank, column in enumerate(candidates[:_MAX_TESTED]):
            if best and rank % _BATCH == 0:
                break
            evidence = self.evidence_for(fit, column)
            if (margin := self._margin(fit, column, evidence, len(fit.terms))) > best_margin:
                best, best_margin = (column, evidence), margin
        return best

    def _eliminate(self, fit: AdditiveFit) -> AdditiveFit:
        """Refit with each column's prior chosen again, and without the weakest if it lacks the evidence."""
        terms, margins = list(fit.terms), np.zeros(len(fit.terms) + 1)
        for index, term in enumerate(fit.terms):
            if term.rule is None:
                evidence = self._weigh(term.column, *fit.likelihood_of(index))
                terms[index] = self._term(term.column, evidence)
                if not self._table.constraints.required[term.column]:
                    margins[index] = self._margin(fit, term.column, evidence, len(terms) - 1)
        coefs = list(fit.coefs)
        if margins[weakest := int(margins.argmin())] < 0:
            self._dropped.add(terms[weakest].column)
            del terms[weakest], coefs[weakest]
        return AdditiveFit(fit.outcomes, terms, coefs, fit.intercept)

    def _weigh(self, column: int, score: np.ndarray, information: np.ndarray) -> Evidence:
        effect = self._table.design_effects[column]
        return weigh_evidence(score / effect, information / effect, self._table.priors[column].variances)

    def _margin(self, fit: AdditiveFit, column: int, evidence: Evidence, n_others: int) -> float:
        """How far a column's log Bayes factor exceeds what it needs beside `n_others` terms.

        The prior odds are those of a uniform prior on the number of columns (Scott and Berger, 2010), so the
        more columns were tried in vain, the more the next must prove. Those odds alone would stop at the
        first of many weak columns, so they give way where the columns are evidence together.
        """
        table, prior = self._table, self._table.priors[column]
        n_left = max(int(table.usable.sum()) - n_others, 1)
        needed = max(np.log(n_left / (n_others + 1)) + _EXTRA_EVIDENCE, _MIN_EVIDENCE)
        needed += 0 if n_others else _FIRST_COLUMN_EVIDENCE
        is_alone = not n_others and bool(fit.terms)  # It is the whole card, and so not one of many.
        if not is_alone:
            needed = min(needed, self._most_needed[column])
        if self._has_many_categories(column):
            needed += _MANY_CATEGORIES_EVIDENCE
        if table.counts[column].max() > _NEAR_CONSTANT_SHARE * table.counts[column].sum():
            needed += _NEAR_CONSTANT_EVIDENCE
        if self._is_suppressor[column] and not table.constraints.directions[column]:
            needed += _SUPPRESSOR_EVIDENCE
        margin = evidence.log_bayes_factor - needed
        if margin < 0:
            return margin
        others = [term.column for term in fit.terms if term.rule is None and term.column != column]
        has_twin = self._has_twin(column, others)
        margin -= _TWIN_EVIDENCE * has_twin
        slopes = evidence.coef @ prior.basis.T @ (prior.trend * table.counts[column])
        slope = table.output_signs @ slopes
        if direction := table.constraints.directions[column]:
            return margin if direction * slope >= 0 else -np.inf
        if self.marginal_signs[column] * slope < 0:
            return -np.inf if has_twin else margin - _REVERSAL_EVIDENCE
        return margin

    def _have_joint_evidence(self) -> bool:
        """Whether all the trends, and the effects of few categories, are together beyond chance."""
        table, fit = self._table, self.empty_fit
        columns = np.flatnonzero(table.usable).tolist()
        if not 1 < len(columns) <= _MAX_JOINT_COLUMNS:
            return False
        scores, informations, samples = [], [], []
        for column in columns:
            prior, codes, effect = table.priors[column], table.codes[column], table.design_effects[column]
            functions = prior.trend[:, None] if self._has_trend[column] else prior.basis
            if not self._has_many_categories(column):
                scores.append(histogram(codes, len(functions), fit.gradient) @ functions / effect)
                informations.append(histogram(codes, len(functions), fit.hessian) @ functions**2 / effect)
                samples.append(_unit_columns(functions, codes))
        if not scores:
            return False
        sample = np.hstack(samples)
        correlations = sample.T @ sample
        np.fill_diagonal(correlations, 1)  # A rare value may be in none of the sampled rows.
        return joint_evidence(np.hstack(scores), np.hstack(informations), correlations) > _JOINT_EVIDENCE

    def _has_many_categories(self, column: int) -> bool:
        table = self._table
        return not table.bin_mapper.ordered[column] and len(table.priors[column].basis) - 2 > _FEW_CATEGORIES

    def _has_twin(self, column: int, others: list[int]) -> bool:
        scores = self._unit_scores(column)
        return column in others or any(abs(scores @ self._unit_scores(j)) > _TWIN_CORRELATION for j in others)

    def _unit_scores(self, column: int) -> np.ndarray:
        """A column's normal scores in some rows, scaled so that the product of two is their correlation."""
        if column not in self._scores:
            self._scores[column] = _unit_columns(self._table.priors[column].trend, self._table.codes[column])
        return self._scores[column]

    def _add(self, fit: AdditiveFit, column: int, evidence: Evidence) -> AdditiveFit:
        return fit.with_term(self._term(column, evidence))

    def _term(self, column: int, evidence: Evidence) -> AdditiveTerm:
        """A column's term, with the mixture of priors replaced by one of the same posterior variances."""
        prior, weights = self._table.priors[column], evidence.prior_weights
        precision = np.diag(1 / (weights @ prior.variances))
        return AdditiveTerm(
            self._table.codes[column], prior.basis, precision, column=column, prior_weights=weights
        )

    def _histograms(self, fit: AdditiveFit) -> tuple[np.ndarray, np.ndarray]:
        codes, offsets = self._table.codes, self._table.bin_mapper.offsets
        effects = self._table.design_effects.repeat(np.diff(offsets))
        gradient, hessian = (histograms(codes, offsets, values) for values in (fit.gradient, fit.hessian))
        return gradient / effects, hessian / effects

    def _rough_tests(
        self, gradient: np.ndarray, hessian: np.ndarray, variance: float = 0.05
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each column's rough log Bayes factors: for a trend, and for an effect of each bin."""
        by_trend = coefficient_evidence(*self._trend_statistics(gradient, hessian), variance).sum(0)
        by_bin = coefficient_evidence(gradient, hessian, variance).sum(0)
        starts = self._table.bin_mapper.offsets[:-1]
        return np.where(self._has_trend, by_trend, -np.inf), np.add.reduceat(by_bin, starts)

    def _trend_statistics(self, gradient: np.ndarray, hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score and the information of each column's trend, given an intercept: outputs × columns."""
        trend, starts = self._trend, self._table.bin_mapper.offsets[:-1]
        sums = [gradient * trend, hessian * trend**2, hessian * trend, hessian]
        score, squares, means, totals = (np.add.reduceat(values, starts, axis=1) for values in sums)
        return score, squares - means**2 / np.maximum(totals, 1e-300)


def _unit_columns(functions: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The values that functions of a column's bins take in some rows, each scaled to length 1."""
    values = functions.take(codes[:: len(codes) // _CORRELATION_ROWS + 1], 0)
    return values / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
