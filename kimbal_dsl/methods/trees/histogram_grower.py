"""Trees on binned columns, for the many throwaway trees of a noise filter and for bagging on many rows.

It chooses splits and prunes as `TreeGrower` does, but tries only the thresholds between a column's bins.
"""

from collections.abc import Iterable

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.methods.model_selection import sample_by_class, sample_rows
from kimbal_dsl.methods.preprocessing.cut_points import mdlp_positions, quantile_positions
from kimbal_dsl.methods.scorecards.binning import BinMapper
from kimbal_dsl.methods.trees import histogram_kernels, kernels
from kimbal_dsl.methods.trees.grower import TreeArrays, TreeGrower, copy_tree, join_trees
from kimbal_dsl.methods.trees.histogram_kernels import N_BINS
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.splitter import nlogn_table
from kimbal_dsl.table import Table

MAX_BINNED_CLASSES = 10  # Histograms cost more with each class.
_MAX_POINTS = N_BINS - 2  # One bin is for missing values, and one lies past the last point.
# Bins are fitted to one row in so many, within these bounds.
_ROWS_PER_SAMPLED_ROW = 16
_MIN_SAMPLE_ROWS = 1000
_MAX_SAMPLE_ROWS = 8000
_BLOCK_CELLS = 2**16  # Binned and transposed at once, within the cache.
_TRIAL_ROWS = 40_000
_MAX_ERROR_RATIO = 1.1  # Two exact trees can differ by as much.


class HistogramGrower:
    """Bins a table's columns once, then grows any number of trees on subsets of its rows."""

    def __init__(self, table: Table) -> None:
        self._table = table
        mapper, self._is_continuous = _fit_bins(table)
        self._points = mapper.points
        self._codes, self._y = np.empty(table.X.shape, np.uint8), table.y.astype(np.uint8)
        step = 256 + _BLOCK_CELLS // table.X.shape[1]
        for start in range(0, len(table), step):
            self._codes[start : start + step] = mapper.transform(table.X[start : start + step]).T
        self._nlogn = np.zeros(0, np.int64)

    def grow_on_parts(self, rows: np.ndarray, part_ids: np.ndarray) -> tuple[Trees, np.ndarray]:
        """As `TreeGrower.grow_on_parts`, for up to 256 parts. The trees test bin codes."""
        schema, sizes = self._table.schema, np.bincount(part_ids)
        by_part, max_rows = rows.take(part_ids.astype(np.uint8).argsort(kind="stable")), int(sizes.max())
        if len(self._nlogn) <= max_rows + 2 * N_BINS:
            self._nlogn = nlogn_table(max_rows + 2 * N_BINS)
        tree = kernels.allocate_tree(max_rows, len(schema.classes))
        buffers = histogram_kernels.allocate_buffers(max_rows, schema.categorical, len(schema.classes))
        part_codes, part_y = np.empty((max_rows, len(schema.columns)), np.uint8), np.empty(max_rows, np.uint8)
        once = np.ones(max_rows, np.uint8)
        trees: list[TreeArrays] = []
        misclassified = []
        for part in np.split(by_part, sizes.cumsum()[:-1]):
            raise_if_cancelled()
            codes, y = part_codes[: len(part)], part_y[: len(part)]
            histogram_kernels.gather_rows(self._codes, self._y, part, codes, y)
            order, is_wrong = np.arange(len(part), dtype=np.uint32), np.empty(len(part), np.bool_)
            size = histogram_kernels.grow_tree(
                codes, y, once, order, self._is_continuous, self._nlogn, True, *tree, *buffers
            )
            trees.append(copy_tree(size, *tree, pruned=True))
            nodes, _, counts = trees[-1]
            histogram_kernels.mark_errors(y, order, nodes, counts, np.zeros(len(counts), np.int64), is_wrong)
            misclassified.append(part[is_wrong])
        return join_trees(schema, trees), np.concatenate(misclassified)

    def grow(self, weights: Iterable[np.ndarray]) -> Trees:
        """An unpruned tree for each bootstrap sample, given as each row's draws. The trees test raw cells.

        It needs `names_all_categories`.
        """
        schema, n_rows = self._table.schema, len(self._table)
        nlogn = nlogn_table(n_rows + 2 * N_BINS)
        tree = kernels.allocate_tree(n_rows, len(schema.classes))
        buffers = histogram_kernels.allocate_buffers(n_rows, schema.categorical, len(schema.classes))
        trees = []
        for block in map(np.atleast_2d, weights):
            for draws in block:
                raise_if_cancelled()
                weight, order = draws.astype(np.uint8), np.flatnonzero(draws > 0).astype(np.uint32)
                size = histogram_kernels.grow_tree(
                    self._codes, self._y, weight, order, self._is_continuous, nlogn, False, *tree, *buffers
                )
                trees.append(self._in_original_units(*copy_tree(size, *tree, pruned=False)))
        return join_trees(schema, trees)

    def names_all_categories(self) -> bool:
        """Whether no row lies in the bin that a column's rarest categories share."""
        categorical = np.flatnonzero(self._table.schema.categorical)
        return all(self._codes[:, j].max() <= len(self._points[j]) for j in categorical)

    def _in_original_units(self, nodes: np.ndarray, value: np.ndarray, counts: np.ndarray) -> TreeArrays:
        """Map bin codes back to thresholds and categories. The first and last code test for a gap."""
        points = np.full((len(self._points), N_BINS), np.nan)
        for row, own in zip(points, self._points, strict=True):
            row[1 : 1 + len(own)] = own
        splits = np.flatnonzero(nodes[kernels.COLUMN] != LEAF)
        codes = value[splits].astype(np.int64)
        value[splits] = points[nodes[kernels.COLUMN, splits], codes]
        # `Trees` has the rows with a gap on the right of such a test.
        flipped, order = splits[codes == 0], np.arange(len(value))
        nodes[kernels.MISSING, flipped], left = 1, nodes[kernels.CHILD, flipped]
        order[left], order[left + 1] = left + 1, left
        return nodes.take(order, 1), value.take(order), counts.take(order, 0)

    def cells(self, rows: np.ndarray) -> np.ndarray:
        """These rows, as the trees read them: bin codes, or NaN."""
        codes = self._codes.take(rows, 0)
        return codes.astype(np.float64) if codes.all() else np.where(codes, codes, np.nan)


def bins_suffice(table: Table) -> bool:
    """Whether a tree on bins errs about as seldom as an exact one, in a trial on a sample of the rows.

    It does not where classes change within a bin, as on a map.
    """
    rows = sample_rows(len(table), 2 * _TRIAL_ROWS)
    training, test = table.take(rows[::2]), table.take(rows[1::2])
    grower, once = HistogramGrower(training), [np.ones(len(training), np.int64)]
    if not grower.names_all_categories():
        return False
    binned, exact = (
        np.count_nonzero(trees.counts.argmax(1).take(trees.leaf_indices(test.X)[0]) != test.y)
        for trees in (grower.grow(once), TreeGrower(training).grow(once, pruned=False))
    )
    return bool(binned <= _MAX_ERROR_RATIO * exact)


def _fit_bins(table: Table) -> tuple[BinMapper, np.ndarray]:
    """The bins, and the mask of the numeric columns that have more values than bins.

    Both come from a sample with as many rows of each class, so that a rare one is finely cut too.
    """
    size = np.clip(len(table) // _ROWS_PER_SAMPLED_ROW, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
    sample = table.take(
        np.concatenate(sample_by_class(table.y, size // np.count_nonzero(table.class_counts)))
    )
    points, is_continuous = [], np.zeros(table.X.shape[1], np.bool_)
    for j, (cells, is_category) in enumerate(zip(sample.X.T.copy(), table.schema.categorical, strict=True)):
        order = cells.argsort()[: np.count_nonzero(cells == cells)]
        values = cells.take(order)
        starts = np.flatnonzero(values != np.append(np.nan, values[:-1]))
        sizes = np.append(starts[1:], len(values)) - starts
        if is_category:
            points.append(values.take(np.sort(starts[np.argsort(-sizes, kind="stable")[:_MAX_POINTS]])))
        elif len(starts) <= _MAX_POINTS + 1:
            points.append(values.take(starts[:-1]))
        else:
            is_continuous[j] = True
            # MDLP finds where the classes change sharply, which a quantile would blur.
            sharp = mdlp_positions(values, sample.y.take(order), len(table.schema.classes), 1)[0]
            sharp = sharp[:: 1 + len(sharp) // (_MAX_POINTS // 2)]
            # A very common value, such as 0, must not use up the quantiles.
            thinned = values.take(starts).repeat(np.minimum(sizes, 1 + 2 * len(starts) // _MAX_POINTS))
            quantiles = np.array(quantile_positions(thinned, _MAX_POINTS + 1 - len(sharp)))
            points.append(np.union1d(values.take(sharp - 1), thinned.take(quantiles - 1)))
    return BinMapper(points, ~table.schema.categorical), is_continuous
