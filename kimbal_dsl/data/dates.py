"""Dates written as text, read as days since 1970."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

SECONDS_A_DAY = 86_400
ORDERS = ("ymd", "dmy", "mdy")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: at for at, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_PART = r"(\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_PART}([-/. ]|\. ){_PART}(?:(?:\2|,? ){_PART})?"
    r"(?:(?:,? |T)(\d\d?)(:\d\d[\d:.,]*) ?([ap]m)? ?(?:utc|gmt)?(z|[+-][\d:]{2,5})?)?",
    re.IGNORECASE | re.ASCII,
)


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text)) and any(_days(text, order) is not None for order in ORDERS)


def date_readings(texts: Sequence[str], order: str | None = None) -> list[list[float]]:
    """Each different way to read all of these as dates. `order` settles those that have several."""
    readings: dict[str, list[float]] = {}
    for tried in ORDERS:
        days = []
        for text in texts:
            if (day := _days(text, tried)) is None:
                break
            days.append(day)
        if days and len(days) == len(texts):
            readings[tried] = days
    if order in readings:
        return [readings[order]]
    if len(readings) > 1 and not any(re.match(r"\d\d-\d\d-\d\d\b|\d{4}", text) for text in texts):
        readings.pop("ymd", None)  # Hardly anyone writes a short year first, except with hyphens.
    return [list(days) for days in dict.fromkeys(map(tuple, readings.values()))]


def date_text(days: float) -> str:
    """A threshold on days since 1970, to the second below, and without the time at midnight."""
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * SECONDS_A_DAY, 3) // 1)
    except (OverflowError, ValueError):
        return f"day {days:g}"
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _days(text: str, order: str) -> float | None:
    if not (found := _DATE.fullmatch(text)) or not (date := _date(found, order)):
        return None
    hour, rest, half, zone = found.group(5, 6, 7, 8)
    if half:
        hour = int(hour) % 12 + 12 * (half.lower() == "pm")
    try:
        moment = datetime.fromisoformat(f"{date}T{hour or 0:0>2}{rest or ''}{(zone or '').upper()}")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_A_DAY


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
