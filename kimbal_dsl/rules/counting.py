"""Counting the rows that many bitsets share with a few masks, and so summing row values over each."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.intrinsics import popcount

# Bitsets counted at once, so that their counts for every mask stay in cache.
_BITSETS_PER_PASS = 256
# Binary digits to which `approximate_sums` rounds each value.
_DIGITS = 8


def by_word(bits: np.ndarray) -> np.ndarray:
    """Bitsets (n_bitsets, n_words) in the layout that this module takes: (n_words, n_bitsets)."""
    return np.ascontiguousarray(bits.T)


def masked_counts(words: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """How many rows each of `masks` (n_masks, n_words) shares with each bitset: (n_masks, n_bitsets).

    A mask's empty words cost nothing.
    """
    counts = np.zeros((len(masks), words.shape[1]), np.int64)
    _add_masked_counts(words, masks, counts)
    return counts


def approximate_sums(words: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of `values` (n_rows,) over each bitset's rows, from a bit-sliced index (O'Neil and Quass).

    Each value is off by at most 1/255 of the largest. Rounding errors are carried to the next row, so that
    they cancel even where many rows have one value.
    """
    unit = abs(values).max() / (2**_DIGITS - 2) or 1.0
    rounded = np.diff(np.rint(np.cumsum(values / unit)), prepend=0).astype(np.int16)
    # In two's complement, the top digit counts negatively.
    digits = np.arange(_DIGITS + 1, dtype=np.int16)
    place_values = np.where(digits < _DIGITS, unit, -unit) * 2.0**digits
    planes = np.zeros((len(digits), len(words)), np.uint64)
    packed = np.packbits((rounded & (1 << digits[:, None])) != 0, axis=1, bitorder="little")
    planes.view(np.uint8)[:, : packed.shape[1]] = packed
    return place_values @ masked_counts(words, planes)


@kernel(allocates=False)
def _add_masked_counts(words: np.ndarray, masks: np.ndarray, counts: np.ndarray) -> None:
    for first in range(0, words.shape[1], _BITSETS_PER_PASS):
        stop = min(first + _BITSETS_PER_PASS, words.shape[1])
        for word in range(len(words)):
            for m in range(len(masks)):
                mask = masks[m, word]
                if mask:
                    for i in range(np.uint64(first), np.uint64(stop)):
                        counts[m, i] += popcount(words[word, i] & mask)
