"""Filters a table's rows from the lines among and below them: comments, repeated headers and footnotes."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.layout import RULER, Layout, count_filled
from kimbal_dsl.io.raw import Row
from kimbal_dsl.parsing.arrow import text_array
from kimbal_dsl.parsing.spelling import text_of, tidy

# A cell that starts with `#` and is no comment: `#1042`, `#ff8800`, or a spreadsheet's `#N/A` or `#REF!`.
_HASH_VALUE = re.compile(r"#(\S*\d\S*|N/A|[A-Z]+[!?])")
# What a footnote has and the start of a row seldom does: `Source: ...`, `(60 rows)` or `* provisional`.
_FOOTNOTE_PUNCTUATION = re.compile(r"^\W|: ")


class RowFilter:
    """Keeps the rows under the header, padded or trimmed to its width. A ragged row is an error.

    It is given one file's rows in order, in any number of calls, and then `finish` is called.
    """

    def __init__(self, layout: Layout, title: str) -> None:
        self._layout = layout
        self._title = title
        self.last_row: Sequence[object] = ()  # The first cell, at least, of the last row that was kept.
        self.blank_line = 0  # The number of the last blank line.
        self._footnote: Row | None = None  # A short row, which is an error if a full one follows.
        self._skipped: dict[str, tuple[int, int]] = {}  # Each kind of line's first number, and its count.

    def filter(self, rows: Iterable[Row]) -> Iterator[Row]:
        width = len(self._layout.names)
        for line, cells in rows:
            if line < self._layout.start or (len(cells) != width and self._skips(line, cells)):
                continue
            if self._footnote and count_filled(cells):
                raise self._ragged(self._footnote)
            if len(cells) != width:
                cells = [*cells, *[""] * width][:width]
            if self._is_header(cells):
                self._count("repeated header", line)
            else:
                self.last_row = cells
                yield line, cells

    def keeps(self, batch: pa.RecordBatch) -> bool:
        """Whether `filter` would keep all of these string columns. If so, they count as given to it."""
        if self._footnote or self._repeats_header(batch):
            return False
        self.last_row = [batch.column(0)[-1].as_py() or ""]
        return True

    def finish(self) -> None:
        """Refuse a last row that was cut short."""
        if self._footnote and not _is_prose(self._footnote[1][0]):
            raise self._ragged(self._footnote)

    def notes(self, unit: str = "line") -> tuple[str, ...]:
        """A sentence for each kind of line that was skipped."""
        return tuple(
            f"Skipped {pluralize(count, kind)}{', the first' if count > 1 else ''} on {unit} {line:,}."
            for kind, (line, count) in self._skipped.items()
        )

    def _skips(self, line: int, cells: list[str]) -> bool:
        """Whether a row of another width is left out. If not, it differs only by empty cells at its end."""
        width = len(self._layout.names)
        if not count_filled(cells):
            if len(cells) > 1 and width > 1:
                return False
            self.blank_line = line
            return width > 1
        first = cells[0].strip()
        if len(cells) == 1 and RULER.fullmatch(first):
            return True
        if len(cells) >= max(self._layout.needed, 2) and not count_filled(cells[width:]):
            return False
        if self._is_comment(first, len(cells)):
            self._count("comment", line)
            return True
        if not self._footnote and not self._may_be_footnote(line, first, len(cells)):
            raise self._ragged((line, cells))
        self._footnote = self._footnote or (line, cells)
        self._count("footnote", line)
        return True

    def _is_comment(self, first: str, n_cells: int) -> bool:
        if not first.startswith("#") or not first[1:2].strip():
            return first.startswith("#")
        return not self._cell_above().startswith("#") and not (n_cells > 1 and _HASH_VALUE.fullmatch(first))

    def _may_be_footnote(self, line: int, first: str, n_cells: int) -> bool:
        """Straight under a row that starts with several words, several words may be the start of another."""
        if self.blank_line == line - 1:
            return n_cells == 1 or _is_prose(first)
        n_spaces_above = self._cell_above().count(" ")
        is_like_row = n_spaces_above and first.count(" ") <= n_spaces_above + 1
        return n_cells == 1 and (not is_like_row or bool(_FOOTNOTE_PUNCTUATION.search(first)))

    def _cell_above(self) -> str:
        return text_of(self.last_row[0]).strip() if self.last_row else ""

    def _count(self, kind: str, line: int) -> None:
        first_line, count = self._skipped.get(kind, (line, 0))
        self._skipped[kind] = first_line, count + 1

    def _ragged(self, row: Row) -> KimbalError:
        line, cells = row
        return KimbalError(
            f"line {line:,} of {self._title} has {pluralize(len(cells), 'cell')}, "
            f"but the table has {pluralize(self._layout.needed, 'column')}",
            "give each row a cell for every column, with double quotes round a cell that holds the "
            "separator; `delimiter=` names the separator, and `skip=` passes over lines above the header",
        )

    def _is_header(self, cells: Sequence[object]) -> bool:
        """Whether a row is the header again, as where files were joined."""
        last = cells[self._layout.needed - 1]
        if not isinstance(last, str) or last.strip().lower() not in self._layout.header_words:
            return False
        row, header = (
            [tidy(text_of(cell)).strip('"').lower() for cell in row] for row in (cells, self._layout.written)
        )
        if row != header and len(header) > 2 and sorted(row) == sorted(header) and max(map(len, header)) > 1:
            raise KimbalError(
                f"{self._title} repeats its header further down, with the columns in another order",
                "give the joined parts the same order of columns",
            )
        return row == header

    def _repeats_header(self, batch: pa.RecordBatch) -> bool:
        """`_is_header` for whole columns."""
        from pyarrow import compute

        words = self._layout.header_words
        last = batch.column(self._layout.needed - 1)
        texts = compute.utf8_trim_whitespace(compute.utf8_lower(last))
        is_name = compute.is_in(texts, value_set=text_array(list(words)))
        if not is_name.true_count:
            return False
        candidates = zip(*(column.to_pylist() for column in batch.filter(is_name).columns), strict=True)
        return any(self._is_header([cell or "" for cell in cells]) for cells in candidates)


def table_rows(rows: Iterable[Row], layout: Layout, title: str, notes: list[str] | None = None) -> list[Row]:
    """All of a sheet's rows that `RowFilter` keeps. What it skips is added to `notes`."""
    row_filter = RowFilter(layout, title)
    kept = list(row_filter.filter(rows))
    row_filter.finish()
    if notes is not None:
        notes += row_filter.notes("row")
    return kept


def _is_prose(text: str) -> bool:
    """A lone word or number is more likely the start of a row that was cut short."""
    return " " in text.strip() or not any(map(str.isalnum, text))
