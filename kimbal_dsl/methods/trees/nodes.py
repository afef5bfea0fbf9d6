"""Fitted decision trees as flat arrays, and their traversal."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.table import Schema

LEAF = -1
NO_NODE = -1
_ROWS_PER_BLOCK = 256  # Rows that descend a tree together.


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

    def leaf_indices(self, X: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """The index of the leaf that each row reaches, as trees × rows; scikit-learn's `apply`.

        `starts` replaces the roots with nodes to start from, as walks × rows or walks × 1. NO_NODE stays.
        """
        starts = self.roots[:, None] if starts is None else starts
        leaves = np.empty((len(starts), len(X)), np.int64)
        leaves[:] = starts
        X = np.require(X, np.float64, ["C", "W"])
        splits = self.column, self.value, self.child, self.missing
        _apply_trees(X, self.schema.categorical, *splits, np.empty(_ROWS_PER_BLOCK, np.int64), leaves)
        return leaves

    def parents(self) -> np.ndarray:
        """Each node's parent; -1 for a root."""
        parents = np.full(len(self.column), -1)
        internal = np.flatnonzero(self.column != LEAF)
        parents[self.child[internal]] = parents[self.child[internal] + 1] = internal
        return parents

    def check(self) -> None:
        require(isinstance(self.schema, Schema), "schema")
        require_tree_structure(self.roots, self.column, self.child, self.missing)
        size, internal = len(self.column), np.flatnonzero(self.column != LEAF)
        require_array(self.value, np.float64, (size,), "tree values")
        require_array(self.counts, np.int32, (size, len(self.schema.classes)), "tree counts")
        require((self.counts >= 0).all() and self.counts.any(1).all(), "tree counts")
        require((self.column < len(self.schema.columns)).all(), "tree columns")
        value, column = self.value[internal], self.column[internal]
        is_category = (value >= 0) & (value < self.schema.levels[column]) & (value == np.floor(value))
        is_valid = np.where(
            np.isnan(value), self.missing[internal], is_category | ~self.schema.categorical[column]
        )
        require(is_valid.all(), "tree values")


def require_tree_structure(
    roots: np.ndarray, column: np.ndarray, child: np.ndarray, missing: np.ndarray
) -> None:
    """On loading from a file, `require` that these arrays are binary trees, laid out as in `Trees`."""
    require_array(column, np.int32, (None,), "tree columns")
    size = len(column)
    require_array(roots, np.int64, (None,), "tree roots")
    require_array(child, np.int32, (size,), "tree children")
    require_array(missing, np.int32, (size,), "tree sides")
    require((column >= LEAF).all(), "tree columns")
    require(np.isin(missing, (0, 1)).all(), "tree sides")
    internal = np.flatnonzero(column != LEAF)
    first = child[internal].astype(np.int64)
    # Every node is reached in exactly one way, and from an earlier one, so every walk ends.
    reached = np.sort(np.concatenate([roots, first, first + 1]))
    require(size and np.array_equal(reached, np.arange(size)) and (first > internal).all(), "tree children")


@kernel(allocates=False)
def _apply_trees(
    X: np.ndarray,
    categorical: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
    child: np.ndarray,
    missing: np.ndarray,
    active: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Move each node in `leaves` (trees × rows) down to its leaf. `active` lists the rows still on their way.

    A block of rows goes down one level at a time, with no branch to mispredict.
    """
    for block_start in range(0, len(X), len(active)):
        size = len(X) - block_start if len(X) - block_start < len(active) else len(active)
        for tree in range(len(leaves)):
            n_active = 0
            for i in range(block_start, block_start + size):
                active[np.uint64(n_active)] = i
                start = leaves[tree, np.uint64(i)]
                n_active += (start != NO_NODE) & (column[start] != LEAF)
            while n_active:
                n_still_active = 0
                for i in range(n_active):
                    row = np.uint64(active[i])
                    node = np.uint64(leaves[tree, row])
                    j = np.uint64(column[node])
                    x = X[row, j]
                    goes_right = (x > value[node]) | (categorical[j] & (x < value[node]))
                    next_node = child[node] + (np.int64(goes_right) | (missing[node] & np.int64(x != x)))
                    leaves[tree, row] = next_node
                    active[np.uint64(n_still_active)] = row
                    n_still_active += column[np.uint64(next_node)] != LEAF
                n_active = n_still_active
