"""Scalar quantization: rows in fewer bits, by which the neighbor search rules most references out.

Complete numbers, which lie between 0 and 1, are rounded to int16 codes. A processor multiplies and adds those
twice as fast as float32, and exactly, so distances can come from dot products.
"""

import math
from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.kernel import kernel

# These change only the speed.
_MIN_COLUMNS = 12
# A table that is neither so wide nor so long gains less than it takes to compile the encoder.
_WIDE_COLUMNS = 32
_LONG_ROWS = 20_000
# Codes are too coarse if, of so many pairs of rows, over this share are blurred: they lie within so many
# errors times the root of the width, since distances grow more alike with it.
_SAMPLE_PAIRS = 64
_MAX_BLURRED_SHARE = 0.1
_BLURRED_ERRORS = 3


class Quantizer(NamedTuple):
    """Rounds the first `n_columns`, an even number, to multiples of `1 / n_steps`."""

    n_columns: int

    @property
    def n_steps(self) -> int:
        """The most that keep a code within int16, and a squared distance within int32."""
        return math.isqrt((2**31 - 1) // (self.n_columns + 2))

    @property
    def max_error(self) -> float:
        """The most that rounding two rows can add to their distance."""
        return math.sqrt(self.n_columns) / self.n_steps

    def encode(self, cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The codes of `cells[rows]`, two to an int32. Each row ends with the sum of their squares."""
        if not self.n_columns:
            return np.zeros((len(rows), 1), np.int32)
        codes = np.empty((len(rows), self.n_columns // 2 + 1), np.int32)
        _encode(cells, rows, float(self.n_steps), codes.view(np.int16), codes)
        return codes


def choose_quantizer(cells: np.ndarray, order: np.ndarray, complete: int) -> Quantizer:
    """One for the first `complete` columns, or for none if it would blur rows that are adjacent in `order`.

    That happens where outliers squeeze the other rows into a corner.
    """
    if complete < (_WIDE_COLUMNS if len(cells) < _LONG_ROWS else _MIN_COLUMNS):
        return Quantizer(0)
    quantizer, step = Quantizer(complete & -2), 1 + len(order) // _SAMPLE_PAIRS
    gaps = (cells.take(order[:-1:step], 0) - cells.take(order[1::step], 0))[:, :complete]
    squared = np.einsum("ij,ij->i", gaps, gaps)
    limit = complete * (_BLURRED_ERRORS * quantizer.max_error) ** 2
    n_blurred = np.count_nonzero((squared > 0) & (squared < limit))
    return quantizer if n_blurred <= _MAX_BLURRED_SHARE * len(squared) else Quantizer(0)


@kernel(allocates=False)
def _encode(
    cells: np.ndarray, rows: np.ndarray, n_steps: float, codes: np.ndarray, words: np.ndarray
) -> None:
    """Fill `codes`, and the last column of `words`, which is the same memory."""
    for i in range(len(rows)):
        row, norm = rows[i], np.int32(0)
        for j in range(codes.shape[1] - 2):
            # A query may lie outside the range. Clipping it lengthens no distance.
            value = cells[row, j] if cells[row, j] > 0.0 else 0.0
            code = codes[i, j] = np.int32((value if value < 1.0 else 1.0) * n_steps + 0.5)
            norm += code * code
        words[i, words.shape[1] - 1] = norm
