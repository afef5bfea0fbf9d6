"""The bin mapper of the scorecard search: values to small integer codes, and its tests back to conditions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.preprocessing.cut_points import quantile_positions, round_threshold
from kimbal_dsl.methods.preprocessing.items import VALUES, Items
from kimbal_dsl.methods.scorecards.round_cuts import round_cuts
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING, NOT_EQUAL
from kimbal_dsl.rules.intrinsics import prefetch
from kimbal_dsl.rules.table import offsets_from_lengths
from kimbal_dsl.table import Table

# Quantile bins of a numeric column that `discretize` has not cut. With 16 or 64, the mean AUC on 12 real
# tables is within 0.002.
_MAX_BINS = 32
_MAX_CATEGORIES = 1000  # A column's most frequent categories, which get a code of their own.
_MAX_READABLE_CATEGORIES = 60  # The same, where the card lists them; it admits the states of the USA.
_MAX_LINEAR_POINTS = 40  # Comparing with each of so few, in vectors, beats a binary search.
_BLOCK_ROWS = 256  # Rows binned at once, which stay in the cache while their columns are visited.


@dataclass(frozen=True, eq=False)
class BinMapper:
    """A bin mapper. Each column has increasing `points`: thresholds if it is `ordered`, else categories.

    Code 0 is a missing value. Code i is the bin that ends at point i - 1, inclusive, or that category. The
    last code is the top bin, or any other category.
    """

    points: list[np.ndarray]
    ordered: np.ndarray

    @classmethod
    def fit(cls, data: Table | Items, sample: np.ndarray, readable: bool = False) -> Self:
        """Fit the bins: the cut points of `discretize` if it ran, else quantiles of the rows in `sample`.

        `readable` bins have round cuts, and no more categories than a person would read.
        """
        if isinstance(data, Items):
            table, cut_points = data.table, data.cut_points
            ordered = ~table.schema.categorical & (data.style != VALUES)
        else:
            table, cut_points, ordered = data, None, ~data.schema.categorical
        points, max_categories = [], _MAX_READABLE_CATEGORIES if readable else _MAX_CATEGORIES
        for column, values in enumerate(np.sort(table.X[sample].T)):
            present = values[: values.searchsorted(np.nan)]
            if not ordered[column]:
                distinct, counts = np.unique(present, return_counts=True)
                points.append(np.sort(distinct[np.argsort(-counts, kind="stable")[:max_categories]]))
            elif cut_points is not None:
                points.append(np.asarray(cut_points[column]))
            elif readable:
                points.append(round_cuts(present, table.schema.columns[column]))
            else:
                points.append(_quantile_thresholds(present))
        return cls(points, ordered)

    def take(self, columns: np.ndarray) -> Self:
        """The mapper of only these columns."""
        return type(self)([self.points[column] for column in columns], self.ordered[columns])

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each column's offset in a histogram of all columns' codes, and then that histogram's length."""
        return offsets_from_lengths(np.array([len(points) + 2 for points in self.points]))

    def transform(self, X: np.ndarray) -> np.ndarray:
        """The bin codes of `X`, transposed: int16, columns × rows."""
        codes = np.empty(X.shape[::-1], np.int16)
        points = np.concatenate([*self.points, [np.nan]])
        starts = self.offsets - 2 * np.arange(len(self.offsets))
        buffers = np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS, np.int64)
        _bin_cells(np.ascontiguousarray(X), points, starts, self.ordered, *buffers, codes)
        return codes

    def conditions(self, rule: np.ndarray) -> list[tuple[float, ...]]:
        """A rule's tests as conditions in column order, with two bounds on one column merged to a range."""
        merged: list[tuple[float, ...]] = []
        for column, operator, value in sorted(self._decode_test(test) for test in rule if test[0] >= 0):
            if operator == ABOVE and merged and merged[-1][:2] == (column, AT_MOST):
                merged[-1] = (column, BETWEEN, value, merged[-1][2])
            else:
                merged.append((column, operator, value))
        return merged

    def _decode_test(self, test: np.ndarray) -> tuple[int, int, float]:
        """The column, operator and value of a test, which passes codes `low` to `high` except `skip`."""
        column, low, high, skip = test.tolist()
        points = self.points[column]
        if high == 0:
            return column, MISSING, 0.0
        if not self.ordered[column]:
            return (column, EQUAL, points[low - 1]) if skip < 0 else (column, NOT_EQUAL, points[skip - 1])
        return (column, AT_MOST, points[high - 1]) if low == 1 else (column, ABOVE, points[low - 2])


def _quantile_thresholds(values: np.ndarray) -> np.ndarray:
    """Thresholds at the quantiles of sorted values, or between all distinct values if they are few."""
    positions = np.flatnonzero(values[1:] != values[:-1]) + 1
    if len(positions) > _MAX_BINS:
        # "nearest" scores the same (mean AUC within 0.002 on 32 tables), but would change every scorecard.
        positions = np.array(quantile_positions(values, _MAX_BINS, "higher"))
    return np.array(list(map(round_threshold, values[positions - 1].tolist(), values[positions].tolist())))


@kernel(allocates=False)
def _bin_cells(
    X: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    ordered: np.ndarray,
    values: np.ndarray,
    ranks: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Fill `codes`. Column j has `points[starts[j] : starts[j + 1]]`; one more pads them.

    `values` and `ranks` are work arrays for a block of rows. Each step of the search is taken for the whole
    block, as one row's steps would be branches that cannot be predicted.
    """
    for first_row in range(0, len(X), len(values)):
        n_rows = min(len(values), len(X) - first_row)
        for column in range(len(ordered)):
            own, size = points[starts[column] :], starts[column + 1] - starts[column]
            cells, out = X[first_row:, column], codes[column, first_row:]
            for i in range(0, n_rows, 8):  # Each column fetches its share of the next block's cache lines.
                prefetch(X, (first_row + n_rows) * X.shape[1] + column * n_rows + i)
            for i in range(n_rows):
                values[i], ranks[i] = cells[i], 0
            if size <= _MAX_LINEAR_POINTS:
                for j in range(0, size - 3, 4):  # Four to a pass, which halves the time.
                    a, b, c, d = own[j], own[j + 1], own[j + 2], own[j + 3]
                    for i in range(n_rows):
                        ranks[i] += (a < values[i]) + (b < values[i]) + (c < values[i]) + (d < values[i])
                for point in own[size - size % 4 : size]:
                    for i in range(n_rows):
                        ranks[i] += point < values[i]
            else:
                remaining = size + 1
                while remaining > 1:
                    half = remaining >> 1
                    for i in range(n_rows):
                        ranks[i] += half * (own[np.uint64(ranks[i] + half - 1)] < values[i])
                    remaining -= half
            for i in range(0 if ordered[column] else n_rows):
                ranks[i] = ranks[i] if own[np.uint64(ranks[i])] == values[i] else size
            for i in range(n_rows):
                out[i] = ranks[i] + 1 if values[i] == values[i] else 0
