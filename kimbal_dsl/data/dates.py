"""Dates written as text, read as days since 1970."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

SECONDS_A_DAY = 86_400
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?:[ T](\d\d?)(:\d\d.*))?")
_YEAR_FIRST, _DAY_FIRST, _MONTH_FIRST = (1, 3, 4), (4, 3, 1), (4, 1, 3)


def date_readings(texts: Sequence[str]) -> list[list[float]]:
    """Each different way to read all of these as dates: none, one, or two where day and month can swap."""
    readings: list[list[float]] = []
    for order in (_YEAR_FIRST, _DAY_FIRST, _MONTH_FIRST):
        try:
            days = [_days(text, order) for text in texts]
        except ValueError:
            continue
        if days and days not in readings:
            readings.append(days)
    return readings


def _days(text: str, order: tuple[int, int, int]) -> float:
    if not (parts := _DATE.fullmatch(text)):
        raise ValueError(text)
    year, month, day = parts.group(*order)
    moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{parts[5] or '':0>2}{parts[6] or ''}")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_A_DAY
