"""The horizontal layout of a transaction database, for tables where each row meets few of many conditions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import aligned_words, as_kernel_input
from kimbal_dsl.rules.conditions import NOT_EQUAL, Conditions
from kimbal_dsl.rules.intrinsics import SIMD_WORDS

U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


@dataclass(frozen=True, eq=False)
class Transactions:
    """Each row as the list of its items, the conditions that it meets.

    `items` holds the rows end to end, with conditions counted from 1 and a 0 after each row. Rows are in the
    order of `rows_by_class`, and a padding row is empty. `counts` (n_conditions, n_present_classes) is each
    condition's support in each class.
    """

    items: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, conditions: Conditions, X: np.ndarray, rows: np.ndarray, class_edges: np.ndarray) -> Self:
        """Encode `X[rows]`. The conditions must pass `are_disjoint`; their columns may be in any order."""
        column_starts = np.flatnonzero(np.diff(conditions.column, prepend=-1))
        columns = conditions.column[column_starts]
        class_edges, bounds = np.unique(class_edges), np.append(column_starts, len(conditions))
        items = np.empty(len(rows) * (len(columns) + 1), np.uint16 if len(conditions) < 2**16 else np.uint32)
        counts = np.zeros((len(class_edges) - 1, len(conditions) + 1), np.int32)
        tests = columns, bounds, *conditions.inclusive_bounds
        scratch = np.empty(64), np.empty((len(columns), 64), np.int64)
        size = _encode_rows(as_kernel_input(conditions, X), rows, class_edges, tests, scratch, items, counts)
        return cls(items[:size], counts[:, 1:].T)

    def take(self, positions: np.ndarray) -> Self:
        """With only the conditions at these rising positions."""
        new_ids, items = np.full(len(self.counts) + 1, -1), np.empty_like(self.items)
        new_ids[0], new_ids[positions + 1] = 0, np.arange(len(positions)) + 1
        return type(self)(items[: _renumber(self.items, new_ids, items)], self.counts[positions])

    def row_starts(self) -> np.ndarray:
        """Where each row's items begin."""
        return np.append(0, np.flatnonzero(self.items[:-1] == 0) + 1)

    def to_blocks(self, n_words: int, positions: np.ndarray) -> np.ndarray:
        """The vertical layout, as `matcher.to_blocks` gives it, with condition i at `positions[i]`."""
        blocks = aligned_words(-(-n_words // SIMD_WORDS), len(self.counts), SIMD_WORDS)
        _set_bits(self.items, positions, blocks)
        return blocks


def are_disjoint(conditions: Conditions) -> bool:
    """Whether the conditions of each column are ranges or values, in rising order, that share no row."""
    (low, high), column = conditions.inclusive_bounds, conditions.column
    apart = (low[1:] > high[:-1]) | (column[1:] > column[:-1])
    return bool(apart.all() and (conditions.operator < NOT_EQUAL).all())


@kernel(allocates=False)
def _encode_rows(
    X: np.ndarray,
    rows: np.ndarray,
    class_edges: np.ndarray,
    tests: tuple[np.ndarray, ...],
    scratch: tuple[np.ndarray, np.ndarray],
    items: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Fill `items` and `counts` (n_present_classes, n_conditions + 1), and return the length of `items`.

    Each cell's condition is found by a branchless binary search, for 64 rows at once so that no step waits
    for the one before. `bounds` says where each of `columns` has its conditions.
    """
    (columns, bounds, low, high), (values, found) = tests, scratch
    size = counted = 0
    for label in range(len(counts)):
        for word in range(class_edges[label], class_edges[label + 1]):
            for c in range(len(columns)):
                position = found[c]
                first, n_steps, column = bounds[c], 0, U(columns[c])
                while first + (2 << n_steps) <= bounds[c + 1]:
                    n_steps += 1
                for i in range(64):
                    row = rows[U(word * 64 + i)]
                    values[i] = X[U(row), column] if row >= 0 else np.nan
                # The first step leaves a power of two, so that the others are shifts. For Intel's
                # processors, LLVM would turn a choice of steps into a branch, at five times the cost.
                later = bounds[c + 1] - (1 << n_steps)
                least = low[later]
                for i in range(64):
                    position[i] = later if least <= values[i] else first
                for shift in range(n_steps - 1, -1, -1):
                    for i in range(64):
                        position[i] += np.int64(low[U(position[i] + (1 << shift))] <= values[i]) << shift
                for i in range(64):
                    condition = U(position[i])
                    position[i] = (position[i] + 1) & -np.int64(
                        (low[condition] <= values[i]) & (values[i] <= high[condition])
                    )
            for i in range(64):
                for c in range(len(columns)):
                    items[U(size)] = item = found[c, i]
                    size += item > 0
                items[U(size)], size = 0, size + 1
        for k in range(counted, size):
            counts[label, items[U(k)]] += 1
        counted = size
    return size


@kernel(allocates=False)
def _renumber(items: np.ndarray, new_ids: np.ndarray, out: np.ndarray) -> int:
    """Write `new_ids[items]` to `out`, leaving out each -1, and return how many were written."""
    size = 0
    for item in items:
        out[U(size)], size = new_ids[item], size + (new_ids[item] >= 0)
    return size


@kernel(allocates=False)
def _set_bits(items: np.ndarray, positions: np.ndarray, blocks: np.ndarray) -> None:
    """Set each occurrence's bit in `blocks` (n_blocks, n_conditions, SIMD_WORDS), which must start clear."""
    row = 0
    for item in items:
        if item:
            word = U(row >> 6)
            blocks[word // U(SIMD_WORDS), U(positions[U(item) - U(1)]), word % U(SIMD_WORDS)] |= U(1) << U(
                row & 63
            )
        row += item == 0
