"""Beam search for the rule of greatest Newton gain: the weak learner of `boosting`.

A rule is an array of tests × 4, as `split_search` describes.
"""

import numpy as np

from kimbal_dsl.methods.scorecards.binning import BinMapper
from kimbal_dsl.methods.scorecards.constraints import implied_signs
from kimbal_dsl.methods.scorecards.objective import LogisticObjective, logits_to_proba
from kimbal_dsl.methods.scorecards.split_search import find_best_tests, match_rule

# How many rules of each length are extended. Twice as many gained 0.0002 of mean AUC on 12 real tables.
_BEAM_WIDTH = 4
# With many classes, how many principal directions of the gradient are searched.
_N_DIRECTIONS = 2
# Added to a rule's Hessian in its gain, so that a rule with few rows gains little.
_L2_PENALTY = 0.005
# A rule that gains less is not proposed.
_MIN_GAIN = 1e-4
# A longer or changed rule must multiply the gain by this, so that a near tie keeps the simpler one.
_MIN_GAIN_RATIO = 1.001


class RuleSearcher:
    """Searches one set of binned rows (columns × rows) for rules of at most `max_length` tests.

    `directions` and `output_signs` are as in `constraints`.
    """

    def __init__(
        self,
        bin_mapper: BinMapper,
        binned: np.ndarray,
        max_length: int,
        directions: np.ndarray,
        output_signs: np.ndarray,
    ) -> None:
        self._directions, self._output_signs = directions, output_signs
        self._bin_mapper, self._max_length = bin_mapper, max_length
        self._binned = np.ascontiguousarray(binned)
        self._histogram_index = np.ascontiguousarray(binned.T + bin_mapper.offsets[:-1], np.uint32)
        n_columns, n_rows = binned.shape
        # The kernels allocate nothing, so their buffers are made once, here.
        self._mask, self._matched_rows = np.empty(n_rows, np.uint8), np.empty(n_rows, np.int64)
        self._histogram = np.empty(bin_mapper.offsets[-1], np.complex128)
        self._gains, self._tests = np.empty(2 * n_columns), np.empty((2 * n_columns, 4), np.int64)
        self._derivatives, self._hessian_sum = np.empty(n_rows, np.complex128), 0.0

    def match(self, rule: np.ndarray, skip_test: int = -1) -> np.ndarray:
        """1 for each row that passes the rule's tests but `skip_test`. The next call overwrites it."""
        match_rule(self._binned, rule, skip_test, self._mask)
        return self._mask

    def signs(self, rules: list[np.ndarray]) -> np.ndarray:
        """The signs that the coefficients must keep: outputs × (the intercept, then each rule)."""
        return np.outer(self._output_signs, [0, *map(self._sign, rules)])

    def _sign(self, rule: np.ndarray) -> int:
        return sum(implied_signs(rule, self._directions)) if self._directions.any() else 0

    def candidates(
        self, objective: LogisticObjective, logits: np.ndarray, incumbent: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """The rules most worth adding to these logits: `incumbent` refined, if given, and then new ones."""
        gradient, hessian = objective.derivatives(logits)
        if len(logits) > 1:
            return self._multiclass_candidates(
                objective, logits_to_proba(logits), gradient, hessian, incumbent
            )
        self._set_derivatives(gradient[0], hessian[0])
        rules = [] if incumbent is None else [self._refine(incumbent, 0.0)]
        if (best := self._beam_search()) is not None:
            rules.append(best)
        return rules

    def drop_redundant_tests(self, rule: np.ndarray) -> np.ndarray:
        """The rule without the tests that turn no row away."""
        rule, coverage = rule.copy(), np.count_nonzero(self.match(rule))
        for position in range(len(rule)):
            if np.count_nonzero(self.match(rule, position)) == coverage:
                rule[position] = -1
        return rule

    def _multiclass_candidates(
        self,
        objective: LogisticObjective,
        proba: np.ndarray,
        gradient: np.ndarray,
        hessian: np.ndarray,
        incumbent: np.ndarray | None,
    ) -> list[np.ndarray]:
        """Search along the gradient's principal directions, then refine each rule along its Newton step."""
        weight = objective.sample_weight

        def project_onto(direction: np.ndarray) -> None:
            if self._directions.any() and direction @ self._output_signs < 0:
                direction = -direction
            variance = direction**2 @ proba - (direction @ proba) ** 2
            self._set_derivatives(direction @ gradient, weight * variance)

        rules = [incumbent]
        _, eigenvectors = np.linalg.eigh((gradient / weight) @ gradient.T)
        for direction in eigenvectors.T[-_N_DIRECTIONS:]:
            project_onto(direction)
            rules.append(self._beam_search())
        refined = []
        for rule in rules:
            if rule is not None:
                mask = self.match(rule)
                step = (gradient @ mask) / (hessian @ mask + _L2_PENALTY)
                project_onto(step / (np.linalg.norm(step) + 1e-300))
                refined.append(self._refine(rule, 0.0))
        return refined

    def _set_derivatives(self, gradient: np.ndarray, hessian: np.ndarray) -> None:
        """Set each row's derivatives for the search, with the gradient centred as if on a fresh intercept."""
        hessian = np.maximum(hessian, 1e-14)
        self._hessian_sum = float(hessian.sum())
        self._derivatives.real = gradient - hessian * (gradient.sum() / self._hessian_sum)
        self._derivatives.imag = hessian

    def _score_tests(self, rule: np.ndarray, position: int) -> np.ndarray:
        """The gains of each column's two best tests at this position of the rule, which go into `_tests`."""
        find_best_tests(
            self._histogram_index,
            self._bin_mapper.offsets,
            self._bin_mapper.ordered,
            self._directions,
            self._sign(np.delete(rule, position, 0)) if self._directions.any() else 0,
            self.match(rule, position),
            self._derivatives,
            self._hessian_sum,
            _L2_PENALTY,
            self._matched_rows,
            self._histogram,
            self._gains,
            self._tests,
        )
        return self._gains

    def _beam_search(self) -> np.ndarray | None:
        """The best rule found by adding one test at a time; None if no rule gains enough."""
        beam, best, best_gain = [np.full((self._max_length, 4), -1)], None, _MIN_GAIN
        for position in range(self._max_length):
            # Equal gains mark one set of rows reached twice, except for the two sides of a first cut.
            by_gain: dict[tuple[float, int], np.ndarray] = {}
            for rule in beam:
                gains = self._score_tests(rule, position)
                for test in gains.argsort(kind="stable")[-_BEAM_WIDTH:].tolist():
                    if gains[test] > 0:
                        longer = rule.copy()
                        longer[position] = self._tests[test]
                        by_gain.setdefault((round(float(gains[test]), 12), 0 if position else -test), longer)
            ranked = sorted(by_gain, reverse=True)[:_BEAM_WIDTH]
            beam = [by_gain[key] for key in ranked]
            if ranked and ranked[0][0] > best_gain * _MIN_GAIN_RATIO:
                best, best_gain = beam[0], ranked[0][0]
        return None if best is None else self._refine(best, best_gain)

    def _refine(self, rule: np.ndarray, gain: float) -> np.ndarray:
        """Coordinate ascent: the rule with each test in turn replaced, where that beats `gain` so far."""
        rule = rule.copy()
        for position in range(self._max_length):
            gains = self._score_tests(rule, position)
            test = gains.argmax()
            if gains[test] > gain * _MIN_GAIN_RATIO:
                rule[position], gain = self._tests[test], gains[test]
        return rule
