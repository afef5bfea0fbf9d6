"""The compiled kernels that grow one tree from class histograms of binned rows.

A histogram is classes × bins × features, with the features padded to whole vectors. Only the smaller child
of a node is counted; the larger one's histogram is the parent's less that. The tree is written as in
`kernels`, with bin codes for its values. Code 0 is a missing value.
"""

import math

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.trees.kernels import CHILD, COLUMN, MISSING, add_leaf, can_split
from kimbal_dsl.methods.trees.simd import BEST_BIN, BEST_N_LEFT, N_CANDIDATES, SIMD_FEATURES, scan_histograms
from kimbal_dsl.methods.trees.splitter import (
    GAIN,
    MISSING_RIGHT,
    NO_SPLIT,
    POSITION,
    SPLIT_INFO,
    UNITS_PER_NAT,
    best_feature,
    c45_gain,
    c45_min_leaf,
    int64,
    uint64,
)
from kimbal_dsl.rules.intrinsics import prefetch

N_BINS = 32
_PREFETCH_ROWS = 32
_UNITS_PER_BIT = UNITS_PER_NAT * math.log(2)


def allocate_buffers(n_rows: int, categorical: np.ndarray, n_classes: int) -> tuple[np.ndarray, ...]:
    """The arguments of `grow_tree` from `ordered` on."""
    width = math.ceil(len(categorical) / SIMD_FEATURES) * SIMD_FEATURES
    ordered = np.zeros(width, np.int32)
    ordered[: len(categorical)] = ~categorical
    depth = n_rows.bit_length() + 1  # Each node on the stack has at most half the rows of the one below.
    return (
        ordered,
        np.empty((depth, n_classes, N_BINS, width), np.int32),
        np.empty((depth, 3), np.int64),
        np.empty(n_rows + 1, np.uint32),
        np.empty(width, np.int32),
        np.empty((3, n_classes, SIMD_FEATURES), np.int32),
        np.empty((2, 3, width), np.int32),
        np.empty((2, width), np.float32),
        np.empty((len(categorical), 4), np.int64),
    )


@kernel(allocates=False)
def gather_rows(
    codes: np.ndarray, y: np.ndarray, rows: np.ndarray, new_codes: np.ndarray, new_y: np.ndarray
) -> None:
    """Copy `codes[rows]` and `y[rows]`, fetching ahead, where NumPy's `take` waits for each row."""
    width = codes.shape[1]
    for i in range(len(rows)):
        ahead = rows[i + _PREFETCH_ROWS if i + _PREFETCH_ROWS < len(rows) else i]
        prefetch(codes, ahead * width)
        prefetch(codes, ahead * width + width - 1)
        row = uint64(rows[i])
        new_y[i] = y[row]
        for j in range(width):
            new_codes[i, j] = codes[row, j]


@kernel(allocates=False)
def grow_tree(
    codes: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    order: np.ndarray,
    is_continuous: np.ndarray,
    nlogn: np.ndarray,
    c45: bool,
    nodes: np.ndarray,
    value: np.ndarray,
    counts: np.ndarray,
    ordered: np.ndarray,
    histograms: np.ndarray,
    stack: np.ndarray,
    right_rows: np.ndarray,
    min_leaf: np.ndarray,
    sums: np.ndarray,
    best: np.ndarray,
    bits: np.ndarray,
    best_splits: np.ndarray,
) -> int:
    """Grow a tree on some rows of `codes`, each counted `weight` times, and return its number of nodes.

    `order` lists them, and ends with each node's together, its left child's first. Each node on the
    `stack` has the histogram at the same depth. A feature that `is_continuous` pays C4.5's penalty for a
    threshold at every row: paying only for its bins, it would grow larger trees, which remove less.
    Unless `c45`, it splits by information gain until its leaves are pure.
    """
    n_features, n_classes = codes.shape[1], counts.shape[1]
    add_leaf(int64(0), nodes, value, counts)
    for row in order:
        counts[0, y[row]] += weight[row]
    _count_rows(codes, y, weight, order, histograms[0])
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, len(order)
    top, n_nodes = int64(can_split(counts, int64(0), c45)), int64(1)
    while top:
        top -= 1
        node, start, end, histogram = stack[top, 0], stack[top, 1], stack[top, 2], histograms[top]
        total, n_present, node_nlogn = int64(0), int64(0), 0
        for c in range(n_classes):
            total += counts[node, c]
            n_present += counts[node, c] > 0
            node_nlogn += nlogn[counts[node, c]]
            for lane in range(SIMD_FEATURES):
                sums[0, c, lane] = counts[node, c]
        numeric_min_leaf = c45_min_leaf(total, n_present) if c45 else 1
        for j in range(len(ordered)):
            min_leaf[j] = numeric_min_leaf if ordered[j] else 1 + c45

        # Each feature's best split. `best[1]` and `bits[1]` have the missing values on the right.
        for first in range(0, n_features, SIMD_FEATURES):
            scan_histograms(histogram, first, True, min_leaf, ordered, sums, best[0], bits[0])
            has_scanned_right = False
            for j in range(
                first, first + SIMD_FEATURES if first + SIMD_FEATURES < n_features else n_features
            ):
                n_missing, missing_right, n_candidates = 0, 0, int64(best[0, N_CANDIDATES, j])
                for c in range(n_classes):
                    n_missing += histogram[c, 0, j]
                if n_missing:
                    if not has_scanned_right:
                        scan_histograms(histogram, first, False, min_leaf, ordered, sums, best[1], bits[1])
                        has_scanned_right = True
                    missing_right = int64(bits[1, j] < bits[0, j])
                    # Both scans of a number try its missing values against the rest.
                    is_tried_twice = ordered[j] and min_leaf[j] <= n_missing <= total - min_leaf[j]
                    n_candidates += best[1, N_CANDIDATES, j] - is_tried_twice
                best_splits[j, GAIN] = NO_SPLIT
                if not n_candidates:
                    continue
                if is_continuous[j] and n_candidates <= total - 2 * numeric_min_leaf:
                    n_candidates = total - 2 * numeric_min_leaf + 1
                gain = nlogn[total] - node_nlogn - int64(bits[missing_right, j] * _UNITS_PER_BIT)
                n_left = best[missing_right, BEST_N_LEFT, j]
                if c45:
                    gain = c45_gain(gain, n_candidates, not ordered[j], nlogn[n_candidates])
                best_splits[j, GAIN] = gain if gain > 0 or c45 else 0
                best_splits[j, SPLIT_INFO] = nlogn[total] - nlogn[n_left] - nlogn[total - n_left]
                best_splits[j, POSITION] = best[missing_right, BEST_BIN, j]
                best_splits[j, MISSING_RIGHT] = missing_right if n_missing else 2 * n_left < total
        feature = best_feature(best_splits, c45, int64(0 if c45 else node % n_features))
        if feature < 0:
            continue

        # `goes_right` has a bit for each bin. A threshold lies midway across the empty bins that follow it.
        split_bin, missing_side = best_splits[feature, POSITION], best_splits[feature, MISSING_RIGHT]
        add_leaf(n_nodes, nodes, value, counts)
        add_leaf(n_nodes + 1, nodes, value, counts)
        goes_right, next_bin = 0, N_BINS
        for code in range(N_BINS - 1, -1, -1):
            is_beyond = code > split_bin if ordered[feature] else code != split_bin
            side, in_bin = int64(is_beyond) if code else missing_side, 0
            goes_right |= side << code
            for c in range(n_classes):
                counts[n_nodes + side, c] += histogram[c, code, feature]
                in_bin += histogram[c, code, feature]
            next_bin = code if (in_bin > 0) & (code > split_bin) else next_bin
        nodes[COLUMN, node], nodes[CHILD, node], nodes[MISSING, node] = feature, n_nodes, missing_side
        is_threshold = ordered[feature] and split_bin > 0 and next_bin < N_BINS
        value[node] = (split_bin + next_bin - 1) // 2 if is_threshold else split_bin

        middle, n_right = start, 0
        for i in range(uint64(start), uint64(end)):
            row = order[i]
            side = goes_right >> codes[row, uint64(feature)] & 1
            order[uint64(middle)] = right_rows[uint64(n_right)] = row
            middle += 1 - side
            n_right += side
        for i in range(n_right):
            order[uint64(middle + i)] = right_rows[i]

        # The larger child takes over the parent's histogram, and the smaller one is split first.
        small_side = int64(2 * n_right < end - start)
        small, large = n_nodes + small_side, n_nodes + 1 - small_side
        small_start, small_end = (middle, end) if small_side else (start, middle)
        n_nodes += 2
        splits_small, splits_large = can_split(counts, small, c45), can_split(counts, large, c45)
        if splits_small or splits_large:
            _count_rows(codes, y, weight, order[small_start:small_end], histograms[top + splits_large])
        if splits_large:
            parent_cells, small_cells = histogram.reshape(-1), histograms[top + 1].reshape(-1)
            for i in range(len(parent_cells)):
                parent_cells[i] -= small_cells[i]
            stack[top, 0] = large
            stack[top, 1], stack[top, 2] = (start, middle) if small_side else (middle, end)
            top += 1
        stack[top, 0], stack[top, 1], stack[top, 2] = small, small_start, small_end
        top += splits_small
    return n_nodes


@kernel(allocates=False, no_cpython_wrapper=True)
def _count_rows(
    codes: np.ndarray, y: np.ndarray, weight: np.ndarray, rows: np.ndarray, histogram: np.ndarray
) -> None:
    """Make `histogram` that of these `rows`."""
    cells = histogram.reshape(-1)
    for i in range(len(cells)):
        cells[i] = 0
    for i in range(len(rows)):
        ahead = int64(rows[i + _PREFETCH_ROWS if i + _PREFETCH_ROWS < len(rows) else i])
        prefetch(codes, ahead * codes.shape[1])
        row = rows[i]
        label, copies = uint64(y[row]), weight[row]
        for j in range(codes.shape[1]):
            histogram[label, codes[row, j], j] += copies


@kernel(allocates=False)
def mark_errors(
    y: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out` to whether each row is outside its leaf's majority. The tree may have been pruned.

    `order` is as `grow_tree` left it, with weights of 1.
    `starts` begins as zeros, and gets each node's place in it.
    """
    for node in range(len(counts)):
        majority = total = 0
        for c in range(counts.shape[1]):
            total += counts[node, c]
            majority = c if counts[node, c] > counts[node, majority] else majority
        if nodes[COLUMN, node] < 0:
            for i in range(uint64(starts[node]), uint64(starts[node] + total)):
                out[order[i]] = y[order[i]] != majority
            continue
        left = nodes[CHILD, node]
        starts[left] = starts[left + 1] = starts[node]
        for c in range(counts.shape[1]):
            starts[left + 1] += counts[left, c]
