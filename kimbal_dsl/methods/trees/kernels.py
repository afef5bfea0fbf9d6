"""The compiled kernels that grow and prune one decision tree.

Each feature is a presorted list of entries: the value's rank in the high 32 bits of an integer and the row in
the low 32. A node owns the same range of every list. Entropies come from a fixed-point table of n·log(n), so
sums are exact and equal splits tie exactly. Indices are cast to unsigned in the hot loops, which spares
Numba's test for negative ones. A constant that reaches another kernel is cast too, or Numba would compile
that kernel once more, for the literal.

A tree is written to `nodes` (3 × nodes), `value` and `counts`, which mean what the fields of `Trees` do.
"""

from typing import Any

import numpy as np

from kimbal_dsl.core.kernel import kernel

# Casts, which inside a kernel give plain integers.
bool_: Any = np.bool_
int64: Any = np.int64
uint32: Any = np.uint32
uint64: Any = np.uint64

# The rows of `nodes`.
COLUMN = 0
CHILD = 1
MISSING = 2
# The columns of `best_splits`.
GAIN = 0
SPLIT_INFO = 1
POSITION = 2
MISSING_RIGHT = 3

_SPLIT_ON_PRESENCE = -1  # In place of a position: present values go left and missing ones right.
_MISSING_RANK = 2**31 - 1
NO_SPLIT = -(2**62)  # The gain of a feature that cannot be split.
UNITS_PER_NAT = 2.0**24
_MIN_GAIN = 16  # In those units; less is only the table's rounding.
_CONFIDENCE = 0.25  # C4.5's default for pruning.
_Z_SCORE = 0.6744897501960817  # The normal quantile that has _CONFIDENCE above it.
_PRUNING_MARGIN = 0.1  # As in C4.5, a subtree must save more than this many errors.


def nlogn_table(max_count: int) -> np.ndarray:
    """n·log(n) in fixed point, for n from 0 to `max_count`."""
    n = np.arange(max_count + 1.0)
    return np.rint(n * np.log(np.maximum(n, 1)) * UNITS_PER_NAT).astype(np.int64)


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


@kernel
def pack_ranks(columns: np.ndarray, order: np.ndarray) -> None:
    """Turn each column's argsort into entries, in place, by adding the dense rank of each value."""
    for j in range(len(columns)):
        rank, previous = 0, np.nan
        for i in range(columns.shape[1]):
            value = columns[j, order[j, i]]
            rank += value != previous
            previous = value
            order[j, i] |= (rank if value < np.inf else _MISSING_RANK) << 32


@kernel
def partition_entries(
    presorted: np.ndarray, partition: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Stable partition: write part p's lists to `out`, one after another from `offsets[p]`. Skip part -1."""
    for j in range(len(presorted)):
        for i in range(presorted.shape[1]):
            entry = presorted[j, i]
            part = partition[uint32(entry)]
            if part >= 0:
                out[uint64(offsets[part])] = entry
                offsets[part] += 1


@kernel(allocates=False)
def grow_trees(
    X: np.ndarray,
    y: np.ndarray,
    categorical: np.ndarray,
    presorted: np.ndarray,
    weights: np.ndarray,
    nlogn: np.ndarray,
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
    """Grow a tree for each row of `weights`, depth first, and return the number of nodes written.

    It splits by gain ratio with C4.5's limits if `c45`, and otherwise by information gain, with ties between
    features broken differently for each tree, counting from `first_tree`.
    """
    n_features, n_nodes = len(presorted), int64(0)
    for tree in range(len(weights)):
        weight, root = weights[tree], n_nodes
        top = add_root(y, weight, c45, root, nodes, value, counts, stack, packed)
        n_nodes += 1
        for j in range(n_features):
            n_kept = 0
            for i in range(presorted.shape[1]):
                entry = entries[j, uint64(n_kept)] = presorted[j, i]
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


@kernel(allocates=False, no_cpython_wrapper=True)
def add_root(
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
    """Start a tree on the rows that have weight, and return the height of the `stack` of nodes to split.

    `packed` gets each row's weight in its low 32 bits, and again in the high ones if its class is not 0.
    """
    add_leaf(root, nodes, value, counts)
    end = 0
    for row in range(len(y)):
        counts[root, y[row]] += weight[row]
        packed[row] = weight[row] + (weight[row] * (y[row] > 0) << 32)
        end += weight[row] > 0
    stack[0, 0], stack[0, 1], stack[0, 2] = root, 0, end
    return int64(can_split(counts, root, c45))


@kernel(allocates=False, no_cpython_wrapper=True, forceinline=True)
def search_feature(
    entries: np.ndarray,
    start: int,
    end: int,
    is_category: bool,
    y: np.ndarray,
    weight: np.ndarray,
    packed: np.ndarray,
    nlogn: np.ndarray,
    c45: bool,
    min_rows: int,
    node_counts: np.ndarray,
    sides: np.ndarray,
    scratch: np.ndarray,
    split: np.ndarray,
) -> None:
    """Write to `split` a feature's best split by information gain, trying missing values on either side.

    Each side needs `min_rows` rows, whatever their weights. A split's score is its gain, less a term that is
    the same for all splits of the node.
    """
    split[GAIN] = NO_SPLIT
    if entries[start] >> 32 == entries[end - 1] >> 32:
        return
    total = n_present = node_nlogn = int64(0)
    for c in range(len(node_counts)):
        total += node_counts[c]
        node_nlogn += nlogn[node_counts[c]]
        n_present += node_counts[c] > 0
    if len(node_counts) == 2 and min_rows == 1 and not (c45 or is_category):
        best = _scan_boundaries(entries, start, end, packed, nlogn, total, int64(node_counts[1]), scratch)
    else:
        min_leaf = (2 if is_category else c45_min_leaf(total, n_present)) if c45 else int64(1)
        best = _scan_all(
            entries, start, end, is_category, y, weight, nlogn, min_leaf, min_rows, node_counts, total,
            node_nlogn, sides[0], sides[1],
        )  # fmt: skip
    score, position, n_left, missing_right, n_candidates = best
    if n_candidates:
        gain = score - node_nlogn + nlogn[total]
        split[GAIN] = c45_gain(gain, n_candidates, is_category, nlogn[n_candidates]) if c45 else gain
        split[POSITION], split[SPLIT_INFO] = position, nlogn[total] - nlogn[n_left] - nlogn[total - n_left]
        # With no missing value to learn from, they follow the larger branch.
        split[MISSING_RIGHT] = (
            missing_right if entries[end - 1] >> 32 == _MISSING_RANK else 2 * n_left < total
        )


@kernel(allocates=False, no_cpython_wrapper=True)
def _scan_all(
    entries: np.ndarray,
    start: int,
    end: int,
    is_category: bool,
    y: np.ndarray,
    weight: np.ndarray,
    nlogn: np.ndarray,
    min_leaf: int,
    min_rows: int,
    node_counts: np.ndarray,
    total: int,
    node_nlogn: int,
    left: np.ndarray,
    right: np.ndarray,
) -> tuple[int, int, int, int, int]:
    """Try every split: the best one's score, position, left weight and missing side, and how many there are.

    `left` and `right` hold a split's class counts.
    """
    best_score, position, best_n_left, best_missing_right, n_candidates = NO_SPLIT, 0, 0, 0, 0
    known_end, max_rows = end, end - start - min_rows
    for missing_right in range(0 if entries[end - 1] >> 32 == _MISSING_RANK else 1, 2):
        for c in range(len(left)):
            left[c], right[c] = 0, node_counts[c]
        initial_nlogn, n_missing = node_nlogn, 0
        if not missing_right:
            while entries[known_end - 1] >> 32 == _MISSING_RANK:
                known_end -= 1
                row = uint32(entries[known_end])
                left[y[row]] += weight[row]
                right[y[row]] -= weight[row]
                n_missing += weight[row]
            initial_nlogn = 0
            for c in range(len(left)):
                initial_nlogn += nlogn[left[c]] + nlogn[right[c]]
            if min_leaf <= n_missing <= total - min_leaf and min_rows <= end - known_end <= max_rows:
                best_score = initial_nlogn - nlogn[n_missing] - nlogn[total - n_missing]
                position, best_n_left = _SPLIT_ON_PRESENCE, total - n_missing
                best_missing_right, n_candidates = 1, 1
        split_nlogn, n_left, run_start = initial_nlogn, n_missing, start
        for u in range(uint64(start), uint64(known_end if is_category else known_end - 1)):
            entry = entries[u]
            label, row_weight = uint32(y[uint32(entry)]), weight[uint32(entry)]
            in_left, in_right = left[label], right[label]
            left[label], right[label] = in_left + row_weight, in_right - row_weight
            split_nlogn += nlogn[uint64(in_left + row_weight)] - nlogn[uint64(in_left)]
            split_nlogn += nlogn[uint64(in_right - row_weight)] - nlogn[uint64(in_right)]
            n_left += row_weight
            ends_run = (entry ^ entries[u + uint64(1)]) >> 32 != 0
            if is_category:
                ends_run |= int64(u) == known_end - 1
                if not ends_run:
                    continue
            is_valid = ends_run & (n_left >= min_leaf) & (total - n_left >= min_leaf)
            rows_left = int64(u) + 1 - run_start + (0 if missing_right else end - known_end)
            is_valid &= (rows_left >= min_rows) & (rows_left <= max_rows)
            n_candidates += is_valid
            score = split_nlogn - nlogn[uint64(n_left)] - nlogn[uint64(total - n_left)]
            if (score if is_valid else NO_SPLIT) > best_score:
                best_score, position = score, int64(u)
                best_n_left, best_missing_right = n_left, missing_right
            if is_category:  # One against the rest, so this category goes back to the right.
                for i in range(run_start, int64(u) + 1):
                    row = uint32(entries[uint64(i)])
                    left[uint32(y[row])] -= weight[row]
                    right[uint32(y[row])] += weight[row]
                split_nlogn, n_left, run_start = initial_nlogn, n_missing, int64(u) + 1
    return best_score, position, best_n_left, best_missing_right, n_candidates


@kernel(allocates=False, no_cpython_wrapper=True)
def _scan_boundaries(
    entries: np.ndarray,
    start: int,
    end: int,
    packed: np.ndarray,
    nlogn: np.ndarray,
    total: int,
    n_ones: int,
    scratch: np.ndarray,
) -> tuple[int, int, int, int, int]:
    """`_scan_all` for a number and two classes, with no limit on a leaf's size.

    The best threshold then never lies between two values of one class alone (Fayyad and Irani 1992). So one
    pass lists the others in `scratch`, each with the sum of `packed` up to it, and only those are scored.
    """
    known_end, missing = end, 0
    while entries[known_end - 1] >> 32 == _MISSING_RANK:
        known_end -= 1
        missing += packed[uint32(entries[known_end])]
    # The first candidate sets the present values against the missing ones.
    scratch[0], scratch[1] = _SPLIT_ON_PRESENCE, total + (n_ones << 32) - missing
    size, cumulative, follows_tie = 2, 0, False
    entry, row_sums = entries[start], packed[uint32(entries[start])]
    for u in range(uint64(start), uint64(known_end - 1)):
        following = entries[u + uint64(1)]
        following_sums = packed[uint32(following)]
        cumulative += row_sums
        scratch[uint64(size)], scratch[uint64(size + 1)] = u, cumulative
        is_tie, precedes_tie = (entry ^ following) >> 32 == 0, (following ^ entries[u + uint64(2)]) >> 32 == 0
        changes_class = (row_sums >> 32 == 0) != (following_sums >> 32 == 0)
        size += 2 * ((not is_tie) & (changes_class | follows_tie | precedes_tie))
        entry, row_sums, follows_tie = following, following_sums, is_tie
    best_score, best, best_missing_right = NO_SPLIT, 0, 1
    for missing_right in range(1, -1 if missing else 0, -1):
        for i in range(0 if missing and missing_right else 2, size, 2):
            sums = scratch[uint64(i + 1)] + (0 if missing_right else missing)
            n_left, ones = sums & 0xFFFFFFFF, sums >> 32
            score = nlogn[uint64(ones)] + nlogn[uint64(n_left - ones)] - nlogn[uint64(n_left)]
            n_left, ones = total - n_left, n_ones - ones
            score += nlogn[uint64(ones)] + nlogn[uint64(n_left - ones)] - nlogn[uint64(n_left)]
            # Ties go as in `_scan_all`: to the first candidate, else to missing values on the left.
            if score + (best_missing_right > missing_right and best > 0) > best_score:
                best_score, best, best_missing_right = score, i, missing_right
    n_left = (scratch[best + 1] + (0 if best_missing_right else missing)) & 0xFFFFFFFF
    return best_score, scratch[best], n_left, best_missing_right, size // 2


@kernel(allocates=False, no_cpython_wrapper=True)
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
    threshold, min_rank, max_rank = np.nan, 0, _MISSING_RANK  # The ranks that go left.
    if position != _SPLIT_ON_PRESENCE:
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
        side = missing_side if rank == _MISSING_RANK else int64((rank > max_rank) | (rank < min_rank))
        goes_right[row] = side
        counts[uint64(n_nodes + side), uint32(y[row])] += weight[row]
        middle -= side
    for side in range(2):
        stack[top, 0] = n_nodes + side
        stack[top, 1], stack[top, 2] = middle if side else start, end if side else middle
        top += can_split(counts, n_nodes + side, c45)
    return top


@kernel(allocates=False, no_cpython_wrapper=True, forceinline=True)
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


@kernel(no_cpython_wrapper=True)
def c45_min_leaf(total: int, n_present: int) -> int:
    """C4.5's fewest rows on each side of a threshold: a tenth of the mean class size, from 2 to 25."""
    tenth = total // (10 * n_present)
    return 2 if tenth < 2 else 25 if tenth > 25 else tenth


@kernel(no_cpython_wrapper=True)
def c45_gain(gain: int, n_candidates: int, is_category: bool, candidates_nlogn: int) -> int:
    """The gain less the MDL penalty for choosing among many splits (Quinlan 1996), or else `NO_SPLIT`."""
    gain -= 0 if is_category and n_candidates == 2 else candidates_nlogn // n_candidates
    return gain if gain >= _MIN_GAIN else NO_SPLIT


@kernel(allocates=False, no_cpython_wrapper=True)
def best_feature(best_splits: np.ndarray, c45: bool, first: int) -> int:
    """The feature of the best gain, or -1. C4.5 takes the best gain ratio of those with average gain or more.

    Ties go to the earliest, counting round from `first`.
    """
    gain_sum = n_splittable = 0
    for j in range(len(best_splits) if c45 else 0):
        gain_sum += best_splits[j, GAIN] if best_splits[j, GAIN] != NO_SPLIT else 0
        n_splittable += best_splits[j, GAIN] != NO_SPLIT
    min_gain = gain_sum // n_splittable if n_splittable else NO_SPLIT + 1
    feature, best_ratio, j = -1, -np.inf, first
    for _ in range(len(best_splits)):
        if best_splits[j, GAIN] >= min_gain:
            ratio = best_splits[j, GAIN] / (best_splits[j, SPLIT_INFO] if c45 else 1)
            if ratio > best_ratio:
                feature, best_ratio = j, ratio
        j = j + 1 if j + 1 < len(best_splits) else 0
    return feature


@kernel(no_cpython_wrapper=True)
def _rounded_midpoint(low: float, high: float) -> float:
    """A threshold of few digits near the midpoint, with `low <= threshold < high`."""
    middle, scale = low / 2 + high / 2, 1.0
    while scale < 1e16:
        rounded = np.rint(middle * scale) / scale
        if -0.1 < (rounded - middle) / (high - low) < 0.1 and low <= rounded < high:
            return rounded + 0.0  # Never -0.0.
        scale *= 10
    return middle if low <= middle < high else low


@kernel
def prune_tree(
    n_nodes: int,
    nodes: np.ndarray,
    value: np.ndarray,
    counts: np.ndarray,
    errors: np.ndarray,
    new_parent: np.ndarray,
) -> int:
    """C4.5's error-based pruning, in place and without subtree raising. Returns the new number of nodes.

    `errors` and `new_parent` are work arrays with an item for each node; `new_parent` starts as zeros.
    """
    for node in range(n_nodes - 1, -1, -1):
        total = majority = 0
        for c in range(counts.shape[1]):
            total += counts[node, c]
            majority = counts[node, c] if counts[node, c] > majority else majority
        if majority == total:
            errors[node] = total * (1 - np.exp(np.log(_CONFIDENCE) / total))
        else:  # The upper end of Wilson's interval, with a continuity correction.
            wrong, z_squared = total - majority + 0.5, _Z_SCORE * _Z_SCORE
            margin = _Z_SCORE * np.sqrt(wrong * (1 - wrong / total) + z_squared / 4)
            errors[node] = total * (wrong + z_squared / 2 + margin) / (total + z_squared)
        if nodes[COLUMN, node] >= 0:
            subtree_errors = errors[nodes[CHILD, node]] + errors[nodes[CHILD, node] + 1]
            if errors[node] <= subtree_errors + _PRUNING_MARGIN:
                nodes[COLUMN, node], nodes[CHILD, node], nodes[MISSING, node], value[node] = -1, 0, 0, 0.0
            else:
                errors[node] = subtree_errors
    # Compact the arrays. `new_parent` is the parent's new index plus 1, and stays 0 for a pruned node.
    n_kept = 0
    for node in range(n_nodes):
        if node and not new_parent[node]:
            continue
        if node and nodes[CHILD, new_parent[node] - 1] == node:
            nodes[CHILD, new_parent[node] - 1] = n_kept
        if nodes[COLUMN, node] >= 0:
            new_parent[nodes[CHILD, node]] = new_parent[nodes[CHILD, node] + 1] = n_kept + 1
        for field in range(3):
            nodes[field, n_kept] = nodes[field, node]
        for c in range(counts.shape[1]):
            counts[n_kept, c] = counts[node, c]
        value[n_kept] = value[node]
        n_kept += 1
    return n_kept
