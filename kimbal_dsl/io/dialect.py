"""How a text file parts its cells and writes its decimals, judged from its first lines."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io.layout import usual_width
from kimbal_dsl.io.limits import LONGEST_LINE
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import Row
from kimbal_dsl.parsing.spelling import Mark, measure_in

SPACES = " "
_PAST_THE_END = "\ud800"  # No decoded text holds half a surrogate pair.
DELIMITERS = ("\t", ";", "|", ",")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
_HEAD_LINES, _HEAD_CHARACTERS = 200, 1 << 20
_CELLS_JUDGED = 300


def split_rows(
    lines: Iterable[str], delimiter: str, skipped: int, title: str = "", width: int = 0
) -> Iterator[Row]:
    """Rows with their first lines' numbers. A stray quote ends them or, given a `title`, is an error."""
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    # Only a quote that is still open can take this line into a cell.
    reader, end = (
        csv.reader(chain(lines, [_PAST_THE_END]), delimiter=delimiter, skipinitialspace=True),
        skipped,
    )
    with suppress(csv.Error):
        for cells in reader:
            line, last = end + 1, skipped + reader.line_num
            if cells == [_PAST_THE_END]:
                return
            if last > line and (
                cells[-1].endswith(_PAST_THE_END) or any(holds_rows(cell, delimiter, width) for cell in cells)
            ):
                break
            end = last
            yield line, cells
    if title:
        raise KimbalError(
            f"a quote on line {end + 1:,} of {title} is not closed in its row", "close the quote or remove it"
        )


def holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """Whether a quoted cell has swallowed whole rows."""
    whole_lines = cell.split("\n")[1:-1]
    return width > 2 and bool(whole_lines) and all(line.count(delimiter) == width - 1 for line in whole_lines)


def head_lines(lines: Iterable[str], skip: int) -> list[str]:
    head, size = list[str](), 0
    for line in lines:
        head.append(line)
        size += len(line)
        if len(head) - skip >= (10 if size > _HEAD_CHARACTERS else _HEAD_LINES):
            break
    return head


def head_rows(head: list[str], delimiter: str, skip: int) -> list[Row]:
    return list(split_rows(head[skip:], delimiter, skip))


def given_delimiter(options: DataOptions) -> str | None:
    given = options.delimiter
    delimiter = given if given is None else _DELIMITER_NAMES.get(given.lower(), given)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise KimbalError(
            f"`{given}` cannot be a delimiter",
            'write one character, such as `delimiter=";"`, or `tab` or `space`',
        )
    return delimiter


def find_delimiter(head: list[str], skip: int) -> str:
    """The one that gives the most rows the same number of cells."""
    if head and (hint := re.match(r'"?sep=([,;|\t])', head[0])):
        return hint[1]
    text = "".join(head)

    def fit(delimiter: str) -> tuple[float, int]:
        rows = (
            [cells for _, cells in head_rows(head, delimiter, skip) if any(map(str.strip, cells))]
            if delimiter in text
            else []
        )
        width, count = usual_width(rows)
        return count / max(len(rows), 1), width

    fits = {delimiter: fit(delimiter) for delimiter in DELIMITERS}
    best = max(DELIMITERS, key=lambda delimiter: fits[delimiter][0])
    share, width = fits[best]
    if share < 1 and not re.search(r"[,;|] ", text if share > 0.5 else ""):
        text += SPACES
        spaced_share, spaced_width = fit(SPACES)
        if spaced_share > max(share, 0.8) and (spaced_width >= width or share < 0.5):
            return SPACES
    return best if share else ","


def find_mark(rows: list[list[str]], delimiter: str, trained: Mark | None) -> Mark | None:
    """The mark that most numbers show, else training's. None where `1.234` could mean either."""
    cells = islice((cell for cells in rows for cell in cells if "," in cell or "." in cell), _CELLS_JUDGED)
    readings = {cell: found[:2] for cell in cells if (found := measure_in(cell.strip()))}
    if lead := sum((comma is None) - (point is None) for point, comma in readings.values()):
        return "." if lead > 0 else ","
    commas = any("," in cell for cell in readings)
    if trained == "." or (trained and (commas or delimiter == ";")):
        return trained
    if delimiter == "," and not (trained and len(rows[0] if rows else ()) == 1):
        return "."
    return None if delimiter == ";" or commas or trained else "."
