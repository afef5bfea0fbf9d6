"""The table of a data set's columns, for `kimbal inspect` and the report."""

from collections.abc import Sequence

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.profiling.report import ColumnReport

# A longer order is shown by its ends.
_MAX_ORDER_SHOWN = 6


def column_grid(columns: Sequence[ColumnReport], title: str = "", note: str = "") -> Grid:
    """A row for each column. `values` is there only if some column is derived, ordered or formatted."""
    header = ("column", "kind", "missing", "used", "values")
    rows = [
        (column.name, column.kind, f"{column.missing:,}", _use_text(column), _format_text(column))
        for column in columns
    ]
    width = len(header) if any(row[-1] for row in rows) else len(header) - 1
    return Grid(header[:width], tuple(row[:width] for row in rows), frozenset({2}), title, note)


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
