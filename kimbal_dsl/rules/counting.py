"""Counting the rows that many bitsets share with a few masks, and so summing row values over each."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import unpack_bits
from kimbal_dsl.rules.intrinsics import lowest_bit, popcount

# Bitsets counted at once, so that their counts for every mask stay in cache.
_BITSETS_PER_PASS = 256
# Binary digits to which `approximate_sums` rounds each value.
_DIGITS = 8
# A bitset is sparse if it has at most this many rows a word.
_MAX_SPARSE_ROWS_PER_WORD = 0.5
# Fewer sparse bitsets than this do not repay a visit to each row of a mask.
_MIN_SPARSE_BITSETS = 128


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


class MaskedCounter:
    """`masked_counts` on fixed `bits` (n_bitsets, n_words), of which most may be sparse.

    They are where a column has hundreds of categories. Those are then counted from a list for each row.
    """

    def __init__(self, bits: np.ndarray) -> None:
        self._n_bitsets, n_words = bits.shape
        is_sparse = np.bitwise_count(bits).sum(1) <= _MAX_SPARSE_ROWS_PER_WORD * n_words
        self._has_lists = np.count_nonzero(is_sparse) >= max(_MIN_SPARSE_BITSETS, len(bits) / 2)
        self._bits = bits if self._has_lists else None  # Else `_words` has them all.
        self._dense, sparse = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse & self._has_lists)
        self._words = by_word(bits[self._dense] if self._has_lists else bits)
        rows = [np.flatnonzero(unpack_bits(bits[i], 64 * n_words)) for i in sparse]
        all_rows = np.concatenate([np.empty(0, np.intp), *rows])
        # Row r is in the bitsets `_members[_starts[r] : _starts[r + 1]]`.
        self._members = np.repeat(sparse, list(map(len, rows)))[all_rows.argsort()].astype(np.uint32)
        self._starts = np.append(0, np.bincount(all_rows, minlength=64 * n_words).cumsum()).astype(np.uint32)

    def bitset(self, index: int) -> np.ndarray:
        return self._words[:, index] if self._bits is None else self._bits[index]

    def __call__(self, masks: np.ndarray) -> np.ndarray:
        dense_counts = masked_counts(self._words, masks)
        if not self._has_lists:
            return dense_counts
        counts = np.zeros((len(masks), self._n_bitsets), np.int64)
        counts[:, self._dense] = dense_counts
        _add_listed_counts(self._starts, self._members, masks, counts)
        return counts

    def weighted_sums(self, at: np.ndarray, masks: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each bitset's weight, where the rows of `masks[k]`, the word at `at[k]`, weigh `weights[k]`."""
        sums, dense_sums = np.zeros(self._n_bitsets), np.zeros(self._words.shape[1])
        _add_weighted(self._words, self._starts, self._members, at, masks, weights, dense_sums, sums)
        if not self._has_lists:
            return dense_sums
        sums[self._dense] = dense_sums
        return sums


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


@kernel(allocates=False)
def _add_listed_counts(
    starts: np.ndarray, members: np.ndarray, masks: np.ndarray, counts: np.ndarray
) -> None:
    for m in range(len(masks)):
        for word in range(masks.shape[1]):
            mask = masks[m, word]
            while mask:
                row = np.uint64(64 * word + lowest_bit(mask))
                for i in range(starts[row], starts[row + np.uint64(1)]):
                    counts[m, members[i]] += 1
                mask &= mask - np.uint64(1)


@kernel(allocates=False)
def _add_weighted(
    words: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    at: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    dense_sums: np.ndarray,
    listed_sums: np.ndarray,
) -> None:
    for k in range(len(at)):
        word, mask, weight = np.uint64(at[k]), masks[k], weights[k]
        for i in range(words.shape[1]):
            dense_sums[i] += weight * np.int32(popcount(words[word, i] & mask))
        while mask and len(members):
            row = np.uint64(64 * at[k] + lowest_bit(mask))
            for i in range(starts[row], starts[row + np.uint64(1)]):
                listed_sums[members[i]] += weight
            mask &= mask - np.uint64(1)
