"""A bottom-k sketch of row hashes, by which a model knows its training rows again without keeping them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.profiling.duplicates import hash_labeled_rows
from kimbal_dsl.table import Table

# The hashes kept: 16 kB, which is every row of a small table and one in 500 of a million.
_SKETCH_SIZE = 2_048
# Matches are put down to chance unless they are less likely than this.
_SIGNIFICANCE = 1e-4


@stored("row sketch")
@dataclass(frozen=True, eq=False)
class RowSketch:
    """The `smallest` distinct hashes, rising, of the rows' class and their cells at `columns`.

    `checksum` is the sum of all hashes. `repeat_rate` is an upper bound on the chance that a fresh row equals
    a training row, from the share of training rows that equal another (the Good-Turing estimate).
    """

    columns: np.ndarray
    smallest: np.ndarray
    checksum: int
    repeat_rate: float

    @classmethod
    def of(cls, table: Table, columns: np.ndarray) -> Self:
        hashes = _hashes(table, columns)
        distinct, counts = np.unique(hashes, return_counts=True)
        repeated = len(table) - np.count_nonzero(counts == 1) + 1
        repeat_rate = min(1.0, (repeated + 3 * np.sqrt(2 * repeated)) / len(table))
        return cls(columns, distinct[:_SKETCH_SIZE].copy(), int(hashes.sum()), float(repeat_rate))

    def is_of(self, table: Table) -> bool:
        """Whether these are the very rows, in any order."""
        return int(_hashes(table, self.columns).sum()) == self.checksum

    def shared_fraction(self, table: Table) -> float:
        """About what share of these rows were training rows; 0 if chance explains the matches."""
        from scipy.special import bdtrc

        hashes = _hashes(table, self.columns)
        is_whole = len(self.smallest) < _SKETCH_SIZE
        sampled = np.unique(hashes if is_whole else hashes[hashes <= self.smallest[-1]])
        n_matches = int(np.isin(sampled, self.smallest).sum())
        if not n_matches or bdtrc(n_matches - 1, len(sampled), self.repeat_rate) > _SIGNIFICANCE:
            return 0.0
        return n_matches / len(sampled)

    def check(self) -> None:
        require_array(self.columns, np.int64, (None,), "row sketch")
        require_array(self.smallest, np.uint64, (None,), "row sketch")
        require(isinstance(self.checksum, int) and 0 <= self.repeat_rate <= 1, "row sketch")


def _hashes(table: Table, columns: np.ndarray) -> np.ndarray:
    return hash_labeled_rows(
        table if len(columns) == table.X.shape[1] else replace(table, X=table.X[:, columns])
    )
