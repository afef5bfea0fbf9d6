"""The confidence interval of the difference between two pipelines' scores on the same held-out rows."""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.evaluation.significance import ALPHA


def difference_margin(first: Sequence[float], second: Sequence[float], n_folds: int) -> float:
    """Half the width of a paired t interval, from each pipeline's `block_deviations` on the same blocks.

    The folds' fits share training rows, so the variance has Nadeau and Bengio's correction. With a single
    split it has none, and the interval is that of the two fits.
    """
    from scipy.special import stdtrit

    differences = np.subtract(first, second)
    correction = 1 + n_folds / (n_folds - 1) if n_folds > 1 else 1
    variance = correction * differences.var(ddof=1) / len(differences)
    return float(stdtrit(len(differences) - 1, 1 - ALPHA / 2) * np.sqrt(variance))
