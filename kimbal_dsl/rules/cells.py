"""Rows as lists of the conditions that they meet, for tables where each row meets few of many."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import aligned, kernel_rows
from kimbal_dsl.rules.conditions import NOT_EQUAL, Conditions
from kimbal_dsl.rules.intrinsics import LANES

U = np.uint64


@dataclass(frozen=True, eq=False)
class Cells:
    """`items` holds the conditions of each row in turn, counted from 1 and followed by a 0.

    Rows are laid out by `rows_by_class`, and padding meets no condition. `counts` has each condition's rows
    of each class that is present.
    """

    items: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, conditions: Conditions, X: np.ndarray, rows: np.ndarray, edges: np.ndarray) -> Self:
        """For conditions that `are_disjoint`, with their columns in any order."""
        firsts = np.flatnonzero(np.diff(conditions.column, prepend=-1))
        columns = conditions.column[firsts]
        edges, bounds = np.unique(edges), np.append(firsts, len(conditions))
        items = np.empty(len(rows) * (len(columns) + 1), np.uint16 if len(conditions) < 2**16 else np.uint32)
        counts = np.zeros((len(edges) - 1, len(conditions) + 1), np.int32)
        tests = columns, bounds, *conditions.limits
        scratch = np.empty(64), np.empty((len(columns), 64), np.int64)
        size = _look_up(kernel_rows(conditions, X), rows, edges, tests, scratch, items, counts)
        return cls(items[:size], counts[:, 1:].T)

    def take(self, positions: np.ndarray) -> Self:
        """With only the conditions at these rising positions."""
        numbers, items = np.full(len(self.counts) + 1, -1), np.empty_like(self.items)
        numbers[0], numbers[positions + 1] = 0, np.arange(len(positions)) + 1
        return type(self)(items[: _renumber(self.items, numbers, items)], self.counts[positions])

    def starts(self) -> np.ndarray:
        """Where each row's items begin."""
        return np.append(0, np.flatnonzero(self.items[:-1] == 0) + 1)

    def in_blocks(self, words: int, places: np.ndarray) -> np.ndarray:
        """The conditions' bits, as the matcher lays them out, with each condition at its one of `places`."""
        blocks = aligned(-(-words // LANES), len(self.counts), LANES)
        _set_bits(self.items, places, blocks)
        return blocks


def are_disjoint(conditions: Conditions) -> bool:
    """Whether the conditions of each column are ranges or values, in rising order, that share no row."""
    (low, high), column = conditions.limits, conditions.column
    apart = (low[1:] > high[:-1]) | (column[1:] > column[:-1])
    return bool(apart.all() and (conditions.operator < NOT_EQUAL).all())


@kernel(_nrt=False)
def _look_up(
    X: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    tests: tuple[np.ndarray, ...],
    scratch: tuple[np.ndarray, np.ndarray],
    items: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Search by halves for 64 rows' numbers at once, so that no step waits for the one before."""
    (columns, bounds, low, high), (numbers, places) = tests, scratch
    size = counted = 0
    for label in range(len(counts)):
        for word in range(edges[label], edges[label + 1]):
            for c in range(len(columns)):
                place, first, left, column = places[c], bounds[c], bounds[c + 1] - bounds[c], U(columns[c])
                for i in range(64):
                    row = rows[U(word * 64 + i)]
                    numbers[i], place[i] = X[U(row), column] if row >= 0 else np.nan, first
                while left > 1:
                    half, left = left >> 1, left - (left >> 1)
                    for i in range(64):
                        place[i] += half & -np.int64(low[U(place[i] + half)] <= numbers[i])
                for i in range(64):
                    at = U(place[i])
                    place[i] = (place[i] + 1) & -np.int64((low[at] <= numbers[i]) & (numbers[i] <= high[at]))
            for i in range(64):
                for c in range(len(columns)):
                    items[U(size)] = item = places[c, i]
                    size += item > 0
                items[U(size)], size = 0, size + 1
        for k in range(counted, size):
            counts[label, items[U(k)]] += 1
        counted = size
    return size


@kernel(_nrt=False)
def _renumber(items: np.ndarray, numbers: np.ndarray, kept: np.ndarray) -> int:
    """Keep the items' new numbers, other than -1, and count them."""
    size = 0
    for item in items:
        kept[U(size)], size = numbers[item], size + (numbers[item] >= 0)
    return size


@kernel(_nrt=False)
def _set_bits(items: np.ndarray, places: np.ndarray, blocks: np.ndarray) -> None:
    row = 0
    for item in items:
        if item:
            word = U(row >> 6)
            blocks[word // U(LANES), U(places[U(item) - U(1)]), word % U(LANES)] |= U(1) << U(row & 63)
        row += item == 0
