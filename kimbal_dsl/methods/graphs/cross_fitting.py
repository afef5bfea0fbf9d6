"""Cross-fitting of the label features, so that training nodes look as test nodes will.

Leaving out only a node's own label is not enough. Among nodes with the same neighbors, as in a clique or
around a hub, the count would then be one lower for exactly the positive ones. So, as in target encoding,
a training node sees the labels outside its fold, scaled up to make good the loss.
"""

from collections.abc import Iterator

import numpy as np

from kimbal_dsl.methods.model_selection import grouped_fold_ids, stratified_fold_ids

# More folds hide fewer labels, but each fold's counts say more about its own members.
FOLDS = 8
# In small cliques an eighth is often one node, whose label trees then read off its clique's count.
FOLDS_IN_CLIQUES = 4
# Blocks of time. A node sees the labels of the blocks before its own.
_TIME_BLOCKS = 8

# Some nodes, the labels that they see (-1 for the others), and what each label counts for.
View = tuple[np.ndarray, np.ndarray, float]


def label_views(
    y: np.ndarray, groups: np.ndarray | None, times: np.ndarray | None, n_folds: int, rng: np.random.Generator
) -> Iterator[View]:
    """Partition the nodes by the labels that they may see. `groups` and `times` are ranks, or None.

    A node without a label is in no fold. A group is in one fold, as a test node's is wholly unlabeled.
    """
    known = np.flatnonzero(y >= 0)
    folds = np.full(len(y), -1)
    if groups is not None:
        folds[known] = grouped_fold_ids(y[known], groups[known], n_folds, rng)
    elif times is None:
        folds[known] = stratified_fold_ids(y[known], n_folds, rng)
    for in_block, is_earlier in [(True, True)] if times is None else _time_blocks(times, known):
        for fold in np.unique(folds).tolist():
            if len(rows := np.flatnonzero(in_block & (folds == fold))):
                is_other = (y >= 0) & ((folds != fold) | (fold < 0))
                yield rows, np.where(is_other & is_earlier, y, -1), len(known) / max(is_other.sum(), 1)


def _time_blocks(times: np.ndarray, known: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The mask of each block's nodes, and of all earlier ones. Undated nodes neither see nor are seen."""
    dated = times[known][times[known] >= 0]
    starts = np.zeros(0, np.int64)
    if len(dated):
        quantiles = np.quantile(dated, np.arange(1, _TIME_BLOCKS + 1) / _TIME_BLOCKS, method="lower")
        starts = np.unique(quantiles) + 1
    blocks = np.searchsorted(starts, times, "right")
    for block in range(len(starts) + 1):
        yield blocks == block, (blocks < block) & (times >= 0)
