"""What totals of points mean: their probabilities, and which class they decide for.

Totals are classes × rows, and come from the training rows as they were before any resampling.
"""

import math
from dataclasses import replace

import numpy as np

from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.scorecards.learning import learn
from kimbal_dsl.rules.bitsets import unpack
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Table

_STEPS, _FOLDS = 30, 4
# What a freely chosen rule takes off the deviance by chance.
_LUCK = 5


def calibrated(
    totals: np.ndarray, y: np.ndarray, base: np.ndarray, scale: float, rules: int
) -> tuple[np.ndarray, float]:
    """The `base` and `scale` of the real class mix, from those of the balanced fit.

    The rules were chosen on these rows and so look too good on them. So the scale goes only half way to
    the one that fits them best, and then shrinks by the part of that fit which chance could have given.
    """
    classes = len(base)
    # Rows with equal totals and class count once; a random mix of the totals tells them apart.
    keys = np.random.default_rng(0).random(classes) @ totals + y * math.pi
    _, first, repeats = np.unique(keys, return_index=True, return_counts=True)
    totals, y = totals[:, first], y[first]
    counts = np.bincount(y, repeats, classes) + 1e-9
    own, base = totals[y, np.arange(len(y))], base + np.log(counts / counts.sum())

    def rebased(base: np.ndarray, scale: float) -> np.ndarray:
        """The base at which each class is expected as often as it occurs."""
        for _ in range(_STEPS):
            shift = np.log(counts / (softmax(base[:, None] + scale * totals, axis=0) @ repeats + 1e-300))
            base = base + shift
            if abs(shift).max() < 1e-3:
                break
        return base

    low, high = scale / 4, scale * 6
    for _ in range(7):
        middle = math.sqrt(low * high)
        p = softmax(rebased(base * middle / scale, middle)[:, None] + middle * totals, axis=0)
        low, high = (middle, high) if (own - (p * totals).sum(0)) @ repeats > 0 else (low, middle)
    likelihood = np.log(p[y, np.arange(len(y))] * counts.sum() / counts[y] + 1e-300) @ repeats
    evidence = max(2 * float(likelihood), 1.0)
    scale = math.sqrt(scale * math.sqrt(low * high)) * evidence / (evidence + _LUCK * rules)
    return rebased(base, scale), scale


def head_starts(offsets: np.ndarray, positive: int) -> np.ndarray:
    """Whole head starts that decide as these fractional ones do; with two classes, exactly."""
    if len(offsets) > 2:
        return np.rint(offsets - np.median(offsets)).astype(np.int64)
    return (np.arange(2) == positive) * (positive - math.ceil(offsets[1 - positive] - offsets[positive]))


def shortfalls(totals: np.ndarray, starts: np.ndarray, positive: int) -> np.ndarray:
    """For each row, the least head start with which the positive class would win it."""
    others = np.flatnonzero(np.arange(len(starts)) != positive)
    rivals = totals[others] + (starts[others] + (others < positive))[:, None]
    return rivals.max(0) - totals[positive]


def flagged_share(
    given: Table | Items, real: Table, recall: float, count: int, length: int, rng: np.random.Generator
) -> float:
    """The share of its training rows that a card must flag to find this share of new positives.

    Rules rank their own training positives too well, so a threshold read from those alone finds too few.
    This cross-validates ranks and not totals, as ranks carry over to a card fitted on resampled rows.
    """
    positive = real.schema.positive
    wanted, ranks = real.y == positive, []
    if min(wanted.sum(), (~wanted).sum()) < _FOLDS:
        return 0.0
    order, fold = rng.permutation(len(real)), np.empty(len(real), np.int64)
    fold[order[np.argsort(wanted[order], kind="stable")]] = np.arange(len(real)) % _FOLDS
    for held in (fold == at for at in range(_FOLDS)):
        part = real.take(np.flatnonzero(~held))
        shown = replace(given, table=part) if isinstance(given, Items) else part
        learnt = learn(shown, count, length, rng, part.class_counts)
        rules, points = learnt.in_points(part)
        needed = shortfalls(totals_of(rules, points, real.X), learnt.weights[:, 0] / learnt.unit, positive)
        seen, new = np.sort(needed[~held]), needed[held & wanted]
        ranks.append((seen.searchsorted(new) + seen.searchsorted(new, "right")) / (2 * len(seen)))
    return float(np.quantile(np.concatenate(ranks), recall))


def for_recall(needed: np.ndarray, wanted: np.ndarray, recall: float, flagged: float) -> int:
    """The least head start that finds this share of the wanted rows, and flags that share of all."""
    bars = (needed[wanted], recall), (needed, flagged)
    return int(max(np.quantile(rows, share, method="inverted_cdf") for rows, share in bars))


def totals_of(rules: RuleTable, points: np.ndarray, X: np.ndarray) -> np.ndarray:
    return points.T.astype(np.float64) @ unpack(rules.bits(X), len(X))
