"""The rows that the rules are fitted to.

A few dozen rare rows cannot place a dozen rules. So two smoother models, a forest and a kernel logistic
regression, label thousands of rows made near the real ones, and the rules learn from those as well.
"""

import numpy as np

from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.scorecards.binning import Coding
from kimbal_dsl.methods.scorecards.forest import forest_shares
from kimbal_dsl.methods.scorecards.logistic import Goal, chances

_MADE_ROWS, _CENTRES, _MOST_FEATURES = 4000, 64, 128
_DRIFT, _SWAPPED = 0.3, 0.1
_LINEAR, _FREEDOM, _SUREST, _EVENNESS = 0.3, 3.0, 7.0, 16.0
# Over 1, as each teacher alone hedges.
_BOLDNESS = 1.3


def balanced_rows(y: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """About `size` rows, equally many of each class, repeated as evenly as can be."""
    classes = int(y.max()) + 1
    each = max(size // classes, 1)
    return np.concatenate([np.resize(rng.permutation(np.flatnonzero(y == c)), each) for c in range(classes)])


def balanced_weights(y: np.ndarray) -> np.ndarray:
    counts = np.bincount(y)
    return 1 / (len(counts) * counts[y])


def made_rows(coding: Coding, codes: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real rows, each moved along the difference of two others, with a few categories from one of those."""
    rows = balanced_rows(y, _MADE_ROWS, rng)
    start, first, second = (codes.take(at, 1) for at in (rows, rng.permutation(rows), rng.permutation(rows)))
    luck, top = rng.random(start.shape, np.float32), np.diff(coding.starts)[:, None] - 1
    moved = (start + np.float32(_DRIFT) * (first - second) + luck).astype(np.int16)
    moved = np.where((start > 0) & (first > 0) & (second > 0), moved.clip(1, top.astype(np.int16)), start)
    return np.where(coding.ordered[:, None], moved, np.where(luck < _SWAPPED, first, start))


def taught(
    coding: Coding,
    codes: np.ndarray,
    y: np.ndarray,
    real: Goal,
    asked: np.ndarray,
    rng: np.random.Generator,
    padded: bool,
) -> tuple[np.ndarray, float]:
    """The teachers' joint probabilities for the asked rows, as outputs × rows, and the forest's say in them.

    The says, and a shift that undoes any lean to one class, come from real rows that the teachers held out.
    In a table that resampling has `padded` with near copies, no row is truly held out.
    """
    shares = np.log(forest_shares(codes, y, coding.ordered, asked, rng))
    forest = shares if len(real.target) > 1 else shares[1:] - shares[:1]
    smooth = _kernel_logits(
        _numbers(coding, np.hstack([codes, asked]), len(y)), y, real.target, real.weight, rng
    )
    say = 0.5 if padded else _say(forest[:, : len(y)], smooth[:, : len(y)], real)
    logits, shift = _BOLDNESS * (say * forest + (1 - say) * smooth), np.zeros((len(forest), 1))
    doubt = real.weight @ real.weight  # One over the effective number of rows.
    for _ in range(0 if padded else 4):
        gradient, curvature = real.slopes(logits[:, : len(y)] + shift)
        shift[:, 0] += (gradient.sum(1) - doubt * shift[:, 0]) / (curvature.sum(1) + doubt + 0.02)
    return chances(logits[:, len(y) :] + shift), say


def _say(first: np.ndarray, second: np.ndarray, real: Goal) -> float:
    """The first teacher's share in the mix of logits that fits best, drawn to a half where rows are few."""
    odds = np.array([first, second])
    if len(first) > 1:  # Each class against the rest.
        p = softmax(odds, axis=1)
        odds = np.log(p / (1 - p + 1e-9))
    # The mean is stretched so that the penalty falls on the difference alone.
    features = np.array([np.ones(first.size), 10 * odds.mean(0).ravel(), (odds[0] - odds[1]).ravel()])
    weight = np.tile(real.weight, len(first))
    goal = Goal(real.target.reshape(1, -1), weight, _EVENNESS * (real.weight @ real.weight))
    _, mean, difference = goal.fitted(features, np.array([[0, 0.05, 0]]), 5)[0]
    return float(np.clip(0.5 + difference / max(10 * mean, 0.5), 0, 1))


def _kernel_logits(
    cells: np.ndarray, y: np.ndarray, truth: np.ndarray, weight: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Outputs × rows. The real rows come first, and each gets the logit it would if it were left out."""
    centres = cells[:, np.unique(balanced_rows(y, _CENTRES, rng))].astype(np.float64)
    sharpness = 0.5 / (cells[:, : len(y)].var(1).sum() + 1e-9)

    def nearness(points: np.ndarray) -> np.ndarray:
        squares = (centres**2).sum(0)[:, None] + (points**2).sum(0) - 2 * centres.T @ points
        return np.exp(-sharpness * squares)

    whitening = np.linalg.inv(np.linalg.cholesky(nearness(centres) + 1e-4 * np.eye(centres.shape[1])))

    def features(points: np.ndarray) -> np.ndarray:
        return np.vstack([np.ones(points.shape[1]), _LINEAR * points, whitening @ nearness(points)])

    goal, real = Goal(truth, weight, 1 / (_FREEDOM * len(y))), features(cells[:, : len(y)])
    weights = goal.fitted(real, np.zeros((len(truth), len(real))), 6)
    made = [weights @ features(block) for block in np.array_split(cells[:, len(y) :], 8, 1)]
    logits = np.hstack([goal.left_out(real, weights), *made])
    return (logits - logits.max(0) * (len(truth) > 1)).clip(-_SUREST, _SUREST)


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
