"""Conditional (projected) databases: bitsets are cut down to a node's own rows, so its subtree reads less."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.association.layout import BEGIN, END, LABEL, N_ROWS, N_SPAN_FIELDS, OFFSET, TARGET_BIT
from kimbal_dsl.rules.intrinsics import at_least_mask, extract_bits, lowest_bit, popcount

U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


@kernel(allocates=False, no_cpython_wrapper=True)
def pack_spans(spans: np.ndarray, n_spans: int, pooled_label: int) -> int:
    """Rewrite `spans[:n_spans]` in place for rows packed end to end, and return their new number.

    Each class begins on a word, and the pooled class's spans become one, at the end. The old spans move to
    `spans[n_spans : 2 * n_spans]` in that order, each with its TARGET_BIT.
    """
    n_copied = n_spans
    for pooled in range(2):
        for s in range(n_spans):
            if (spans[s, LABEL] == pooled_label) == pooled:
                for field in range(N_SPAN_FIELDS):
                    spans[n_copied, field] = spans[s, field]
                n_copied += 1
    n_packed = begin = bit = 0
    for s in range(n_spans, n_copied):
        label = spans[s, LABEL]
        spans[s, TARGET_BIT], bit = bit, bit + spans[s, N_ROWS]
        if label != pooled_label or s == n_copied - 1:
            bit = (bit + 63) & -64
            spans[n_packed, LABEL], spans[n_packed, BEGIN], spans[n_packed, END] = label, begin >> 6, bit >> 6
            n_packed, begin = n_packed + 1, bit
    return n_packed


@kernel(allocates=False, no_cpython_wrapper=True)
def plan_projection(arena: np.ndarray, mask: int, spans: np.ndarray, moves: np.ndarray) -> int:
    """Write (source word, target bit) to `moves` for each nonzero word of the mask, and return their number.

    `mask` is the offset of the node's tidset in `arena`, and `spans` are the old ones from `pack_spans`.
    """
    n_moves = 0
    for s in range(len(spans)):
        bit, end = spans[s, TARGET_BIT], spans[s, END]
        for first in range(spans[s, BEGIN], end, 64):
            nonzero = at_least_mask(arena, mask + first, 1) & ~U(0) >> U(
                first + 64 - end if first + 64 > end else 0
            )
            while nonzero:
                w, nonzero = first + lowest_bit(nonzero), nonzero & (nonzero - U(1))
                moves[U(n_moves), 0], moves[U(n_moves), 1] = w, bit
                n_moves, bit = n_moves + 1, bit + popcount(arena[U(mask + w)])
    return n_moves


@kernel(allocates=False, no_cpython_wrapper=True)
def project_bitsets(
    arena: np.ndarray, mask: int, moves: np.ndarray, candidates: np.ndarray, free: int, width: int
) -> None:
    """Compress each candidate's bitset to the rows of the mask, by parallel bit extraction (PEXT).

    The results take `width` words each from `arena[free]` on, and one more word is overwritten. Each
    candidate's OFFSET is updated.
    """
    for w in range(len(candidates) * width + 1):
        arena[U(free + w)] = 0
    for j in range(len(candidates)):
        source, target = candidates[j, OFFSET], free + j * width
        candidates[j, OFFSET] = target
        for k in range(len(moves)):
            w, bit = moves[k, 0], moves[k, 1]
            packed = extract_bits(arena[U(source + w)], arena[U(mask + w)])
            arena[U(target + (bit >> 6))] |= packed << U(bit & 63)
            arena[U(target + (bit >> 6) + 1)] |= packed >> U(1) >> U(63 - (bit & 63))
