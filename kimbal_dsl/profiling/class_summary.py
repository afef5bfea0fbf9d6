"""Baseline characteristics (a clinical paper's Table 1): each column summarized within each class.

Field names are part of the run folder's format. Counts are of rows; shares, quartiles and differences are
weighted. Rows without a label are left out.
"""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from kimbal_dsl.table import Column, Table

# Of more columns, those that differ most between the classes are kept.
MAX_COLUMNS = 100
# That choice reads the first so many columns, and about so many rows of each class.
MAX_SCREENED_COLUMNS = 2000
_SCREENING_ROWS = 1000
# Quartiles and differences of numbers come from a random sample of a larger class.
MAX_SAMPLED_ROWS = 50_000
# With more classes, the positive one is set against the rest.
_MAX_CLASSES = 5
# With more categories, the rarest share a line; an ordered column gets quartiles.
_MAX_LEVELS = 8
_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class LevelByClass:
    """A category's rows in each group, and its share of those that have a value."""

    name: str
    rows: tuple[int, ...]
    shares: tuple[float | None, ...]


@dataclass(frozen=True)
class ColumnByClass:
    """A column's `levels`, or else its `quartiles` in each group: three numbers, or none without a value.

    They are days if it `is_date`, and positions in any `order`. `difference` is the absolute standardized
    mean difference between the positive class and the rest; None if it is infinite or has no value.
    """

    name: str
    missing: tuple[int, ...]
    difference: float | None
    levels: tuple[LevelByClass, ...] = ()
    quartiles: tuple[tuple[float, ...], ...] = ()
    is_date: bool = False
    order: tuple[str, ...] | None = None
    unit: str = ""


@dataclass(frozen=True)
class ClassSummary:
    """The groups are all rows, and then each of `classes`. `rows` counts those of each group."""

    target: str
    classes: tuple[str, ...]
    positive: str
    rows: tuple[int, ...]
    columns: tuple[ColumnByClass, ...]
    total_columns: int
    is_weighted: bool


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some `positions` in a table, with each one's class as it is shown, and its weight."""

    positions: np.ndarray
    labels: np.ndarray
    weight: np.ndarray
    n_classes: int
    positive: int

    def sample(self, size: int) -> "_Rows":
        """At most `size` rows of each class, drawn at random and reweighted to stand for them all."""
        by_class = [np.flatnonzero(self.labels == label) for label in range(self.n_classes)]
        rng = np.random.default_rng(0)
        samples = [rows if len(rows) <= size else rng.choice(rows, size, replace=False) for rows in by_class]
        scale = np.array([len(rows) / max(len(s), 1) for rows, s in zip(by_class, samples, strict=True)])
        kept = np.sort(np.concatenate(samples))
        labels = self.labels[kept]
        return _Rows(
            self.positions[kept], labels, self.weight[kept] * scale[labels], self.n_classes, self.positive
        )


def summarize_by_class(table: Table) -> ClassSummary:
    """The summary of a table's columns. Its time is bounded but for one pass over the columns kept."""
    schema, positions = table.schema, np.flatnonzero(table.y >= 0)
    classes, labels, positive = schema.classes, table.y[positions].astype(np.int64), schema.positive
    if len(classes) > _MAX_CLASSES:
        classes, labels, positive = ("the rest", classes[positive]), (labels == positive).astype(np.int64), 1
    weight = table.population_weight
    rows = _Rows(
        positions,
        labels,
        np.ones(len(positions)) if weight is None else weight[positions],
        len(classes),
        positive,
    )
    kept = list(range(min(len(schema.columns), MAX_SCREENED_COLUMNS)))
    if len(kept) > MAX_COLUMNS:
        screened = rows.sample(_SCREENING_ROWS)
        differences = np.array([_screening_difference(table, j, screened) for j in kept])
        kept = sorted(np.argsort(-differences, kind="stable")[:MAX_COLUMNS].tolist())
    sample = rows.sample(MAX_SAMPLED_ROWS)
    columns = tuple(_summarize_column(schema.columns[j], table.X[:, j].copy(), rows, sample) for j in kept)
    counts = _with_total(np.bincount(labels, minlength=len(classes)))
    return ClassSummary(
        schema.target, classes, classes[positive], counts, columns, len(schema.columns), weight is not None
    )


def _with_total(counts: np.ndarray) -> tuple[int, ...]:
    return int(counts.sum()), *counts.tolist()


def _screening_difference(table: Table, position: int, rows: _Rows) -> float:
    column, values = table.schema.columns[position], table.X[rows.positions, position]
    if column.categories is None:
        return _numeric_difference(values, rows)
    return _categorical_difference(_count_levels(column.categories, values, rows)[2], rows.positive)


def _summarize_column(column: Column, cells: np.ndarray, rows: _Rows, sample: _Rows) -> ColumnByClass:
    values = cells[rows.positions]
    is_missing = np.isnan(values)
    missing = _with_total(np.bincount(rows.labels[is_missing], minlength=rows.n_classes))
    names = column.order if column.order and len(column.order) <= _MAX_LEVELS else column.categories
    is_flag = (
        names is None and column.order is None and bool(((values == 0) | (values == 1) | is_missing).all())
    )
    if names is None and not is_flag:
        values = cells[sample.positions]
        difference, order = _numeric_difference(values, sample), np.argsort(values)
        order = order[np.isfinite(values[order]) & (sample.weight[order] > 0)]
        groups = [order, *(order[sample.labels[order] == label] for label in range(rows.n_classes))]
        quartiles = tuple(_quartiles(values[group], sample.weight[group]) for group in groups)
        return ColumnByClass(
            column.name,
            missing,
            _finite(difference),
            (),
            quartiles,
            column.is_date,
            column.order,
            column.unit,
        )
    names, counts, totals = _count_levels(names or ("0", "1"), values, rows)
    by_group = np.column_stack([totals.sum(1), totals])
    with np.errstate(invalid="ignore"):
        shares = by_group / by_group.sum(0)
    levels = tuple(
        LevelByClass(name, _with_total(level_counts), tuple(map(_finite, level_shares)))
        for name, level_counts, level_shares in zip(names, counts, shares.tolist(), strict=True)
        if name == "1" or not is_flag
    )
    return ColumnByClass(
        column.name, missing, _finite(_categorical_difference(totals, rows.positive)), levels
    )


def _finite(number: float) -> float | None:
    return float(number) if isfinite(number) else None


def _count_levels(
    names: tuple[str, ...], values: np.ndarray, rows: _Rows
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The categories that occur, with their rows and their weights [levels, classes]."""
    is_known = values >= 0
    cells = values[is_known].astype(np.int64) * rows.n_classes + rows.labels[is_known]
    counts, totals = (
        np.bincount(cells, weight, len(names) * rows.n_classes).reshape(-1, rows.n_classes)
        for weight in (None, rows.weight[is_known])
    )
    present = np.flatnonzero(counts.any(1))
    if len(present) <= _MAX_LEVELS:
        return tuple(names[level] for level in present), counts[present], totals[present]
    common, rare = np.split(present[np.argsort(-counts[present].sum(1), kind="stable")], [_MAX_LEVELS - 1])
    counts, totals = (np.vstack([table[common], table[rare].sum(0)]) for table in (counts, totals))
    return (*(names[level] for level in common), f"({len(rare):,} others)"), counts, totals


def _quartiles(values: np.ndarray, weight: np.ndarray) -> tuple[float, ...]:
    """Weighted quartiles of sorted values, by the averaged inverted CDF, as SAS and Stata give them."""
    if not len(values):
        return ()
    cumulative = np.cumsum(weight)
    lower, upper = (
        values[np.searchsorted(cumulative, np.multiply(_QUARTILES, cumulative[-1] * (1 + margin)))]
        for margin in (-1e-10, 1e-10)  # Sums of weights are rounded.
    )
    return tuple((lower / 2 + upper / 2).tolist())


def _numeric_difference(values: np.ndarray, rows: _Rows) -> float:
    """The difference of the means over the root of the mean variance; NaN where it has no value."""
    is_known = np.isfinite(values) & (rows.weight > 0)
    values, weight, side = values[is_known], rows.weight[is_known], rows.labels[is_known] == rows.positive
    with np.errstate(all="ignore"):
        values = values / np.abs(values).max(initial=0)  # So that no square overflows.
        totals, sizes = np.bincount(side, weight, 2), np.bincount(side, minlength=2)
        means = np.bincount(side, weight * values, 2) / totals
        squares = np.bincount(side, weight * (values - means[side.astype(np.int64)]) ** 2, 2)
        return float(abs(means[1] - means[0]) / np.sqrt(np.mean(squares / totals * sizes / (sizes - 1))))


def _categorical_difference(totals: np.ndarray, positive: int) -> float:
    """Yang and Dalton's Mahalanobis distance between two sets of shares, from weights [levels, classes]."""
    sides = np.stack([totals[:, positive], np.delete(totals, positive, 1).sum(1)])
    if not sides.sum(1).all():
        return np.nan
    first, second = sides / sides.sum(1, keepdims=True)
    if not first @ second:
        return np.inf
    covariance = (np.diag(first + second) - np.outer(first, first) - np.outer(second, second)) / 2
    gap = (first - second)[1:]
    return float(np.sqrt(max(gap @ np.linalg.pinv(covariance[1:, 1:]) @ gap, 0))) if len(gap) else 0.0
