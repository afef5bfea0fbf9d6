"""The table of a data set's columns by class: a clinical paper's Table 1."""

from collections.abc import Iterator
from typing import Any

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.methods.display import class_heading
from kimbal_dsl.profiling.class_summary import (
    MAX_SAMPLED_ROWS,
    MAX_SCREENED_COLUMNS,
    ClassSummary,
    ColumnByClass,
)
from kimbal_dsl.rules.conditions import value_text
from kimbal_dsl.table import Column

# Of more columns, a page or a screen shows those that differ most.
_MAX_COLUMNS_SHOWN = 25


def class_summary_grid(summary: ClassSummary) -> Grid | None:
    """A line for each numeric column, and one under it for each category and for any gaps."""
    ranked = sorted(summary.columns, key=lambda c: -(float("inf") if c.difference is None else c.difference))
    shown = [column for column in summary.columns if column in ranked[:_MAX_COLUMNS_SHOWN]]
    if not shown:
        return None
    rows = [("rows", "", *(f"{count:,}" for count in summary.rows), "")]
    for column in shown:
        name = f"{column.name} ({column.unit})" if column.unit else column.name
        difference = "" if column.difference is None else f"{column.difference:.2f}"
        for label, *cells in _column_lines(column, summary):
            rows.append((name, label, *cells, difference))
            name = difference = ""
    classes = (class_heading(summary.target, name) for name in summary.classes)
    header = ("column", "", "all", *classes, "SMD")
    return Grid(
        header,
        tuple(rows),
        frozenset(range(2, len(header))),
        "Columns by class: median [quartiles], or rows (share)",
        _note(summary, len(shown)),
        optional_columns=(2,),
        is_grouped=True,
    )


def with_one_label_column(grid: Grid) -> Grid:
    """The same grid for a narrow screen: each category is listed under its column's name."""
    rows = []
    for name, label, *cells, difference in grid.rows:
        if name and label:
            rows.append((name, *[""] * len(cells), difference))
        rows.append((f"· {label}", *cells, "") if label else (name, *cells, difference))
    header = (grid.header[0], *grid.header[2:])
    numeric = frozenset(range(1, len(header)))
    return Grid(header, tuple(rows), numeric, grid.title, grid.note, optional_columns=(1,))


def _column_lines(column: ColumnByClass, summary: ClassSummary) -> Iterator[tuple[str, ...]]:
    if column.quartiles:
        yield "", *(_quartiles_text(column, quartiles) for quartiles in column.quartiles)
    for level in column.levels:
        yield level.name, *map(_share_text, level.rows, level.shares)
    if column.missing[0]:
        shares = (
            gaps / rows if rows else None for gaps, rows in zip(column.missing, summary.rows, strict=True)
        )
        yield "(missing)", *map(_share_text, column.missing, shares)


def _share_text(rows: int, share: float | None) -> str:
    return f"{rows:,}" if share is None else f"{rows:,} ({share:.1%})"


def _quartiles_text(column: ColumnByClass, quartiles: tuple[float, ...]) -> str:
    if not quartiles:
        return ""
    low, median, high = (_named_value(column, value) or _number_text(value) for value in quartiles)
    return f"{median} [{low}, {high}]"


def _named_value(column: ColumnByClass, value: float) -> str:
    """A date or an ordered category as text; empty for a plain number."""
    if not (column.is_date or column.order):
        return ""
    return value_text(Column(column.name, is_date=column.is_date, order=column.order), value // 1)


def _number_text(value: float) -> str:
    """Three or four digits, or a whole number; without separators, as commas part the quartiles."""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:z.{3 if abs(value) < 1 else 4}g}"


def _note(summary: ClassSummary, n_shown: int) -> str:
    sentences = [
        f"SMD is the standardised mean difference between `{summary.positive}` and the rest; under 0.1 is "
        "negligible. A category's share is of the rows that have a value."
    ]
    if summary.is_weighted:
        sentences.append("Counts and gaps are of rows; the other figures are weighted.")
    if max(summary.rows[1:], default=0) > MAX_SAMPLED_ROWS:
        sentences.append(f"Numbers are summarised from a sample of up to {MAX_SAMPLED_ROWS:,} rows a class.")
    if n_shown < summary.total_columns:
        first = f"first {MAX_SCREENED_COLUMNS:,} of " if summary.total_columns > MAX_SCREENED_COLUMNS else ""
        sentences.append(f"These {n_shown} of the {first}{summary.total_columns:,} columns differ most.")
    return " ".join(sentences)


def class_summary_records(summary: ClassSummary) -> Iterator[dict[str, Any]]:
    """A record for each column, category and class, with unrounded numbers. `class` is None for all rows."""
    for column in summary.columns:
        for group, name in enumerate((None, *summary.classes)):
            record = {"column": column.name, "value": None, "class": name}
            record |= dict.fromkeys(("rows", "share", "q1", "median", "q3"))
            ending = {"missing": column.missing[group], "smd": column.difference}
            for level in column.levels:
                figures = {"value": level.name, "rows": level.rows[group], "share": level.shares[group]}
                yield record | figures | ending
            if not column.levels:
                values = column.quartiles[group] if column.quartiles else ()
                quartiles = zip(("q1", "median", "q3"), values, strict=False)
                known = {"rows": summary.rows[group] - column.missing[group]}
                yield record | known | {key: _named_value(column, v) or v for key, v in quartiles} | ending
