"""The presorted decision tree grower behind `tree`, `bagging`, `forest` and the noise filters."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.trees import kernels, random_subspace
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.pruning import prune_tree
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

        An array of trees × rows gives that many, in one call of the kernel; pruned trees come singly.
        A pruned tree is C4.5's. An unpruned one splits by information gain until its leaves are pure.
        """
        return self._grow_trees(((sample_weight, self._presorted) for sample_weight in weights), pruned)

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

    def grow_on_parts(self, parts: list[np.ndarray]) -> tuple[Trees, np.ndarray]:
        """A pruned tree on each disjoint set of rows, and the rows that their own tree gets wrong."""
        table, n_features = self._table, len(self._presorted)
        rows, sizes = np.concatenate(parts), np.array([len(part) for part in parts])
        partition = np.full(len(table), -1)
        partition[rows] = own_tree = np.arange(len(parts)).repeat(sizes)
        ends = sizes.cumsum() * n_features
        by_part = np.empty(ends[-1], np.int64)
        kernels.partition_entries(self._presorted, partition, np.append(0, ends[:-1]), by_part)
        presorted = (entries.reshape(n_features, -1) for entries in np.split(by_part, ends[:-1]))
        samples = ((partition == part, entries) for part, entries in enumerate(presorted))
        trees = self._grow_trees(samples, pruned=True)
        leaves = trees.leaf_indices(table.X.take(rows, 0), trees.roots.take(own_tree)[None])[0]
        return trees, rows[trees.counts.argmax(1).take(leaves) != table.y.take(rows)]

    def cells(self, rows: np.ndarray) -> np.ndarray:
        """These rows, as the trees read them."""
        return self._table.X.take(rows, 0)

    def _grow_trees(self, samples: Iterable[tuple[np.ndarray, np.ndarray]], pruned: bool) -> Trees:
        """A tree for each pair of sample weights and presorted entries, which hold every row with weight."""
        n_features, n_rows = self._presorted.shape
        n_classes = len(self._table.schema.classes)
        buffers = kernels.allocate_buffers(n_rows, n_features, n_classes)
        trees: list[TreeArrays] = []
        n_trees = 0
        for sample_weight, presorted in samples:
            block = np.atleast_2d(sample_weight)
            output = kernels.allocate_tree(len(block) * presorted.shape[1], n_classes)
            data: tuple[Any, ...] = *self._kernel_data(block, presorted), pruned, n_trees, *output, *buffers
            trees.append(copy_tree(kernels.grow_trees(*data), *output, pruned))
            n_trees += len(block)
        return join_trees(self._table.schema, trees)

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
    """The tree of `size` nodes that a kernel has written to these work arrays, pruned if asked."""
    if pruned:
        size = prune_tree(size, nodes, value, counts, np.empty(size), np.zeros(size, np.int64))
    return nodes[:, :size].copy(), value[:size].copy(), counts[:size].copy()


def join_trees(schema: Schema, trees: list[TreeArrays]) -> Trees:
    """The trees, one after another."""
    all_nodes, all_values, all_counts = zip(*trees, strict=True)
    column, child, missing = np.concatenate(all_nodes, 1)
    sizes = np.array([len(value) for value in all_values])
    child += (sizes.cumsum() - sizes).repeat(sizes)
    is_root, left = np.ones(len(column), np.bool_), child[column != LEAF]
    is_root[left] = is_root[left + 1] = False
    roots = np.flatnonzero(is_root)
    return Trees(
        schema, roots, column, np.concatenate(all_values), child, missing, np.concatenate(all_counts)
    )
