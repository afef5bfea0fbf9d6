"""The kernels of the neighbor search.

The references lie in a k-d tree. 32 queries that are near each other walk it together, one in each lane of
a vector, so the search prunes where the data allows and is a fast scan where it does not. The lanes hold
int16 or float32 and only rule references out; whatever passes is measured again in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.neighbors.quantization import Quantizer, choose_quantizer
from kimbal_dsl.methods.neighbors.simd import (
    BLOCK_ROWS,
    SIMD_WIDTH,
    box_in_radius,
    rows_in_radius,
    squared_distance_simd,
)
from kimbal_dsl.rules.intrinsics import lowest_bit

# A leaf holds up to 80 rows and 3 more for each column: the more columns, the less a split rules out.
_LEAF_SIZE = 80
_LEAF_SIZE_PER_COLUMN = 3
# Midpoints of skewed columns peel off a few rows at a time. So that a tree costs far less than comparing all
# pairs, such splits may read each row so many times, and once more for each so many rows.
_MIN_PASSES = 10
_ROWS_PER_PASS = 1000
_TOLERANCE = 2.0**-22  # Four times float32's rounding error.
_MISSING = -2.0  # Sorts a missing cell below every scaled number and category.
# The columns of `nodes`.
_START = 0
_END = 1
_CHILD = 2
_COLUMN = 3
# What a leaf has for a child: whether its rows differ, or are all the same.
_LEAF = -1
_IDENTICAL_LEAF = -2


class KDTree(NamedTuple):
    """A k-d tree. Node i holds `order[start:end]`, and its corners are rows 2i and 2i + 1 of `corners`.

    A node's children are `child` and `child + 1`. The rows are kept in that order, padded: the columns that
    `quantizer` takes as `codes`, and the rest as `cells32`.
    """

    order: np.ndarray
    nodes: np.ndarray
    corners: np.ndarray
    codes: np.ndarray
    cells32: np.ndarray
    quantizer: Quantizer


def build_kd_tree(cells: np.ndarray, complete: int) -> KDTree:
    """Build the k-d tree of `cells`, of shape (rows, columns)."""
    rows, width = cells.shape
    order, buffer = np.arange(rows), np.empty(rows, np.int64)
    bounds = np.array([[np.inf], [-np.inf]]).repeat(width, 1)
    max_nodes = rows // 4 + 1
    nodes, corners = np.empty((max_nodes, 4), np.int64), np.empty((2 * max_nodes, width), np.float32)
    budget = rows * (_MIN_PASSES + rows // _ROWS_PER_PASS)
    n_nodes = _split_nodes(cells, budget, order, nodes, corners, buffer, bounds)
    return _with_rows(cells, complete, order, nodes[:n_nodes], corners[: 2 * n_nodes])


def build_single_leaf(cells: np.ndarray, complete: int) -> KDTree:
    """A tree of one unbounded leaf, in which a search is a plain scan."""
    rows, width = cells.shape
    corners = np.array([[-np.inf], [np.inf]], np.float32).repeat(width, 1)
    return _with_rows(cells, complete, np.arange(rows), np.array([[0, rows, _LEAF, 0]]), corners)


def _with_rows(
    cells: np.ndarray, complete: int, order: np.ndarray, nodes: np.ndarray, corners: np.ndarray
) -> KDTree:
    """The tree of these nodes, with its own compact copy of the rows."""
    quantizer, padded = choose_quantizer(cells, order, complete), np.append(order, [0] * BLOCK_ROWS)
    cells32 = np.empty((len(padded), cells.shape[1] - quantizer.n_columns), np.float32)
    cells32[: len(cells)], cells32[len(cells) :] = cells[:, quantizer.n_columns :], 0
    if len(nodes) > 1:
        cells32 = cells32.take(padded, 0)
    return KDTree(order, nodes, corners, quantizer.encode(cells, padded), cells32, quantizer)


@kernel(allocates=False)
def _split_nodes(
    cells: np.ndarray,
    budget: int,
    order: np.ndarray,
    nodes: np.ndarray,
    corners: np.ndarray,
    buffer: np.ndarray,
    bounds: np.ndarray,
) -> int:
    """Midpoint splits: halve each box along its longest side, stably. Gives the number of nodes.

    Once the nodes that were split hold `budget` rows between them, it splits at the mean instead.
    `bounds` is an empty box, from infinity to minus infinity, before and after each node.
    """
    width = cells.shape[1]
    nodes[0, _START], nodes[0, _END] = 0, len(order)
    node, n_nodes = 0, 1
    while node < n_nodes:
        start, end = nodes[node, _START], nodes[node, _END]
        for i in range(start, end):
            row = order[i]
            for j in range(width):
                value = cells[row, j] if cells[row, j] > _MISSING else _MISSING
                bounds[0, j] = value if value < bounds[0, j] else bounds[0, j]
                bounds[1, j] = value if value > bounds[1, j] else bounds[1, j]
        column, longest, lowest, highest = 0, 0.0, 0.0, 0.0
        for j in range(width):
            low, high = bounds[0, j], bounds[1, j]
            bounds[0, j], bounds[1, j] = np.inf, -np.inf
            corners[2 * node, j] = low if low > _MISSING else -np.inf
            corners[2 * node + 1, j] = high if low > _MISSING else np.inf
            side = high - low if high - low < 1.0 else 1.0
            if side > longest:
                column, longest, lowest, highest = j, side, low, high
        nodes[node, _CHILD] = _LEAF if longest > 0 else _IDENTICAL_LEAF
        if (
            longest > 0
            and end - start > _LEAF_SIZE + _LEAF_SIZE_PER_COLUMN * width
            and n_nodes + 2 <= len(nodes)
        ):
            middle = (lowest + highest) / 2
            budget -= end - start
            if budget < 0:
                total = 0.0
                for i in range(start, end):
                    value = cells[order[i], column]
                    total += value if value > _MISSING else _MISSING
                middle = total / (end - start)
            if not lowest <= middle < highest:
                middle = lowest
            cut, moved = start, 0
            for i in range(start, end):
                row = order[i]
                above = 1 if cells[row, column] > middle else 0
                order[cut] = buffer[moved] = row
                cut += 1 - above
                moved += above
            for i in range(moved):
                order[cut + i] = buffer[i]
            nodes[node, _CHILD], nodes[node, _COLUMN] = n_nodes, column
            nodes[n_nodes, _START], nodes[n_nodes, _END] = start, cut
            nodes[n_nodes + 1, _START], nodes[n_nodes + 1, _END] = cut, end
            n_nodes += 2
        node += 1
    return n_nodes


@kernel(inline="always")
def _squared_distance(
    X: np.ndarray, x_row: int, Y: np.ndarray, y_row: int, complete: int, numeric: int
) -> float:
    """Squared distance between `X[x_row]` and `Y[y_row]`, scaled up for the columns that either lacks.

    The first `complete` columns have no missing cell, and the first `numeric` are numbers. An unequal
    category adds 1.
    """
    total, n_present, width = squared_distance_simd(X, x_row, Y, y_row, complete), complete, X.shape[1]
    if complete < width:
        for j in range(complete, width):
            diff = X[x_row, np.uint64(j)] - Y[y_row, np.uint64(j)]
            term = diff * diff if j < numeric else np.float64(diff != 0)
            total += term if diff == diff else 0.0
            n_present += diff == diff
        total = total * (width / n_present) if n_present else np.float64(width)
    return total


@kernel(allocates=False)
def paired_distances_kernel(
    X: np.ndarray,
    rows: np.ndarray,
    Y: np.ndarray,
    others: np.ndarray,
    complete: int,
    numeric: int,
    squared: np.ndarray,
) -> None:
    """Paired distances: `squared[i]` is that from `X[rows[i]]` to `Y[others[i]]`."""
    for i in range(len(rows)):
        squared[i] = _squared_distance(X, rows[i], Y, others[i], complete, numeric)


@kernel(inline="always")
def _insert_neighbor(rows: np.ndarray, squared: np.ndarray, query: int, row: int, total: float) -> bool:
    """Insertion sort of a reference into the query's k nearest; False if it is not among them."""
    slot = k = rows.shape[1]
    while slot and (
        total < squared[query, slot - 1]
        or (total == squared[query, slot - 1] and row < rows[query, slot - 1])
    ):
        slot -= 1
        if slot + 1 < k:
            squared[query, slot + 1], rows[query, slot + 1] = squared[query, slot], rows[query, slot]
    if slot < k:
        squared[query, slot], rows[query, slot] = total, row
    return slot < k


@kernel(allocates=False)
def brute_force_search(
    queries: np.ndarray,
    excluded: np.ndarray,
    cells: np.ndarray,
    complete: int,
    numeric: int,
    rows: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Brute-force search: fill `rows` and `squared`, of shape (queries, k), by measuring every pair.

    Each query skips the reference at `excluded[query]`.
    """
    for query in range(len(queries)):
        nearest, min_distance = 0, np.inf
        for row in range(len(cells)):
            total = _squared_distance(queries, query, cells, row, complete, numeric)
            total = np.inf if row == excluded[query] else total
            if rows.shape[1] > 1:
                _insert_neighbor(rows, squared, query, row, total)
            nearest = row if total < min_distance else nearest
            min_distance = total if total < min_distance else min_distance
        rows[query, 0], squared[query, 0] = nearest, min_distance


@kernel(allocates=False)
def kd_tree_search(
    queries: np.ndarray,
    query_order: np.ndarray,
    query_codes: np.ndarray,
    excluded: np.ndarray,
    cells: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    corners: np.ndarray,
    codes: np.ndarray,
    cells32: np.ndarray,
    squared_step: float,
    code_error: float,
    complete: int,
    numeric: int,
    max_leaves: int,
    lanes: np.ndarray,
    code_lanes: np.ndarray,
    stack: np.ndarray,
    masks: np.ndarray,
    rows: np.ndarray,
    squared: np.ndarray,
) -> None:
    """k-d tree search: fill `rows` and `squared` for the queries at `query_order`, with `query_codes`.

    Each visits at most `max_leaves` leaves, and skips the reference at `excluded[query]`.
    `lanes`, `code_lanes`, `stack` and `masks` are scratch.
    """
    width, k = cells.shape[1], rows.shape[1]
    radius_row, error_row = width, width + 1
    error_factor = 1 + _TOLERANCE * (width + 4)
    for first in range(0, len(query_order), SIMD_WIDTH):
        for lane in range(SIMD_WIDTH):
            in_use = first + lane < len(query_order)
            position = first + lane if in_use else first
            query, size = query_order[position], 1e-30
            for j in range(width):
                value = lanes[j, lane] = queries[query, j]
                size += value * value if j < numeric and value == value else 0.0
            for j in range(len(code_lanes)):
                code_lanes[j, lane] = query_codes[position, j]
            lanes[radius_row, lane] = np.inf if in_use else -1.0
            lanes[error_row, lane] = _TOLERANCE * math.sqrt(size) + code_error * error_factor
        stack[0], top, leaves_left = 0, 1, max_leaves
        while top and leaves_left:
            top -= 1
            node = stack[top]
            active = box_in_radius(lanes, corners, 2 * node, complete)
            if not active:
                continue
            start, end, child = nodes[node, _START], nodes[node, _END], nodes[node, _CHILD]
            if child > 0:
                column = nodes[node, _COLUMN]
                upper = np.int64(lanes[column, lowest_bit(active)] > corners[2 * child + 1, column])
                stack[top], stack[top + 1] = child + 1 - upper, child + upper
                top += 2
                continue
            leaves_left -= 1
            if child == _IDENTICAL_LEAF and end > start + k + 1:
                end = start + k + 1
            for i in range(start, end, BLOCK_ROWS):
                if not rows_in_radius(lanes, code_lanes, cells32, codes, squared_step, i, complete, masks):
                    continue
                for offset in range(BLOCK_ROWS if i + BLOCK_ROWS < end else end - i):
                    candidates, row = masks[offset], order[i + offset]
                    while candidates:
                        lane = lowest_bit(candidates)
                        candidates &= candidates - 1
                        query = query_order[first + lane]
                        if row == excluded[query]:
                            continue
                        total = _squared_distance(queries, query, cells, row, complete, numeric)
                        if _insert_neighbor(rows, squared, query, row, total):
                            radius = math.sqrt(squared[query, k - 1]) * error_factor + lanes[error_row, lane]
                            lanes[radius_row, lane] = radius * radius


def allocate_search_buffers(tree: KDTree) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Allocate the lanes, code lanes, stack and masks of the tree search. Lanes start on a cache line."""
    n_floats = tree.corners.shape[1] + 2
    size = (n_floats + tree.codes.shape[1]) * SIMD_WIDTH
    memory = np.empty(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    lanes = memory[start : start + size].reshape(-1, SIMD_WIDTH)
    stack, masks = np.empty(len(tree.nodes) + 1, np.int64), np.empty(BLOCK_ROWS, np.int64)
    return lanes[:n_floats], lanes[n_floats:].view(np.int32), stack, masks
