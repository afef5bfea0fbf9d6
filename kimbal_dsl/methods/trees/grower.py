"""The one tree grower: it sorts a table's columns once, then grows any number of trees on its rows."""

from collections.abc import Iterable

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.trees import growth
from kimbal_dsl.methods.trees.nodes import Trees
from kimbal_dsl.table import Table


class Grower:
    def __init__(self, table: Table) -> None:
        if table.y.min(initial=0) < 0:
            raise KimbalError("a tree cannot learn from rows without a class", "leave those rows out")
        self._table = table
        columns = table.X.T.copy()
        # NumPy sorts much faster with no NaN, so missing cells stand as infinity, last.
        np.fmin(np.minimum(columns, np.finfo(np.float64).max, out=columns), np.inf, out=columns)
        self._sorted = columns.argsort(1)
        growth.rank(columns, self._sorted)
        self._entropy = np.zeros(0, np.int64)

    def grow(self, weights: Iterable[np.ndarray], *, pruned: bool) -> Trees:
        """A tree for each array of `weights`, which says how many times each row counts; some row must.

        A pruned tree is C4.5's. An unpruned one splits by information gain until its leaves are pure.
        """
        return self._grow(((weight, self._sorted) for weight in weights), pruned)

    def grow_on_parts(self, part: np.ndarray) -> Trees:
        """A pruned tree on each part of the rows. Parts count from 0, and -1 is none."""
        width = len(self._sorted)
        ends = np.bincount(part + 1)[1:].cumsum() * width
        dealt = np.empty(ends[-1], np.int64)
        growth.deal(self._sorted, part, np.append(0, ends[:-1]), dealt)
        lists = (entries.reshape(width, -1) for entries in np.split(dealt, ends[:-1]))
        return self._grow(((part == own, entries) for own, entries in enumerate(lists)), pruned=True)

    def _grow(self, samples: Iterable[tuple[np.ndarray, np.ndarray]], pruned: bool) -> Trees:
        """Each sample is the rows' weights, and sorted lists that hold every row that counts."""
        table = self._table
        room, classes = 2 * len(table), len(table.schema.classes)
        links, value = np.empty((3, room), np.int32), np.empty(room)
        counts = np.empty((room, classes), np.int32)
        # Read-only arrays would be compiled for anew.
        X, y = (cells if cells.flags.writeable else cells.copy() for cells in (table.X, table.y))
        scratch = growth.scratch(len(X), X.shape[1], classes)
        grown: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        roots = [0]
        for weight, entries in samples:
            # Tests are counted by the same table, and missing cells make two of each.
            if (most := 2 * max(int(weight.sum()), len(table))) >= len(self._entropy):
                self._entropy = growth.entropy_table(most)
            given = X, y, table.schema.categorical, entries, weight.astype(np.int64, copy=False)
            size = growth.grow(*given, self._entropy, pruned, len(grown), links, value, counts, *scratch)
            if pruned:
                size = growth.prune(size, links, value, counts, np.empty(size), np.zeros(size, np.int64))
            grown.append((links[:, :size].copy(), value[:size].copy(), counts[:size].copy()))
            roots.append(roots[-1] + size)
        every_links, every_value, every_counts = zip(*grown, strict=True)
        column, child, missing = np.concatenate(every_links, 1)
        starts = np.array(roots, np.int64)
        child += starts[:-1].repeat(starts[1:] - starts[:-1])
        value, counts = np.concatenate(every_value), np.concatenate(every_counts)
        return Trees(table.schema, starts[:-1], column, value, child, missing, counts)
