"""Escapes users' text for terminals and spreadsheets, and words counts and durations."""

import re
from datetime import timedelta

_CONTROL_CHARACTERS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def printable(text: str) -> str:
    """Replace the control characters that a terminal would obey, except line breaks and tabs."""
    return text if text.isprintable() else _CONTROL_CHARACTERS.sub("\ufffd", text)


def one_line(text: str) -> str:
    """Printable text with each run of tabs and line breaks replaced by one space."""
    return printable(re.sub(r"[\t\r\n]+", " ", text))


def escape_formula(text: str) -> str:
    """Escape a formula (CSV injection), so that a spreadsheet shows the cell as text."""
    starts_formula = text.lstrip().startswith(("=", "+", "-", "@")) and len(text) > 1
    return f"'{text}" if starts_formula and not _PLAIN_NUMBER.fullmatch(text) else text


def quote_csv_cell(text: str) -> str:
    """A CSV cell with formulas escaped, and quoted as the `csv` module would quote it."""
    text = escape_formula(text)
    needs_quotes = "," in text or '"' in text or "\r" in text or "\n" in text  # Far faster than a pattern.
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def pluralize(number: int, noun: str, plural: str = "") -> str:
    """Pluralize a count: `1 row`, `1,200 rows`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def character_text(character: str) -> str:
    """A character for a message: in backticks, or by its code point if it cannot be seen."""
    return f"`{character}`" if character.isprintable() else f"the character U+{ord(character):04X}"


def duration_text(seconds: float) -> str:
    """`4.2 s`, or from a minute on `0:01:05`."""
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(min(seconds, 1e9))))
