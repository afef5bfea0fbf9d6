"""The presorted decision tree grower behind `tree`, `bagging` and the noise filters."""

from collections.abc import Iterable

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.trees import kernels
from kimbal_dsl.methods.trees.nodes import Trees
from kimbal_dsl.table import Table


class TreeGrower:
    """Sorts a table's columns once, then grows any number of trees on weighted subsets of its rows."""

    def __init__(self, table: Table) -> None:
        if table.y.min(initial=0) < 0:
            raise KimbalError("a tree cannot learn from rows without a class", "leave those rows out")
        self._table = table
        columns = table.X.T.copy()
        # NumPy sorts much faster with no NaN, so missing values stand as infinity, last.
        np.fmin(np.minimum(columns, np.finfo(np.float64).max, out=columns), np.inf, out=columns)
        self._presorted = columns.argsort(1)
        kernels.pack_ranks(columns, self._presorted)
        self._nlogn = np.zeros(0, np.int64)

    def grow(self, weights: Iterable[np.ndarray], *, pruned: bool) -> Trees:
        """A tree for each array of sample `weights`: whole numbers, one a row, not all 0.

        A pruned tree is C4.5's. An unpruned one splits by information gain until its leaves are pure.
        """
        return self._grow_trees(((sample_weight, self._presorted) for sample_weight in weights), pruned)

    def grow_on_parts(self, partition: np.ndarray) -> Trees:
        """A pruned tree on each part of a partition, which gives each row's part from 0, or -1 for none."""
        n_features = len(self._presorted)
        ends = np.bincount(partition + 1)[1:].cumsum() * n_features
        by_part = np.empty(ends[-1], np.int64)
        kernels.partition_entries(self._presorted, partition, np.append(0, ends[:-1]), by_part)
        presorted = (entries.reshape(n_features, -1) for entries in np.split(by_part, ends[:-1]))
        samples = ((partition == part, entries) for part, entries in enumerate(presorted))
        return self._grow_trees(samples, pruned=True)

    def _grow_trees(self, samples: Iterable[tuple[np.ndarray, np.ndarray]], pruned: bool) -> Trees:
        """A tree for each pair of sample weights and presorted entries, which hold every row with weight."""
        table = self._table
        max_nodes, n_classes = 2 * len(table), len(table.schema.classes)
        nodes, value = np.empty((3, max_nodes), np.int32), np.empty(max_nodes)
        counts = np.empty((max_nodes, n_classes), np.int32)
        # Numba would compile a second time for read-only arrays.
        X, y = (array if array.flags.writeable else array.copy() for array in (table.X, table.y))
        buffers = kernels.allocate_buffers(len(X), X.shape[1], n_classes)
        trees: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        offsets = [0]
        for sample_weight, presorted in samples:
            raise_if_cancelled()
            # The table is also indexed by the number of candidate splits, which missing values double.
            max_count = 2 * max(int(sample_weight.sum()), len(table))
            if max_count >= len(self._nlogn):
                self._nlogn = kernels.nlogn_table(max_count)
            data = X, y, table.schema.categorical, presorted, sample_weight.astype(np.int64, copy=False)
            size = kernels.grow_tree(*data, self._nlogn, pruned, len(trees), nodes, value, counts, *buffers)
            if pruned:
                size = kernels.prune_tree(
                    size, nodes, value, counts, np.empty(size), np.zeros(size, np.int64)
                )
            trees.append((nodes[:, :size].copy(), value[:size].copy(), counts[:size].copy()))
            offsets.append(offsets[-1] + size)
        all_nodes, all_values, all_counts = zip(*trees, strict=True)
        column, child, missing = np.concatenate(all_nodes, 1)
        starts = np.array(offsets, np.int64)
        child += starts[:-1].repeat(starts[1:] - starts[:-1])
        value, counts = np.concatenate(all_values), np.concatenate(all_counts)
        return Trees(table.schema, starts[:-1], column, value, child, missing, counts)
