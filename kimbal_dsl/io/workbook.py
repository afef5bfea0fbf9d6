"""Reads one sheet of an Excel or OpenDocument workbook."""

import zipfile
import zlib
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kimbal_dsl.core.errors import KimbalError, format_names, suggest
from kimbal_dsl.io.layout import filled, find_layout
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import Batches, RawTable, Style, match_columns, no_rows, row_places
from kimbal_dsl.io.rows import table_rows
from kimbal_dsl.io.styles import check_size, special_columns
from kimbal_dsl.io.text import damaged
from kimbal_dsl.parsing.arrow import strings, wrapped
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.parsing.spelling import LARGEST_EXACT, text_of, tidy

_HEAD_ROWS = 200
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def read_workbook(path: Path, options: DataOptions, every_row: bool) -> Batches:
    title, style, has_merges = f"`{path.name}`", Style.of(options, "."), path.suffix.lower() != ".ods"
    try:
        check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheet, notes = _choose(book, options.sheet, title, has_merges)
        padded, unsaved = special_columns(path, sheet.name)
    except BaseException as error:
        # A panic in the reader's Rust code has no class that can be imported, and is no Exception.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise KimbalError(
            f"{damaged(path).cause}, or has a password", "open it in a spreadsheet and save it again"
        ) from None
    (top, left), grid = sheet.start or (0, 0), sheet.to_python()
    texts = (
        (number, [_written(cell, style) for cell in cells]) for number, cells in enumerate(grid, top + 1)
    )
    head = list(islice((row for row in texts if row[0] > (options.skip or 0) and filled(row[1])), _HEAD_ROWS))
    layout = find_layout(head, options, title, every_row, unit="row")
    _require_values(
        [name for at, name in enumerate(layout.names, left) if at in unsaved], options, title, every_row
    )
    for (first, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        if first >= max(layout.start - 1, top) and 0 <= column - left < sheet.width:
            for cells in grid[first - top + 1 : last - top + 1]:  # A merged cell stands for each of its rows.
                cells[column - left] = grid[first - top][column - left]
    rows = list(table_rows(enumerate(grid, top + 1), layout, title))  # type: ignore[arg-type]
    by_column: Any = zip(*(cells for _, cells in rows), strict=True) if rows else [()] * len(layout.names)
    columns = [_column(own, padded.get(at, 0), style) for at, own in enumerate(by_column, left)]
    numbers = [(number, None) for number, _ in rows]
    start = RawTable(
        title,
        {},
        0,
        style=style,
        notes=(*notes, *layout.notes),
        header=layout.written,
        places=lambda at: row_places(numbers, at, "row"),
    )
    return Batches(
        start, [pa.RecordBatch.from_arrays(columns, layout.names)], layout.unnamed, has_footer=True
    )


def _require_values(unsaved: list[str], options: DataOptions, title: str, every_row: bool) -> None:
    named = set(match_columns(options.keep if every_row else options.drop, unsaved, title).values())
    if needed := [name for name in unsaved if (name in named) == every_row]:
        raise KimbalError(
            f"the formulas in {format_names(needed)} of {title} have no saved values",
            "open it in a spreadsheet and save it again, or leave such columns out with `drop=`",
        )


def _choose(
    book: CalamineWorkbook, wanted: str | None, title: str, has_merges: bool
) -> tuple[CalamineSheet, list[str]]:
    """The sheet that is named or numbered, else the first that is not a mere cover or note."""
    tables = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    names = [one.name for one in tables]
    load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
    if wanted is not None:
        [at] = positions([tidy(wanted)], [tidy(name) for name in names])
        if at < 0 and wanted in (numbers := [str(at + 1) for at in range(len(names))]):
            at = numbers.index(wanted)
        if at < 0:
            raise KimbalError(f"{title} has no sheet `{wanted}`", suggest(wanted, names))
        return load(names[at]), []
    shown = (load(one.name) for one in tables if one.visible == SheetVisibleEnum.Visible)
    if not (sheets := [sheet for sheet in shown if sheet.height]):
        raise no_rows(title)
    largest = max(sheet.height * sheet.width for sheet in sheets)
    chosen = next(sheet for sheet in sheets if 5 * sheet.height * sheet.width >= largest)
    others = [sheet.name for sheet in sheets if sheet is not chosen]
    return chosen, [
        f"Read the sheet `{chosen.name}`. `sheet=` chooses another: {format_names(others)}."
    ] if others else []


def _column(cells: Sequence[Any], width: int, style: Style) -> pa.Array:
    """Whole numbers get leading zeros up to `width`, as the sheet shows them."""
    if not width and {type(cell) for cell in cells if cell != ""} in ({float}, {int}, {float, int}):
        numbers = np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
        if not (np.abs(numbers) >= LARGEST_EXACT).any():
            return wrapped(numbers)
    texts = [cell if type(cell) is str else _written(cell, style) for cell in cells]
    return strings([text.zfill(width) if text.isdigit() else text for text in texts] if width else texts)


def _written(cell: object, style: Style) -> str:
    """A true number takes the decimal mark of those that were typed as text, to be read alike."""
    value = cell / timedelta(days=1) if isinstance(cell, timedelta) else cell
    return text_of(value).replace(".", ",") if style.mark == "," and type(value) is float else text_of(value)
