"""The compiled kernels that grow one decision tree, on the presorted lists that `splitter` searches.

A tree is written to `nodes` (3 × nodes), `value` and `counts`, which mean what the fields of `Trees` do.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.trees.splitter import (
    MISSING_RANK,
    MISSING_RIGHT,
    POSITION,
    SPLIT_ON_PRESENCE,
    best_feature,
    int64,
    search_feature,
    uint32,
    uint64,
)

# The rows of `nodes`.
COLUMN = 0
CHILD = 1
MISSING = 2


def allocate_tree(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`nodes`, `value` and `counts`, with room for any tree on so many rows."""
    size = 2 * n_rows
    return np.empty((3, size), np.int32), np.empty(size), np.empty((size, n_classes), np.int32)


def allocate_buffers(n_rows: int, n_features: int, n_classes: int) -> tuple[np.ndarray, ...]:
    """The work arrays of `grow_trees`: its arguments from `goes_right` to `best_splits`."""
    shapes = (
        (n_features, n_rows + 1),
        2 * n_rows + 2,
        (n_rows + 1, 3),
        (2, n_classes),
        n_rows,
        (n_features, 4),
    )
    return np.empty(n_rows, np.uint8), *(np.empty(shape, np.int64) for shape in shapes)


@kernel(allocates=False)
def pack_ranks(columns: np.ndarray, order: np.ndarray) -> None:
    """Turn each column's argsort into entries, in place, by adding the dense rank of each value."""
    for j in range(len(columns)):
        rank, previous = 0, np.nan
        for i in range(columns.shape[1]):
            value = columns[j, order[j, i]]
            rank += value != previous
            previous = value
            order[j, i] |= (rank if value < np.inf else MISSING_RANK) << 32


@kernel(allocates=False)
def partition_entries(
    presorted: np.ndarray, partition: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Stable partition: write part p of list j to `out[j]`, from `offsets[j, p]` on. Skip part -1."""
    for j in range(len(presorted)):
        for i in range(presorted.shape[1]):
            entry = presorted[j, i]
            part = partition[uint32(entry)]
            if part >= 0:
                out[j, uint64(offsets[j, part])] = entry
                offsets[j, part] += 1


@kernel(allocates=False)
def grow_trees(
    X: np.ndarray,
    y: np.ndarray,
    categorical: np.ndarray,
    presorted: np.ndarray,
    weights: np.ndarray,
    nlogn: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    c45: bool,
    first_tree: int,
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
) -> int:
    """Grow a tree for each of `starts`, depth first, and return the number of nodes written.

    Its rows are `sizes` entries of `presorted` from there. `weights` has a row for each tree, or one for all.
    It splits by gain ratio with C4.5's limits if `c45`, and otherwise by information gain, with ties between
    features broken differently for each tree, counting from `first_tree`.
    """
    n_features, n_nodes = len(presorted), int64(0)
    for tree in range(len(starts)):
        weight, root = weights[tree % len(weights)], n_nodes
        start, end = starts[tree], starts[tree] + sizes[tree]
        top = add_root(presorted[0, start:end], y, weight, c45, root, nodes, value, counts, stack, packed)
        n_nodes += 1
        for j in range(n_features):
            n_kept = 0
            for u in range(uint64(start), uint64(end)):
                entry = entries[j, uint64(n_kept)] = presorted[j, u]
                n_kept += weight[uint32(entry)] > 0
        while top:
            top -= 1
            node, start, end = stack[top, 0], stack[top, 1], stack[top, 2]
            for j in range(n_features):
                search_feature(
                    entries[j], start, end, categorical[j], y, weight, packed, nlogn, c45, int64(1),
                    counts[node], sides, scratch, best_splits[j],
                )  # fmt: skip
            first = int64(0) if c45 else (first_tree + tree + node - root) % n_features
            feature = best_feature(best_splits, c45, first)
            if feature < 0:
                continue
            previous_top = top
            top = split_node(
                X, y, weight, feature, categorical[feature], entries[feature], best_splits[feature], c45,
                n_nodes, nodes, value, counts, stack, top, goes_right,
            )  # fmt: skip
            n_nodes += 2
            for j in range(n_features if top > previous_top else 0):  # Two leaves need no lists.
                # A feature that has become constant is never read again below.
                if entries[j, start] >> 32 != entries[j, end - 1] >> 32:
                    partition_list(entries[j], start, end, goes_right, scratch)
    return n_nodes


@kernel(inline="always")
def add_root(
    entries: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    c45: bool,
    root: int,
    nodes: np.ndarray,
    value: np.ndarray,
    counts: np.ndarray,
    stack: np.ndarray,
    packed: np.ndarray,
) -> int:
    """Start a tree on the `entries` that have weight, and return the height of the `stack` of nodes to split.

    `packed` gets each row's weight in its low 32 bits, and again in the high ones if its class is not 0.
    """
    add_leaf(root, nodes, value, counts)
    end = 0
    for entry in entries:
        row = uint32(entry)
        counts[root, y[row]] += weight[row]
        packed[row] = weight[row] + (weight[row] * (y[row] > 0) << 32)
        end += weight[row] > 0
    stack[0, 0], stack[0, 1], stack[0, 2] = root, 0, end
    return int64(can_split(counts, root, c45))


@kernel(inline="always")
def split_node(
    X: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    feature: int,
    is_category: bool,
    entries: np.ndarray,
    split: np.ndarray,
    c45: bool,
    n_nodes: int,
    nodes: np.ndarray,
    value: np.ndarray,
    counts: np.ndarray,
    stack: np.ndarray,
    top: int,
    goes_right: np.ndarray,
) -> int:
    """Split the node at `stack[top]`, whose children become `n_nodes` and the next, and fill `goes_right`.

    The children that can be split replace it on the stack, whose new height is returned.
    """
    node, start, end = stack[top, 0], stack[top, 1], stack[top, 2]
    position, missing_side = split[POSITION], split[MISSING_RIGHT]
    threshold, min_rank, max_rank = np.nan, 0, MISSING_RANK  # The ranks that go left.
    if position != SPLIT_ON_PRESENCE:
        threshold, max_rank = X[uint32(entries[position]), feature], entries[position] >> 32
        if is_category:
            min_rank = max_rank
        else:
            threshold = _rounded_midpoint(threshold, X[uint32(entries[position + 1]), feature])
    nodes[COLUMN, node], nodes[CHILD, node], nodes[MISSING, node] = feature, n_nodes, missing_side
    value[node] = threshold
    add_leaf(n_nodes, nodes, value, counts)
    add_leaf(n_nodes + 1, nodes, value, counts)
    middle = end
    for u in range(uint64(start), uint64(end)):
        row, rank = uint32(entries[u]), entries[u] >> 32
        side = missing_side if rank == MISSING_RANK else int64((rank > max_rank) | (rank < min_rank))
        goes_right[row] = side
        counts[uint64(n_nodes + side), uint32(y[row])] += weight[row]
        middle -= side
    for side in range(2):
        stack[top, 0] = n_nodes + side
        stack[top, 1], stack[top, 2] = middle if side else start, end if side else middle
        top += can_split(counts, n_nodes + side, c45)
    return top


@kernel(inline="always")
def partition_list(
    entries: np.ndarray, start: int, end: int, goes_right: np.ndarray, scratch: np.ndarray
) -> None:
    """A stable partition of a node's range, which keeps the list sorted within each child."""
    left_end, n_right = start, 0
    for u in range(uint64(start), uint64(end)):
        entry = entries[u]
        side = int64(goes_right[uint32(entry)])
        entries[uint64(left_end)] = scratch[uint64(n_right)] = entry
        left_end += 1 - side
        n_right += side
    for i in range(n_right):
        entries[uint64(left_end + i)] = scratch[i]


@kernel(allocates=False, no_cpython_wrapper=True)
def add_leaf(node: int, nodes: np.ndarray, value: np.ndarray, counts: np.ndarray) -> None:
    """Make `node` a leaf with no rows."""
    nodes[COLUMN, node], nodes[CHILD, node], nodes[MISSING, node], value[node] = -1, 0, 0, 0.0
    for c in range(counts.shape[1]):
        counts[node, c] = 0


@kernel(allocates=False, no_cpython_wrapper=True)
def can_split(counts: np.ndarray, node: int, c45: bool) -> bool:
    """Whether a node is impure. C4.5 needs two errors, as it would prune any split made for one."""
    total = majority = 0
    for c in range(counts.shape[1]):
        total += counts[node, c]
        majority = counts[node, c] if counts[node, c] > majority else majority
    return total - majority > c45


@kernel(inline="always")
def _rounded_midpoint(low: float, high: float) -> float:
    """A threshold of few digits near the midpoint, with `low <= threshold < high`."""
    middle, scale = low / 2 + high / 2, 1.0
    while scale < 1e16:
        rounded = np.rint(middle * scale) / scale
        if -0.1 < (rounded - middle) / (high - low) < 0.1 and low <= rounded < high:
            return rounded + 0.0  # Never -0.0.
        scale *= 10
    return middle if low <= middle < high else low
