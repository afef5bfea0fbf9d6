"""Probability calibration by Platt scaling: for a pipeline's probabilities, margins and scorecards' totals.

`fit_platt_scaling` is the one solver. Its callers differ in their scores, and in the slopes that they allow.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.model import softmax

# Newton's method stops once no parameter moves by this much.
_TOLERANCE = 1e-2
# Added to the Hessian's diagonal, which is singular without it: shifting all offsets alike changes nothing.
_DAMPING = 1e-3
# Lets a probability of exactly 0 be raised. Stored models predict with it, so it must not change.
_PROBA_FLOOR = 0.02
# Slopes stay above 0, so that scores which say nothing still keep their order.
_MIN_PROBA_SLOPE = 0.05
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
) -> tuple[float, np.ndarray]:
    """Multiclass Platt scaling: the slope and offsets of least log loss, by Newton's method.

    The probabilities are `softmax(slope * scores + offsets)`, with `scores` as rows × classes. `penalty` is
    an L2 penalty on the slope, and equal bounds fit the offsets alone. The search begins at `start`, or else
    at the least slope and the class shares. No step exceeds 1, so scores should be on the scale of logits.
    """
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    counts = np.bincount(y, weight, scores.shape[1])
    slope, offsets = start or (slope_bounds[0], np.log((counts + 0.5) / weight.sum()))
    # The parameters, and the statistics that go with them, are the offsets and then the slope.
    params = np.append(offsets, slope)
    observed = np.append(counts, (scores[np.arange(len(y)), y] * weight).sum())
    for _ in range(max_steps):
        expected, hessian = _expected_statistics(softmax(params[-1] * scores + params[:-1]), scores, weight)
        gradient = observed - expected
        gradient[-1] -= penalty * params[-1]
        hessian[-1, -1] += penalty
        step = np.linalg.solve(hessian, gradient)
        slope_step = np.clip(params[-1] + step[-1], *slope_bounds) - params[-1]
        if abs(slope_step - step[-1]) > 1e-12:  # At a bound, the offsets make up for the rest.
            remainder = gradient[:-1] - hessian[:-1, -1] * slope_step
            step = np.append(np.linalg.solve(hessian[:-1, :-1], remainder), slope_step)
        step_size = np.abs(step).max()
        params += step / max(step_size, 1)
        if step_size < _TOLERANCE:
            break
    return float(params[-1]), params[:-1]


def _expected_statistics(
    proba: np.ndarray, scores: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The class counts and the sum of true classes' scores that `proba` expects, and their covariance.

    That covariance is the Hessian of the log loss, and comes with `_DAMPING` added.
    """
    score_terms = proba * scores
    row_means = np.column_stack([proba, score_terms.sum(1)])
    expected = (row_means * weight[:, None]).sum(0)
    row_means *= np.sqrt(weight)[:, None]
    score_terms *= weight[:, None]
    hessian = np.diag(expected + _DAMPING) - row_means.T @ row_means
    hessian[-1, :-1] += score_terms.sum(0)
    hessian[:-1, -1] = hessian[-1, :-1]
    hessian[-1, -1] += np.vdot(score_terms, scores) - expected[-1]
    return expected, hessian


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


@stored("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Platt scaling of a model's log probabilities, for pipelines whose resampling removed rows.

    Reweighting the classes undoes a change in their sizes. A filter also removes the rows where the classes
    overlap, so that the model is surer than the real rows warrant, and only those rows can say by how much.
    Each class gets odds of `(p + floor) ** slope * exp(offset)`, which keeps two classes' ranking.
    """

    slope: float
    offsets: np.ndarray

    @classmethod
    def fit(cls, proba: np.ndarray, y: np.ndarray) -> Self:
        """The model was trained on many of these rows and overfits them, so the slope may only soften it."""
        return cls(*fit_platt_scaling(np.log(proba + _PROBA_FLOOR), y, (_MIN_PROBA_SLOPE, 1)))

    def apply(self, proba: np.ndarray) -> np.ndarray:
        return softmax(self.slope * np.log(proba + _PROBA_FLOOR) + self.offsets)

    def check_classes(self, n_classes: int) -> None:
        """On loading from a file, `require` an offset for each class."""
        require(isinstance(self.slope, float), "calibration")
        require_array(self.offsets, np.float64, (n_classes,), "calibration")
