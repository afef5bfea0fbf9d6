"""Names and values as SQL that SQLite, DuckDB and PostgreSQL read alike."""

from collections.abc import Iterable, Sequence

from kimbal_dsl.core.errors import KimbalError

# SQLite refuses an expression over 1,000 deep, and `a + b + c` is as deep as it is long.
_CHAIN = 16


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise KimbalError(
            "a name or value holds a NUL character, which SQL cannot", "remove it and run again"
        )
    return mark + text.replace(mark, mark * 2) + mark


def name(text: str) -> str:
    return _quoted(text, '"')


def string(text: str) -> str:
    return _quoted(text, "'")


def number(value: float) -> str:
    """With an exponent, as DuckDB reads `0.1` as a decimal and may round it to another float."""
    text = repr(float(value)).replace("inf", "9e999")
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def chained(parts: Sequence[str], joint: str) -> str:
    """The parts joined by an operator, bracketed so that the expression stays shallow."""
    while len(parts) > _CHAIN:
        parts = [f"({joint.join(parts[at : at + _CHAIN])})" for at in range(0, len(parts), _CHAIN)]
    return joint.join(parts)


def strings(texts: Iterable[str]) -> str:
    return f"({', '.join(map(string, dict.fromkeys(texts)))})"
