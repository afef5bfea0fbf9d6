"""Bitsets of rows (tidsets): row r is bit `r % 64` of the uint64 word `r // 64`."""

import math

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.conditions import MISSING, NOT_EQUAL, Conditions
from kimbal_dsl.rules.intrinsics import SIMD_WORDS, in_range_mask


def condition_bitsets(conditions: Conditions, X: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Each condition's bitset of matching rows: (n_conditions, n_words).

    With `rows`, bit r stands for `X[rows[r]]`; -1 pads out the rest of a word, which stays clear.
    """
    if conditions.members:
        ungrouped, starts = conditions.ungrouped
        return np.bitwise_or.reduceat(condition_bitsets(ungrouped, X, rows), starts)
    rows = np.arange(len(X)) if rows is None else rows
    bits = np.empty((len(conditions), (len(rows) + 63) // 64), np.uint64)
    tests = conditions.column, conditions.operator, *conditions.inclusive_bounds
    _evaluate_conditions(as_kernel_input(conditions, X), rows, *tests, np.zeros(64), bits)
    return bits


def as_kernel_input(conditions: Conditions, X: np.ndarray) -> np.ndarray:
    """X as a read-only, C-contiguous float64 array. Raises if it lacks a column that a condition tests."""
    cells = np.ascontiguousarray(X, np.float64).view()
    if cells.ndim != 2 or cells.shape[1] <= conditions.column.max(initial=-1):
        raise KimbalError(
            "the rows lack a column that the rules test", "pass rows with all the training columns"
        )
    cells.flags.writeable = False  # Callers pass both kinds, and each kind would be compiled.
    return cells


def aligned_words(*shape: int, clear: bool = True) -> np.ndarray:
    """A uint64 array that begins on a cache line. A vector that straddles two takes twice as long to read."""
    size = math.prod(shape)
    words = (np.zeros if clear else np.empty)(size + SIMD_WORDS, np.uint64)
    return words[-words.ctypes.data // 8 % SIMD_WORDS :][:size].reshape(shape)


def pack_bits(flags: np.ndarray, multiple: int = 1) -> np.ndarray:
    """Pack one boolean a row into a bitset, padded with zeros to a `multiple` of words."""
    words = np.zeros(-(-len(flags) // (64 * multiple)) * multiple, np.uint64)
    words.view(np.uint8)[: (len(flags) + 7) // 8] = np.packbits(flags, bitorder="little")
    return words


def unpack_bits(words: np.ndarray, n_rows: int) -> np.ndarray:
    """Unpack bitsets (..., n_words) into booleans (..., n_rows)."""
    return np.unpackbits(words.view(np.uint8), axis=-1, count=n_rows, bitorder="little").view(np.bool_)


def rows_by_class(y: np.ndarray, class_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers sorted by class, padded with -1 so that no word holds two classes, and the class edges.

    Class c has the words `edges[c]` to `edges[c + 1]`.
    """
    edges = np.zeros(len(class_counts) + 1, np.int64)
    np.cumsum((class_counts + 63) // 64, out=edges[1:])
    rows = np.full(edges[-1] * 64, -1)
    for label in np.flatnonzero(class_counts):
        rows[edges[label] * 64 :][: class_counts[label]] = (y == label).nonzero()[0]
    return rows, edges


@kernel(allocates=False)
def _evaluate_conditions(
    X: np.ndarray,
    rows: np.ndarray,
    column: np.ndarray,
    operator: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cells: np.ndarray,
    bits: np.ndarray,
) -> None:
    """Fill `bits` (n_conditions, n_words), 64 rows at a time.

    `low` and `high` are each condition's inclusive limits. `cells` (64,) is scratch space for one column.
    """
    for word in range(bits.shape[1]):
        size, first = 0, word * 64
        while size < 64 and first + size < len(rows) and rows[first + size] >= 0:
            size += 1
        valid = ~np.uint64(0) >> np.uint64(64 - size) if size else np.uint64(0)
        loaded_column = -1
        for c in range(len(column)):
            if column[c] != loaded_column:
                loaded_column, i = column[c], 0
                # A plain loop becomes vector gathers, which are slower.
                while i < size and valid >> np.uint64(i):
                    cells[np.uint64(i)] = X[np.uint64(rows[np.uint64(first + i)]), np.uint64(loaded_column)]
                    i += 1
            inside = in_range_mask(cells, low[c], high[c])
            if operator[c] == NOT_EQUAL:
                inside = in_range_mask(cells, -np.inf, np.inf) & ~inside
            elif operator[c] == MISSING:
                inside = ~in_range_mask(cells, -np.inf, np.inf)
            bits[c, word] = inside & valid
