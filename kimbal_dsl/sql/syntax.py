"""Pieces of SQL that every dialect reads alike."""

import sys
from collections.abc import Iterable, Sequence

# SQLite refuses an expression over 1,000 deep, and `a + b + c` is as deep as it is long.
_MAX_CHAIN = 16


def float_literal(value: float) -> str:
    """With an exponent, as DuckDB reads `0.1` as a decimal and may round it to another float.

    Infinity has no literal, so it becomes the greatest double.
    """
    text = repr(min(max(float(value), -sys.float_info.max), sys.float_info.max))
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def join_balanced(operands: Sequence[str], operator: str) -> str:
    """Join by an associative operator, bracketed into a balanced tree so that it stays shallow."""
    while len(operands) > _MAX_CHAIN:
        starts = range(0, len(operands), _MAX_CHAIN)
        operands = [f"({operator.join(operands[start : start + _MAX_CHAIN])})" for start in starts]
    return operator.join(operands)


def case_when(branches: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    """A searched CASE of (test, outcome) pairs."""
    lines = "".join(f"\n    WHEN {test} THEN {outcome}" for test, outcome in branches)
    return f"CASE{lines}\n    ELSE {otherwise} END" if lines else otherwise
