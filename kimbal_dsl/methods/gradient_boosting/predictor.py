"""Fitted regression trees as flat arrays, and the sum of their leaves."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.trees.nodes import LEAF, require_tree_structure
from kimbal_dsl.table import Schema

# In `members_start`, the mark of a node that compares a number.
NUMERIC = -1
# Rows that descend a tree together.
_ROWS_PER_BLOCK = 256
# Rows in one call of the kernel, between which Ctrl-C is heard.
_ROWS_PER_CALL = 1 << 15


@stored("regression trees")
@dataclass(frozen=True, eq=False)
class RegressionTrees:
    """Trees whose leaves add up to one score. Each starts at its entry in `roots`.

    A node tests `cell <= threshold` on its `column`. For categories it tests `members[members_start + cell]`,
    which has a flag for each category of the column. A row goes on to `child` if the test holds and to
    `child + 1` if not; a gap or an unseen category goes to `child + missing`. A leaf's column is LEAF.
    `value` is a leaf's term of the score, and at any other node the mean of that over its training rows.
    """

    roots: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    members_start: np.ndarray
    members: np.ndarray
    child: np.ndarray
    missing: np.ndarray
    value: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Each row's sum of leaves."""
        scores = np.zeros(len(X))
        self._descend(X, scores, np.empty((len(X), 0)))
        return scores

    def contributions(self, X: np.ndarray) -> np.ndarray:
        """Saabas's path attribution, as rows × columns. A row's sum is its score less the mean score."""
        contributions = np.zeros(X.shape)
        self._descend(X, np.zeros(len(X)), contributions)
        return contributions

    def _descend(self, X: np.ndarray, scores: np.ndarray, contributions: np.ndarray) -> None:
        X = np.require(X, np.float64, ["C", "W"])
        tests = self.column, self.threshold, self.members_start, self.members
        trees = self.roots, *tests, self.child, self.missing, self.value
        active, nodes = np.empty((2, _ROWS_PER_BLOCK), np.uint64)
        for start in range(0, len(X), _ROWS_PER_CALL):
            raise_if_cancelled()
            rows = slice(start, start + _ROWS_PER_CALL)
            _sum_leaves(X[rows], *trees, active, nodes, scores[rows], contributions[rows])

    def check(self) -> None:
        require_tree_structure(self.roots, self.column, self.child, self.missing)
        size = len(self.column)
        require_array(self.threshold, np.float64, (size,), "tree thresholds")
        require_array(self.members_start, np.int64, (size,), "tree categories")
        require_array(self.members, np.bool_, (None,), "tree categories")
        require_array(self.value, np.float64, (size,), "tree values")
        require(np.isfinite(self.threshold).all() and np.isfinite(self.value).all(), "tree values")

    def check_input(self, schema: Schema) -> None:
        """Validate the stored fields against the schema of the rows that it will be given."""
        is_split = self.column != LEAF
        require((self.column < len(schema.columns)).all(), "tree columns")
        levels, starts = schema.levels[self.column[is_split]], self.members_start[is_split]
        is_inside = (starts >= 0) & (starts <= len(self.members) - levels)
        require(np.where(levels > 0, is_inside, starts == NUMERIC).all(), "tree categories")


@kernel(allocates=False)
def _sum_leaves(
    X: np.ndarray,
    roots: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    members_start: np.ndarray,
    members: np.ndarray,
    child: np.ndarray,
    missing: np.ndarray,
    value: np.ndarray,
    active: np.ndarray,
    nodes: np.ndarray,
    scores: np.ndarray,
    contributions: np.ndarray,
) -> None:
    """Add to `scores`, and to `contributions` unless it has no columns. `active` and `nodes` are work arrays.

    A block of rows goes down one level at a time, so that one row's loads overlap with the next one's.
    """
    attributes = contributions.shape[1] > 0
    for block_start in range(0, len(X), len(active)):
        size = min(len(X) - block_start, len(active))
        for root in roots:
            for i in range(size):
                active[i], nodes[i] = i, root
            n_active = size if column[root] != LEAF else 0
            while n_active:
                n_still_active = 0
                for i in range(n_active):
                    position = active[i]
                    row, node = np.uint64(block_start) + position, nodes[position]
                    j = np.uint64(column[node])
                    x = X[row, j]
                    if members_start[node] == NUMERIC:
                        side = np.int64(x > threshold[node]) | (missing[node] & np.int64(x != x))
                    elif x >= 0:
                        side = np.int64(not members[members_start[node] + np.int64(x)])
                    else:
                        side = np.int64(missing[node])
                    next_node = np.uint64(child[node] + side)
                    if attributes:
                        contributions[row, j] += value[next_node] - value[node]
                    nodes[position], active[np.uint64(n_still_active)] = next_node, position
                    n_still_active += column[next_node] != LEAF
                n_active = n_still_active
            for i in range(size):
                scores[block_start + i] += value[nodes[i]]
