"""Users' text made harmless where it is shown."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NEEDS_QUOTES = re.compile('[,"\r\n]')
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def printable(text: str) -> str:
    """Text with no character that a terminal would obey, line breaks and tabs aside."""
    return _CONTROLS.sub("\ufffd", text)


def one_line(text: str) -> str:
    """Printable text that fits one cell of a table."""
    return printable(re.sub(r"[\t\r\n]+", " ", text))


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text instead of running it as a formula."""
    starts_formula = text.lstrip().startswith(("=", "+", "-", "@")) and len(text) > 1
    return f"'{text}" if starts_formula and not _PLAIN_NUMBER.fullmatch(text) else text


def spreadsheet_cell(text: str) -> str:
    """The same, quoted as the `csv` module would quote it."""
    text = spreadsheet_text(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def counted(number: int, noun: str, plural: str = "") -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
