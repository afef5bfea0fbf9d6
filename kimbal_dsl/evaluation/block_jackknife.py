"""The delete-a-block jackknife: an interval for test rows that are alike within stretches of time."""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.evaluation.metrics import Aggregation, Metric
from kimbal_dsl.evaluation.predictions import HeldOutPredictions

# A score on fewer blocks has no useful spread: Student's t on one degree of freedom is 12.7.
_MIN_BLOCKS = 3


def jackknife_half_width(
    metric: Metric, folds: Sequence[HeldOutPredictions], blocks: Sequence[np.ndarray]
) -> float:
    """Half the width of a 95% t interval of one run's score; 0 where too few blocks give it a value.

    `blocks` numbers the block of each row of each of `folds`. A block may span folds.
    """
    from scipy.special import stdtrit

    is_fold_mean = metric.aggregation is Aggregation.FOLD_MEAN
    whole = np.array([metric.score(fold) for fold in folds] if is_fold_mean else [np.nan])
    if np.isnan(whole).all():  # The run's rows are scored together.
        folds, blocks, whole = [HeldOutPredictions.concatenate(folds)], [np.concatenate(blocks)], whole[:1]
    left_out = []
    for block in np.unique(np.concatenate(blocks)):
        scores = whole.copy()
        for index, (fold, ids) in enumerate(zip(folds, blocks, strict=True)):
            if not (is_kept := ids != block).all():
                kept = fold.take(is_kept)
                scores[index] = metric.score(kept) if kept.total_weight else np.nan
        if np.isfinite(scores).any():
            left_out.append(scores[np.isfinite(scores)].mean())
    if len(left_out) < _MIN_BLOCKS:
        return 0.0
    freedom = len(left_out) - 1
    return float(stdtrit(freedom, 0.975) * np.sqrt(freedom * np.var(left_out)))
