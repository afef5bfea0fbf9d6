"""Finds the table among the first rows of a file or a sheet: its header, and what stands above it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, filterfalse, pairwise
from operator import itemgetter
from typing import NamedTuple

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.limits import check_shape
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import Row, column_names, no_rows
from kimbal_dsl.parsing.dates import is_date
from kimbal_dsl.parsing.missing import MISSING_WORDS, missing_words
from kimbal_dsl.parsing.spelling import PLAIN_NUMBER, is_missing_marker, number_readings, tidy

RULER = re.compile(r"[-+=:| ]*(---|===)[-+=:| ]*")  # As database clients draw under a header.
# Rows from the top of a file or a sheet that `find_layout` is given.
HEAD_ROWS = 200
# Rows from the top among which the header is looked for.
_MAX_PREAMBLE_ROWS = 50
# Rows from the end of the head that show what each column holds.
_SAMPLE_ROWS = 100
# Columns from each side that are sampled, so that a wide table costs no more.
_SAMPLE_COLUMNS = 60


@dataclass(frozen=True)
class Layout:
    """Where a table stands in its source, and what its columns are called.

    `written` is the header as it stands, empty where there is none. Rows begin at line `start`.
    A row must have `needed` cells. `unnamed` columns are dropped if they turn out to be empty.
    """

    names: list[str]
    written: list[str]
    start: int
    needed: int
    unnamed: frozenset[str]
    notes: tuple[str, ...]

    @cached_property
    def header_words(self) -> frozenset[str]:
        """The header's names, by which to find it again. Numbers would not tell it from a case."""
        names = frozenset(cell.strip().lower() for cell in self.written) - {""}
        return frozenset() if all(map(_is_value, names)) else names


def count_filled(cells: Sequence[str]) -> int:
    """The number of cells that are not blank."""
    return sum(map(bool, map(str.strip, cells)))


def modal_width(widths: Iterable[int]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    counts = Counter(width for width in widths if width > 1)
    return counts.most_common(1)[0] if counts else (1, 0)


def find_layout(
    head: Sequence[Row], options: DataOptions, title: str, streaming: bool, unit: str = "line"
) -> Layout:
    """Infer the header and the first row from a source's first `HEAD_ROWS` rows.

    Rows that are `streaming` are to be predicted. `unit` is what messages call the numbers of `head`'s rows.
    """
    rows = [
        (line, cells) for line, cells in head if line > (options.skip or 0) and any(map(str.strip, cells))
    ]
    rulers = [
        line for line, cells in rows[:_MAX_PREAMBLE_ROWS] if all(map(RULER.fullmatch, filter(None, cells)))
    ]
    rows = [row for row in rows if row[0] not in rulers]
    if not rows:
        raise no_rows(title)
    width = modal_width(len(cells) for _, cells in rows)[0]
    check_shape(title, 0, width)
    body = _BodySample([cells for _, cells in rows if len(cells) == width], options)
    index, is_header = _find_first_row(rows, body, options)
    line, top = rows[index]
    if is_header is None:
        raise KimbalError(
            f"{unit} {line:,} of {title} could be the names of the columns or the first case",
            "say which with `header=true` or `header=false`",
        )
    written, start, notes = (top if is_header else []), line, []
    if is_header:
        start, given = _line_after(line, head), top
        below = [cells for _, cells in rows[index + 1 :]]
        if start in rulers:
            start = _line_after(start, head)
        elif len(below) > 3 and body.holds_units(
            below[0], streaming and not _merge_header_rows(top, below[0])
        ):
            start, given = _line_after(rows[index + 1][0], head), _merge_header_rows(top, below[0]) or top
            if given is top:
                notes.append(f"Skipped {unit} {rows[index + 1][0]:,}, which holds units or a second header.")
            if below[1][0].startswith('{"ImportId"'):  # Qualtrics writes a third.
                start = _line_after(rows[index + 2][0], head)
        elif (
            index
            and rows[index - 1][0] == line - 1
            and (joined := _merge_header_rows(rows[index - 1][1], top))
        ):
            index, given = index - 1, joined
        elif _starts_with_row_names(top, below):
            written = given = ["", *top]
    else:
        given = [""] * len(top)
        if not options.names and options.header is None:
            notes.append(
                "There is no header, so the columns are `column_1` and so on. "
                "`names=` names them, and `header=true` takes the first row."
            )
    if index:
        notes.insert(0, f"Skipped {pluralize(index, unit)} above the table. `skip=` sets how many.")
    needed = _filled_width(given if is_header else top)
    if options.names:
        if not needed <= len(options.names) <= len(given):
            raise KimbalError(
                f"`names=` has {pluralize(len(options.names), 'name')}, but {title} has {needed:,} columns",
                "give one name for each column",
            )
        given = [*options.names, *[""] * (len(given) - len(options.names))]
    names = column_names(given) if any(given) else [f"column_{column + 1}" for column in range(len(given))]
    shown = given if any(given) else top
    unnamed = frozenset(name for name, cell in zip(names, shown, strict=True) if not tidy(cell))
    return Layout(names, written, start, needed, unnamed, tuple(notes))


def _merge_header_rows(upper: list[str], lower: list[str]) -> list[str] | None:
    """The names in a header of two rows with merged cells. None if either row names every column."""
    upper, lower = ([cell.strip() for cell in cells] for cells in (upper, lower))
    if len(upper) != len(lower) or count_filled(upper) < 2:
        return None
    used = [column for column, pair in enumerate(zip(upper, lower, strict=True)) if any(pair)]
    if any(len({cells[column] for column in used} - {""}) == len(used) for cells in (upper, lower)):
        return None
    groups = list(accumulate(upper, _fill_forward))
    group_sizes, name_counts = Counter(groups[column] for column in used), Counter(lower)

    def merge(above: str, group: str, name: str) -> str:
        if not name or (above and group_sizes[above] == 1):
            return above
        return name if name_counts[name] == 1 else f"{group} {name}"

    return list(map(merge, upper, groups, lower))


def _fill_forward(last: str, cell: str) -> str:
    return cell or last


def _line_after(line: int, head: Sequence[Row]) -> int:
    """Where the next row starts, since a header may have line breaks in it."""
    return next((later for later, _ in head if later > line), line + 1)


def _filled_width(cells: Sequence[str]) -> int:
    """How many cells there are up to the last that is filled."""
    return next((len(cells) - n_empty for n_empty, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def _starts_with_row_names(header: list[str], below: list[list[str]]) -> bool:
    """R's `write.table` gives the column of row names no cell in the header."""
    return (
        len(header) > 1
        and all(len(cells) == len(header) + 1 for cells in below)
        and any(cells[-1].strip() for cells in below)
        and len({cells[0] for cells in below}) == len(below) > 1
        and ([cells[0] for cells in below[:2]] == ["1", "2"] or not any(_is_value(row[0]) for row in below))
    )


def _is_value(cell: str) -> bool:
    """Whether it is a number or a date."""
    if PLAIN_NUMBER.fullmatch(cell):
        return True
    return not cell.isalpha() and (number_readings(cell) != (None, None) or is_date(cell))


class _Evidence(NamedTuple):
    """How a row compares with the columns below it.

    In numeric columns it has `numbers` and `n_words` other cells. In categorical ones, `n_known` of its cells
    occur below and `n_new` do not.
    """

    numbers: list[str]
    n_words: int
    n_known: int
    n_new: int


class _BodySample:
    """What the columns hold further down, against which a row near the top is judged."""

    def __init__(self, rows: list[list[str]], options: DataOptions) -> None:
        self._missing = {*missing_words(options.missing), *MISSING_WORDS}
        width, rows = len(rows[0]) if rows else 0, rows[-_SAMPLE_ROWS:]
        edges = range(min(width, _SAMPLE_COLUMNS)), range(max(width - _SAMPLE_COLUMNS, 0), width)
        self.max_filled = max(map(count_filled, rows), default=1)
        self._numeric: list[int] = []
        self._categories: dict[int, Counter[str]] = {}
        self._row_counts = Counter(map(tuple, rows))
        for column in sorted({*edges[0], *edges[1]}):
            cells = map(str.strip, map(itemgetter(column), rows))
            counts = Counter(filterfalse(self._missing.__contains__, cells))
            total = counts.total()
            n_values = accumulate(count for cell, count in counts.items() if _is_value(cell))
            if any(2 * so_far >= total for so_far in n_values):
                self._numeric.append(column)
            elif 2 * (len(counts) - 1) <= total:
                self._categories[column] = counts

    def _compare(self, cells: list[str]) -> _Evidence:
        given = {
            column: cell for column, cell in enumerate(map(str.strip, cells)) if cell not in self._missing
        }
        over_numbers = [given[column] for column in self._numeric if column in given]
        numbers = list(filter(_is_value, over_numbers))
        n_copies = self._row_counts[tuple(cells)]  # The row may itself be in the sample.
        is_known = [
            counts[given[column]] > n_copies for column, counts in self._categories.items() if column in given
        ]
        return _Evidence(numbers, len(over_numbers) - len(numbers), sum(is_known), is_known.count(False))

    def is_header(self, cells: list[str]) -> bool | None:
        """Whether a row names the columns. None if there is no telling."""
        numbers, n_words, n_known, n_new = self._compare(cells)
        if n_words:
            return len(numbers) + n_known <= n_words + n_new or (
                not n_known and len(set(cells)) == len(cells)
            )
        if not numbers:
            return n_known <= n_new
        is_consecutive = len(numbers) > 1 and _are_consecutive(numbers)
        if not n_new:
            return (
                is_consecutive
                and not n_known
                and len(numbers) > 2
                and numbers[0] in ("0", "1")
                and len(numbers) == len(cells)
            )
        if n_known >= n_new or len(set(numbers)) < len(numbers):
            return False
        return True if is_consecutive or n_new > len(numbers) else None

    def holds_units(self, cells: list[str], strict: bool) -> bool:
        """Whether a row has only words over the numbers, and no known category.

        `strict` asks for two different words, since a case to predict may have one for all its numbers.
        """
        numbers, n_words, n_known, _ = self._compare(cells)
        over_numbers = {
            cells[column].strip() for column in self._numeric if column < len(cells)
        } - self._missing
        if strict and sum(not is_missing_marker(cell) for cell in over_numbers) < 2:
            return False
        return n_words > 0 and not numbers and not n_known


def _are_consecutive(numbers: list[str]) -> bool:
    """Whether they could be names such as 0, 1, 2 or 2019, 2020."""
    return all(number.isdecimal() and len(number) < 10 for number in numbers) and all(
        int(after) - int(before) == 1 for before, after in pairwise(numbers)
    )


def _find_first_row(rows: list[Row], body: _BodySample, options: DataOptions) -> tuple[int, bool | None]:
    """Which row the table starts with, and whether that is its header."""
    top = [cells for _, cells in rows[: 1 if options.skip is not None else _MAX_PREAMBLE_ROWS]]
    wanted = {options.target or "", *options.keep, *options.drop, *options.categorical}
    named = {tidy(name).casefold() for name in wanted if name and not _is_value(name)}
    best, best_size, first_case = None, 0, None
    for index, cells in enumerate(top):
        names = {tidy(cell).casefold() for cell in cells} - {""}
        if options.header is not False and not options.names and len(named & names) > 1:
            return index, True
        size = len(names) + (not cells[0].strip() and len(names) > 1)
        remark = cells[0].lstrip().startswith(("#", "sep=")) and len(cells) != body.max_filled
        if remark or (
            count_filled(cells) == 1 and body.max_filled > 1 and (cells[0].strip() or body.max_filled > 2)
        ):
            continue
        verdict = False if options.header is False else body.is_header(cells)
        verdict = True if verdict is None and named & names else verdict
        if verdict and size > best_size:
            best, best_size = index, size
        if verdict and size >= body.max_filled:
            break
        # Export details such as `Rows,306` may look like a case, but are narrower than the table.
        if not verdict and (count_filled(cells) > 2 or count_filled(cells) >= body.max_filled):
            first_case = index, verdict
            break
    if best is not None and (2 * best_size >= body.max_filled or first_case is None):
        return best, True
    index = first_case[0] if first_case else 0
    while (
        index
        and count_filled(top[index - 1]) > 1
        and len(top[index - 1]) == len(top[index])
        and index - 1 != best
    ):
        index -= 1  # Cases with many empty cells.
    if options.header is not None:
        return index, options.header
    verdict = first_case[1] if first_case else body.is_header(top[0])
    return index, False if verdict is None and options.names else verdict
