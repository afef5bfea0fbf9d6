"""Sniffs a text table's dialect, its delimiter and decimal mark, from its first lines."""

import re
from itertools import islice

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io.csv_parser import WHITESPACE, count_cells, normalize
from kimbal_dsl.io.layout import modal_width
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.parsing.spelling import DecimalMark, parse_measure

# On a tie the first wins, so the comma, which may also be a decimal mark, comes last.
_DELIMITERS = ("\t", ";", "|", ",")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}
# Cells with a point or a comma that vote on the decimal mark.
_DECIMAL_SAMPLE_SIZE = 300


def given_delimiter(options: DataOptions) -> str | None:
    """The character that `delimiter=` names, if it is given."""
    given = options.delimiter
    delimiter = given if given is None else _DELIMITER_NAMES.get(given.lower(), given)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise KimbalError(
            f"`{given}` cannot be a delimiter",
            'write one character, such as `delimiter=";"`, or `tab` or `space`',
        )
    return delimiter


def sniff_delimiter(head: list[str], skip: int) -> str:
    """The delimiter that gives the most rows the same number of cells, unless Excel's `sep=` names one."""
    if head and (hint := re.match(r'"?sep=([,;|\t])', head[0])):
        return hint[1]
    text = "".join(head[skip:])

    def consistency(delimiter: str) -> tuple[float, int]:
        """The share of rows that have the modal width, and that width."""
        is_present = delimiter in text or delimiter == WHITESPACE
        widths = count_cells(normalize(text, delimiter), delimiter) if is_present else []
        width, count = modal_width(widths)
        return count / max(len(widths), 1), width

    scores = {delimiter: consistency(delimiter) for delimiter in _DELIMITERS}
    best = max(_DELIMITERS, key=lambda delimiter: scores[delimiter][0])
    share, width = scores[best]
    if share < 1 and not (share > 0.5 and re.search(r"[,;|] ", text)):
        spaced_share, spaced_width = consistency(WHITESPACE)
        if spaced_share > max(share, 0.8) and (spaced_width >= width or share < 0.5):
            return WHITESPACE
    return best if share else ","


def sniff_decimal(rows: list[list[str]], delimiter: str, trained: DecimalMark | None) -> DecimalMark | None:
    """The decimal mark that most numbers show, else training's. None where `1.234` could mean either."""
    cells = (cell for cells in rows for cell in cells if "," in cell or "." in cell)
    sample = islice(cells, _DECIMAL_SAMPLE_SIZE)
    readings = {cell: found[:2] for cell in sample if (found := parse_measure(cell.strip()))}
    if lead := sum((comma is None) - (point is None) for point, comma in readings.values()):
        return "." if lead > 0 else ","
    commas = any("," in cell for cell in readings)
    if trained == "." or (trained and (commas or delimiter == ";")):
        return trained
    if delimiter == "," and not (trained and len(rows[0] if rows else ()) == 1):
        return "."
    return None if delimiter == ";" or commas or trained else "."
