"""The order of categories: a natural sort, and bands of numbers such as `<20`, `20-39` and `60+`."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from kimbal_dsl.parsing.codes import find_number_like_code
from kimbal_dsl.parsing.spelling import parse_measure, parse_plain_number

_RANGE = re.compile(r"(.*?\d.*?) ?(?:[-–—]|\bto\b|\.\.) ?<? ?(\D{0,4}\d.*)")
_INTERVAL = re.compile(r"[(\[](\S+?), ?(\S+?)[)\]]")  # As `pandas.cut` and R's `cut` write.
_BELOW = re.compile(r"(?:<=?|≤|under|below|less than|up to) ?(.+)|(.+?) (?:or|and) (?:less|under|below)")
_ABOVE = re.compile(
    r"(?:>=?|≥|over|above|more than) ?(.+)|(.+?) ?(?:\+\D*|(?:or|and) (?:more|over|above|older))"
)
_THOUSANDS = re.compile(r"(?<=\d) ?k\b")
# Two categories have only one cut, so an order adds nothing.
_MIN_BANDS = 3


def natural_sort(texts: Sequence[str]) -> list[str]:
    """Natural sort: numbers by value, bands by their limits, and other text so that `A2` precedes `A10`."""
    if all(parse_plain_number(text) is not None for text in texts) and not find_number_like_code(texts):
        return sorted(texts, key=float)

    def key(text: str) -> list[str | tuple[int, str]]:
        parts = re.split(r"0*([0-9]+)", text.casefold())
        return [(len(part), part) if position % 2 else part for position, part in enumerate(parts)]

    return sort_bands(texts) or sorted(texts, key=key)


def sort_bands(texts: Sequence[str]) -> list[str] | None:
    """The texts from least to greatest, if they are bands that do not overlap. Some may be single numbers."""
    limits = {}
    for text in texts:
        if (band := _band_limits(text.lower())) is None:
            return None
        limits[text] = band
    bands = sorted(limits.values())
    if len(bands) < _MIN_BANDS or all(low == high for low, high in bands):
        return None
    if any(band == following or band[1] > following[0] for band, following in pairwise(bands)):
        return None
    return sorted(texts, key=limits.__getitem__)


def _band_limits(text: str) -> tuple[float, float] | None:
    text = _THOUSANDS.sub("e3", text)
    if found := _INTERVAL.fullmatch(text) or _RANGE.fullmatch(text):
        low, high = _limit(found[1]), _limit(found[2])
        return (low, high) if low < high else None
    if found := _BELOW.fullmatch(text):
        low, high = -math.inf, _limit(found[1] or found[2])
    elif found := _ABOVE.fullmatch(text):
        low, high = _limit(found[1] or found[2]), math.inf
    else:
        low = high = _limit(text)
    return (low, high) if low <= high else None


def _limit(text: str) -> float:
    """A band's limit, or NaN if the text is no number."""
    measure = parse_measure(text.strip())
    value = measure and (measure.comma if measure.point is None else measure.point)
    return math.nan if value is None else value
