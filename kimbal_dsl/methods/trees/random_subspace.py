"""The compiled kernel that grows one tree of a random forest.

A node tries few features, so it sorts its rows by just those, where `kernels.grow_trees` keeps every
feature's list sorted. The search is that of `splitter`, and the split that of `kernels`.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.trees.kernels import add_root, partition_list, split_node
from kimbal_dsl.methods.trees.splitter import GAIN, NO_SPLIT, bool_, int64, search_feature, uint32, uint64
from kimbal_dsl.rules.intrinsics import lowest_bit

_MAX_COUNTED_ROWS = 32  # So few rows are sorted by counting the smaller ones, which has no branch.
# Knuth's linear congruential generator. Numba's own has one state for a whole thread.
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407


def index_rows(presorted: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arguments of `grow_tree` from `positions` to `summary`, which serve all the trees of a table."""
    n_features, n_rows = presorted.shape
    positions = np.empty(presorted.shape, np.uint32)
    np.put_along_axis(positions, presorted & 0xFFFFFFFF, np.arange(n_rows, dtype=np.uint32)[None], 1)
    bitmap, summary = np.zeros(n_rows // 64 + 1, np.uint64), np.zeros(n_rows // 64**2 + 1, np.uint64)
    keys = np.empty(_MAX_COUNTED_ROWS, np.uint32)
    return positions, np.arange(n_features), np.empty(n_rows + 1, np.int64), keys, bitmap, summary


@kernel(allocates=False)
def grow_tree(
    X: np.ndarray,
    y: np.ndarray,
    categorical: np.ndarray,
    presorted: np.ndarray,
    weight: np.ndarray,
    nlogn: np.ndarray,
    min_rows: int,
    seed: int,
    positions: np.ndarray,
    features: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    bitmap: np.ndarray,
    summary: np.ndarray,
    nodes: np.ndarray,
    value: np.ndarray,
    counts: np.ndarray,
    goes_right: np.ndarray,
    entries: np.ndarray,
    scratch: np.ndarray,
    stack: np.ndarray,
    sides: np.ndarray,
    packed: np.ndarray,
    best_splits: np.ndarray,
    n_tried: int,
) -> int:
    """Grow an unpruned tree, and return its number of nodes.

    A node draws `n_tried` features, and more until one can be split. `positions` has each row's place in each
    presorted list. `entries` and `best_splits` have two slots: the best feature so far, and the next.
    """
    c45 = bool_(False)
    top = add_root(presorted[0], y, weight, c45, int64(0), nodes, value, counts, stack, packed)
    n_nodes, n_rows = int64(1), 0
    for row in range(len(y)):
        rows[n_rows] = row
        n_rows += weight[row] > 0
    while top:
        top -= 1
        node, start, end = stack[top, 0], stack[top, 1], stack[top, 2]
        feature, best = int64(-1), 0
        best_splits[best, GAIN] = NO_SPLIT
        for draw in range(len(features) if end - start >= 2 * min_rows else 0):
            if draw >= n_tried and feature >= 0:
                break
            seed = seed * _MULTIPLIER + _INCREMENT
            drawn = draw + ((seed >> 32 & 0xFFFFFFFF) * (len(features) - draw) >> 32)
            j, slot = features[drawn], 1 - best
            features[drawn], features[draw] = features[draw], j
            _sort_rows(
                rows[start:end], positions[j], presorted[j], keys, bitmap, summary, entries[slot, start:]
            )
            search_feature(
                entries[slot], start, end, categorical[j], y, weight, packed, nlogn, c45, min_rows,
                counts[node], sides, scratch, best_splits[slot],
            )  # fmt: skip
            if best_splits[slot, GAIN] > best_splits[best, GAIN]:
                feature, best = j, slot
        if feature >= 0:
            top = split_node(
                X, y, weight, feature, categorical[feature], entries[best], best_splits[best], c45, n_nodes,
                nodes, value, counts, stack, top, goes_right,
            )  # fmt: skip
            n_nodes += 2
            partition_list(rows, start, end, goes_right, scratch)
    return n_nodes


@kernel(allocates=False, no_cpython_wrapper=True, forceinline=True)
def _sort_rows(
    rows: np.ndarray,
    positions: np.ndarray,
    presorted: np.ndarray,
    keys: np.ndarray,
    bitmap: np.ndarray,
    summary: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the entries of `rows` to `out`, in the order of `presorted`.

    Their positions are set in `bitmap` and read back rising. `summary` has a bit for each word in use.
    Both are left as zeros.
    """
    if len(rows) <= _MAX_COUNTED_ROWS:
        for i in range(len(rows)):
            keys[i] = positions[uint64(rows[i])]
        for i in range(len(rows)):
            n_smaller = uint32(0)
            for other in range(len(rows)):
                n_smaller = uint32(n_smaller + (keys[other] < keys[i]))
            out[n_smaller] = presorted[keys[i]]
        return
    one, size = uint64(1), uint64(0)
    for i in range(len(rows)):
        position = uint64(positions[uint64(rows[i])])
        bitmap[position >> uint64(6)] |= one << (position & uint64(63))
        summary[position >> uint64(12)] |= one << (position >> uint64(6) & uint64(63))
    for block in range(len(summary)):
        words, summary[block] = summary[block], 0
        while words:
            word = uint64(64 * block + lowest_bit(words))
            words &= words - one
            bits, bitmap[word] = bitmap[word], 0
            while bits:
                out[size] = presorted[uint64(64 * int64(word) + lowest_bit(bits))]
                bits &= bits - one
                size += one
