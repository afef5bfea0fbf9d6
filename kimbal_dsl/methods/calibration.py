"""Probability calibration by Platt scaling: for a pipeline's probabilities, margins and scorecards' totals.

`fit_platt_scaling` is the one solver. Its callers differ in their scores, and in the slopes that they allow.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.model_selection import rarest_class

# Newton's method stops once no parameter moves by this much.
_TOLERANCE = 1e-2
# The error left is about the square of the last step, which at this size is far below sampling noise.
_ROUGH_TOLERANCE = 0.1
# Added to the Hessian's diagonal, which is singular without it: shifting all offsets alike changes nothing.
_DAMPING = 1e-3
# The floor of a stored calibration that names none. Such models predict with it, so it must not change.
_FIRST_RELEASE_FLOOR = 0.02
# The floors tried. A higher one trusts a model less where it is surest, and any lets a 0 be raised.
_FLOORS = (0.002, 0.02, 0.2)
# Probabilities that all stay above this may be kept as they are, or get a floor of this share of the least.
# That hardly touches the held-out rows, but a new row's unanimous vote must not become a certainty.
_MIN_PLAIN_PROBA = 1e-9
_LIGHT_FLOOR_SHARE = 0.25
# The weight of the bare log probability, which keeps the order of those too small to register over a floor.
_TAIL = 1e-7
# Keeps the logarithm of 0 finite.
_TINY = 1e-300
# The offset of a class without rows, which makes its probability exactly 0.
_ABSENT_OFFSET = -1e6
# Scores further than this below a row's highest count as this in their spread.
_MAX_SCORE_GAP = 30.0
# A Gaussian prior on the change in log odds for one standard deviation of the scores. It keeps the slope
# finite where the held-out rows are separable, and small where they are few.
_SLOPE_PRIOR_SD = 2.5
_TYPICAL_SLOPE = 1.0  # In those units; the search begins there.
# Probabilities are kept as they are unless calibration takes this much off the deviance for each class,
# which for two is a likelihood ratio test at 5%.
_MIN_DEVIANCE_GAIN = 3.0
# That test is weak for a rare class, so each class's mean probability must be this near its share too.
_MAX_RELATIVE_BIAS = 0.1
# Slopes, in standard deviations, stay above 0, so that scores which say nothing still keep their order.
_MIN_PROBA_SLOPE = 0.02
# Iterative scaling takes up to this many steps, each of which multiplies a class's odds by this at most.
_MAX_SCALING_STEPS = 20
_MAX_SCALING = 3.0
# A fit on more rows may spread its scores this much wider than its refits; more would be untested.
_MAX_SPREAD_RATIO = 1.25
_MIN_MARGIN_SLOPE = 1e-6
# Margins are divided by their spread, or by this if they are all but equal.
_MIN_MARGIN_SPREAD = 1e-3
# A step moves the slope by 1 at most, and wide margins that separate the classes need a slope of hundreds.
_MAX_SIGMOID_STEPS = 1000


def fit_platt_scaling(
    scores: np.ndarray,
    y: np.ndarray,
    slope_bounds: tuple[float, float],
    *,
    sample_weight: np.ndarray | None = None,
    penalty: float = 0.0,
    start: tuple[float, np.ndarray] | None = None,
    max_steps: int = 25,
    tolerance: float = _TOLERANCE,
) -> tuple[float, np.ndarray]:
    """Multiclass Platt scaling: the slope and offsets of least log loss, by Newton's method.

    The probabilities are `softmax(slope * scores + offsets)`, with `scores` as rows × classes. `penalty` is
    an L2 penalty on the slope, and equal bounds fit the offsets alone. The search begins at `start`, or else
    at the least slope and the class shares. No step exceeds 1, so scores should be on the scale of logits.
    """
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    by_class = np.ascontiguousarray(scores.T)  # NumPy is slow along short rows that lie together in memory.
    counts = np.bincount(y, weight, len(by_class))
    slope, offsets = start or (slope_bounds[0], np.log((counts + 0.5) / weight.sum()))
    # The parameters, and the statistics that go with them, are the offsets and then the slope.
    params = np.append(offsets, slope)
    observed = np.append(counts, by_class[y, np.arange(len(y))] @ weight)
    for _ in range(max_steps):
        slope = params.item(-1)
        expected, hessian = _expected_statistics(slope * by_class + params[:-1, None], by_class, weight)
        gradient = observed - expected
        gradient[-1] -= penalty * slope
        hessian[-1, -1] += penalty
        step = np.linalg.solve(hessian, gradient)
        slope_step = min(max(slope + step.item(-1), slope_bounds[0]), slope_bounds[1]) - slope
        if abs(slope_step - step.item(-1)) > 1e-12:  # At a bound, the offsets make up for the rest.
            remainder = gradient[:-1] - hessian[:-1, -1] * slope_step
            step = np.append(np.linalg.solve(hessian[:-1, :-1], remainder), slope_step)
        step_size = max(map(abs, step.tolist()))
        params += step / max(step_size, 1)
        if step_size < tolerance:
            break
    return float(params[-1]), params[:-1]


def _expected_statistics(
    logits: np.ndarray, scores: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The class counts and the sum of true classes' scores that `logits` expect, and their covariance.

    Both are classes × rows. The covariance is the Hessian of the log loss, and comes with `_DAMPING` added.
    """
    proba = softmax(logits, 0)
    score_terms = proba * scores
    row_means = np.concatenate([proba, score_terms.sum(0, keepdims=True)])
    expected = row_means @ weight
    second_moments = np.diag(expected)
    second_moments[-1, :-1] = second_moments[:-1, -1] = score_terms @ weight
    second_moments[-1, -1] = np.vdot(score_terms * weight, scores)
    second_moments.flat[:: len(expected) + 1] += _DAMPING
    return expected, second_moments - (row_means * weight) @ row_means.T


def fit_sigmoid(margins: np.ndarray, is_positive: np.ndarray) -> tuple[float, float]:
    """Binary Platt scaling: the slope, above 0, and the intercept that turn margins into log odds.

    The slope has scikit-learn's default L2 penalty, so that separable margins give a finite one.
    """
    center, spread = float(margins.mean()), max(float(margins.std()), _MIN_MARGIN_SPREAD)
    scores = np.column_stack([np.zeros(len(margins)), (margins - center) / spread])
    slope, offsets = fit_platt_scaling(
        scores,
        is_positive.astype(np.int64),
        (_MIN_MARGIN_SLOPE * spread, np.inf),
        penalty=spread**-2,
        max_steps=_MAX_SIGMOID_STEPS,
    )
    return slope / spread, float(offsets[1] - offsets[0]) - slope * center / spread


@dataclass(frozen=True, eq=False)
class LabeledProba:
    """Probabilities (rows × classes) with each row's true class, its weight, and the model's own label."""

    proba: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    labels: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def calibrated(self, calibration: "Calibration | None") -> Self:
        return self if calibration is None else replace(self, proba=calibration.apply(self.proba))

    def likelihood_ratio(self) -> float:
        """The deviance that the probabilities save over the class shares: the model χ²."""
        totals, weight = np.bincount(self.y, self.weight, self.proba.shape[1]), self.evidence_weight()
        shares = np.broadcast_to(totals / totals.sum(), self.proba.shape)
        return _deviance(shares, self.y, weight) - _deviance(self.proba, self.y, weight)

    def evidence_weight(self) -> np.ndarray:
        """`weight`, scaled so that rows of the rarest class, which bounds the evidence, count once."""
        counts, totals = np.bincount(self.y[self.weight > 0]), np.bincount(self.y, self.weight)
        rarest = rarest_class(counts)
        return self.weight * (counts[rarest] / totals[rarest])

    def with_class_shares(self, prior: np.ndarray) -> Self:
        """Reweighted to these class shares. A class that has a share but no row gets an average row."""
        n_classes, rows = len(prior), self
        lacking = np.flatnonzero((np.bincount(self.y, self.weight, n_classes) == 0) & (prior > 0))
        if len(lacking):
            average = np.tile(self.proba.mean(0) if len(self.y) else prior, (len(lacking), 1))
            added = type(self)(average, lacking, np.ones(len(lacking)), average.argmax(1))
            rows = self.concatenate([self, added])
        totals = np.bincount(rows.y, rows.weight, n_classes)
        return replace(rows, weight=rows.weight * (prior / np.maximum(totals, _TINY))[rows.y])


@stored("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Platt scaling of a model's log probabilities: `softmax(slope * scores(proba) + offsets)`.

    The slope is above 0, so two classes keep their ranking. With no `floor`, it is linear in the logits.
    """

    slope: float
    offsets: np.ndarray
    floor: float = _FIRST_RELEASE_FLOOR
    tail: float = 0.0

    @classmethod
    def shift(cls, class_weights: np.ndarray) -> Self:
        """Prior correction: each class's odds are multiplied by its weight."""
        return cls(1.0, np.where(class_weights > 0, np.log(class_weights + _TINY), _ABSENT_OFFSET), 0.0)

    @classmethod
    def fit(cls, rows: LabeledProba, *, linear: bool = False) -> Self | None:
        """The calibration of least log loss on held-out rows; None if they need none.

        `linear` rules out a floor.
        """
        totals = np.bincount(rows.y, rows.weight, rows.proba.shape[1])
        present, counted = np.flatnonzero(totals), rows.weight > 0
        if len(present) < 2:
            return cls.shift(totals)
        proba = np.asfortranarray(rows.proba[counted][:, present])
        y = present.searchsorted(rows.y[counted])
        weight = rows.evidence_weight()[counted]
        is_plain = linear or proba.min() > _MIN_PLAIN_PROBA
        light = (_LIGHT_FLOOR_SHARE * float(proba.min()),) if is_plain else ()
        floors = (0.0,) if linear else (*light, *_FLOORS)
        fits, losses = zip(*cls._fit_each_floor(proba, y, weight, floors), strict=True)
        if is_plain and _is_calibrated(proba, y, weight, min(losses)):
            return None
        best, offsets = fits[int(np.argmin(losses))], np.full(len(totals), _ABSENT_OFFSET)
        offsets[present] = best.offsets
        return replace(best, offsets=offsets)

    @classmethod
    def _fit_each_floor(
        cls, proba: np.ndarray, y: np.ndarray, weight: np.ndarray, floors: Sequence[float]
    ) -> Iterator[tuple[Self, float]]:
        """Each floor's calibration and its deviance. Standardised, one's solution is near the next one's."""
        counts = np.bincount(y, weight)
        solution = _TYPICAL_SLOPE, np.log(counts / counts.sum())
        for floor in floors:
            unfitted = cls(1.0, np.zeros(proba.shape[1]), floor, _TAIL if floor else 0.0)
            scores, center, spread = unfitted._moments(proba, weight)
            standardized = (scores - center) / spread
            slope, offsets = solution = fit_platt_scaling(
                standardized,
                y,
                (_MIN_PROBA_SLOPE * min(spread, 1), np.inf),
                sample_weight=weight,
                penalty=_SLOPE_PRIOR_SD**-2,
                start=solution,
                tolerance=_ROUGH_TOLERANCE,
            )
            fit = replace(unfitted, slope=slope / spread, offsets=offsets - slope / spread * center)
            yield fit, _deviance(softmax(slope * standardized + offsets), y, weight)

    def transferred(self, source: LabeledProba, target: LabeledProba) -> Self:
        """For another fit's probabilities `target`, from the same rows' `source` that it was made for.

        Their calibrated means are made equal, by iterative scaling, and `target` may not spread much wider.
        """
        shares = np.average(self.apply(source.proba), 0, source.weight)
        _, source_center, source_spread = self._moments(source.proba, source.weight)
        _, center, spread = self._moments(target.proba, target.weight)
        slope = self.slope * min(_MAX_SPREAD_RATIO * source_spread / spread, 1.0)
        centered = replace(
            self, slope=slope, offsets=self.offsets + self.slope * source_center - slope * center
        )
        proba, factors = centered.apply(target.proba), np.ones(len(shares))
        for _ in range(_MAX_SCALING_STEPS):
            means = factors * ((target.weight / (proba @ factors)) @ proba) / target.weight.sum()
            change = (shares + _TINY) / (means + _TINY)
            factors *= change.clip(1 / _MAX_SCALING, _MAX_SCALING)
            if abs(change - 1).max() < _TOLERANCE:
                break
        return replace(centered, offsets=centered.offsets + np.log(factors))

    def _moments(self, proba: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The scores less each row's highest, each class's mean score, and their spread.

        For two classes, the spread is the standard deviation of the difference of their scores.
        """
        scores = self.scores(proba)
        scores -= scores.max(1, keepdims=True)
        bounded, shares = np.maximum(scores, -_MAX_SCORE_GAP), weight / weight.sum()
        center, n_classes = shares @ bounded, scores.shape[1]
        deviations = bounded - center
        deviations -= deviations.sum(1, keepdims=True) / n_classes
        variance = 4 * (shares @ deviations**2).sum() / n_classes
        return scores, center, max(float(np.sqrt(variance)), _MIN_MARGIN_SPREAD)

    def scores(self, proba: np.ndarray) -> np.ndarray:
        """`log(proba + floor) + tail * log(proba)`."""
        proba = np.asfortranarray(proba)  # NumPy is slow along short rows that lie together in memory.
        scores = np.log(proba + max(self.floor, _TINY))
        return scores + self.tail * np.log(proba + _TINY) if self.tail else scores

    def apply(self, proba: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(softmax(self.slope * self.scores(proba) + self.offsets))

    def log_odds_map(self, positive: int) -> tuple[float, float]:
        """For two classes and no floor: the slope and intercept on the log odds of the positive one."""
        return self.slope, float(self.offsets[positive] - self.offsets[1 - positive])

    def check_classes(self, n_classes: int) -> None:
        """On loading from a file, `require` an offset for each class."""
        numbers = self.slope, self.floor, self.tail
        require(all(isinstance(number, float) and 0 <= number < np.inf for number in numbers), "calibration")
        require_array(self.offsets, np.float64, (n_classes,), "calibration")
        require(self.slope > 0 and np.isfinite(self.offsets).all(), "calibration")


def _is_calibrated(proba: np.ndarray, y: np.ndarray, weight: np.ndarray, best_deviance: float) -> bool:
    """Whether the rows show no fault in the probabilities. Fitting them anyway would only add noise."""
    gain, bias = _deviance(proba, y, weight) - best_deviance, weight @ proba / np.bincount(y, weight) - 1
    return gain < _MIN_DEVIANCE_GAIN * proba.shape[1] and abs(bias).max() < _MAX_RELATIVE_BIAS


def _deviance(proba: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
    return -2 * float(np.log(proba[np.arange(len(y)), y] + _TINY) @ weight)
