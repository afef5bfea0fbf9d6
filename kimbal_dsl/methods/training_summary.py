"""What a model remembers of its training rows, to compare new rows with: histograms, and none of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.methods.model_selection import sample_rows
from kimbal_dsl.methods.preprocessing.cut_points import quantile_positions
from kimbal_dsl.methods.row_sketch import RowSketch
from kimbal_dsl.methods.weighting import effective_sample_size
from kimbal_dsl.table import Schema, Table

# Deciles, on which the usual limits for the population stability index are set.
_N_BINS = 10
# Rarer categories than the commonest of this many share a bin.
_MAX_CATEGORY_BINS = 20
# A larger table is summarized from a sample, whose own noise adds about 0.0001 to an index.
_MAX_ROWS = 100_000
# The share of a column's values that `magnitudes` leaves out at each end.
_TAIL_SHARE = 0.01
# The last two entries of `ColumnSummary.counts`.
UNSEEN_BIN = -2
MISSING_BIN = -1


@stored("column summary")
@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """The histogram of the schema's `column`: `counts` has each bin's rows, then unseen values', then gaps'.

    A number x is in bin i if `edges[i - 1] < x <= edges[i]`; category k is in bin `groups[k]`. `extent` is
    a number's least and greatest value, and `magnitudes` the same of its sizes, without zeros and outliers.
    `novelty` is the share of rows whose category no other row has, which estimates how often one will be new.
    """

    column: int
    counts: np.ndarray
    edges: np.ndarray | None = None
    groups: np.ndarray | None = None
    extent: tuple[float, float] | None = None
    magnitudes: tuple[float, float] | None = None
    novelty: float = 0.0

    @classmethod
    def of_numbers(cls, column: int, cells: np.ndarray, weight: np.ndarray | None = None) -> Self:
        ordered = np.sort(cells)
        ordered = ordered[: ordered.searchsorted(np.nan)]
        cuts = np.array(quantile_positions(ordered, _N_BINS), np.intp)
        below, above = ordered[cuts - 1], ordered[cuts]
        middles = below / 2 + above / 2
        sizes = np.sort(abs(ordered[ordered != 0]))
        summary = cls(
            column,
            np.diff([0, *cuts, len(ordered), len(ordered), len(cells)]).astype(np.float64),
            edges=np.where(middles < above, middles, below),
            extent=_ends(ordered, 0),
            magnitudes=_ends(sizes, int(_TAIL_SHARE * len(sizes))),
        )
        return summary if weight is None else replace(summary, counts=summary.histogram(cells, weight))

    @classmethod
    def of_categories(cls, column: int, cells: np.ndarray, levels: int, weight: np.ndarray | None) -> Self:
        rows = np.bincount(cells[cells >= 0].astype(np.intp), minlength=levels)
        ranks = np.argsort(np.argsort(-rows, kind="stable"))
        groups = np.minimum(ranks, _MAX_CATEGORY_BINS - 1).astype(np.int64)
        novelty = np.count_nonzero(rows == 1) / len(cells)
        summary = cls(column, np.zeros(min(levels, _MAX_CATEGORY_BINS) + 2), groups=groups, novelty=novelty)
        return replace(summary, counts=summary.histogram(cells, weight))

    def histogram(self, cells: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
        """These cells' counts, laid out as `counts` is."""
        size = len(self.counts)
        if self.groups is not None:
            bins = np.append(self.groups, size + UNSEEN_BIN)[np.fmax(cells, -1).astype(np.intp)]
        else:
            assert self.edges is not None
            bins = self.edges.searchsorted(cells)
        bins[np.isnan(cells)] = size + MISSING_BIN
        return np.bincount(bins, weight, size).astype(np.float64)

    def check(self) -> None:
        require_array(self.counts, np.float64, (None,), "histogram")
        require(np.isfinite(self.counts).all() and self.counts.min() >= 0 < self.counts.sum(), "histogram")
        n_bins = len(self.counts) - 2
        if self.groups is None:
            require_array(self.edges, np.float64, (n_bins - 1,), "histogram")
        else:
            require_array(self.groups, np.int64, (None,), "histogram")
            require(self.edges is None and ((self.groups >= 0) & (self.groups < n_bins)).all(), "histogram")
        for pair in (self.extent, self.magnitudes):
            require(pair is None or (len(pair) == 2 and float(pair[0]) <= pair[1] + 0.0), "range")
        require(isinstance(self.column, int) and 0 <= self.novelty <= 1, "histogram")


@stored("score summary")
@dataclass(frozen=True, eq=False)
class ScoreSummary:
    """The histogram of the positive class's probability on `rows` rows, and the share given that class."""

    rows: float
    risk: ColumnSummary
    flagged: float

    @classmethod
    def of(
        cls, prediction: Prediction, positive: int, weight: np.ndarray | None, edges: np.ndarray | None
    ) -> Self:
        """Risks are binned at `edges`, or else at their deciles."""
        cells = rounded_risks(prediction, positive)
        risk = ColumnSummary.of_numbers(positive, cells, weight)
        if edges is not None:
            risk = replace(risk, edges=edges, counts=np.zeros(len(edges) + 3))
            risk = replace(risk, counts=risk.histogram(cells, weight))
        flagged = float(np.average(prediction.labels == positive, weights=weight))
        return cls(_effective_rows(len(prediction.labels), weight), risk, flagged)

    def check(self) -> None:
        require(isinstance(self.risk, ColumnSummary) and self.risk.groups is None, "score summary")
        require(1 <= self.rows < np.inf and 0 <= self.flagged <= 1, "score summary")


@stored("training summary")
@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """A histogram of each tested column, from an effective sample size of `rows`.

    `complete` lists the columns with no gap, where the histograms, being of a sample, may not show them.
    `scores` has one summary or, for a model that memorizes rows, one of unseen rows and one of its own.
    `sketches` know the training rows by all their columns and, failing those, by the tested ones.
    `filtered_by` names the columns, other than the outcome, by which `where` chose the rows.
    `filters` derives a flag for each such condition; models of release 0.2.0 lack it.
    """

    rows: float
    columns: tuple[ColumnSummary, ...]
    scores: tuple[ScoreSummary, ...] = ()
    sketches: tuple[RowSketch, ...] = ()
    complete: tuple[int, ...] | None = None
    filtered_by: tuple[str, ...] = ()
    filters: Schema | None = None

    @classmethod
    def of(cls, table: Table, tested: Sequence[int]) -> Self:
        """The columns' histograms alone, weighted to stand for the population."""
        rows = sample_rows(len(table), _MAX_ROWS)
        X, levels = table.X if len(rows) == len(table) else table.X[rows], table.schema.levels.tolist()
        weight = None if table.population_weight is None else table.population_weight[rows]
        columns = tuple(
            ColumnSummary.of_categories(j, X[:, j], levels[j], weight)
            if levels[j]
            else ColumnSummary.of_numbers(j, X[:, j], weight)
            for j in tested
        )
        has_gap = np.isnan(table.X).any(0)
        complete = tuple(j for j in tested if not has_gap[j])
        return cls(_effective_rows(len(rows), weight), columns, complete=complete)

    def had_gaps(self, column: ColumnSummary) -> bool:
        if self.complete is None:
            return bool(column.counts[MISSING_BIN])
        return column.column not in self.complete

    def check_input(self, schema: Schema) -> None:
        """Validate the stored fields against the schema of the rows that it will be given."""
        width = len(schema.columns)
        require(1 <= self.rows < np.inf and isinstance(self.complete, tuple | None), "training summary")
        require(all(isinstance(name, str) for name in self.filtered_by), "training summary")
        require(isinstance(self.filters, Schema | None), "training summary")
        if self.filters:
            derived = [derivation.name for derivation in self.filters.derivations]
            names = [column.name for column in self.filters.columns]
            require(derived[-len(names) :] == names, "training summary")
        require(all(isinstance(score, ScoreSummary) for score in self.scores), "score summary")
        for summary in self.columns:
            require(isinstance(summary, ColumnSummary) and 0 <= summary.column < width, "summarized column")
            n_categories = 0 if summary.groups is None else len(summary.groups)
            require(n_categories == schema.levels[summary.column], "summarized column")
        for sketch in self.sketches:
            require(isinstance(sketch, RowSketch), "row sketch")
            require(((sketch.columns >= 0) & (sketch.columns < width)).all(), "row sketch")


def rounded_risks(prediction: Prediction, positive: int) -> np.ndarray:
    """The score that is binned. Rounding keeps equal risks in one bin, whatever order a sum was taken in."""
    return prediction.proba[:, positive].round(12)


def _ends(ordered: np.ndarray, skipped: int) -> tuple[float, float] | None:
    return (ordered.item(skipped), ordered.item(-1 - skipped)) if len(ordered) else None


def _effective_rows(n_rows: int, weight: np.ndarray | None) -> float:
    return n_rows if weight is None else max(1.0, effective_sample_size(weight))
