"""Packing a node's rows into fewer words, so that the search below it reads less.

The walk calls these, and Numba's cache does not notice a change here: after one, touch walk.py.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.associative.layout import BEGIN, END, LABEL, OFFSET
from kimbal_dsl.rules.instructions import at_least, extract, lowest_bit, popcount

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
                    held = at_least(arena, mask + first, 1) & ~U(0) >> U(max(first + 64 - spans[s, END], 0))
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
