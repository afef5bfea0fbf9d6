"""Finds the totals and footnotes that fill a table's last rows."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.parsing.arrow import is_text, to_float64
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.spelling import parse_measure, text_of, tidy

_TOTAL = re.compile(
    r"((grand|sub) ?)?totals?|sum|average|mean|tổng( cộng| số)?|cộng"
    r"|trung bình|summe|gesamt(ergebnis)?|totale|totaal|итого|合计|合計",
    re.IGNORECASE,
)
# Rows from the end in which a footer is looked for.
_MAX_FOOTER_ROWS = 20
# Rows above a possible row of sums that it is compared with, before whole columns are added up.
_WINDOW_ROWS = 200
# Of those, the rows in which its cells are looked for.
_LOOKUP_ROWS = 20
# With fewer rows above it, a case may hold their sums by chance.
_MIN_SUMMED_ROWS = 6
# The relative error of a sum that was rounded for display.
_SUM_TOLERANCE = 1e-4
# Rows that the last batch of a stream needs, for `without_footer` to judge as it would the whole table.
TAIL_ROWS = _MAX_FOOTER_ROWS + _WINDOW_ROWS


def without_footer(
    raw: RawTable, offset: int = 0, reread: Callable[[], Iterable[pa.RecordBatch]] | None = None
) -> RawTable:
    """Leave out the totals and footnotes under a table, with a note.

    For the last batch of a stream, `offset` rows have gone before, and `reread()` starts the stream again.
    """
    table, end, label = _Tail(raw, offset, reread), raw.rows, None
    for row in range(raw.rows - 1, max(raw.rows - _MAX_FOOTER_ROWS, 1), -1):
        cells = ((name, text) for name, column in raw.columns.items() if (text := _text(column[row])))
        if (first := next(cells, None)) is None:
            continue
        name, word = first
        if _TOTAL.fullmatch(word.rstrip(": ")):
            is_labelled = all(parse_measure(text) or word == text for _, text in cells)
        else:
            is_labelled = word.count(" ") > 2 and len(raw.columns) > 2 and next(cells, None) is None
        if table.occurs_above(word, name, row) if is_labelled else not table.holds_sums(row):
            break
        end, label = row, word[:40]
    if label is None:
        return raw
    [place] = raw.places([offset + end])
    note = f"Skipped `{label}` on {place} and anything below it, as totals or footnotes."
    columns = {name: column.slice(0, end) for name, column in raw.columns.items()}
    return replace(raw, columns=columns, rows=end, notes=(*raw.notes, note))


@dataclass(frozen=True)
class _Tail:
    """A table's last rows, with a way to all those above. Each `row` counts from the start of `raw`."""

    raw: RawTable
    offset: int
    reread: Callable[[], Iterable[pa.RecordBatch]] | None

    def occurs_above(self, word: str, name: str, row: int) -> bool:
        return any(word in tidy_texts(chunk.unique()) for [chunk] in self._chunks_above([name], row))

    def holds_sums(self, row: int) -> bool:
        """Whether the row's numbers, two or more, add up those above them, whatever the row is called."""
        if row < _MIN_SUMMED_ROWS:
            return False
        start, totals, n_outliers = max(row - _WINDOW_ROWS, 0), {}, 0
        for name, column in self.raw.columns.items():
            if not (text := _text(column[row])):
                continue
            window = column[start:row]
            if text != "0" and text in tidy_texts(window[:_LOOKUP_ROWS]):
                return False
            if parse_measure(text):
                totals[name] = total = self._numbers(column[row : row + 1])[0]
                numbers = self._numbers(window)
                n_outliers += not (numbers <= total).any() or not (numbers >= total).any()
                if self.offset + row <= _WINDOW_ROWS:
                    if not _is_close(_sum(numbers), total):
                        return False
                elif total and len(totals) - n_outliers > n_outliers + 2:
                    return False  # The sums of many rows seldom lie among the rows' own values.
        if np.count_nonzero(list(totals.values())) < 2:
            return False
        if self.offset + row <= _WINDOW_ROWS:
            return True
        sums = np.zeros(len(totals))
        for chunks in self._chunks_above(list(totals), row) if n_outliers else ():
            sums += [_sum(self._numbers(chunk)) for chunk in chunks]
        return all(map(_is_close, sums, totals.values()))

    def _chunks_above(self, names: list[str], row: int) -> Iterator[list[pa.Array | pa.ChunkedArray]]:
        """These columns' cells above a row, a batch at a time."""
        yield [self.raw.columns[name][:row] for name in names]
        remaining = self.offset
        for batch in self.reread() if self.reread and remaining else ():
            yield [batch[name][:remaining] for name in names]
            if (remaining := remaining - len(batch)) <= 0:
                return

    def _numbers(self, cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """The cells as floats, with NaN for words and gaps."""
        if self.raw.style.mark == "." or not is_text(cells):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return to_float64(cells)
        texts = tidy_texts(cells)
        numbers = {text: self._number(text) for text in set(texts)}
        return np.array([numbers[text] for text in texts], np.float64)

    def _number(self, text: str) -> float:
        if (measure := parse_measure(text)) is None:
            return np.nan
        readings = (measure.comma, measure.point) if self.raw.style.mark == "," else measure[:2]
        return next((number for number in readings if number is not None), np.nan)


def _sum(numbers: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.nansum(numbers))


def _is_close(computed: float, written: float) -> bool:
    return abs(float(computed) - written) <= _SUM_TOLERANCE * abs(written) < np.inf


def _text(cell: pa.Scalar) -> str:
    value = cell.as_py()
    return "" if value is None else tidy(text_of(value))
