"""Reads one sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kimbal_dsl.core.errors import KimbalError, listed, suggest
from kimbal_dsl.data import limits
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import Batches, RawTable, Row, Style, no_rows, positions, text_batches, text_of
from kimbal_dsl.data.readers.layout import filled, find_layout, table_rows
from kimbal_dsl.data.readers.text import damaged
from kimbal_dsl.data.spelling import tidy

_HEAD_ROWS = 200
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def read_workbook(path: Path, options: DataOptions, every_row: bool) -> Batches:
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheet, notes = _choose(book, options.sheet, f"`{path.name}`")
    except BaseException as error:
        # A panic in the reader's Rust code has no class that can be imported, and is no Exception.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise KimbalError(
            f"{damaged(path).cause}, or has a password", "open it in a spreadsheet and save it again"
        ) from None
    title, style = f"`{path.name}`", Style.of(options, ".")
    head = list(
        islice(
            (row for row in _rows(sheet, style) if row[0] > (options.skip or 0) and filled(row[1])),
            _HEAD_ROWS,
        )
    )
    layout = find_layout(head, options, title, every_row, unit="row")

    def rows() -> Iterator[Row]:
        return table_rows(_rows(sheet, style), layout, title, every_row=every_row)

    def places(wanted: Sequence[int]) -> list[str]:
        numbers = [number for number, _ in islice(rows(), max(wanted, default=-1) + 1)]
        return [f"row {numbers[row]:,}" for row in wanted]

    first = RawTable(title, {}, 0, style=style, notes=(*notes, *layout.notes), places=places)
    return Batches(first, text_batches(rows(), layout.names), layout.unnamed, has_footer=True)


def _check_size(path: Path) -> None:
    """A sheet is held as a full rectangle, however few of its cells are filled."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(f"`{path.name}`", sum(entry.file_size for entry in archive.infolist()))
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/sheet"):
                continue
            with archive.open(name) as part:
                last = _LAST_CELL.search(part.read(4096))
            columns = sum((letter - 64) * 26**at for at, letter in enumerate(last[1][::-1])) if last else 0
            if last and columns * int(last[2]) > limits.MOST_SHEET_CELLS:
                raise KimbalError(
                    f"a sheet of `{path.name}` reaches cell {(last[1] + last[2]).decode()}, "
                    f"and the limit is {limits.MOST_SHEET_CELLS:,} cells",
                    "delete the rows and columns beyond the table, or save it as CSV",
                )


def _choose(book: CalamineWorkbook, wanted: str | None, title: str) -> tuple[CalamineSheet, list[str]]:
    """The sheet that is named or numbered, else the first that is not a mere cover or note."""
    tables = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    names = [one.name for one in tables]
    if wanted is not None:
        [at] = positions([tidy(wanted)], [tidy(name) for name in names])
        if at < 0 and wanted in (numbers := [str(at + 1) for at in range(len(names))]):
            at = numbers.index(wanted)
        if at < 0:
            raise KimbalError(f"{title} has no sheet `{wanted}`", suggest(wanted, names))
        return book.get_sheet_by_name(names[at]), []
    shown = (book.get_sheet_by_name(one.name) for one in tables if one.visible == SheetVisibleEnum.Visible)
    if not (sheets := [sheet for sheet in shown if sheet.height]):
        raise no_rows(title)
    largest = max(sheet.height * sheet.width for sheet in sheets)
    chosen = next(sheet for sheet in sheets if 5 * sheet.height * sheet.width >= largest)
    others = [sheet.name for sheet in sheets if sheet is not chosen]
    return chosen, [
        f"Read the sheet `{chosen.name}`. `sheet=` chooses another: {listed(others)}."
    ] if others else []


def _rows(sheet: CalamineSheet, style: Style) -> Iterator[Row]:
    """Numbered as the spreadsheet shows them."""
    if sheet.height:
        for number, cells in enumerate(sheet.iter_rows(), 1):
            yield number, [cell if isinstance(cell, str) else _written(cell, style) for cell in cells]


def _written(cell: object, style: Style) -> str:
    """A true number takes the decimal mark of those that were typed as text, to be read alike."""
    value = cell / timedelta(days=1) if isinstance(cell, timedelta) else cell
    return text_of(value).replace(".", ",") if style.mark == "," and type(value) is float else text_of(value)
