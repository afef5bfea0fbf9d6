"""Reads one sheet of an Excel or OpenDocument workbook."""

import re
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
from kimbal_dsl.io.layout import HEAD_ROWS, count_filled, find_layout
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import Batches, CellDialect, RawTable, match_columns, no_rows, row_places
from kimbal_dsl.io.rows import table_rows
from kimbal_dsl.io.text import damaged
from kimbal_dsl.io.xlsx import ColumnStyles, check_workbook_size, read_column_styles, sheet_too_large
from kimbal_dsl.parsing.arrow import from_numpy, text_array
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.spelling import LARGEST_EXACT, text_of, tidy

# A sheet with this many times fewer cells than the largest is taken for a cover or a note.
_COVER_RATIO = 5
# What calamine and zipfile raise for a damaged or encrypted file.
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
# How calamine refuses to allocate a sheet that did not state its size.
_CELL_LIMIT = re.compile(r"Cell limit exceeded \((\d+) cells")


def read_workbook(path: Path, options: DataOptions, streaming: bool) -> Batches:
    """Read a sheet as one batch. When `streaming`, `options.keep` names the columns that are needed."""
    title, style, has_merges = f"`{path.name}`", CellDialect.of(options, "."), path.suffix.lower() != ".ods"
    sheet, styles, notes = _load_sheet(path, options.sheet, has_merges)
    (top, left), grid = sheet.start or (0, 0), sheet.to_python()
    texts = (
        (number, [_cell_text(cell, style) for cell in cells]) for number, cells in enumerate(grid, top + 1)
    )
    head = list(
        islice((row for row in texts if row[0] > (options.skip or 0) and count_filled(row[1])), HEAD_ROWS)
    )
    layout = find_layout(head, options, title, streaming, unit="row")
    uncached = [name for column, name in enumerate(layout.names, left) if column in styles.uncached_formulas]
    _require_saved_values(uncached, options, title, streaming)
    for (first, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        if first >= max(layout.start - 1, top) and 0 <= column - left < sheet.width:
            for cells in grid[first - top + 1 : last - top + 1]:  # A merged cell stands for each of its rows.
                cells[column - left] = grid[first - top][column - left]
    rows = table_rows(enumerate(grid, top + 1), layout, title, notes)  # type: ignore[arg-type]
    by_column: Any = zip(*(cells for _, cells in rows), strict=True) if rows else [()] * len(layout.names)
    columns = [
        _to_arrow(cells, styles.zero_padding.get(column, 0), style)
        for column, cells in enumerate(by_column, left)
    ]
    numbers = [(number, None) for number, _ in rows]
    start = RawTable(
        title,
        {},
        0,
        style=style,
        notes=(*notes, *layout.notes),
        header=layout.written,
        places=lambda wanted: row_places(numbers, wanted, "row"),
    )
    return Batches(
        start, [pa.RecordBatch.from_arrays(columns, layout.names)], layout.unnamed, has_footer=True
    )


def _load_sheet(
    path: Path, wanted: str | None, has_merges: bool
) -> tuple[CalamineSheet, ColumnStyles, list[str]]:
    """The sheet to read, its columns' styles, and any note on how it was chosen."""
    try:
        check_workbook_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheet, notes = _choose_sheet(book, wanted, f"`{path.name}`", has_merges)
        return sheet, read_column_styles(path, sheet.name), notes
    except BaseException as error:
        # A panic in the reader's Rust code has no class that can be imported, and is no Exception.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        if refused := _CELL_LIMIT.search(str(error)):
            raise sheet_too_large(path, f"spans {int(refused[1]):,} cells") from None
        raise KimbalError(
            f"{damaged(path).cause}, or has a password", "open it in a spreadsheet and save it again"
        ) from None


def _choose_sheet(
    book: CalamineWorkbook, wanted: str | None, title: str, has_merges: bool
) -> tuple[CalamineSheet, list[str]]:
    """The sheet that is named or numbered, else the first that is not a mere cover or note."""
    worksheets = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    names = [entry.name for entry in worksheets]
    load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
    if wanted is not None:
        [position] = match_categories([tidy(wanted)], [tidy(name) for name in names])
        if position < 0 and wanted in map(str, range(1, len(names) + 1)):
            position = int(wanted) - 1
        if position < 0:
            raise KimbalError(f"{title} has no sheet `{wanted}`", suggest(wanted, names))
        return load(names[position]), []
    visible = (load(entry.name) for entry in worksheets if entry.visible == SheetVisibleEnum.Visible)
    if not (sheets := [sheet for sheet in visible if sheet.height]):
        raise no_rows(title)
    largest = max(sheet.height * sheet.width for sheet in sheets)
    chosen = next(sheet for sheet in sheets if _COVER_RATIO * sheet.height * sheet.width >= largest)
    if others := [sheet.name for sheet in sheets if sheet is not chosen]:
        return chosen, [f"Read the sheet `{chosen.name}`. `sheet=` chooses another: {format_names(others)}."]
    return chosen, []


def _require_saved_values(uncached: list[str], options: DataOptions, title: str, streaming: bool) -> None:
    """Refuse the columns of formulas with no saved value, unless they are dropped or not needed."""
    named = set(match_columns(options.keep if streaming else options.drop, uncached, title).values())
    if needed := [name for name in uncached if (name in named) == streaming]:
        raise KimbalError(
            f"the formulas in {format_names(needed)} of {title} have no saved values",
            "open it in a spreadsheet and save it again, or leave such columns out with `drop=`",
        )


def _to_arrow(cells: Sequence[Any], width: int, style: CellDialect) -> pa.Array:
    """float64 if all cells are numbers, else text, in which whole numbers get leading zeros up to `width`."""
    if not width and {type(cell) for cell in cells if cell != ""} in ({float}, {int}, {float, int}):
        numbers = np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
        if not (np.abs(numbers) >= LARGEST_EXACT).any():
            return from_numpy(numbers)
    texts = [cell if type(cell) is str else _cell_text(cell, style) for cell in cells]
    return text_array([text.zfill(width) if text.isdigit() else text for text in texts] if width else texts)


def _cell_text(cell: object, style: CellDialect) -> str:
    """A true number takes the decimal mark of those that were typed as text, to be read alike."""
    value = cell / timedelta(days=1) if isinstance(cell, timedelta) else cell
    return text_of(value).replace(".", ",") if style.mark == "," and type(value) is float else text_of(value)
