"""The kernels of the neighbour search.

The references lie in a k-d tree. 32 queries that are near each other walk it together, one in each lane of
a vector, so the search prunes where the data allows and is a fast scan where it does not. The lanes hold
float32 and only rule references out; whatever passes is measured again in float64.
"""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.neighbors.simd import BUNCH, LANES, reach_box, reach_bunch, squares_by_four
from kimbal_dsl.rules.intrinsics import lowest_bit

# A leaf's rows. The more columns, the less a split rules out.
_LEAF, _LEAF_A_COLUMN = 80, 3
_ROUNDING = 2.0**-22  # Four times float32's.
_MISSING = -2.0  # Sorts a missing cell below every scaled number and category.
_START, _END, _CHILD, _COLUMN = range(4)
_SPREAD_LEAF, _IDENTICAL_LEAF = -1, -2


class Boxes(NamedTuple):
    """A k-d tree. Node i holds `order[start:end]`, and its corners are rows 2i and 2i + 1 of `corners`.

    `rough` is the cells in that order, as float32, padded. A node's children are `child` and `child + 1`.
    """

    order: np.ndarray
    nodes: np.ndarray
    corners: np.ndarray
    rough: np.ndarray


def build_boxes(cells: np.ndarray) -> Boxes:
    rows, width = cells.shape
    order, spare, bounds = np.arange(rows), np.empty(rows, np.int64), np.empty((2, width))
    room = rows // 4 + 1
    nodes, corners = np.empty((room, 4), np.int64), np.empty((2 * room, width), np.float32)
    rough = np.zeros((rows + BUNCH, width), np.float32)
    used = _divide(cells, order, nodes, corners, rough, spare, bounds)
    return Boxes(order, nodes[:used], corners[: 2 * used], rough)


@kernel(_nrt=False)
def _divide(
    cells: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    corners: np.ndarray,
    rough: np.ndarray,
    spare: np.ndarray,
    bounds: np.ndarray,
) -> int:
    """Halve each box along its longest side, keeping the rows of each half in their order."""
    width = cells.shape[1]
    nodes[0, _START], nodes[0, _END] = 0, len(order)
    node, used = 0, 1
    while node < used:
        start, end = nodes[node, _START], nodes[node, _END]
        for j in range(width):
            bounds[0, j], bounds[1, j] = np.inf, -np.inf
        for i in range(start, end):
            row = order[i]
            for j in range(width):
                value = cells[row, j] if cells[row, j] > _MISSING else _MISSING
                bounds[0, j] = value if value < bounds[0, j] else bounds[0, j]
                bounds[1, j] = value if value > bounds[1, j] else bounds[1, j]
        column, longest = 0, 0.0
        for j in range(width):
            low, high = bounds[0, j], bounds[1, j]
            corners[2 * node, j] = low if low > _MISSING else -np.inf
            corners[2 * node + 1, j] = high if low > _MISSING else np.inf
            side = high - low if high - low < 1.0 else 1.0
            if side > longest:
                column, longest = j, side
        nodes[node, _CHILD] = _SPREAD_LEAF if longest > 0 else _IDENTICAL_LEAF
        if longest > 0 and end - start > _LEAF + _LEAF_A_COLUMN * width and used + 2 <= len(nodes):
            middle = (bounds[0, column] + bounds[1, column]) / 2
            if middle >= bounds[1, column]:
                middle = bounds[0, column]
            cut, moved = start, 0
            for i in range(start, end):
                row = order[i]
                above = 1 if cells[row, column] > middle else 0
                order[cut] = spare[moved] = row
                cut += 1 - above
                moved += above
            for i in range(moved):
                order[cut + i] = spare[i]
            nodes[node, _CHILD], nodes[node, _COLUMN] = used, column
            nodes[used, _START], nodes[used, _END] = start, cut
            nodes[used + 1, _START], nodes[used + 1, _END] = cut, end
            used += 2
        node += 1
    for i in range(len(order)):
        row = order[i]
        for j in range(width):
            rough[i, j] = cells[row, j]
    return used


@kernel(inline="always")
def _squared(
    ours: np.ndarray, one: int, theirs: np.ndarray, other: int, complete: int, numeric: int
) -> float:
    total, shared, width = squares_by_four(ours, one, theirs, other, complete >> 2), complete, ours.shape[1]
    for j in range(complete & -4, complete):
        total += (ours[one, np.uint64(j)] - theirs[other, np.uint64(j)]) ** 2
    if complete < width:
        for j in range(complete, width):
            gap = ours[one, np.uint64(j)] - theirs[other, np.uint64(j)]
            term = gap * gap if j < numeric else np.float64(gap != 0)
            total += term if gap == gap else 0.0
            shared += gap == gap
        total = total * (width / shared) if shared else np.float64(width)
    return total


@kernel(_nrt=False)
def measure_pairs(
    ours: np.ndarray,
    rows: np.ndarray,
    theirs: np.ndarray,
    others: np.ndarray,
    complete: int,
    numeric: int,
    squared: np.ndarray,
) -> None:
    for i in range(len(rows)):
        squared[i] = _squared(ours, rows[i], theirs, others[i], complete, numeric)


@kernel(inline="always")
def _enter(rows: np.ndarray, squared: np.ndarray, query: int, row: int, total: float) -> bool:
    """Put a reference in its place among the query's nearest, and say if it has one."""
    at = k = rows.shape[1]
    while at and (
        total < squared[query, at - 1] or (total == squared[query, at - 1] and row < rows[query, at - 1])
    ):
        at -= 1
        if at + 1 < k:
            squared[query, at + 1], rows[query, at + 1] = squared[query, at], rows[query, at]
    if at < k:
        squared[query, at], rows[query, at] = total, row
    return at < k


@kernel(_nrt=False)
def scan(
    queries: np.ndarray,
    own: np.ndarray,
    cells: np.ndarray,
    complete: int,
    numeric: int,
    rows: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Measure every pair, where they are too few to be worth a tree."""
    for query in range(len(queries)):
        nearest, least = 0, np.inf
        for row in range(len(cells)):
            total = _squared(queries, query, cells, row, complete, numeric)
            total = np.inf if row == own[query] else total
            if rows.shape[1] > 1:
                _enter(rows, squared, query, row, total)
            nearest, least = row if total < least else nearest, total if total < least else least
        rows[query, 0], squared[query, 0] = nearest, least


@kernel(_nrt=False)
def search(
    queries: np.ndarray,
    asked: np.ndarray,
    own: np.ndarray,
    cells: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    corners: np.ndarray,
    rough: np.ndarray,
    complete: int,
    numeric: int,
    leaves: int,
    lanes: np.ndarray,
    stack: np.ndarray,
    masks: np.ndarray,
    rows: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Fill `rows` and `squared` for the queries at `asked`, from at most `leaves` leaves.

    `lanes`, `stack` and `masks` are scratch.
    """
    width, k = cells.shape[1], rows.shape[1]
    reach, slack = width, width + 1
    stretch = 1 + _ROUNDING * (width + 4)
    for first in range(0, len(asked), LANES):
        for lane in range(LANES):
            used = first + lane < len(asked)
            query = asked[first + lane if used else first]
            size = 1e-30
            for j in range(width):
                value = lanes[j, lane] = queries[query, j]
                size += value * value if j < numeric and value == value else 0.0
            lanes[reach, lane] = np.inf if used else -1.0
            lanes[slack, lane] = _ROUNDING * np.sqrt(size)
        stack[0], top, left = 0, 1, leaves
        while top and left:
            top -= 1
            node = stack[top]
            active = reach_box(lanes, corners, 2 * node, complete, masks)
            if not active:
                continue
            start, end, child = nodes[node, _START], nodes[node, _END], nodes[node, _CHILD]
            if child > 0:
                column = nodes[node, _COLUMN]
                upper = np.int64(lanes[column, lowest_bit(active)] > corners[2 * child + 1, column])
                stack[top], stack[top + 1] = child + 1 - upper, child + upper
                top += 2
                continue
            left -= 1
            if child == _IDENTICAL_LEAF and end > start + k + 1:
                end = start + k + 1
            for i in range(start, end, BUNCH):
                if not reach_bunch(lanes, rough, i, complete, masks):
                    continue
                for ahead in range(BUNCH if i + BUNCH < end else end - i):
                    passed, row = masks[ahead], order[i + ahead]
                    while passed:
                        lane = lowest_bit(passed)
                        passed &= passed - 1
                        query = asked[first + lane]
                        if row == own[query]:
                            continue
                        total = _squared(queries, query, cells, row, complete, numeric)
                        if _enter(rows, squared, query, row, total):
                            radius = np.sqrt(squared[query, k - 1]) * stretch + lanes[slack, lane]
                            lanes[reach, lane] = radius * radius


def scratch(boxes: Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lanes, stack and masks that `search` works in. The lanes start on a cache line."""
    size = (boxes.rough.shape[1] + 2) * LANES
    memory = np.empty(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    lanes = memory[start : start + size].reshape(-1, LANES)
    return lanes, np.empty(len(boxes.nodes) + 1, np.int64), np.empty(BUNCH, np.int64)
