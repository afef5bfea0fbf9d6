"""Dates written as text or as numbers, read as days since 1970."""

import math
import re
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import take_or_nan
from kimbal_dsl.parsing.distinct import Distinct
from kimbal_dsl.parsing.spelling import number_readings

ORDERS = ("ymd", "dmy", "mdy")
SECONDS_PER_DAY = 86_400
# A spreadsheet's day numbers for 1910, 1970 and 2100.
_MIN_SERIAL = 3_653
_EPOCH_SERIAL = 25_569
MAX_SERIAL = 73_051
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_PART = r"(\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_PART}([-/. ]|\. ){_PART}(?:(?:\2|,? ){_PART})?"
    r"(?:(?:,? |T)(\d\d?)(:\d\d[\d:.,]*) ?([ap]m)? ?(?:utc|gmt)?(z|[+-][\d:]{2,5})?)?",
    re.IGNORECASE | re.ASCII,
)
_RUN_TOGETHER = re.compile(r"(\d\d?)([A-Za-z]{3})(\d{4}|\d\d)(?:[: ](\d.*))?")  # As SAS and Stata write.
_SHORT_MONTH = re.compile(r"[A-Z][a-z][a-z]-\d\d")  # As a spreadsheet shows a month.
_WITH_TIME = re.compile(r"\S+ \d\d?:\S+( [AaPp][Mm])?")

# Hardly anyone writes a short year first, except with hyphens.
_MAY_START_WITH_YEAR = re.compile(r"\d\d-\d\d-\d\d\b")
_DIGIT_DATES = (re.compile(r"((?:19|20)..)(0.|1[012])(..)"), re.compile(r"(..)(..)((?:19|20)..)"))


class DateReadings:
    """Each distinct value's day under each of ORDERS: `days` has shape (3, values), with NaN for no date.

    Numbers are read as a spreadsheet's day numbers, or as digits such as 20240331.
    """

    def __init__(self, distinct: Distinct, is_missing: np.ndarray) -> None:
        self.distinct = distinct
        self.days = _days_and_times(distinct)
        unread = np.flatnonzero(np.isnan(self.days).all(axis=0) & ~is_missing)
        texts = distinct.texts_at(unread)
        self.days[:, unread] = _stack([_number_days(text) or days_by_order(text) for text in texts])
        self.days[:, is_missing] = np.nan
        self.is_date = ~np.isnan(self.days).all(axis=0)
        self.is_missing = is_missing.copy()
        self.is_missing[unread] = [text.startswith("0000-00") for text in texts]  # MySQL's zero date.

    @cached_property
    def is_ambiguous(self) -> np.ndarray:
        """The mask of the values whose day depends on the order."""
        ymd, dmy, mdy = self.days
        ambiguous = np.abs(dmy - mdy) > 0
        others = np.flatnonzero((np.abs(ymd - np.fmin(dmy, mdy)) > 0) & ~ambiguous)
        ambiguous[others] = [bool(_MAY_START_WITH_YEAR.match(t)) for t in self.distinct.texts_at(others)]
        return ambiguous

    def fitting_orders(self) -> list[str]:
        """The orders in which every date can be read, without `ymd` where it is far-fetched."""
        fits = ~np.isnan(self.days[:, self.is_date]).any(axis=1)
        orders = [order for order, fit in zip(ORDERS, fits, strict=True) if fit]
        if fits[0] and orders[1:] and not any(map(_MAY_START_WITH_YEAR.match, self.distinct.sample)):
            return orders if self._agree(orders) else orders[1:]
        return orders

    def infer_order(self, preferred: str | None) -> str | None:
        """`preferred` if it fits, else the order that the values show, if they show one."""
        if preferred and not np.isnan(self.values(preferred)[self.is_date]).any():
            return preferred
        orders = self.fitting_orders()
        is_settled = len(orders) == 1 or (orders and self._agree(orders) and self.is_ambiguous.any())
        return orders[0] if is_settled else None

    def values(self, order: str | None) -> np.ndarray:
        """Each value's day in this order or, without one, in the likeliest that fits that value."""
        if order:
            return self.days[ORDERS.index(order)]
        ymd, dmy, mdy = self.days
        return np.where(np.isnan(dmy), np.where(np.isnan(mdy), ymd, mdy), dmy)

    def _agree(self, orders: list[str]) -> bool:
        first, *others = map(self.values, orders)
        return all(np.array_equal(first, other, equal_nan=True) for other in others)


def is_date(text: str) -> bool:
    """Whether the text is a date in some order. A bare number is not."""
    return not all(map(math.isnan, days_by_order(text)))


def _stack(days: list[tuple[float, ...]]) -> np.ndarray:
    return np.array(days, np.float64).reshape(-1, len(ORDERS)).T


def _number_days(text: str) -> tuple[float, ...] | None:
    """As `days_by_order`, for a text that is a number; None for any other."""
    point, comma = number_readings(text)
    if (number := comma if point is None else point) is None:
        return None
    if _MIN_SERIAL < number < MAX_SERIAL:
        return (number - _EPOCH_SERIAL,) * len(ORDERS)
    digits = f"{number:08.0f}" if number >= 1e6 and number.is_integer() else ""
    found = next(filter(None, (pattern.fullmatch(digits) for pattern in _DIGIT_DATES)), None)
    return days_by_order("/".join(found.groups()) if found else "")


def _days_and_times(distinct: Distinct) -> np.ndarray:
    """Many timestamps have few days and few times of day, so those are parsed apart. NaN for the rest."""
    from pyarrow import compute

    if not distinct.is_large_text or not any(map(_WITH_TIME.fullmatch, distinct.sample)):
        return np.full((len(ORDERS), len(distinct.values)), np.nan)
    halves = compute.extract_regex(distinct.values, r"^(?P<day>\S+) (?P<time>\d\d?:.+)$").flatten()
    day, time = (Distinct.of(pa.chunked_array([half])) for half in halves)
    fractions = np.array([days_by_order(f"1970-01-01 {text}")[0] for text in time.texts])
    seconds = np.round(take_or_nan(fractions, time.codes) * SECONDS_PER_DAY, 6)
    days = np.array([take_or_nan(row, day.codes) for row in _stack(list(map(days_by_order, day.texts)))])
    return (days * SECONDS_PER_DAY + seconds) / SECONDS_PER_DAY


def date_text(days: float) -> str:
    """A threshold on days since 1970, to the second below, and without the time at midnight."""
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * SECONDS_PER_DAY, 3) // 1)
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


def days_by_order(text: str) -> tuple[float, ...]:
    """The text's day under each of ORDERS, or NaN."""
    if not (found := _parts(text)):
        return (math.nan,) * len(ORDERS)
    dates = [_iso_date(found, order) for order in ORDERS]
    days = {date: _days(date, found) if date else math.nan for date in set(dates)}
    return tuple(map(days.__getitem__, dates))


def _days(date: str, found: re.Match[str]) -> float:
    hour, rest, half, zone = found.group(5, 6, 7, 8)
    if half:
        hour = int(hour) % 12 + 12 * (half.lower() == "pm")
    try:
        return iso_days(f"{date}T{hour or 0:0>2}{rest or ''}{(zone or '').upper()}")
    except ValueError:
        return math.nan


def iso_days(text: str) -> float:
    """The days since 1970 of ISO 8601 text, in UTC unless it has an offset; else a ValueError."""
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_DAY


def _iso_date(found: re.Match[str], order: str) -> str | None:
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
