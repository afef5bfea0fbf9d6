"""When two pieces of text are the same name, and which number a cell spells."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

DecimalMark = Literal[".", ","]

LARGEST_EXACT = 2**53  # Beyond this, floats merge neighbouring integers.
CLOCK = "h:mm"  # The unit of times of day.
PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_UNSEEN = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_GUARDED = re.compile(r"""="([^"]*)"|'(-?[\d.,]+)""")  # So that a spreadsheet keeps `007` as it is.
_TYPED_SIGNS = str.maketrans("−–－＋．，％’\u00a0\u202f\u2009", "---+.,%'   ")
_MONEY = r"(?:(?:US|[RAC])?\$|[€£¥₫₹₩₽₺₱₦฿đ]|USD|EUR|GBP|CHF|VND|Rs\.?)"
_DRESSED = re.compile(
    rf"(?P<sign>[+-]?) ?(?:{_MONEY} *(?P<inner>-?))?(?P<open>\()?"
    r"(?P<digits>[.,]?\d[\d.,' ]*?(?:[eE][+-]?\d+)?)"
    rf"(?P<late>(?<=[.,]\d\d)-|(?<=[.,]\d)-)? ?(?:(?P<percent>%)|{_MONEY})?(?(open)\))"
)
_NO_MONEY = re.compile(rf"{_MONEY} *-|- *{_MONEY}")  # How accountants write zero.
_MEASURE = re.compile(r"(?:([<>]=?|[≤≥~]) ?)?(.*?\d ?%?)(\+)? ?((?:[^\W\d_]|°)[\w/°^ .:]{0,20}?)?\.?")
_GAP = re.compile(r"n[/.]?a\.?|null|\\N|[-–—.]+|#[a-z/0]+[!?]?", re.IGNORECASE)
_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))? ?([ap]m)?", re.IGNORECASE)
_MAGNITUDES = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}
BOOLEAN_WORDS = {"yes": "1", "true": "1", "y": "1", "no": "0", "false": "0", "n": "0"}


def _digits_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    groups = [rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{3}})+" for gap in (thousands, " ", "'")]
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    return re.compile(rf"(?:(?:\d+|{'|'.join(groups)}{indian})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_WITH_POINT, _WITH_COMMA = _digits_pattern(".", ","), _digits_pattern(",", ".")
_FROM_POINT, _FROM_COMMA = str.maketrans("", "", ", '"), str.maketrans(",", ".", ". '")


def tidy(text: str) -> str:
    """Text in Unicode's composed form, without invisible marks or spaces round it."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text.translate(_UNSEEN))
    text = text.strip()
    guarded = text.startswith(("=", "'")) and _GUARDED.fullmatch(text)
    return (guarded[1] or guarded[2] or "").strip() if guarded else text


def text_of(value: object) -> str:
    """A value as a category's name. `2.0` is `2`, since a gap turns a column of integers into floats."""
    if isinstance(value, float | np.floating):
        return str(value + 0).removesuffix(".0")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def fold_case(text: str) -> str:
    """What tidy texts share if they differ only in letter case, width, spacing or a closing full stop.

    Case is all that tells apart codes such as `a` and `A`, or the genotypes `Aa` and `aa`.
    """
    lower = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if len(text) <= 2:
        return text if lower[:1] == lower[-1:] else lower
    return lower.removesuffix(".")


def spelling_keys(texts: Sequence[str]) -> list[str]:
    """What spellings of one value share. In a column of only yes and no, `Y`, `TRUE` and `1` all mean yes."""
    keys = list(map(fold_case, texts))
    if not all(key.lower() in BOOLEAN_WORDS or key in ("0", "1") for key in keys):
        return keys
    truths = [BOOLEAN_WORDS.get(key.lower(), key) for key in keys]
    in_words = {truth for truth, key in zip(truths, keys, strict=True) if truth != key}
    return truths if len(in_words) == 2 else keys


def is_missing_marker(text: str) -> bool:
    """Among numbers, these can only stand for a missing cell."""
    return bool(_GAP.fullmatch(text))


def parse_plain_number(text: str) -> float | None:
    """A number as a program writes it."""
    return float(text) if PLAIN_NUMBER.fullmatch(text) else None


def number_readings(text: str) -> tuple[float | None, float | None]:
    """A number as people write it: its value with a decimal point, and with a decimal comma."""
    if PLAIN_NUMBER.fullmatch(text):
        if "." not in text:
            return float(text), float(text)
        if text[-4:-3] != ".":
            return float(text), None
    text = text if text.isascii() else text.translate(_TYPED_SIGNS)
    if len(text) > 400 or not (parts := _DRESSED.fullmatch(text[1:-1] if _in_brackets(text) else text)):
        return (0.0, 0.0) if _NO_MONEY.fullmatch(text) else (None, None)
    owed = _in_brackets(text) or parts["open"] or parts["late"] or "-" in (parts["sign"], parts["inner"])
    digits, sign = parts["digits"], -1 if owed else 1
    if parts["percent"] and "e" in digits.lower():
        return None, None
    scale = "e-2" if parts["percent"] else ""
    return (
        sign * float(digits.translate(_FROM_POINT) + scale) if _WITH_POINT.fullmatch(digits) else None,
        sign * float(digits.translate(_FROM_COMMA) + scale) if _WITH_COMMA.fullmatch(digits) else None,
    )


def _in_brackets(text: str) -> bool:
    return text.startswith("(") and text.endswith(")")


class Measure(NamedTuple):
    """`point` and `comma` are as `number_readings` gives them. A limit such as `<5` `is_bound`.

    `multiplier` is what the unit stands for if it is a magnitude: 1,000 in `30k`.
    """

    point: float | None
    comma: float | None
    unit: str = ""
    is_bound: bool = False
    multiplier: float = 1.0


def parse_measure(text: str) -> Measure | None:
    """A number that may have a unit or be a limit, or a time of day in hours."""
    if (readings := number_readings(text)) != (None, None):
        return Measure(*readings, "%" if "%" in text or "％" in text else "")
    if time := _TIME.fullmatch(text):
        hour = int(time[1]) % 12 + 12 * (time[4].lower() == "pm") if time[4] else int(time[1])
        hours = hour + int(time[2]) / 60 + int(time[3] or 0) / 3600
        return Measure(hours, hours, CLOCK)
    parts = len(text) < 50 and _MEASURE.fullmatch(text.translate(_TYPED_SIGNS))
    if not parts or (readings := number_readings(parts[2].strip())) == (None, None):
        return None
    unit = "%" if "%" in parts[2] else (parts[4] or "").lower()
    unit = unit.removesuffix("s") if len(unit) > 2 else unit
    # Without a currency, `5m` may be metres and `300 K` kelvins.
    is_magnitude = unit in _MAGNITUDES and (re.search(_MONEY, text) or re.search(r"\d( ?k|K)", text))
    return Measure(*readings, unit, bool(parts[1] or parts[3]), _MAGNITUDES[unit] if is_magnitude else 1.0)
