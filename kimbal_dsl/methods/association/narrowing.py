"""Packing a node's rows into fewer words, so that the search below it reads less.

The walk calls these, and Numba's cache does not notice a change here: after one, touch walk.py.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.association.layout import BEGIN, END, HELD, LABEL, OFFSET, PLACE
from kimbal_dsl.rules.intrinsics import at_least, extract, lowest_bit, popcount

U = np.uint64


@kernel(_nrt=False, no_cpython_wrapper=True)
def pack_spans(spans: np.ndarray, count: int, other: int) -> int:
    """Rewrite the spans for rows packed end to end, and give their new number.

    Those of the pooled class `other` become one, at the end. The old spans move to `spans[count : 2 * count]`
    in that order, each with its PLACE.
    """
    old = count
    for pooled in range(2):
        for s in range(count):
            if (spans[s, LABEL] == other) == pooled:
                for field in range(4):
                    spans[old, field] = spans[s, field]
                old += 1
    kept = begin = place = 0
    for s in range(count, old):
        label = spans[s, LABEL]
        spans[s, PLACE], place = place, place + spans[s, HELD]
        if label != other or s == old - 1:
            place = (place + 63) & -64
            spans[kept, LABEL], spans[kept, BEGIN], spans[kept, END] = label, begin >> 6, place >> 6
            kept, begin = kept + 1, place
    return kept


@kernel(_nrt=False, no_cpython_wrapper=True)
def plan_moves(arena: np.ndarray, mask: int, spans: np.ndarray, moves: np.ndarray) -> int:
    """List, and count, the words of these spans that hold rows, each with the bit where they will go."""
    words = 0
    for s in range(len(spans)):
        place, end = spans[s, PLACE], spans[s, END]
        for first in range(spans[s, BEGIN], end, 64):
            held = at_least(arena, mask + first, 1) & ~U(0) >> U(first + 64 - end if first + 64 > end else 0)
            while held:
                w, held = first + lowest_bit(held), held & (held - U(1))
                moves[U(words), 0], moves[U(words), 1] = w, place
                words, place = words + 1, place + popcount(arena[U(mask + w)])
    return words


@kernel(_nrt=False, no_cpython_wrapper=True)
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
