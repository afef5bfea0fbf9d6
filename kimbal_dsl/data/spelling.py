"""When two pieces of text are the same name, and which number a cell spells."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]

PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_UNSEEN = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_TYPED_SIGNS = str.maketrans("−–－＋．，％’\u00a0\u202f\u2009", "---+.,%'   ")
_MONEY = r"(?:R?\$|[€£¥₫₹₩₽đ]|USD|EUR|VND)"
_DRESSED = re.compile(
    rf"(?P<sign>[+-]?)(?:{_MONEY} ?(?P<inner>-?))?(?P<digits>[.,]?\d[\d.,' ]*?(?:[eE][+-]?\d+)?)"
    rf" ?(?:(?P<percent>%)|{_MONEY})?"
)


def _digits_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    groups = [rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{3}})+" for gap in (thousands, " ", "'")]
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    return re.compile(rf"(?:(?:\d+|{'|'.join(groups)}{indian})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_WITH_POINT, _WITH_COMMA = _digits_pattern(".", ","), _digits_pattern(",", ".")
_FROM_POINT, _FROM_COMMA = str.maketrans("", "", ", '"), str.maketrans(",", ".", ". '")


def tidy(text: str) -> str:
    """Text in Unicode's composed form, without invisible marks or spaces round it."""
    if text.isascii():
        return text.strip().strip("\0")
    return unicodedata.normalize("NFC", text.translate(_UNSEEN)).strip()


def folded(text: str) -> str:
    """What tidy texts share if they differ only in letter case, width, spacing or a closing full stop.

    Case is all that tells apart codes such as `a` and `A`, or the genotypes `Aa` and `aa`.
    """
    lower = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if len(text) <= 2:
        return text if lower[:1] == lower[-1:] else lower
    return lower.removesuffix(".")


def number_in(text: str) -> float | None:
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
    owed = text.startswith("(") and text.endswith(")")
    if len(text) > 400 or not (parts := _DRESSED.fullmatch(text[1:-1] if owed else text)):
        return None, None
    digits, sign = parts["digits"], -1 if owed or "-" in (parts["sign"], parts["inner"]) else 1
    if parts["percent"] and "e" in digits.lower():
        return None, None
    scale = "e-2" if parts["percent"] else ""
    return (
        sign * float(digits.translate(_FROM_POINT) + scale) if _WITH_POINT.fullmatch(digits) else None,
        sign * float(digits.translate(_FROM_COMMA) + scale) if _WITH_COMMA.fullmatch(digits) else None,
    )


def decimal_mark(readings: Iterable[tuple[float | None, float | None]]) -> Mark | None:
    """The mark that most of the cells that can be read only one way have."""
    lead = sum((comma is None) - (point is None) for point, comma in readings)
    return None if not lead else "." if lead > 0 else ","
