"""The rows that the rules are fitted to.

A few dozen rare rows cannot place a dozen rules. So two smoother models, a forest and a kernel logistic
regression, label thousands of rows made near the real ones, and the rules learn from those as well.
"""

import numpy as np

from kimbal_dsl.methods.boost.coding import Coding
from kimbal_dsl.methods.boost.forest import forest_shares
from kimbal_dsl.methods.boost.logistic import Goal, chances

_MADE_ROWS, _CENTRES, _MOST_FEATURES = 4000, 64, 128
_DRIFT, _NUMBERS_SWAPPED, _CATEGORIES_SWAPPED = 0.25, 0.1, 0.2
_LINEAR, _FREEDOM = 0.3, 3.0
# These add up to over 1, as each teacher alone hedges.
_FOREST_SAY, _KERNEL_SAY, _SUREST = 0.7, 0.6, 7.0


def balanced_rows(y: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """About `size` rows, equally many of each class, repeated as evenly as can be."""
    classes = int(y.max()) + 1
    each = max(size // classes, 1)
    return np.concatenate([np.resize(rng.permutation(np.flatnonzero(y == c)), each) for c in range(classes)])


def balanced_weights(y: np.ndarray) -> np.ndarray:
    counts = np.bincount(y)
    return 1 / (len(counts) * counts[y])


def made_rows(coding: Coding, codes: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real rows, each moved along the difference of two others, with a few cells taken from one of those."""
    rows = balanced_rows(y, _MADE_ROWS, rng)
    start, first, second = (codes.take(at, 1) for at in (rows, rng.permutation(rows), rng.permutation(rows)))
    ordered, top = coding.ordered[:, None], np.diff(coding.starts)[:, None] - 1
    moved = np.floor(start + _DRIFT * (first - second) + rng.random(start.shape)).clip(1, top)
    moved = np.where(ordered & (start > 0) & (first > 0) & (second > 0), moved, start)
    swapped = rng.random(start.shape) < np.where(ordered, _NUMBERS_SWAPPED, _CATEGORIES_SWAPPED)
    return np.where(swapped, first, moved).astype(np.int16)


def taught(
    coding: Coding,
    codes: np.ndarray,
    y: np.ndarray,
    truth: np.ndarray,
    asked: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The teachers' joint probabilities for the asked rows, laid out like `truth`: outputs × rows."""
    forest = forest_shares(codes, y, coding.ordered, asked, rng)
    cells = _numbers(coding, np.hstack([codes, asked]), len(y))
    centres = cells[:, np.unique(balanced_rows(y, _CENTRES, rng))].astype(np.float64)
    sharpness = 0.5 / (cells[:, : len(y)].var(1).sum() + 1e-9)

    def nearness(points: np.ndarray) -> np.ndarray:
        squares = (centres**2).sum(0)[:, None] + (points**2).sum(0) - 2 * centres.T @ points
        return np.exp(-sharpness * squares)

    whitening = np.linalg.inv(np.linalg.cholesky(nearness(centres) + 1e-4 * np.eye(centres.shape[1])))

    def features(points: np.ndarray) -> np.ndarray:
        return np.vstack([np.ones(points.shape[1]), _LINEAR * points, whitening @ nearness(points)])

    goal = Goal(truth, balanced_weights(y), 1 / (_FREEDOM * len(y)))
    weights = np.zeros((len(truth), 1 + len(cells) + len(whitening)))
    weights = goal.fitted(features(cells[:, : len(y)]), weights, 6)
    logits = np.log(forest) if len(truth) > 1 else np.log(forest[1:] / forest[:1])
    smooth = np.hstack([weights @ features(block) for block in np.array_split(cells[:, len(y) :], 8, 1)])
    smooth = (smooth - smooth.max(0) * (len(truth) > 1)).clip(-_SUREST, _SUREST)
    return chances(_FOREST_SAY * logits + _KERNEL_SAY * smooth)


def _numbers(coding: Coding, codes: np.ndarray, real: int) -> np.ndarray:
    """Features × rows: each ordered column's standardised rank, and a flag for each common category."""
    features = [np.empty((0, codes.shape[1]))]
    spare = max(_MOST_FEATURES // len(codes), 4)
    for cells, ordered, size in zip(codes, coding.ordered, np.diff(coding.starts), strict=True):
        counts = np.bincount(cells[:real], minlength=size)
        if ordered:
            ranks, known = counts.cumsum() - counts / 2, counts * (np.arange(size) > 0)
            ranks -= ranks @ known / max(known.sum(), 1)
            ranks[0] = 0
            features.append((ranks / np.sqrt(ranks**2 @ counts / real + 1e-9)).clip(-4, 4)[None, cells])
        else:
            common = np.argsort(-counts, kind="stable")[: min(spare, np.count_nonzero(counts))]
            features.append(cells == common[:, None])
    return np.vstack(features, dtype=np.float32)
