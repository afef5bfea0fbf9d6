"""A card's names, numbers, dates and options: from tokens to values, and from values to text."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from lark import Token, Tree

from kimbal_dsl.core.errors import suggest
from kimbal_dsl.core.params import format_percent, parse_number
from kimbal_dsl.core.text import printable
from kimbal_dsl.language.cards.syntax import STATEMENTS, CardFault, parts_of
from kimbal_dsl.parsing.dates import date_text, iso_days
from kimbal_dsl.rules.conditions import number_text
from kimbal_dsl.table import Column

# More points than this on one line are a slip. Sums of many stay far inside what a model file may hold.
_MAX_WHOLE = 10**9
_KEYWORDS = {
    *STATEMENTS,
    "missing",
    "not",
    "otherwise",
    "and",
    "to",
    "in",
    "is",
    "as",
    "from",
    "unknown",
    "unseen",
}
_BARE_NAME = re.compile(r"[^\W\d][\w.\-]*|[0-9]+(\.[0-9]+)?")


def text_value(token: Token) -> str:
    """A name or a category."""
    if token.type != "STRING":
        return str(token)
    if token[0] == '"':
        try:
            return str(json.loads(token, strict=False))
        except ValueError:  # A backslash that escapes nothing stands for itself.
            pass
    return token[1:-1]


def number_value(token: Token) -> float:
    """A finite number, a percentage as a share, or a date as days since 1970."""
    if token.type == "DATE":
        try:
            return iso_days(token)
        except ValueError:
            raise CardFault(token, f"there is no date `{token}`", "write year-month-day") from None
    if token.type != "NUMBER":
        fix = "to compare categories, list them from least to greatest in a line `read NAME as order [A, B]`"
        if ends := re.fullmatch(r"([\d.]+)-([\d.]+)", token):
            fix = f"write `{ends[1]} to {ends[2]}`"
        raise CardFault(token, f"`{text_value(token)}` is not a number", fix)
    number = parse_number(token.replace("−", "-"))
    if not math.isfinite(number):
        raise CardFault(token, "this number is too large", "write a smaller one")
    return number


def whole_value(token: Token, fix: str = "write a whole number") -> int:
    number = number_value(token)
    if not number.is_integer() or token.endswith("%"):
        raise CardFault(token, f"`{token}` is not a whole number", fix)
    if abs(number) > _MAX_WHOLE:
        raise CardFault(token, f"`{token}` is past the limit of {_MAX_WHOLE:,}", "write a smaller number")
    return int(number)


def share_value(token: Token) -> float:
    if not 0 <= (share := number_value(token)) <= 1 or not (token.endswith("%") or 0 < share < 1):
        raise CardFault(token, f"`{token}` is not a share", "write one from `0%` to `100%`")
    return share


def option_values(options: Tree[Any] | None, types: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `key=value` pairs, each of the type that `types` has for its key."""
    values: dict[str, Any] = {}
    for option in parts_of(options):
        key, value = parts_of(option)
        if key not in types:
            raise CardFault(key, f"there is no option `{key}` here", suggest(key, types))
        if key in values:
            raise CardFault(key, f"`{key}` is given twice", "keep one")
        for is_text in (False, True):
            try:
                values[str(key)] = msgspec.convert(_plain(value, is_text), types[key])
                break
            except msgspec.ValidationError:
                continue
        else:
            raise CardFault(
                value, f"`{key}` cannot have this value", "write it as `kimbal export --to card` does"
            )
    return values


def _plain(value: Token | Tree[Any], is_text: bool) -> Any:
    """As JSON would hold it. With `is_text`, numbers stay as they were written."""
    if isinstance(value, Tree):
        return [_plain(child, is_text) for child in value.children]
    if value.type == "NUMBER" and not is_text:
        number = number_value(value)
        return int(number) if number.is_integer() and abs(number) <= _MAX_WHOLE else number
    return text_value(value) if is_text or value not in ("true", "false") else value == "true"


def name_literal(text: str) -> str:
    """A name or a category, in quotes unless it reads back bare."""
    if _BARE_NAME.fullmatch(text) and text not in _KEYWORDS:
        return text
    return string_literal(text)


def string_literal(text: str) -> str:
    """With every character that a terminal would obey escaped."""
    return json.dumps(text, ensure_ascii=printable(text) != text)


def number_literal(number: float, column: Column | None = None) -> str:
    """Exactly this number: as its column writes it, if that reads back the same."""
    if column and column.unit == "%":
        return format_percent(number)
    text = date_text(number) if column and column.is_date else ""
    is_exact = re.fullmatch(r"[\d: -]+", text) and number_value(Token("DATE", text)) == number
    return text if is_exact else number_text(number)


def value_literal(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(value_literal, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return name_literal(value) if isinstance(value, str) else number_text(value)


def options_literal(options: Iterable[tuple[str, Any]]) -> str:
    return ", ".join(f"{key}={value_literal(value)}" for key, value in options)
