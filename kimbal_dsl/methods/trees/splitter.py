"""The compiled kernels that find a node's best split, by information gain or C4.5's gain ratio.

Each feature is a presorted list of entries: the value's rank in the high 32 bits of an integer and the row in
the low 32. A node owns the same range of every list. Entropies come from a fixed-point table of n·log(n), so
sums are exact and equal splits tie exactly. Indices are cast to unsigned in the hot loops, which spares
Numba's test for negative ones. A constant that reaches another kernel is cast too, or Numba would compile
that kernel once more, for the literal. Short kernels with one call in each grower are inlined, as LLVM
would otherwise work through them, and all that they call, once more.
"""

from typing import Any

import numpy as np

from kimbal_dsl.core.kernel import kernel

# Casts, which inside a kernel give plain integers.
bool_: Any = np.bool_
int64: Any = np.int64
uint32: Any = np.uint32
uint64: Any = np.uint64

# The columns of `best_splits`.
GAIN = 0
SPLIT_INFO = 1
POSITION = 2
MISSING_RIGHT = 3

SPLIT_ON_PRESENCE = -1  # In place of a position: present values go left and missing ones right.
MISSING_RANK = 2**31 - 1
NO_SPLIT = -(2**62)  # The gain of a feature that cannot be split.
UNITS_PER_NAT = 2.0**24
_MIN_GAIN = 16  # In those units; less is only the table's rounding.


def nlogn_table(max_count: int) -> np.ndarray:
    """n·log(n) in fixed point, for n from 0 to `max_count`."""
    n = np.arange(max_count + 1.0)
    return np.rint(n * np.log(np.maximum(n, 1)) * UNITS_PER_NAT).astype(np.int64)


@kernel(inline="always")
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
        split[MISSING_RIGHT] = missing_right if entries[end - 1] >> 32 == MISSING_RANK else 2 * n_left < total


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
    for missing_right in range(0 if entries[end - 1] >> 32 == MISSING_RANK else 1, 2):
        for c in range(len(left)):
            left[c], right[c] = 0, node_counts[c]
        initial_nlogn, n_missing = node_nlogn, 0
        if not missing_right:
            while entries[known_end - 1] >> 32 == MISSING_RANK:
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
                position, best_n_left = SPLIT_ON_PRESENCE, total - n_missing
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
    while entries[known_end - 1] >> 32 == MISSING_RANK:
        known_end -= 1
        missing += packed[uint32(entries[known_end])]
    # The first candidate sets the present values against the missing ones.
    scratch[0], scratch[1] = SPLIT_ON_PRESENCE, total + (n_ones << 32) - missing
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


@kernel(inline="always")
def c45_min_leaf(total: int, n_present: int) -> int:
    """C4.5's fewest rows on each side of a threshold: a tenth of the mean class size, from 2 to 25."""
    tenth = total // (10 * n_present)
    return 2 if tenth < 2 else 25 if tenth > 25 else tenth


@kernel(inline="always")
def c45_gain(gain: int, n_candidates: int, is_category: bool, candidates_nlogn: int) -> int:
    """The gain less the MDL penalty for choosing among many splits (Quinlan 1996), or else `NO_SPLIT`."""
    gain -= 0 if is_category and n_candidates == 2 else candidates_nlogn // n_candidates
    return gain if gain >= _MIN_GAIN else NO_SPLIT


@kernel(inline="always")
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
