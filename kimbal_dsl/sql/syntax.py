"""Pieces of SQL that every dialect reads alike."""

import re
import sys
from collections.abc import Iterable, Sequence

# SQLite refuses an expression over 1,000 deep, and `a + b + c` is as deep as it is long.
_MAX_CHAIN = 16
# Sixteenths below this have at most 13 digits, so they are the same as a decimal and as a double.
_MAX_PLAIN_LITERAL = 10**9


def float_literal(value: float) -> str:
    """With an exponent, as DuckDB reads `0.1` as a decimal and may round it to another float.

    Infinity has no literal, so it becomes the greatest double.
    """
    text = repr(min(max(float(value), -sys.float_info.max), sys.float_info.max))
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def comparison_literal(value: float) -> str:
    """A number to compare a double with: `8` or `2.5` where that is exact, and else as `float_literal`."""
    is_exact = abs(value) < _MAX_PLAIN_LITERAL and float(value * 16).is_integer()
    return repr(float(value)).removesuffix(".0") if is_exact else float_literal(value)


def comment(text: str) -> str:
    """A comment with the user's text, less any mark that could end it or that a client might expand."""
    return f"/* {re.sub(r'[^0-9A-Za-z .,<>=+-]', _letter_or_blank, text)} */"


def _letter_or_blank(found: re.Match[str]) -> str:
    return found[0] if found[0].isalnum() else "_"


def join_balanced(operands: Sequence[str], operator: str) -> str:
    """Join by an associative operator, bracketed into a balanced tree so that it stays shallow."""
    while len(operands) > _MAX_CHAIN:
        starts = range(0, len(operands), _MAX_CHAIN)
        operands = [f"({operator.join(operands[start : start + _MAX_CHAIN])})" for start in starts]
    return operator.join(operands)


def case_of(operand: str, outcomes: Iterable[tuple[Sequence[str], str]], otherwise: str) -> str:
    """A simple CASE of (values, outcome) pairs, which writes `operand` once."""
    lines = "".join(
        "\n      " + " ".join(f"WHEN {value} THEN {outcome}" for value in values)
        for values, outcome in outcomes
    )
    return f"CASE {operand}{lines}\n      ELSE {otherwise} END" if lines else otherwise


def case_when(branches: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    """A searched CASE of (test, outcome) pairs."""
    lines = "".join(f"\n    WHEN {test} THEN {outcome}" for test, outcome in branches)
    return f"CASE{lines}\n    ELSE {otherwise} END" if lines else otherwise
