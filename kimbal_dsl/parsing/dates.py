"""Dates written as text, read as days since 1970."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import compress, repeat, takewhile
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import floats_of, is_text, looked_up
from kimbal_dsl.parsing.distinct import MANY, Distinct, without

ORDERS = ("ymd", "dmy", "mdy")
_SECONDS_A_DAY = 86_400
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SHEET_DAYS_TO_1970 = 25_569
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: at for at, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_PART = r"(\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_PART}([-/. ]|\. ){_PART}(?:(?:\2|,? ){_PART})?"
    r"(?:(?:,? |T)(\d\d?)(:\d\d[\d:.,]*) ?([ap]m)? ?(?:utc|gmt)?(z|[+-][\d:]{2,5})?)?",
    re.IGNORECASE | re.ASCII,
)
_RUN_TOGETHER = re.compile(r"(\d\d?)([A-Za-z]{3})(\d{4}|\d\d)(?:[: ](\d.*))?")  # As SAS and Stata write.
_SHORT_MONTH = re.compile(r"[A-Z][a-z][a-z]-\d\d")  # As a spreadsheet shows a month.
_WITH_TIME = re.compile(r"\S+ \d\d?:\S+( [AaPp][Mm])?")

Doubt = tuple[str, str] | None  # The cause and the fix.
Ways = dict[str, list[float]]


class Dates(NamedTuple):
    """`order` is the one order of day, month and year that fits, if the others do not."""

    days: np.ndarray
    doubt: Doubt = None
    order: str | None = None


def is_date(text: str) -> bool:
    return bool(_parts(text)) and any(_days(text, order) is not None for order in ORDERS)


def days_of(column: pa.ChunkedArray) -> np.ndarray:
    """Arrow's own dates, times and durations."""
    column = column.cast(pa.timestamp("ms")) if pa.types.is_date(column.type) else column
    return floats_of(column.cast(pa.int64())) / _TICKS_A_SECOND[column.type.unit] / _SECONDS_A_DAY


def written(name: str, cells: Distinct, missing: frozenset[str], order: str | None) -> Dates | None:
    """Each distinct value's day, if all but a few cells are dates."""
    if not any(map(is_date, cells.sample)):
        return None
    if found := _by_day_and_time(name, cells, missing, order):
        return found
    dated = present = np.array([text not in missing and text[:7] != "0000-00" for text in cells.texts])
    if not (ways := readings(texts := list(compress(cells.texts, dated)), order)):
        dated = present & np.array(list(map(is_date, cells.texts)))
        rows = cells.counts[present].sum()
        if not dated.any() or cells.counts[present & ~dated].sum() > max(0.1 * rows, rows > 4):
            return None
        ways = readings(texts := list(compress(cells.texts, dated)), order)
    found, days = _chosen(name, texts, ways), np.full(len(dated), np.nan)
    days[dated] = found.days
    return found._replace(days=days)


def numbered(name: str, cells: np.ndarray, order: str | None) -> Dates | None:
    """A spreadsheet's day numbers from 1910 to 2100, or dates that are written as eight digits."""
    values = np.unique(cells[~np.isnan(cells)])
    if not len(values) or 3_653 < values[0] <= values[-1] < 73_051:
        return Dates(cells - _SHEET_DAYS_TO_1970)
    if values[0] < 1e6 or values[-1] >= 1e8 or (values % 1).any():
        return None
    for pattern in (r"((?:19|20)..)(..)(..)", r"(..)(..)((?:19|20)..)"):
        texts = [re.sub(pattern, r"\1/\2/\3", f"{value:08.0f}") for value in values]
        if ways := readings(texts, order):
            found = _chosen(name, texts, ways)
            return found._replace(days=np.append(found.days, np.nan)[np.searchsorted(values, cells)])
    return None


def _by_day_and_time(name: str, cells: Distinct, missing: frozenset[str], order: str | None) -> Dates | None:
    """Many moments have few days and few times of day, so those are read apart."""
    from pyarrow import compute

    if len(cells.values) <= MANY or not is_text(cells.values):
        return None
    if not all(text in missing or _WITH_TIME.fullmatch(text) for text in cells.sample):
        return None
    halves = compute.split_pattern(without(cells.values, missing), " ", max_splits=1)
    if compute.min(compute.list_value_length(halves)).as_py() != 2:
        return None
    day, time = (Distinct.of(pa.chunked_array([compute.list_element(halves, at)])) for at in (0, 1))
    ways, hours = readings(day.texts, order), [_days(f"1970-01-01 {text}", "ymd") for text in time.texts]
    if not ways or None in hours:
        return None
    found = _chosen(name, day.texts, ways)
    seconds = np.round(looked_up(np.array(hours), time.codes) * _SECONDS_A_DAY, 6)
    return found._replace(days=(looked_up(found.days, day.codes) * _SECONDS_A_DAY + seconds) / _SECONDS_A_DAY)


def _chosen(name: str, texts: list[str], ways: Ways) -> Dates:
    if not ways:
        one, other = (
            next((text for text in texts if _days(text, order) is None), texts[0]) for order in ("mdy", "dmy")
        )
        cause = f"the dates in `{name}` are in several orders, as in `{one}` and `{other}`"
        days = [next(iter(readings([text]).values()))[0] for text in texts]
        return Dates(np.array(days), (cause, "write them all in one form, such as 2024-03-31"))
    (order, days), *others = ways.items()
    if not others:
        return Dates(np.array(days), None, order or None)
    example = next(text for text, one, other in zip(texts, days, others[0][1], strict=True) if one != other)
    cause = f"the dates in `{name}`, such as `{example}`, could have the day or the month first"
    return Dates(
        np.array(days),
        (cause, "say which with `dates=dmy` or `dates=mdy`, or `dates=ymd` if the year is first"),
    )


def readings(texts: Sequence[str], order: str | None = None) -> Ways:
    """Each different way to read all of these as dates, by its order, or by "" if orders agree on it.

    `order` settles those that have several.
    """
    ways: Ways = {}
    for tried in ORDERS:
        days = list(takewhile(lambda day: day is not None, map(_days, texts, repeat(tried))))
        if days and len(days) == len(texts):
            ways[tried] = cast("list[float]", days)
    if order in ways:
        return {order: ways[order]}
    if len(ways) > 1 and not any(re.match(r"\d\d-\d\d-\d\d\b|\d{4}", text) for text in texts):
        ways.pop("ymd", None)  # Hardly anyone writes a short year first, except with hyphens.
    same = [tried for tried, days in ways.items() if list(ways.values()).count(days) > 1]
    return {"" if tried in same else tried: days for tried, days in ways.items()}


def date_text(days: float) -> str:
    """A threshold on days since 1970, to the second below, and without the time at midnight."""
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * _SECONDS_A_DAY, 3) // 1)
    except (OverflowError, ValueError):
        return f"day {days:g}"
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _parts(text: str) -> re.Match[str] | None:
    if joined := _RUN_TOGETHER.fullmatch(text):
        text = " ".join(filter(None, joined.groups()))
    elif month := _SHORT_MONTH.fullmatch(text):
        text = f"1-{month[0]}"
    elif text.endswith("日"):
        text = re.sub("[年月]", "-", text[:-1])
    return _DATE.fullmatch(text)


def _days(text: str, order: str) -> float | None:
    if not (found := _parts(text)) or not (date := _date(found, order)):
        return None
    hour, rest, half, zone = found.group(5, 6, 7, 8)
    if half:
        hour = int(hour) % 12 + 12 * (half.lower() == "pm")
    try:
        moment = datetime.fromisoformat(f"{date}T{hour or 0:0>2}{rest or ''}{(zone or '').upper()}")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / _SECONDS_A_DAY


def _date(found: re.Match[str], order: str) -> str | None:
    """The date in ISO's form. A four-digit year or a month's name fixes its own place."""
    first, gap, second, third = found.group(1, 2, 3, 4)
    named = [part.isalpha() for part in (first, second, third or "")]
    if not any(named) and " " in gap:
        return None
    if third is None:  # A month of a year, as against a decimal number or a range.
        year, month = (first, second) if first.isdigit() and len(first) == 4 else (second, first)
        if year[:2] not in ("19", "20") or len(year) != 4 or gap == "." or len(month) < 2:
            return None
        day = "1"
    else:
        if first.isdigit() and len(first) == 4:
            order = "ymd"
        elif named[0]:
            order = "mdy"
        elif named[1] and order == "mdy":
            order = "dmy"
        year, month, day = ((first, second, third)[order.index(letter)] for letter in "ymd")
    if len(year) == 2 and year.isdigit():
        if gap == "." and len(month) + len(day) < 4:  # More likely a version, such as 1.2.10.
            return None
        year = ("19" if year >= "69" else "20") + year
    return f"{year}-{_MONTH_NUMBERS.get(month.lower(), month):0>2}-{day:0>2}"
