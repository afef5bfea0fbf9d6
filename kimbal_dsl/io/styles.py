"""What an xlsx file says of a sheet's cells beside their values, which calamine does not give."""

import re
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import ParseError, fromstring

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io import limits

_BYTES_JUDGED = 1 << 18
_LARGEST_PART = 1 << 24
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_STYLED = re.compile(rb'<c r="([A-Z]{1,3})\d+"[^>]*? s="(\d{1,9})"[^>]*(?<!/)>')
_UNSAVED = re.compile(
    rb'<c r="([A-Z]{1,3})\d+"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>|</c>)'
)


def check_size(path: Path) -> None:
    """A sheet is held as a full rectangle, however few of its cells are filled."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(f"`{path.name}`", sum(entry.file_size for entry in archive.infolist()))
        for name in archive.namelist():
            last = name.startswith("xl/worksheets/sheet") and _LAST_CELL.search(_start(archive, name, 4096))
            if last and (_position(last[1]) + 1) * int(last[2]) > limits.MOST_SHEET_CELLS:
                raise KimbalError(
                    f"a sheet of `{path.name}` reaches cell {(last[1] + last[2]).decode()}, "
                    f"and the limit is {limits.MOST_SHEET_CELLS:,} cells",
                    "delete the rows and columns beyond the table, or save it as CSV",
                )


def special_columns(path: Path, sheet: str) -> tuple[dict[int, int], set[int]]:
    """The width of each column that shows leading zeros, and the columns of formulas with no saved value."""
    with suppress(KeyError, ParseError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        parts = ("workbook.xml", "_rels/workbook.xml.rels", "styles.xml")
        book, links, styles = (fromstring(_start(archive, f"xl/{part}", _LARGEST_PART)) for part in parts)
        own = {one.get("name"): one.attrib for one in book.iterfind(".//{*}sheet")}[sheet]
        target = {one.get("Id"): one.get("Target", "") for one in links}
        part = "".join(target[value] for key, value in own.items() if key.endswith("}id"))
        cells = _start(archive, part[1:] if part.startswith("/") else f"xl/{part}", _BYTES_JUDGED)
        codes = {one.get("numFmtId"): one.get("formatCode", "") for one in styles.iterfind(".//{*}numFmt")}
        formats = (codes.get(one.get("numFmtId"), "") for one in styles.iterfind("{*}cellXfs/{*}xf"))
        widths = {at: len(code) for at, code in enumerate(formats) if re.fullmatch("0{2,30}", code)}
        styled = _STYLED.findall(cells) if widths else []
        padded = {_position(column): widths[int(style)] for column, style in styled if int(style) in widths}
        unsaved = Counter(_UNSAVED.findall(cells) if b"</f>" in cells else [])
        return padded, {
            _position(column) for column, count in unsaved.items() if count > 1
        }  # One is a total.
    return {}, set()


def _start(archive: zipfile.ZipFile, name: str, size: int) -> bytes:
    with archive.open(name) as part:
        return part.read(size)


def _position(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1
