"""A series of `where` and `derive` steps, checked and ready to run on any rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kimbal_dsl.expressions.checker import TypeChecker, TypedExpression
from kimbal_dsl.expressions.operators import CONDITION, NUMBER, OPERATORS, TEXT, Type
from kimbal_dsl.expressions.terms import CONSTANT, DERIVED, Term, apply, evaluate
from kimbal_dsl.expressions.tree import Derivation, ExpressionError, RowStep, expression_of
from kimbal_dsl.expressions.vocabulary import InputType, Vocabulary

# Rows are evaluated in blocks, which keeps the temporary arrays in the processor's cache.
_BLOCK_ROWS = 1 << 16
# The categories of a derived condition.
_TRUTH_TEXTS = {0: "false", 1: "true"}


@dataclass(frozen=True)
class DerivedValue:
    """A derived column's float64 `term`. `texts` names the codes of text or of a condition.

    `is_exact` is false where engines may differ in the last bit.
    """

    type: Type
    term: Term
    texts: dict[int, str] | None
    is_exact: bool


@dataclass(frozen=True)
class Program:
    """The derived columns in order, and the condition of each `where`."""

    derived: dict[str, DerivedValue]
    filters: tuple[Term, ...]
    vocabulary: Vocabulary

    def run(
        self, read: Callable[[Term], np.ndarray], n_rows: int
    ) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
        """The derived columns and the filters' conditions, each of shape (rows,).

        `read` gives an INPUT or SPELLING leaf's cells, of which an infinite one counts as missing.
        """
        values: dict[str, np.ndarray] = {name: np.empty(n_rows) for name in self.derived}
        truths: list[np.ndarray] = [np.empty(n_rows, np.int8) for _ in self.filters]
        terms = [*(value.term for value in self.derived.values()), *self.filters]

        def read_block(rows: slice, leaf: Term) -> np.ndarray:
            if leaf.operator == DERIVED:
                return values[leaf.name][rows]
            cells = read(leaf)[rows].astype(np.float64, copy=False)
            return np.where(is_infinite, np.nan, cells) if (is_infinite := np.isinf(cells)).any() else cells

        for start in range(0, n_rows, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            for term, result in zip(terms, [*values.values(), *truths], strict=True):
                evaluate(term, partial(read_block, rows), result[rows])
        return values, truths


def compile_steps(steps: Sequence[RowStep], inputs: Mapping[str, InputType]) -> Program:
    """Check the steps, or raise an ExpressionError with the first fault of each."""
    checker, faults, failed = TypeChecker(inputs), list[ExpressionError](), set[str]()
    terms, filters = dict[str, Term](), list[Term]()
    for step in steps:
        expression = expression_of(step)
        try:
            if not failed.isdisjoint(expression.column_names()):
                continue
            value = checker.check(expression)
            if isinstance(step, Derivation):
                terms[step.name] = _define(step, value, checker)
            else:
                filters.append(checker.as_condition(value))
        except ExpressionError as fault:
            fault.span = fault.span or expression.span
            faults.append(fault)
        finally:
            if isinstance(step, Derivation) and step.name not in terms:
                failed.add(step.name)
    if faults:
        faults[0].others = faults[1:]
        raise faults[0]
    derived: dict[str, DerivedValue] = {}
    for name, term in terms.items():
        value = checker.derived[name]
        texts = checker.vocabulary.texts(value.origins) if value.type is TEXT else None
        is_exact = all(
            derived[part.name].is_exact if part.operator == DERIVED else OPERATORS[part.operator].is_exact
            for part in term.walk()
            if part.operands or part.operator == DERIVED
        )
        derived[name] = DerivedValue(
            value.type, term, _TRUTH_TEXTS if value.type is CONDITION else texts, is_exact
        )
    return Program(derived, tuple(filters), checker.vocabulary)


def _define(step: Derivation, value: TypedExpression, checker: TypeChecker) -> Term:
    """The column's term. Later expressions get a reference to it."""
    if step.name in checker.inputs or step.name in checker.derived:
        raise ExpressionError(f"there is a column `{step.name}` already", "choose another name", step.span)
    if value.type is Type.ANY:
        raise ExpressionError(f"`{step.name}` would be missing in every row", "remove it", value.node.span)
    reference = Term(NUMBER if value.type is CONDITION else value.type, DERIVED, name=step.name)
    if value.type is CONDITION:
        reference = apply("==", CONDITION, reference, Term(NUMBER, CONSTANT, value=1.0))
    checker.derived[step.name] = TypedExpression(value.node, reference, value.origins)
    return checker.as_mixed_text(value) if value.type is TEXT else checker.as_value(value)
