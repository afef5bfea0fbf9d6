"""Packing a node's rows into fewer words, so that the search below it reads less.

The walk calls these, and Numba's cache does not notice a change here: after one, touch walk.py.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.associative.layout import BEGIN, END, ITEM, LABEL, OFFSET, PARENT, SEEN
from kimbal_dsl.rules.instructions import extract, lowest_bit, nonzero_words, popcount

U = np.uint64


@kernel(_nrt=False)
def plan_moves(
    arena: np.ndarray, mask: int, spans: np.ndarray, count: int, other: int, moves: np.ndarray
) -> tuple[int, int]:
    """List each word that holds rows with the bit where they will go, and rewrite the spans to suit.

    Spans of the pooled class `other` become one, at the end. Gives the numbers of moves and of spans.
    """
    words, kept, place = 0, count, 0
    for pooled in range(2):
        begin = place
        for s in range(count):
            if (spans[s, LABEL] == other) == pooled:
                for first in range(spans[s, BEGIN], spans[s, END], 64):
                    held = nonzero_words(arena, mask + first) & ~U(0) >> U(max(first + 64 - spans[s, END], 0))
                    while held:
                        w, held = first + lowest_bit(held), held & (held - U(1))
                        moves[U(words), 0], moves[U(words), 1] = w, place
                        words, place = words + 1, place + popcount(arena[U(mask + w)])
            if place > begin and (not pooled or s == count - 1):
                spans[kept, LABEL] = other if pooled else spans[s, LABEL]
                place = (place + 63) & -64
                spans[kept, BEGIN], spans[kept, END] = begin >> 6, place >> 6
                kept, begin = kept + 1, place
    for s in range(kept - count):
        for field in range(3):
            spans[s, field] = spans[s + count, field]
    return words, kept - count


@kernel(_nrt=False)
def move_words(
    arena: np.ndarray, mask: int, moves: np.ndarray, choices: np.ndarray, free: int, width: int
) -> None:
    """Copy each choice's bits under the mask to `width` words from `free` on."""
    for w in range(len(choices) * width + 1):
        arena[U(free + w)] = 0
    for j in range(len(choices)):
        source, target = choices[j, OFFSET], free + j * width
        choices[j, OFFSET] = target
        for k in range(len(moves)):
            w, place = moves[k, 0], moves[k, 1]
            packed = extract(arena[U(source + w)], arena[U(mask + w)])
            arena[U(target + (place >> 6))] |= packed << U(place & 63)
            arena[U(target + (place >> 6) + 1)] |= packed >> U(1) >> U(63 - (place & 63))


@kernel(_nrt=False)
def move_row_ids(
    arena: np.ndarray, mask: int, moves: np.ndarray, source: int, target: int, width: int
) -> None:
    """List the rows under the mask in their new places. Row 0, which has no item, fills the gaps."""
    for place in range(width * 64):
        arena[U(target + place)] = 0
    for k in range(len(moves)):
        word, first, place = arena[U(mask + moves[k, 0])], source + moves[k, 0] * 64, target + moves[k, 1]
        while word:
            arena[U(place)] = arena[U(first + lowest_bit(word))]
            word, place = word & (word - U(1)), place + 1


@kernel(_nrt=False)
def sift_choices(
    row_ids: np.ndarray,
    cells: np.ndarray,
    column: int,
    items: np.ndarray,
    met: np.ndarray,
    least: int,
    siblings: np.ndarray,
    choices: np.ndarray,
) -> int:
    """List as choices, and count, the siblings after `column` that are in `least` of the rows or more."""
    size = parent = 0
    for row in row_ids:
        for c in range(column + 1, cells.shape[1] if row else 0):
            item = U(cells[row, U(c)])
            items[item, SEEN] += 1
            if items[item, SEEN] == 1:
                met[item >> U(6)] |= U(1) << (item & U(63))
    for w in range(len(met)):
        while met[w]:
            found = w * 64 + lowest_bit(met[w])
            met[w] &= met[w] - U(1)
            if items[found, SEEN] >= least:
                parent = seek(siblings, parent, found)
                if parent < len(siblings) and siblings[parent, ITEM] == found:
                    choices[size, PARENT], size = parent, size + 1
            items[found, SEEN] = 0
    return size


@kernel(_nrt=False)
def deliver_rows(
    arena: np.ndarray,
    row_ids: np.ndarray,
    cells: np.ndarray,
    column: int,
    items: np.ndarray,
    siblings: np.ndarray,
    choices: np.ndarray,
    free: int,
) -> None:
    """As `move_words`, from each row's items after `column`: quicker where columns have many values.

    The bits of items that are not choices land at the arena's start, which only the root reads.
    """
    width = len(row_ids) >> 6
    for j in range(len(choices)):
        choices[j, OFFSET] = items[siblings[choices[j, PARENT], ITEM], SEEN] = free + j * width
    for w in range(len(choices) * width):
        arena[U(free + w)] = 0
    for place in range(len(row_ids) if len(choices) else 0):
        row, bit = row_ids[place], U(1) << U(place & 63)
        for c in range(column + 1, cells.shape[1] if row else 0):
            arena[U(items[U(cells[row, U(c)]), SEEN] + (place >> 6))] |= bit
    for j in range(len(choices)):
        items[siblings[choices[j, PARENT], ITEM], SEEN] = 0


@kernel(_nrt=False)
def seek(siblings: np.ndarray, low: int, item: int) -> int:
    """The first place from `low` on whose item is this one or a later one."""
    high = len(siblings)
    while low < high and siblings[U(low), ITEM] < item:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if siblings[U(middle), ITEM] < item else (low + 1, middle)
    return low


@kernel(_nrt=False)
def list_cells(bits: np.ndarray, columns: np.ndarray, cells: np.ndarray) -> None:
    """Write each row's item in each column, where the items of a column share no row. Rows count from 1."""
    for first in range(0, bits.shape[1], 16):
        for item in range(len(bits)):
            for w in range(first, min(first + 16, bits.shape[1])):
                word = bits[item, w]
                while word:
                    cells[U(1 + w * 64 + lowest_bit(word)), U(columns[item])] = item + 1
                    word &= word - U(1)
