"""The `discretize` methods."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model_selection import sample_by_class
from kimbal_dsl.methods.preprocessing.cut_points import (
    mdlp_positions,
    ordinal_thresholds,
    quantile_positions,
    thresholds_at,
    uniform_thresholds,
)
from kimbal_dsl.methods.preprocessing.items import BINS, SIDES, VALUES, Items
from kimbal_dsl.methods.scorecards.binning import BinMapper
from kimbal_dsl.methods.scorecards.histograms import add_crosstabs
from kimbal_dsl.methods.weighting import integer_weights
from kimbal_dsl.table import Table

Bins = Annotated[int, Count("How many bins each numeric column is cut into.", least=2, most=1000)]


_MIN_BIN_SHARE = 0.1  # Of the rows, in `auto`, so that a bin can reach the usual `minsup`.
_MIN_USABLE_COLUMNS = 4  # `auto` leaves at least so many columns to make rules from.
# From this many rows, `auto` counts them in fine bins instead of sorting them.
_MIN_ROWS_TO_BIN = 50_000
_FINE_BINS = 256
_SAMPLED_ROWS = 8_000  # They place those bins, and are shared equally among the classes.


class _LabeledColumn(NamedTuple):
    """The input of MDLP: rising `keys` with their `labels`, each standing for `repeats` rows, or for one.

    A cut before key i falls at `value_positions[i]` of the sorted `values`; None if those are the keys.
    """

    column: int
    values: np.ndarray
    keys: np.ndarray
    labels: np.ndarray
    repeats: np.ndarray | None = None
    value_positions: np.ndarray | None = None

    def thresholds(self, cuts: np.ndarray) -> np.ndarray:
        return thresholds_at(
            self.values, cuts if self.value_positions is None else self.value_positions[cuts]
        )


def _sorted_columns(table: Table) -> Iterator[tuple[int, np.ndarray]]:
    """Each numeric column's index, and its sorted values without NaN, repeated by their weights."""
    weight = integer_weights(table)
    for column in np.flatnonzero(~table.schema.categorical).tolist():
        values = table.X[:, column].copy() if weight is None else table.X[:, column].repeat(weight)
        values.sort()
        yield column, values[: values.searchsorted(np.nan)] if math.isnan(values[-1]) else values


def _sorted_columns_with_labels(table: Table) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """As `_sorted_columns`, with each value's class label, which takes a slower argsort."""
    weight = integer_weights(table)
    for column in np.flatnonzero(~table.schema.categorical).tolist():
        values = np.ascontiguousarray(table.X[:, column])
        order = values.argsort()
        if weight is not None:
            order = order.repeat(weight[order])
        values = values[order]
        n_present = values.searchsorted(np.nan)
        yield column, values[:n_present], table.y[order[:n_present]]


def _labeled_columns(table: Table) -> Iterator[_LabeledColumn]:
    """Each numeric column's rows or, in a large table, its fine bins' class counts."""
    if len(table) < _MIN_ROWS_TO_BIN or table.weight is not None:
        for column, values, labels in _sorted_columns_with_labels(table):
            yield _LabeledColumn(column, values, values, labels)
        return
    n_classes = len(table.class_counts)
    size = _SAMPLED_ROWS // n_classes + 1
    sample = np.concatenate([np.resize(own, size) for own in sample_by_class(table.y, size)])
    columns = dict(_sorted_columns(table.take(sample)))
    edges = {
        column: np.array(quantile_positions(values, _FINE_BINS), int) for column, values in columns.items()
    }
    points = [columns[j][edges[j] - 1] if j in columns else np.empty(0) for j in range(table.X.shape[1])]
    mapper = BinMapper(points, np.ones(len(points), bool))
    counts, ones = np.zeros((mapper.offsets[-1], n_classes)), np.ones(len(table))
    add_crosstabs(mapper.transform(table.X), mapper.offsets, table.y.astype(np.int16), ones, counts)
    for column, values in columns.items():
        present = counts[mapper.offsets[column] + 1 : mapper.offsets[column + 1]]
        bins, labels = present.nonzero()
        repeats, starts = present[bins, labels].astype(np.int64), np.append(0, edges[column])[bins]
        yield _LabeledColumn(
            column, values, bins.astype(np.float64), labels.astype(np.int32), repeats, starts
        )


def _make_items(table: Table, cuts: dict[int, np.ndarray], style: str = BINS) -> Items:
    """The discretized table, from the cut points of each numeric column by its index."""
    cut_points = [cuts.get(index) for index in range(len(table.schema.columns))]
    for index, column in enumerate(table.schema.columns):
        if column.order:
            values = np.unique(table.X[:, index])
            cut_points[index] = ordinal_thresholds(values[~np.isnan(values)], cuts[index])
    return Items(table, cut_points, style)


def _quantile_cut_points(table: Table, bins: int) -> dict[int, np.ndarray]:
    return {
        column: thresholds_at(values, quantile_positions(values, bins))
        for column, values in _sorted_columns(table)
    }


@method("discretize", takes_weights=True)
def auto(table: Table, context: Context) -> Items:
    """Cut each numeric column where the classes change, into bins large enough to make rules from.

    This is `mdlp` with two changes of ours. A bin holds at least a tenth of the rows, or half as many as
    the rarest class if that is fewer, unless the column has no such cut. And where fewer than four columns
    would be left, the most telling of the others are cut once, to make up four. From 50,000
    rows, 255 quantiles are tried as cuts.
    """
    class_counts = np.bincount(table.y, integer_weights(table), len(table.schema.classes))
    cuts, fallbacks = {}, []
    min_bin_size = max(
        int(min(_MIN_BIN_SHARE * class_counts.sum(), class_counts[class_counts > 0].min() / 2)), 1
    )
    for own in _labeled_columns(table):
        search = partial(mdlp_positions, own.keys, own.labels, len(class_counts), repeats=own.repeats)
        positions, best, gain = search(min_bin_size)
        if len(positions) == 0:
            positions = search(1)[0]
        if len(positions) == 0 and best:
            fallbacks.append((-gain, own.column, own.thresholds(np.array([best]))))
        cuts[own.column] = own.thresholds(positions)
    n_usable = len(table.schema.columns) - sum(len(points) == 0 for points in cuts.values())
    for _, column, points in sorted(fallbacks)[: max(_MIN_USABLE_COLUMNS - n_usable, 0)]:
        cuts[column] = points
    return replace(_make_items(table, cuts), is_automatic=True)


@method("discretize", takes_weights=True)
def mdlp(table: Table, context: Context) -> Items:
    """Cut each numeric column into bins by Fayyad and Irani's entropy method.

    A cut stays only if it saves more bits than it takes to describe, so a column that says little about
    the class gets no cut and appears in no rule.
    """
    cuts = {
        column: thresholds_at(values, mdlp_positions(values, labels, len(table.class_counts), 1)[0])
        for column, values, labels in _sorted_columns_with_labels(table)
    }
    return _make_items(table, cuts)


@method("discretize", example="discretize quantile(bins=4)", takes_weights=True)
def quantile(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Cut each numeric column into bins that hold equally many rows.

    Equal values stay together, so a column with many ties gets fewer bins.
    """
    return _make_items(table, _quantile_cut_points(table, bins))


@method("discretize", example="discretize width(bins=4)", takes_weights=True)
def width(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Cut each numeric column's range into bins of equal width.

    An edge moves by up to a twentieth of a bin to get a shorter number, but never past a training row.
    """
    cuts = {column: uniform_thresholds(values, bins) for column, values in _sorted_columns(table)}
    return _make_items(table, cuts)


@method("discretize", example="discretize thresholds(bins=4)", takes_weights=True)
def thresholds(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Offer both `<=` and `>` at each numeric column's quantiles.

    These conditions overlap, so a rule can take any number of bins from either end of a column. They give
    many more rules than `quantile` does; on a wide table, set `maxlen`.
    """
    return _make_items(table, _quantile_cut_points(table, bins), SIDES)


@method("discretize", takes_weights=True)
def none(table: Table, context: Context) -> Items:
    """Make every distinct value a condition of its own.

    This suits codes and small whole numbers. A measurement rarely repeats, and so rarely reaches `minsup`.
    Before a tree, it leaves the numbers as they are.
    """
    cut_points = [None if is_categorical else np.empty(0) for is_categorical in table.schema.categorical]
    return Items(table, cut_points, VALUES)
