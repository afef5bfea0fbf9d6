"""Tells a table's cases from what stands among and below them: comments, repeated headers and totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.layout import RULER, Layout, filled
from kimbal_dsl.io.raw import RawTable, Row
from kimbal_dsl.parsing.arrow import strings
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.spelling import measure_in, text_of, tidy
from kimbal_dsl.schema.fields import read_numbers

_TOTAL = re.compile(
    r"((grand|sub) ?)?totals?|sum|average|mean|tổng( cộng| số)?|cộng"
    r"|trung bình|summe|gesamt(ergebnis)?|totale|totaal|итого|合计|合計",
    re.IGNORECASE,
)
_FOOTER_ROWS = 20


def table_rows(rows: Iterable[Row], layout: Layout, title: str) -> Iterator[Row]:
    """The rows under the header, all of one length. Comments, footnotes and repeats of the header are not."""
    width, footnote, blank = len(layout.names), None, 0
    for row in rows:
        line, cells = row
        if line < layout.start:
            continue
        if len(cells) != width:
            if not filled(cells) and (len(cells) < 2 or width == 1):
                blank = line
                if width > 1:
                    continue
            elif len(cells) == 1 and RULER.fullmatch(cells[0]):
                continue
            elif filled(cells) and (len(cells) < layout.needed or len(cells) == 1 or filled(cells[width:])):
                if cells[0].lstrip().startswith("#"):
                    continue
                if len(cells) > 1 and not (footnote or (blank == line - 1 and _is_footnote(cells[0]))):
                    raise _ragged(row, layout, title)
                footnote = footnote or row
                continue
            row = line, [*cells, *[""] * width][:width]
        if footnote and filled(cells):
            raise _ragged(footnote, layout, title)
        if not _is_header(row[1], layout, title):
            yield row
    if footnote and not _is_footnote(footnote[1][0]):
        raise _ragged(footnote, layout, title)


def _is_footnote(text: str) -> bool:
    """A lone word or number is more likely the start of a row that was cut short."""
    return " " in text.strip() or not any(map(str.isalnum, text))


def _ragged(row: Row, layout: Layout, title: str) -> KimbalError:
    line, cells = row
    return KimbalError(
        f"line {line:,} of {title} has {pluralize(len(cells), 'cell')}, "
        f"but the table has {pluralize(layout.needed, 'column')}",
        "give each row a cell for every column, with double quotes round a cell that holds the separator; "
        "`delimiter=` names the separator, and `skip=` passes over lines above the header",
    )


def _is_header(cells: Sequence[object], layout: Layout, title: str) -> bool:
    """Whether it is the header again, as where files were joined."""
    last = cells[layout.needed - 1]
    if not isinstance(last, str) or last.strip().lower() not in layout.words:
        return False
    own, header = (
        [tidy(text_of(cell)).strip('"').lower() for cell in row] for row in (cells, layout.written)
    )
    if own != header and len(header) > 2 and sorted(own) == sorted(header) and max(map(len, header)) > 1:
        raise KimbalError(
            f"{title} repeats its header further down, with the columns in another order",
            "give the joined parts the same order of columns",
        )
    return own == header


def repeats_header(columns: Sequence[pa.Array | pa.ChunkedArray], layout: Layout, title: str) -> bool:
    """As `table_rows` would find, but for whole columns."""
    from pyarrow import compute

    if not layout.words or any(pa.types.is_floating(column.type) for column in columns):
        return False
    last, words = columns[layout.needed - 1], strings(list(layout.words))
    if pa.types.is_dictionary(last.type):
        if layout.words.isdisjoint(
            text.lower() for chunk in last.chunks for text in tidy_texts(chunk.dictionary)
        ):
            return False
        last = last.cast(pa.string())
    texts = compute.utf8_trim_whitespace(compute.utf8_lower(last))
    rows = compute.indices_nonzero(compute.is_in(texts, value_set=words))
    found = zip(*(tidy_texts(column.take(rows)) for column in (columns if len(rows) else ())), strict=True)
    return any(_is_header(cells, layout, title) for cells in found)


def without_footer(raw: RawTable, above: int = 0) -> RawTable:
    """Leave out the totals and footnotes under a table, of which `above` rows have gone before these."""
    end, skipped = raw.rows, []
    for row in range(raw.rows - 1, max(raw.rows - _FOOTER_ROWS, -1 if above else 1), -1):
        cells = ((column, text) for column in raw.columns.values() if (text := _text(column[row].as_py())))
        if (first := next(cells, None)) is None:
            continue
        column, word = first
        if _TOTAL.fullmatch(word.rstrip(": ")):
            is_footer = all(measure_in(text) or word == text for _, text in cells)
        else:
            is_footer = word.count(" ") > 2 and len(raw.columns) > 2 and next(cells, None) is None
        if is_footer and word in tidy_texts(column.slice(0, row).unique()):
            break
        if not is_footer and (above or not _holds_sums(raw, row)):
            break
        end = row
        skipped.append(word[:40])
    if not skipped:
        return raw
    [place] = raw.places([above + end])
    note = f"Skipped `{skipped[-1]}` on {place} and anything below it, as totals or footnotes."
    columns = {name: column.slice(0, end) for name, column in raw.columns.items()}
    return replace(raw, columns=columns, rows=end, notes=(*raw.notes, note))


def _holds_sums(raw: RawTable, row: int) -> bool:
    """Whether its numbers, two or more, add up those above them, whatever the row is called."""
    sums = 0
    for name, column in raw.columns.items() if row > 5 else ():
        if not (text := _text(column[row].as_py())):
            continue
        if text in tidy_texts(column.slice(0, min(row, _FOOTER_ROWS))) and text != "0":
            return False
        if measure_in(text):
            cells = read_numbers(name, column[: row + 1], frozenset([""]), raw.style, None, insist=True).cells
            with np.errstate(all="ignore"):
                if not np.isclose(np.nansum(cells[:-1]), cells[-1], rtol=1e-4, atol=0):
                    return False
            sums += text != "0"
    return sums > 1


def _text(cell: object) -> str:
    return "" if cell is None else tidy(text_of(cell))
