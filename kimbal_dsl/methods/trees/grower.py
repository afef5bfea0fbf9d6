"""The presorted decision tree grower behind `tree`, `bagging`, `forest` and the noise filters."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.trees import kernels, random_subspace
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.pruning import prune_trees
from kimbal_dsl.methods.trees.splitter import nlogn_table
from kimbal_dsl.table import Schema, Table

# The `nodes`, `value` and `counts` of one tree or several, as the kernels write them.
TreeArrays = tuple[np.ndarray, np.ndarray, np.ndarray]


class TreeGrower:
    """Sorts a table's columns once, then grows any number of trees on weighted subsets of its rows."""

    def __init__(self, table: Table) -> None:
        if table.y.min(initial=0) < 0:
            raise KimbalError("a tree cannot learn from rows without a class", "leave those rows out")
        self._table = table
        # Numba would compile a second time for read-only arrays.
        X, y = (array if array.flags.writeable else array.copy() for array in (table.X, table.y))
        self._columns = X, y, table.schema.categorical
        columns = table.X.T.copy()
        # NumPy sorts much faster with no NaN, so missing values stand as infinity, last.
        np.fmin(np.minimum(columns, np.finfo(np.float64).max, out=columns), np.inf, out=columns)
        self._presorted = columns.argsort(1)
        kernels.pack_ranks(columns, self._presorted)
        self._nlogn = np.zeros(0, np.int64)

    def grow(self, weights: Iterable[np.ndarray], *, pruned: bool) -> Trees:
        """A tree for each array of sample `weights`: whole numbers, one a row, not all 0.

        An array of trees × rows gives that many, in one call of the kernel.
        A pruned tree is C4.5's. An unpruned one splits by information gain until its leaves are pure.
        """
        trees, n_trees = [], 0
        for block in map(np.atleast_2d, weights):
            starts, sizes = np.zeros(len(block), np.int64), np.full(len(block), len(self._table))
            trees.append(self._grow_block(self._presorted, block, starts, sizes, pruned, n_trees))
            n_trees += len(block)
        return join_trees(self._table.schema, trees)

    def grow_random(self, weights: Iterable[np.ndarray], min_rows: int, rng: np.random.Generator) -> Trees:
        """Unpruned trees as `grow` gives, but of n columns each node tries a random √n.

        A leaf has `min_rows` rows or more, whatever their weights.
        """
        n_features, n_rows = self._presorted.shape
        n_tried, n_classes = max(1, math.isqrt(n_features)), len(self._table.schema.classes)
        tree = kernels.allocate_tree(n_rows, n_classes)
        index = random_subspace.index_rows(self._presorted)
        buffers = kernels.allocate_buffers(n_rows, 2, n_classes)
        trees = []
        for block in map(np.atleast_2d, weights):
            for sample_weight in block:
                data: tuple[Any, ...] = *self._kernel_data(sample_weight, self._presorted), min_rows
                data = *data, int(rng.integers(2**62)), *index, *tree, *buffers, n_tried
                trees.append(copy_tree(random_subspace.grow_tree(*data), *tree, pruned=False))
        return join_trees(self._table.schema, trees)

    def grow_on_parts(self, rows: np.ndarray, part_ids: np.ndarray) -> tuple[Trees, np.ndarray]:
        """A pruned tree on each part of `rows`, and the rows that their own tree gets wrong.

        `part_ids` numbers the parts from 0, and none is empty.
        """
        table, n_features = self._table, len(self._presorted)
        partition, sizes = np.full(len(table), -1), np.bincount(part_ids)
        partition[rows], starts = part_ids, sizes.cumsum() - sizes
        by_part = np.empty((n_features, len(rows)), np.int64)
        kernels.partition_entries(self._presorted, partition, starts[None].repeat(n_features, 0), by_part)
        once = np.ones((1, len(table)), np.int64)
        trees = join_trees(table.schema, [self._grow_block(by_part, once, starts, sizes, True, 0)])
        leaves = trees.leaf_indices(table.X.take(rows, 0), trees.roots.take(part_ids)[None])[0]
        return trees, rows[trees.counts.argmax(1).take(leaves) != table.y.take(rows)]

    def cells(self, rows: np.ndarray) -> np.ndarray:
        """These rows, as the trees read them."""
        return self._table.X.take(rows, 0)

    @cached_property
    def _buffers(self) -> tuple[np.ndarray, ...]:
        n_features, n_rows = self._presorted.shape
        return kernels.allocate_buffers(n_rows, n_features, len(self._table.schema.classes))

    def _grow_block(
        self,
        presorted: np.ndarray,
        weights: np.ndarray,
        starts: np.ndarray,
        sizes: np.ndarray,
        pruned: bool,
        first_tree: int,
    ) -> TreeArrays:
        """The trees of one call of `kernels.grow_trees`."""
        output = kernels.allocate_tree(int(sizes.sum()), len(self._table.schema.classes))
        data: tuple[Any, ...] = *self._kernel_data(weights, presorted), starts, sizes, pruned, first_tree
        data = *data, *output, *self._buffers
        return copy_tree(kernels.grow_trees(*data), *output, pruned)

    def _kernel_data(self, sample_weight: np.ndarray, presorted: np.ndarray) -> tuple[np.ndarray, ...]:
        """The first arguments of a kernel that grows trees, up to `nlogn`."""
        raise_if_cancelled()
        # The table is also indexed by the number of candidate splits, which missing values double.
        max_count = 2 * max(int(sample_weight.sum(-1).max()), len(self._table))
        if max_count >= len(self._nlogn):
            self._nlogn = nlogn_table(max_count)
        return *self._columns, presorted, sample_weight.astype(np.int64, copy=False), self._nlogn


def copy_tree(
    size: int, nodes: np.ndarray, value: np.ndarray, counts: np.ndarray, pruned: bool
) -> TreeArrays:
    """The `size` nodes that a kernel has written to these work arrays, pruned if asked."""
    if pruned:
        size = prune_trees(size, nodes, value, counts, np.empty(size), np.full(size, -1))
    return nodes[:, :size].copy(), value[:size].copy(), counts[:size].copy()


def join_trees(schema: Schema, trees: list[TreeArrays]) -> Trees:
    """The trees, one after another."""
    (column, child, missing), value, counts = trees[0]
    if trees[1:]:
        all_nodes, all_values, all_counts = zip(*trees, strict=True)
        column, child, missing = np.concatenate(all_nodes, 1)
        value, counts = np.concatenate(all_values), np.concatenate(all_counts)
        sizes = np.array(list(map(len, all_values)))
        child += (sizes.cumsum() - sizes).repeat(sizes) * (column != LEAF)
    is_root, left = np.ones(len(column), np.bool_), child[column != LEAF]
    is_root[left] = is_root[left + 1] = False
    return Trees(schema, is_root.nonzero()[0], column, value, child, missing, counts)
