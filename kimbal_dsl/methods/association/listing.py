"""Counting by lists of rows, which beats sets of bits while each item is in few of a node's rows.

`cells` holds each row's items in order, with a 0 between rows. An item's list has an entry for each of its
rows: the bit that the row would have, above the place in `cells` where the row's later items begin.
The walk calls these, and Numba's cache does not notice a change here: after one, touch walk.py.
"""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.association.layout import BEGIN, COLUMN, END, ITEM, OFFSET, PARENT, PLACE, ROWS
from kimbal_dsl.rules.bitsets import aligned
from kimbal_dsl.rules.cells import Cells
from kimbal_dsl.rules.intrinsics import at_least, lowest_bit, prefetch

U = np.uint64
_BIT, _WORD, _CELL = U(32), U(38), U(2**32 - 1)
# How many rows ahead the cells are fetched, and how many levels may keep lists.
_AHEAD, _MOST_LAYERS = 12, 5


class Lists(NamedTuple):
    """Each item's list begins at its place in `starts`, in a layer of the arena for each level.

    `sizes`, and `touched` for each 64 items, are scratch space, left clear.
    """

    cells: np.ndarray
    starts: np.ndarray
    layers: np.ndarray
    sizes: np.ndarray
    touched: np.ndarray


def start_lists(cells: Cells, rows: np.ndarray, maxlen: int, first: int) -> tuple[np.ndarray, Lists]:
    """An arena that has, from `first` on, the list of all rows and then the layers."""
    real, blocks = np.flatnonzero(rows >= 0), len(cells.counts) // 64 + 1
    starts = np.cumsum(np.append([0, 0], cells.counts.sum(1)))
    layers = first + len(real) + starts[-1] * np.arange(min(maxlen, _MOST_LAYERS) + 1)
    arena = aligned(layers[-1] + _AHEAD, clear=False)
    arena[first : layers[0]] = real << 32 | cells.starts()[real]
    sizes, touched = np.zeros(blocks * 64, np.uint64), np.zeros(blocks + 64, np.uint64)
    return arena, Lists(cells.items, starts.astype(np.uint64), layers[:-1], sizes, touched)


@kernel(_nrt=False, no_cpython_wrapper=True)
def entries_before(arena: np.ndarray, low: int, high: int, word: int) -> int:
    """Where the entries from `low` to `high` leave off being those of rows before this word."""
    bound = U(word) << _WORD
    if low == high or arena[U(high - 1)] < bound:
        return high
    while arena[U(low)] < bound:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if arena[U(middle)] < bound else (low + 1, middle)
    return low


@kernel(_nrt=False, no_cpython_wrapper=True)
def deliver(arena: np.ndarray, lists: Lists, layer: int, spans: np.ndarray) -> int:
    """Add each row of these spans of entries to its later items' lists, and count the new entries."""
    cells, starts, sizes, touched = lists.cells, lists.starts, lists.sizes, lists.touched
    entries = 0
    for s in range(len(spans)):
        place = spans[s, PLACE]
        for k in range(spans[s, BEGIN], spans[s, END]):
            prefetch(cells, arena[U(k + _AHEAD)] & _CELL)
            cell = arena[U(k)] & _CELL
            entry, place, start = U(place) << _BIT, place + 1, cell
            while cells[cell]:
                item, cell = U(cells[cell]), cell + U(1)
                size = sizes[item]
                arena[U(layer) + starts[item] + size] = entry | cell
                sizes[item], touched[item >> U(6)] = size + U(1), 1
            entries += int(np.int64(cell - start))
    return entries


@kernel(_nrt=False, no_cpython_wrapper=True)
def collect(lists: Lists, layer: int, least: int, siblings: np.ndarray, choices: np.ndarray) -> int:
    """List as choices, and count, the siblings that were delivered `least` rows or more."""
    sizes, touched = lists.sizes, lists.touched
    number = parent = 0
    for first in range(0, len(sizes) >> 6, 64):
        blocks = at_least(touched, first, 1)
        while blocks:
            block, blocks = first + lowest_bit(blocks), blocks & (blocks - U(1))
            enough, touched[U(block)] = at_least(sizes, block * 64, least), 0
            while enough:
                item, enough = block * 64 + lowest_bit(enough), enough & (enough - U(1))
                parent = seek(siblings, parent, item)
                if parent < len(siblings) and siblings[U(parent), ITEM] == item:
                    choice, number = choices[U(number)], number + 1
                    choice[PARENT], choice[ROWS] = parent, sizes[U(item)]
                    choice[OFFSET], parent = U(layer) + lists.starts[U(item)], parent + 1
            for k in range(64):
                sizes[U(block * 64 + k)] = 0
    return number


@kernel(_nrt=False, no_cpython_wrapper=True)
def bits_are_cheaper(
    nodes: np.ndarray, items: np.ndarray, filled: float, width: int, spans: int, deeper: int
) -> bool:
    """Whether to turn these siblings into bits, by rough costs of the next level in nanoseconds.

    `filled` is the share of their rows' later cells that hold an item. `deeper` levels may follow,
    in which bits keep this `width` and lists shrink.
    """
    by_lists = by_bits = 0.0
    last, later, column = items[len(items) - 1, COLUMN], 0, -1
    for j in range(len(nodes) - 1, -1, -1):
        if items[nodes[j, ITEM], COLUMN] != column:
            column, later = items[nodes[j, ITEM], COLUMN], len(nodes) - 1 - j
        by_bits += nodes[j, ROWS] + later * (width * deeper * deeper * 0.06 + spans * 3)
        if later:
            by_lists += nodes[j, ROWS] * (3 + (last - column) * filled * (1 + spans * 0.2)) + 100
    return by_bits < by_lists


@kernel(_nrt=False, no_cpython_wrapper=True)
def lists_to_bits(arena: np.ndarray, nodes: np.ndarray, free: int, width: int) -> None:
    """Write each node's list as `width` words, from `free` on."""
    for w in range(len(nodes) * width):
        arena[U(free + w)] = 0
    for j in range(len(nodes)):
        first, target, last, bits = nodes[j, OFFSET], U(free + j * width), U(0), U(0)
        nodes[j, OFFSET] = target
        for k in range(first, first + nodes[j, ROWS]):
            word = arena[U(k)] >> _WORD
            bits = (bits & U(-np.int64(word == last))) | U(1) << (arena[U(k)] >> _BIT & U(63))
            arena[target + word], last = bits, word


@kernel(_nrt=False, no_cpython_wrapper=True)
def seek(siblings: np.ndarray, low: int, item: int) -> int:
    """The first place from `low` on whose item is this one or a later one."""
    high = len(siblings)
    while low < high and siblings[U(low), ITEM] < item:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if siblings[U(middle), ITEM] < item else (low + 1, middle)
    return low
