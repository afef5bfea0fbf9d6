"""The typed form of an expression, which the evaluator and the SQL writer both run.

Text has no form of its own here: the checker has turned it into codes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kimbal_dsl.expressions.operators import CONDITION, OPERATORS, Type

# The leaves of a term. All other operators are keys of OPERATORS.
CONSTANT = "constant"
# A source column's cells: numbers, days, or positions among its categories with -1 for another.
INPUT = "input"
# A source column's text in lower case, which only `==` with another such leaf may take.
SPELLING = "spelling"
# An earlier derived column, with a condition as 1 or 0.
DERIVED = "derived"


@dataclass(frozen=True)
class Term:
    """A node. A leaf has a `name` or a `value`, and a constant condition's is FALSE, UNKNOWN or TRUE."""

    type: Type
    operator: str
    operands: tuple["Term", ...] = ()
    name: str = ""
    value: float = np.nan

    def walk(self) -> Iterator["Term"]:
        stack = [self]
        while stack:
            yield (term := stack.pop())
            stack += term.operands


def evaluate(term: Term, read: Callable[[Term], np.ndarray], out: np.ndarray | None = None) -> Any:
    """An array of shape (rows,), or a scalar for a constant; with `out`, that array, filled in.

    `read` gives the cells of a named leaf.
    """
    if term.operands:
        first, *others = term.operands
        # A chain of arithmetic works in one array, as a new one for each step costs more than the step.
        first_out = out if _is_ufunc(term) and _is_ufunc(first) else None
        operands = evaluate(first, read, first_out), *(evaluate(other, read) for other in others)
        return OPERATORS[term.operator](*operands, out=out)
    dtype = np.int8 if term.type is CONDITION else np.float64
    value = dtype(term.value) if term.operator == CONSTANT else read(term)
    if out is None:
        return value
    out[:] = value
    return out


def _is_ufunc(term: Term) -> bool:
    """Whether it can work in place. All such operators give the dtype that they take."""
    return bool(term.operands) and isinstance(OPERATORS[term.operator].compute, np.ufunc)


def apply(operator: str, result: Type, *operands: Term) -> Term:
    """An operator's term, with constants folded: engines give literals types of their own."""
    term = Term(result, operator, operands)
    if any(operand.operator != CONSTANT for operand in operands):
        return term
    return Term(result, CONSTANT, value=float(evaluate(term, _no_cells)))


def _no_cells(leaf: Term) -> np.ndarray:
    raise AssertionError(f"a constant names the column `{leaf.name}`")
