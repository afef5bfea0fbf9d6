"""Conditional (projected) databases: bitsets are cut down to a node's own rows, so its subtree reads less."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.intrinsics import at_least_mask, extract_bits, lowest_bit, popcount

U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


@kernel(allocates=False, no_cpython_wrapper=True)
def pack_spans(spans: np.ndarray, n_spans: int, pooled_label: int, sources: np.ndarray) -> int:
    """Rewrite `spans[:n_spans]` in place for rows packed end to end, and return their new number.

    Each class begins on a word, and the pooled class's spans become one, at the end. The old spans go to
    `sources` in that order, each with the bit that its first row moves to in place of its label.
    """
    n_copied = 0
    for pooled in range(2):
        for s in range(n_spans):
            if (spans[s].label == pooled_label) == pooled:
                sources[n_copied] = spans[s]
                n_copied += 1
    n_packed = begin = bit = 0
    for s in range(n_spans):
        source, label = sources[s], sources[s].label
        source.label, bit = bit, bit + source.n_rows
        if label != pooled_label or s == n_spans - 1:
            bit, span = (bit + 63) & -64, spans[n_packed]
            span.label, span.begin, span.end = label, begin >> 6, bit >> 6
            n_packed, begin = n_packed + 1, bit
    return n_packed


@kernel(allocates=False, no_cpython_wrapper=True)
def project_bitsets(
    arena: np.ndarray, mask: int, sources: np.ndarray, candidates: np.ndarray, free: int, width: int
) -> None:
    """Compress each candidate's bitset to the rows of the mask, by parallel bit extraction (PEXT).

    `sources` come from `pack_spans`. The results take `width` words each from `arena[free]` on. Each
    candidate's offset is updated.
    """
    for w in range(len(candidates) * width):
        arena[U(free + w)] = 0
    for s in range(len(sources)):
        bit, end = sources[s].label, sources[s].end
        for first in range(sources[s].begin, end, 64):
            nonzero = at_least_mask(arena, mask + first, 1) & ~U(0) >> U(max(first + 64 - end, 0))
            while nonzero:
                w, nonzero = first + lowest_bit(nonzero), nonzero & (nonzero - U(1))
                rows, target, shift = arena[U(mask + w)], free + (bit >> 6), U(bit & 63)
                spills = (bit & 63) + popcount(rows) > 64
                for j in range(len(candidates)):
                    packed = extract_bits(arena[U(candidates[j].offset + w)], rows)
                    arena[U(target + j * width)] |= packed << shift
                    if spills:
                        arena[U(target + j * width + 1)] = packed >> (U(64) - shift)
                bit += popcount(rows)
    for j in range(len(candidates)):
        candidates[j].offset = free + j * width
