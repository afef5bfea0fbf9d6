"""The table of a data set's columns, for `kimbal inspect` and the report."""

from collections.abc import Mapping, Sequence

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.profiling.report import ColumnReport
from kimbal_dsl.rules.conditions import value_text
from kimbal_dsl.table import Column

# A longer order is shown by its ends.
_MAX_ORDER_SHOWN = 6
# The characters that a column's commonest categories may take.
_MAX_CATEGORIES_LENGTH = 40


def column_grid(columns: Sequence[ColumnReport], title: str = "", note: str = "") -> Grid:
    """A row for each column. `values` is there only if some column is derived, ordered or formatted."""
    header = ("column", "kind", "missing", "used", "values")
    rows = [
        (column.name, column.kind, f"{column.missing:,}", _use_text(column), _format_text(column))
        for column in columns
    ]
    width = len(header) if any(row[-1] for row in rows) else len(header) - 1
    return Grid(header[:width], tuple(row[:width] for row in rows), frozenset({2}), title, note)


def contents_grid(columns: Sequence[ColumnReport], contents: Mapping[str, str], note: str = "") -> Grid:
    """A row for each column, with its `contents` and format, or else why it is left out."""
    rows = []
    for column in columns:
        first = contents.get(column.name, "") if column.used else _unused_text(column)
        values = "; ".join(filter(None, [first, _format_text(column)]))
        rows.append((column.name, column.kind, f"{column.missing:,}", values))
    return Grid(("column", "kind", "missing", "values"), tuple(rows), frozenset({2}), note=note)


def contents_text(column: Column, cells: np.ndarray) -> str:
    """A column's range or its commonest categories. An order is shown as its format."""
    cells = cells[~np.isnan(cells)]
    if not len(cells) or column.order is not None:
        return ""
    if column.categories is not None:
        return _categories_text(column.categories, cells)
    ends = (float(cells.min()), float(cells.max()))
    low, high = (value_text(column, end if abs(end) >= 1e4 else float(f"{end:.5g}")) for end in ends)
    if low == high:
        return low
    return f"{low} or {high}" if np.isin(cells, ends).all() else f"{low} to {high}"


def _categories_text(categories: tuple[str, ...], cells: np.ndarray) -> str:
    counts = np.bincount(cells[cells >= 0].astype(np.int64))
    names = [categories[code] for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
    lengths = np.cumsum([len(name) + len(", ") for name in names])
    shown = names[: max(int((lengths <= _MAX_CATEGORIES_LENGTH).sum()), 1)]
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def _unused_text(column: ColumnReport) -> str:
    return f"not used: {column.reason}" if column.reason else "not used"


def _use_text(column: ColumnReport) -> str:
    return "yes" if column.used else f"no: {column.reason}" if column.reason else "no"


def _format_text(column: ColumnReport) -> str:
    """A column's expression, its order, or its unit and number format; empty if it is plain."""
    if column.formula:
        return f"= {column.formula}"
    if order := column.order:
        return " < ".join(order if len(order) <= _MAX_ORDER_SHOWN else (*order[:3], "…", *order[-2:]))
    if not column.notations:
        return column.unit
    names = (column.unit if name == "unit" else name.replace("_", " ") for name in column.notations)
    return f"{', '.join(names)}, as in {max(column.notations.values(), key=len)}"
