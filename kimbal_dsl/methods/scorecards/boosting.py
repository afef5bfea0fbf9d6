"""Chooses a few rules whose weighted sum fits the rows' class probabilities."""

import numpy as np

from kimbal_dsl.methods.scorecards.binning import Coding
from kimbal_dsl.methods.scorecards.logistic import Goal, chances
from kimbal_dsl.methods.scorecards.split_search import best_tests, match

_BEAM, _DIRECTIONS = 4, 2
_SEARCH_PENALTY, _LEAST_GAIN = 0.005, 1e-4
_WORTHWHILE = 1.001


class Searcher:
    """Looks for rules among one set of coded rows."""

    def __init__(self, coding: Coding, codes: np.ndarray, length: int) -> None:
        self._coding, self._codes, self._length = coding, np.ascontiguousarray(codes), length
        self._slots = np.ascontiguousarray(codes.T + coding.starts[:-1], np.uint32)
        columns, rows = codes.shape
        self._flags, self._rows = np.empty(rows, np.uint8), np.empty(rows, np.int64)
        self._sums = np.empty(coding.starts[-1], np.complex128)
        self._gains, self._tests = np.empty(2 * columns), np.empty((2 * columns, 4), np.int64)
        self._slopes, self._curvature = np.empty(rows, np.complex128), 0.0

    def matches(self, rule: np.ndarray, without: int = -1) -> np.ndarray:
        """A flag for each row, good until the next call."""
        match(self._codes, rule, without, self._flags)
        return self._flags

    def candidates(self, goal: Goal, logits: np.ndarray, old: np.ndarray | None = None) -> list[np.ndarray]:
        """The most promising new rules, after `old` with its tests chosen afresh."""
        gradient, curvature = goal.slopes(logits)
        if len(logits) == 1:
            self._aim(gradient[0], curvature[0])
            found = [*([] if old is None else [self._refined(old, 0.0)]), self._best()]
            return [rule for rule in found if rule is not None]
        # With many classes, search along the mixes of them in which most is left to explain.
        p, found = chances(logits), []
        for mix in np.linalg.eigh((gradient / goal.weight) @ gradient.T)[1].T[-_DIRECTIONS:]:
            self._aim(mix @ gradient, goal.weight * (mix**2 @ p - (mix @ p) ** 2))
            found.append(self._best())
        polished = []
        for rule in (old, *found):
            if rule is not None:
                flags = self.matches(rule)
                mix = (gradient @ flags) / (curvature @ flags + _SEARCH_PENALTY)
                mix /= np.linalg.norm(mix) + 1e-300
                self._aim(mix @ gradient, goal.weight * (mix**2 @ p - (mix @ p) ** 2))
                polished.append(self._refined(rule, 0.0))
        return polished

    def shortened(self, rule: np.ndarray) -> np.ndarray:
        """The rule without the tests that turn no row away."""
        rule, rows = rule.copy(), np.count_nonzero(self.matches(rule))
        for place in range(len(rule)):
            if np.count_nonzero(self.matches(rule, place)) == rows:
                rule[place] = -1
        return rule

    def _aim(self, gradient: np.ndarray, curvature: np.ndarray) -> None:
        curvature = np.maximum(curvature, 1e-14)
        self._curvature = float(curvature.sum())
        self._slopes.real = gradient - curvature * (gradient.sum() / self._curvature)
        self._slopes.imag = curvature

    def _gains_at(self, rule: np.ndarray, place: int) -> np.ndarray:
        """The gains of the best tests to put at this place of the rule; they are left in `_tests`."""
        table = self._slots, self._coding.starts, self._coding.ordered, self.matches(rule, place)
        scratch = self._rows, self._sums, self._gains, self._tests
        best_tests(*table, self._slopes, self._curvature, _SEARCH_PENALTY, *scratch)
        return self._gains

    def _best(self) -> np.ndarray | None:
        beam, best, best_gain = [np.full((self._length, 4), -1)], None, _LEAST_GAIN
        for place in range(self._length):
            # Equal gains mark one set of rows reached twice, except for the two sides of a first cut.
            found: dict[tuple[float, int], np.ndarray] = {}
            for rule in beam:
                gains = self._gains_at(rule, place)
                for at in gains.argsort(kind="stable")[-_BEAM:].tolist():
                    if gains[at] > 0:
                        longer = rule.copy()
                        longer[place] = self._tests[at]
                        found.setdefault((round(float(gains[at]), 12), 0 if place else -at), longer)
            ranked = sorted(found, reverse=True)[:_BEAM]
            beam = [found[key] for key in ranked]
            if ranked and ranked[0][0] > best_gain * _WORTHWHILE:
                best, best_gain = beam[0], ranked[0][0]
        return None if best is None else self._refined(best, best_gain)

    def _refined(self, rule: np.ndarray, gain: float) -> np.ndarray:
        rule = rule.copy()
        for place in range(self._length):
            gains = self._gains_at(rule, place)
            if gains[at := gains.argmax()] > gain * _WORTHWHILE:
                rule[place], gain = self._tests[at], gains[at]
        return rule


def grow(searcher: Searcher, goal: Goal, count: int, real: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The rules, and the weights as outputs × (the intercept, then each rule).

    Rules are added one by one, and then each in turn may be swapped for a better one. Every change refits
    all the weights. The first `real` rows are the table's, and no two rules match the same of those.
    """
    features, weights = np.ones((count + 1, len(goal.weight))), np.zeros((len(goal.target), 1))
    rules: list[np.ndarray] = []

    def best_at(place: int, start: np.ndarray, old: np.ndarray | None, loss: float) -> float:
        """Put at `place` the best candidate that beats `loss`, and give the loss that stands."""
        nonlocal weights
        used = features[: start.shape[1]]
        standing = used[place].copy()
        for rule in searcher.candidates(goal, start @ used, old):
            used[place] = searcher.matches(rule)
            if not np.array_equal(used[place], standing):
                tried = goal.fitted(used, start, 2)
                if (lower := goal.loss(used, tried)) < loss:
                    weights, loss, standing = tried, lower, used[place].copy()
                    rules[place - 1 : place] = [rule]
        used[place] = standing
        return loss

    loss = goal.loss(features[:1], weights)
    for place in range(1, count + 1):
        loss = best_at(place, np.column_stack([weights, np.zeros(len(weights))]), None, loss)
        if len(rules) < place:
            break
    used = features[: len(rules) + 1]
    for place in range(1, len(used)):
        others = np.arange(len(used)) != place
        start = weights * others
        start[:, 0] += weights[:, place] * (goal.weight @ used[place])
        start[:, others] = goal.fitted(used[others], start[:, others], 1)
        loss = best_at(place, start, rules[place - 1], loss)
    return _distinct(
        [searcher.shortened(rule) for rule in rules], goal.fitted(used, weights, 3), used, goal, real
    )


def _distinct(
    rules: list[np.ndarray], weights: np.ndarray, features: np.ndarray, goal: Goal, real: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Of rules that match the same real rows, the shortest stays and takes the weight of all.

    The penalty is lower for a weight that is spread over copies, so the search does find them.
    """
    alike: dict[bytes, list[int]] = {}
    for place in range(1, len(features)):
        alike.setdefault(np.packbits(features[place, :real] > 0).tobytes(), []).append(place)
    if len(alike) == len(rules):
        return rules, weights
    groups = list(alike.values())
    kept = [
        min(group, key=lambda at: (np.count_nonzero(rules[at - 1][:, 0] >= 0), -abs(weights[:, at]).sum()))
        for group in groups
    ]
    weights = np.column_stack([weights[:, group].sum(1) for group in ([0], *groups)])
    if any((features[group] != features[group[0]]).any() for group in groups):  # They differ on made rows.
        weights = goal.fitted(features[[0, *kept]], weights, 3)
    return [rules[at - 1] for at in kept], weights
