"""Grown trees as flat arrays, and the walk from a row to its leaves."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.table import Schema

LEAF = -1
_BLOCK = 256


@stored("trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """Binary trees, one after another, each starting at its entry in `roots`.

    A node tests `cell <= value` on its `column`, or `cell == value` where that holds categories. A row goes
    on to `child` if the test holds and to `child + 1` if not; one that lacks the cell goes to
    `child + missing`. Where `value` is NaN, the test is only that the cell is present. A leaf's column is
    LEAF. `counts` is each node's training rows by class.
    """

    schema: Schema
    roots: np.ndarray
    column: np.ndarray
    value: np.ndarray
    child: np.ndarray
    missing: np.ndarray
    counts: np.ndarray

    def leaves(self, X: np.ndarray) -> np.ndarray:
        """The leaf that each row reaches, as trees × rows."""
        found = np.empty((len(self.roots), len(X)), np.int64)
        cells = np.require(X, np.float64, ["C", "W"])
        tests = self.column, self.value, self.child, self.missing
        _descend(cells, self.schema.categorical, self.roots, *tests, np.empty(_BLOCK, np.int64), found)
        return found

    def parents(self) -> np.ndarray:
        """Each node's parent; -1 for a root."""
        parents = np.full(len(self.column), -1)
        inner = np.flatnonzero(self.column != LEAF)
        parents[self.child[inner]] = parents[self.child[inner] + 1] = inner
        return parents

    def check(self) -> None:
        require(isinstance(self.schema, Schema), "schema")
        require_array(self.column, np.int32, (None,), "tree columns")
        size = len(self.column)
        require_array(self.roots, np.int64, (None,), "tree roots")
        require_array(self.value, np.float64, (size,), "tree values")
        require_array(self.child, np.int32, (size,), "tree children")
        require_array(self.missing, np.int32, (size,), "tree sides")
        require_array(self.counts, np.int32, (size, len(self.schema.classes)), "tree counts")
        require((self.counts >= 0).all() and self.counts.any(1).all(), "tree counts")
        require(((self.column >= LEAF) & (self.column < len(self.schema.columns))).all(), "tree columns")
        require(np.isin(self.missing, (0, 1)).all(), "tree sides")
        inner = np.flatnonzero(self.column != LEAF)
        child = self.child[inner].astype(np.int64)
        # Every node is reached in exactly one way, and from an earlier one, so every walk ends.
        reached = np.sort(np.concatenate([self.roots, child, child + 1]))
        require(size and np.array_equal(reached, np.arange(size)) and (child > inner).all(), "tree children")
        value, column = self.value[inner], self.column[inner]
        is_category = (value >= 0) & (value < self.schema.levels[column]) & (value == np.floor(value))
        is_sound = np.where(
            np.isnan(value), self.missing[inner], is_category | ~self.schema.categorical[column]
        )
        require(is_sound.all(), "tree values")


@kernel
def _descend(
    X: np.ndarray,
    categorical: np.ndarray,
    roots: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
    child: np.ndarray,
    missing: np.ndarray,
    waiting: np.ndarray,
    found: np.ndarray,
) -> None:
    """A block of rows goes down one level at a time, with no branch to mispredict."""
    for first in range(0, len(X), len(waiting)):
        size = len(X) - first if len(X) - first < len(waiting) else len(waiting)
        for tree in range(len(roots)):
            for i in range(size):
                waiting[i] = first + i
                found[tree, first + i] = roots[tree]
            left = size if column[roots[tree]] != LEAF else 0
            while left:
                kept = 0
                for i in range(left):
                    row = np.uint64(waiting[i])
                    node = np.uint64(found[tree, row])
                    j = np.uint64(column[node])
                    cell = X[row, j]
                    fails = (cell > value[node]) | (categorical[j] & (cell < value[node]))
                    below = child[node] + (np.int64(fails) | (missing[node] & np.int64(cell != cell)))
                    found[tree, row] = below
                    waiting[np.uint64(kept)] = row
                    kept += column[np.uint64(below)] != LEAF
                left = kept
