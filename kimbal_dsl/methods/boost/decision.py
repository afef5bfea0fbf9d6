"""What totals of points mean: their probabilities, and which class they decide for.

Totals are classes × rows, and come from the training rows as they were before any resampling.
"""

import math

import numpy as np

from kimbal_dsl.methods.boost.scorecard import softmax

_STEPS = 30


def calibrated(
    totals: np.ndarray, y: np.ndarray, base: np.ndarray, scale: float, trust: float
) -> tuple[np.ndarray, float]:
    """The `base` and `scale` of the real class mix, from those of the balanced fit.

    The rules were chosen on these rows and so look too good on them. Unless the rows are ample, the scale
    goes only part of the way to the one that fits them best.
    """
    classes = len(base)
    keys = np.random.default_rng(0).random(classes) @ totals + y * math.pi
    _, first, repeats = np.unique(keys, return_index=True, return_counts=True)
    totals, y = totals[:, first], y[first]
    counts = np.bincount(y, repeats, classes) + 1e-9
    own, base = totals[y, np.arange(len(y))], base + np.log(counts / counts.sum())

    def rebased(base: np.ndarray, scale: float) -> np.ndarray:
        """The base at which each class is expected as often as it occurs."""
        for _ in range(_STEPS):
            shift = np.log(counts / (softmax(base[:, None] + scale * totals) @ repeats + 1e-300))
            base = base + shift
            if abs(shift).max() < 1e-3:
                break
        return base

    low, high = scale / 4, scale * 6
    for _ in range(7):
        middle = math.sqrt(low * high)
        p = softmax(rebased(base * middle / scale, middle)[:, None] + middle * totals)
        low, high = (middle, high) if (own - (p * totals).sum(0)) @ repeats > 0 else (low, middle)
    scale *= (math.sqrt(low * high) / scale) ** ((1 + trust) / 2)
    return rebased(base, scale), scale


def head_starts(offsets: np.ndarray, positive: int) -> np.ndarray:
    """Whole head starts that decide as these fractional ones do; with two classes, exactly."""
    if len(offsets) > 2:
        return np.rint(offsets - np.median(offsets)).astype(np.int64)
    return (np.arange(2) == positive) * (positive - math.ceil(offsets[1 - positive] - offsets[positive]))


def for_recall(
    totals: np.ndarray, y: np.ndarray, risk: np.ndarray, starts: np.ndarray, positive: int, recall: float
) -> np.ndarray:
    """The least head start for the positive class that finds this share of its rows.

    It must also find that share of the rows' summed risk, which guards against a few lucky positives.
    """
    others = np.flatnonzero(np.arange(len(starts)) != positive)
    needed = (totals[others] + (starts[others] + (others < positive))[:, None]).max(0) - totals[positive]
    order = np.argsort(needed, kind="stable")
    found = (np.cumsum(weights[order]) for weights in (y == positive, risk))
    last = max(int(sums.searchsorted(recall * sums[-1] * (1 - 1e-12))) for sums in found)
    return np.where(np.arange(len(starts)) == positive, int(needed[order[last]]), starts)
