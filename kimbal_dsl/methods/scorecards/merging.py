"""Coarse classing: a column's smooth shape merged into a few lines, by dynamic programming.

Arrays of scores and weights are outputs × bins. Weights are Hessians, so half a weighted squared error is
what a merge loses in log likelihood, in nats.
"""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from kimbal_dsl.methods.scorecards.evidence import coefficient_evidence

# The log likelihood that a bend must gain over a monotone shape. Shrunk scores gain little by chance.
_BEND_EVIDENCE = 3.0
# Or, if it is more, this share of what the monotone shape gains: a small hook on a strong trend is doubtful.
_BEND_SHARE = 0.2
# What further bends must gain over that. It is always enough for one.
_WAVE_EVIDENCE = 15.0
# Beside a jump, the smooth part of a shape keeps one of these shares of its prior variance.
_SMOOTH_SHARES = (1.0, 0.1, 0.005)
# The prior variance of a jump, in logits squared, and the log Bayes factor that it needs.
_JUMP_VARIANCE = 1.5
_JUMP_EVIDENCE = 1.0


def with_jump(covariance: np.ndarray, weights: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The prior covariance of ordered bins' scores, with a change point added if the data prefer one.

    A smooth prior alone would spread a sharp step over several lines. `observed` has the unshrunk scores.
    """
    n_bins, total = len(covariance), weights.sum(0)
    jumps = np.tri(n_bins, n_bins - 1, -1)
    jumps -= total @ jumps / total.sum()
    noise = np.eye(n_bins) / weights[:, None]
    # The level is the intercept's, so a constant is free.
    precisions = np.linalg.inv(np.multiply.outer(_SMOOTH_SHARES, covariance)[:, None] + noise + 1)
    residuals = (precisions @ observed[..., None])[..., 0]
    smooth_logs = (np.linalg.slogdet(precisions)[1] - (residuals * observed).sum(2)).sum(1) / 2
    information = (precisions @ jumps * jumps).sum(2)
    logs = smooth_logs[:, None] + coefficient_evidence(residuals @ jumps, information, _JUMP_VARIANCE).sum(1)
    if np.logaddexp.reduce(logs.ravel()) - np.log(logs.size) < smooth_logs.max() + _JUMP_EVIDENCE:
        return covariance
    share, jump = np.unravel_index(logs.argmax(), logs.shape)
    return _SMOOTH_SHARES[share] * covariance + _JUMP_VARIANCE * np.outer(jumps[:, jump], jumps[:, jump])


def best_partition(
    scores: np.ndarray, weights: np.ndarray, n_runs: int, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fisher's optimal grouping of bins into `n_runs` runs, or as many as there are bins, by least squares.

    `costs` has the price of starting a run at each bin. Returns the first bin of each run, and the least
    loss with 1, 2, … runs.
    """
    n_bins = scores.shape[1]
    totals, sums = _run_sums(weights), _run_sums(weights * scores)
    # The loss of the run from bin i to bin j, less a sum of squares that every partition has.
    run_losses = costs[:, None] - (sums**2 / np.maximum(totals, 1e-300)).sum(0) / 2
    run_losses[np.tri(n_bins, k=-1, dtype=np.bool_)] = np.inf
    best, last_starts = [run_losses[0]], []
    for _ in range(1, min(n_runs, n_bins)):
        losses = best[-1][:-1, None] + run_losses[1:]
        best.append(losses.min(0))
        last_starts.append(losses.argmin(0) + 1)
    starts = [n_bins]
    for choices in reversed(last_starts):
        starts.append(int(choices[starts[-1] - 1]))
    return np.array([0, *starts[:0:-1]]), np.array(best)[:, -1] + (weights * scores**2).sum() / 2


@dataclass(frozen=True, eq=False)
class Shape:
    """One output's `scores` in ordered bins, the `signs` that its steps must keep, and its misfit in nats."""

    scores: np.ndarray
    signs: np.ndarray
    loss: float

    @property
    def is_monotone(self) -> bool:
        return abs(self.signs.sum()) == len(self.signs)


def simplest_shape(
    scores: np.ndarray, weights: np.ndarray, observed: np.ndarray, directions: tuple[int, ...] = ()
) -> Shape:
    """One output's smooth scores made monotone, or with one bend, unless the data prove more.

    `observed` has the bins' unshrunk scores, which judge the shapes. If any `directions` are given, of 1 for
    rising and -1 for falling, the shape takes one of them.
    """
    n_bins = len(scores)
    means = _run_sums(weights * scores) / np.maximum(_run_sums(weights), 1e-300)

    def misfit(fitted: np.ndarray) -> float:
        return float(weights @ (fitted * (fitted / 2 - observed)))

    def bent(turn: int, sign: int) -> Shape:
        """The nearest shape that goes `sign`'s way before bin `turn`, and back from there."""
        before, after = _isotonic(sign * means[:turn, :turn]), _isotonic(-sign * means[turn:, turn:])
        fitted = sign * np.concatenate([before, -after])
        return Shape(fitted, sign * np.sign(turn - np.arange(1, n_bins)), misfit(fitted))

    best = min((bent(n_bins, sign) for sign in directions or (1, -1)), key=attrgetter("loss"))
    free = Shape(scores, np.zeros(max(n_bins - 1, 0), np.int64), misfit(scores))
    if directions or best.loss - free.loss < _BEND_EVIDENCE:
        return best
    turns = np.flatnonzero(np.diff(np.sign(np.diff(scores)))) + 1
    bends = [bent(turn, 1 if scores[turn] > scores[turn - 1] else -1) for turn in turns.tolist()]
    one_bend = min(bends, key=attrgetter("loss"), default=best)
    trend_gain = misfit(np.full(n_bins, means[0, -1])) - best.loss
    if best.loss - one_bend.loss > np.clip(_BEND_SHARE * trend_gain, _BEND_EVIDENCE, _WAVE_EVIDENCE):
        best = one_bend
    return free if best.loss - free.loss > _WAVE_EVIDENCE else best


def _run_sums(values: np.ndarray) -> np.ndarray:
    """At `[..., i, j]`, the sum of the values from i to j inclusive; 0 where `i > j`."""
    ends = values.cumsum(-1)
    return np.triu(ends[..., None, :] - (ends - values)[..., None])


def _isotonic(means: np.ndarray) -> np.ndarray:
    """Rising isotonic regression from the means of all runs, by its max-min formula."""
    least_from_here = np.minimum.accumulate(means[:, ::-1], 1)[:, ::-1]
    return np.maximum.accumulate(least_from_here, 0).diagonal()
