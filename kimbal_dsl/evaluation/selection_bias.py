"""Bootstrap bias correction (BBC-CV; Tsamardinos, Greasidou and Borboudakis, 2018) of the best score.

Blocks of held-out rows are resampled instead of single rows, so groups stay whole, and a few numbers for
each pipeline serve any later choice among them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from kimbal_dsl.evaluation.accumulator import Estimate
from kimbal_dsl.evaluation.metrics import Aggregation, Metric, part_scores
from kimbal_dsl.evaluation.predictions import HeldOutPredictions

# The test rows are cut into at most this many blocks, and fewer where the rarest class cannot fill them.
MAX_BLOCKS = 20
# Leaves 25 resamples beyond each end of the interval.
_RESAMPLES = 1000
# With this many rows of the rarest class, a block's own score is steady, and spares the jackknife's cost.
_STEADY_BLOCK_ROWS = 25
# Decimals kept in the run folder.
_DECIMALS = 6


def block_deviations(
    metric: Metric, predictions: HeldOutPredictions, blocks: np.ndarray
) -> tuple[float, ...]:
    """How far the metric on each block of rows lies from the blocks' mean; empty if under two have a value.

    `blocks` [rows] numbers each prediction's block.
    """
    order = np.argsort(blocks, kind="stable")
    parts = [predictions.take(rows) for rows in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)]
    if metric.aggregation is Aggregation.CONFUSION:
        metric = replace(metric, needs_jackknife=True)
    elif np.bincount(predictions.y).min() >= _STEADY_BLOCK_ROWS * len(parts):
        metric = replace(metric, needs_jackknife=False)
    scores = part_scores(metric, parts)
    known = np.isfinite(scores)
    if known.sum() < 2:
        return ()
    # A block without a value adds no spread, so the others' is scaled to keep the variance of their mean.
    deviations = np.where(known, scores - scores[known].mean(), 0) / known.mean()
    return tuple(deviations.round(_DECIMALS).tolist())


@cache
def _resampling_weights(n_blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """In-bag and out-of-bag weights [resamples, blocks]; each row sums to 1, and leaves some block out."""
    counts = np.random.default_rng(0).multinomial(n_blocks, np.full(n_blocks, 1 / n_blocks), 4 * _RESAMPLES)
    counts = counts[(counts == 0).any(1)][:_RESAMPLES]
    return counts / n_blocks, (counts == 0) / (counts == 0).sum(1, keepdims=True)


def bias_corrected(
    metric: Metric, estimates: Sequence[Estimate], deviations: Sequence[Sequence[float]], best: int
) -> Estimate:
    """The estimate of pipeline `best`, allowing for its having been chosen among these.

    Each resample chooses on its own blocks, and scores that choice on the blocks that it left out. The
    result is never better than the pipeline's own, nor its interval narrower.
    """
    means = np.array([estimate.mean for estimate in estimates], np.float64)
    in_bag, out_of_bag = (
        means + np.column_stack([_resampling_weights(len(values))[side] @ values for values in deviations])
        for side in (0, 1)
    )
    if metric.ideal is None:
        signs = np.full(len(means), 1.0 if metric.higher_is_better else -1.0)
        chosen, origin = (signs * in_bag).argmax(1), 0.0
    else:
        signs = np.where(means > metric.ideal, -1.0, 1.0)
        chosen, origin = np.abs(in_bag - metric.ideal).argmin(1), metric.ideal
    # Each choice's score, mirrored onto the best one's side of any ideal.
    scores = origin + signs[best] * signs[chosen] * (out_of_bag[np.arange(len(chosen)), chosen] - origin)
    optimism = max(signs[best] * (out_of_bag[:, best] - scores).mean(), 0.0)
    shift, own = -signs[best] * optimism, estimates[best]
    mean, (low, high) = means[best] + shift, np.quantile(scores, [0.025, 0.975])
    if own.low is not None and own.high is not None:
        low, high = min(low, own.low + shift), max(high, own.high + shift)
    mean, low, high = np.clip([mean, min(low, mean), max(high, mean)], *metric.bounds).tolist()
    return Estimate(mean, own.std, low, high)
