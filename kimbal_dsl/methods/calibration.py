"""Makes a model's probabilities true to rows that resampling took away from it.

Reweighting the classes undoes a change in their sizes. A filter also removes the rows where the classes
overlap, so that the model is surer than the real rows warrant, and only those rows can say by how much.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.model import softmax

_FLOOR = 0.02  # Lets a probability of exactly 0 be raised.
_LEAST_SLOPE = 0.05
_MOST_STEPS = 25


@stored("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Each class gets odds of `(p + floor) ** slope * exp(offset)`, which keeps two classes' ranking."""

    slope: float
    offsets: np.ndarray

    @classmethod
    def fit(cls, proba: np.ndarray, y: np.ndarray) -> Self:
        """By Newton's method on the log loss.

        The model has seen many of these rows and flatters itself on them, so the slope may only soften it.
        """
        classes = proba.shape[1]
        logs, counts = np.log(proba + _FLOOR), np.bincount(y, minlength=classes)
        observed = np.append(counts, logs[np.arange(len(y)), y].sum())
        weights = np.append(np.log((counts + 0.5) / len(y)), _LEAST_SLOPE)
        for _ in range(_MOST_STEPS):
            fitted = softmax(weights[-1] * logs + weights[:-1])
            weighted = fitted * logs
            means = np.column_stack([fitted, weighted.sum(1)])
            totals = means.sum(0)
            curvature = np.diag(totals + 1e-3) - means.T @ means
            curvature[-1, :-1] += weighted.sum(0)
            curvature[:-1, -1] = curvature[-1, :-1]
            curvature[-1, -1] += np.vdot(weighted, logs) - totals[-1]
            step = np.linalg.solve(curvature, observed - totals)
            slope_step = np.clip(weights[-1] + step[-1], _LEAST_SLOPE, 1) - weights[-1]
            if abs(slope_step - step[-1]) > 1e-12:  # At a bound, the offsets make up for the rest.
                rest = (observed - totals)[:-1] - curvature[:-1, -1] * slope_step
                step = np.append(np.linalg.solve(curvature[:-1, :-1], rest), slope_step)
            size = np.abs(step).max()
            weights += step / max(size, 1)
            if size < 1e-2:
                break
        return cls(float(weights[-1]), weights[:-1])

    def apply(self, proba: np.ndarray) -> np.ndarray:
        return softmax(self.slope * np.log(proba + _FLOOR) + self.offsets)

    def check_classes(self, classes: int) -> None:
        require(isinstance(self.slope, float), "calibration")
        require_array(self.offsets, np.float64, (classes,), "calibration")
