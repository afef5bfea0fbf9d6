"""Identifiers and literals as SQL that SQLite, DuckDB and PostgreSQL read alike."""

from collections.abc import Iterable, Sequence

from kimbal_dsl.core.errors import KimbalError

# SQLite refuses an expression over 1,000 deep, and `a + b + c` is as deep as it is long.
_MAX_CHAIN = 16


def _quote(text: str, mark: str) -> str:
    if "\0" in text:
        raise KimbalError(
            "a name or value holds a NUL character, which SQL cannot", "remove it and run again"
        )
    return mark + text.replace(mark, mark * 2) + mark


def identifier(name: str) -> str:
    return _quote(name, '"')


def string_literal(text: str) -> str:
    return _quote(text, "'")


def float_literal(value: float) -> str:
    """With an exponent, as DuckDB reads `0.1` as a decimal and may round it to another float."""
    text = repr(float(value)).replace("inf", "9e999")
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def string_list(texts: Iterable[str]) -> str:
    """The right side of IN: the distinct texts, in brackets."""
    return f"({', '.join(map(string_literal, dict.fromkeys(texts)))})"


def join_balanced(operands: Sequence[str], operator: str) -> str:
    """Join by an associative operator, bracketed into a balanced tree so that it stays shallow."""
    while len(operands) > _MAX_CHAIN:
        starts = range(0, len(operands), _MAX_CHAIN)
        operands = [f"({operator.join(operands[start : start + _MAX_CHAIN])})" for start in starts]
    return operator.join(operands)
