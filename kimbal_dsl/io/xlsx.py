"""What an xlsx file says of a sheet beside its values, which calamine does not give."""

import re
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import ParseError, fromstring

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io import limits

# Bytes at the start of a sheet's XML that hold its dimension.
_DIMENSION_BYTES = 1 << 12
# Bytes at the start of a sheet's XML whose cells stand for their columns.
_SAMPLE_BYTES = 1 << 18
# The most bytes of the list of sheets, or of styles, that are unpacked.
_MAX_PART_BYTES = 1 << 24
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_STYLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})\d+"[^>]*? s="(\d{1,9})"[^>]*(?<!/)>')
_UNCACHED_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3})\d+"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>|</c>)'
)


@dataclass(frozen=True)
class ColumnStyles:
    """By column position: the digits of a format such as `00000`, and formulas with no saved value."""

    zero_padding: dict[int, int] = field(default_factory=dict)
    uncached_formulas: frozenset[int] = frozenset()


def check_workbook_size(path: Path) -> None:
    """Refuse a zipped workbook by what it says of its size, before any cell is parsed."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(f"`{path.name}`", sum(entry.file_size for entry in archive.infolist()))
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/sheet")):
            last = _LAST_CELL.search(_read_start(archive, name, _DIMENSION_BYTES))
            if last and (_column_position(last[1]) + 1) * int(last[2]) > limits.MAX_SHEET_CELLS:
                raise sheet_too_large(path, f"reaches cell {(last[1] + last[2]).decode()}")


def sheet_too_large(path: Path, extent: str) -> KimbalError:
    """A sheet is held as a full rectangle, however few of its cells are filled."""
    return KimbalError(
        f"a sheet of `{path.name}` {extent}, and the limit is {limits.MAX_SHEET_CELLS:,} cells",
        "delete the rows and columns beyond the table, or save it as CSV",
    )


def read_column_styles(path: Path, sheet: str) -> ColumnStyles:
    """Judge a sheet's columns by its first cells. A workbook in another format has no styles."""
    with suppress(KeyError, ParseError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        book, links, styles = (
            fromstring(_read_start(archive, f"xl/{part}", _MAX_PART_BYTES))
            for part in ("workbook.xml", "_rels/workbook.xml.rels", "styles.xml")
        )
        attributes = {entry.get("name"): entry.attrib for entry in book.iterfind(".//{*}sheet")}[sheet]
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        part = "".join(targets[value] for key, value in attributes.items() if key.endswith("}id"))
        cells = _read_start(archive, part[1:] if part.startswith("/") else f"xl/{part}", _SAMPLE_BYTES)
        codes = {code.get("numFmtId"): code.get("formatCode", "") for code in styles.iterfind(".//{*}numFmt")}
        formats = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
        widths = {style: len(code) for style, code in enumerate(formats) if re.fullmatch("0{2,30}", code)}
        styled = _STYLED_CELL.findall(cells) if widths else []
        formulas = Counter(_UNCACHED_FORMULA.findall(cells) if b"</f>" in cells else [])
        return ColumnStyles(
            {
                _column_position(column): widths[int(style)]
                for column, style in styled
                if int(style) in widths
            },
            # A lone formula is a total.
            frozenset(_column_position(column) for column, count in formulas.items() if count > 1),
        )
    return ColumnStyles()


def _read_start(archive: zipfile.ZipFile, name: str, size: int) -> bytes:
    with archive.open(name) as part:
        return part.read(size)


def _column_position(letters: bytes) -> int:
    """0 for `A`, 26 for `AA`."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1])) - 1
