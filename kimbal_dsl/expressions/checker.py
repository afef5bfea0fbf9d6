"""The type checker: resolves an expression's names, checks its types and lowers it to a `Term`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite, isnan

from kimbal_dsl.core.errors import suggest
from kimbal_dsl.expressions.operators import (
    CONDITION,
    DATE,
    FALSE,
    FUNCTION_SYNONYMS,
    FUNCTIONS,
    NUMBER,
    OPERATORS,
    TEXT,
    TRUE,
    UNKNOWN,
    Type,
)
from kimbal_dsl.expressions.terms import CONSTANT, INPUT, SPELLING, Term, apply
from kimbal_dsl.expressions.tree import COMPARISONS, Expression, ExpressionError, quote_name
from kimbal_dsl.expressions.vocabulary import InputType, Origin, Vocabulary
from kimbal_dsl.parsing.dates import iso_days
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.spelling import parse_plain_number, text_of

# The operators that are the negation of another.
_NEGATIONS = {"!=": "==", "not in": "in", "is not missing": "is missing"}
# A double has no more decimal digits than this.
_MAX_ROUNDED_DECIMALS = 15
_MAX_SHOWN_LENGTH = 40


@dataclass(frozen=True)
class TypedExpression:
    """A checked expression. The term of text is a code of the `Vocabulary`, or else a column's own cells."""

    node: Expression
    term: Term
    origins: frozenset[Origin] = frozenset()

    @property
    def type(self) -> Type:
        return self.term.type

    @property
    def column(self) -> str | None:
        """Its name, if it is a source column."""
        return self.term.name if self.term.operator == INPUT else None

    @property
    def is_constant(self) -> bool:
        return self.term.operator == CONSTANT

    @property
    def is_literal(self) -> bool:
        """Whether it is quoted text, or a constant of another type that is not missing."""
        if self.type is TEXT:
            return self.node.kind == "text"
        return (
            self.is_constant
            and not isnan(self.term.value)
            and (self.type, self.term.value) != (CONDITION, UNKNOWN)
        )

    def __str__(self) -> str:
        text = self.node.text if self.node.kind == "column" else str(self.node)
        return f"`{text[:_MAX_SHOWN_LENGTH]}{'…' if text[_MAX_SHOWN_LENGTH:] else ''}`"


def call_fault(node: Expression) -> ExpressionError | None:
    """The error for an unknown function or a wrong number of operands. It needs no data."""
    if (function := FUNCTIONS.get(node.text)) is None:
        synonym = FUNCTION_SYNONYMS.get(node.text.lower())
        fix = f"write `{FUNCTIONS[synonym].usage}`" if synonym else suggest(node.text, FUNCTIONS)
        return ExpressionError(f"there is no function `{node.text}`", fix, node.span)
    count = len(node.operands)
    if count in map(len, function.signatures) or (function.folds and count > 1):
        return None
    cause = f"`{node.text}` cannot take {count} value{'s' * (count != 1)}"
    advice = "; it sees one row at a time" if function.folds else ""
    return ExpressionError(cause, f"write `{function.usage}`{advice}", node.span)


class TypeChecker:
    """Checks expressions over `inputs`, and over the columns that its user adds to `derived`."""

    def __init__(self, inputs: Mapping[str, InputType]) -> None:
        self.inputs, self.vocabulary = inputs, Vocabulary(inputs)
        self.derived: dict[str, TypedExpression] = {}

    def check(self, node: Expression) -> TypedExpression:
        """The typed form, or an ExpressionError."""
        if node.kind not in ("operator", "function"):
            return self._leaf(node)
        if node.kind == "function" and (fault := call_fault(node)):
            raise fault
        operands = [self.check(operand) for operand in node.operands]
        name = _NEGATIONS.get(node.text, node.text)
        if name == "is missing":
            term = apply(name, CONDITION, self.as_value(operands[0]))
        elif name == "in":
            term = self._membership(node, *operands)
        elif name in COMPARISONS:
            term = self._comparison(node, name, *operands)
        else:
            return self._call(node, name, operands)
        return TypedExpression(node, apply("not", CONDITION, term) if node.text in _NEGATIONS else term)

    def as_condition(self, value: TypedExpression) -> Term:
        """What `where` tests."""
        if (term := self._coerce(value, CONDITION)) is None:
            raise ExpressionError(
                f"`where` needs a condition, and {value} is {value.type.value}",
                'compare it, as in `age >= 21` or `status != "Current"`',
                value.node.span,
            )
        return term

    def as_value(self, value: TypedExpression) -> Term:
        """The term as float64: a condition as 1 or 0, and text as some code."""
        return apply("as number", NUMBER, value.term) if value.type is CONDITION else value.term

    def as_mixed_text(self, value: TypedExpression) -> Term:
        """Text in the codes that every column and quoted text share."""
        if value.column is None:
            return replace(value.term, type=TEXT)
        return apply("+", TEXT, value.term, _number(self.vocabulary.offset(Origin(value.column))))

    def _leaf(self, node: Expression) -> TypedExpression:
        text = node.text
        if node.kind == "number":
            if not isfinite(node.number):
                raise ExpressionError("this number is too large", "write a smaller one", node.span)
            return TypedExpression(node, _number(node.number))
        if node.kind == "text":
            if not text.strip():
                raise ExpressionError(
                    "an empty cell is missing", "write `missing`, or `is missing`", node.span
                )
            origin = Origin(text, is_quoted=True)
            return TypedExpression(
                node, Term(TEXT, CONSTANT, value=self.vocabulary.offset(origin)), frozenset([origin])
            )
        if node.kind == "constant":
            truth = Term(CONDITION, CONSTANT, value=TRUE if text == "true" else FALSE)
            return TypedExpression(node, Term(Type.ANY, CONSTANT) if text == "missing" else truth)
        if text in self.derived:
            return replace(self.derived[text], node=node)
        if text not in self.inputs:
            raise ExpressionError(f"there is no column `{text}`", suggest(text, self.inputs), node.span)
        kind = self.inputs[text].type
        return TypedExpression(
            node, Term(kind, INPUT, name=text), frozenset([Origin(text)] if kind is TEXT else [])
        )

    def _coerce(self, value: TypedExpression, wanted: Type) -> Term | None:
        """The term as this type, where a user would take it for that; else None."""
        if value.type is wanted:
            return value.term
        if value.type is Type.ANY:
            return Term(wanted, CONSTANT, value=UNKNOWN) if wanted is CONDITION else Term(wanted, CONSTANT)
        if wanted is DATE and value.node.kind == "text":
            return Term(DATE, CONSTANT, value=_quoted_date(value.node))
        truth = value.term if value.type is CONDITION else self._flag(value)
        if truth is None or wanted not in (CONDITION, NUMBER):
            return None
        return truth if wanted is CONDITION else apply("as number", NUMBER, truth)

    def _flag(self, value: TypedExpression) -> Term | None:
        """The condition that a column of 0 and 1, or of words such as yes and no, stands for."""
        if value.column is None:
            return None
        kind = self.inputs[value.column]
        if kind.is_flag:
            return apply("not", CONDITION, apply("==", CONDITION, value.term, _number(0)))
        if not 0 < len(kind.categories) <= 2 or max(match_categories(["true", "false"], kind.categories)) < 0:
            return None
        return apply(
            "==", CONDITION, value.term, _number(*self.vocabulary.column_codes(value.column, ["true"]))
        )

    def _match(
        self, node: Expression, name: str, operands: Sequence[TypedExpression]
    ) -> tuple[Type, list[Term]]:
        """Overload resolution: the result's type, and the operands coerced to the best signature."""
        signatures = [types for types in OPERATORS[name].signatures if len(types) == len(operands)]
        signatures.sort(key=lambda types: sum(o.type is not t for o, t in zip(operands, types, strict=True)))
        has_date = any(operand.type is DATE for operand in operands)
        for types in signatures:
            if DATE in types and not has_date and len(signatures) > 1:
                continue
            terms = [self._coerce(operand, wanted) for operand, wanted in zip(operands, types, strict=True)]
            if all(terms):
                return OPERATORS[name].signatures[types], [term for term in terms if term]
        raise self._mismatch(node, name, operands)

    def _mismatch(self, node: Expression, name: str, operands: Sequence[TypedExpression]) -> ExpressionError:
        types = {operand.type for operand in operands}
        signatures = OPERATORS[name].signatures
        fix = "it takes " + ", or ".join(" and ".join(kind.value for kind in kinds) for kinds in signatures)
        if name in ("and", "or", "not"):
            fix = "write each comparison in full, as in `age > 18 and age < 65`"
        elif name in ("if", "coalesce"):
            fix = f"write `{OPERATORS[name].usage}`, with `a` and `b` of one type"
        elif name in COMPARISONS and types == {DATE, NUMBER}:
            fix = 'write a date in quotes, as in "2024-03-31"'
        elif backticks := self._backticks_fix(operands):
            fix = backticks
        elif text := next((o.column for o in operands if o.type is TEXT and o.column), None):
            fix += f"; if `{text}` holds numbers, name it in `numeric=`"
        found = " and ".join(f"{operand} is {operand.type.value}" for operand in operands[-2:])
        if name == "if" and self._coerce(operands[0], CONDITION) is None:
            found, fix = f"{operands[0]} is {operands[0].type.value}", f"write `{OPERATORS[name].usage}`"
        symbol = "-" if node.text == "negative" else node.text
        return ExpressionError(f"`{symbol}` does not apply here: {found}", fix, node.span)

    def _backticks_fix(self, operands: Sequence[TypedExpression]) -> str:
        """For quoted text where a value was wanted. Options take a name in quotes, so users try that."""
        text = next((operand.node.text for operand in operands if operand.node.kind == "text"), None)
        if text is None or any(operand.type is TEXT and operand.column for operand in operands):
            return ""
        return f"quotes make text; for a column of that name, write {quote_name(text)}"

    def _call(self, node: Expression, name: str, operands: Sequence[TypedExpression]) -> TypedExpression:
        if OPERATORS[name].folds and len(operands) > 2:  # By halves, which keeps the tree shallow.
            halves = operands[: len(operands) // 2], operands[len(operands) // 2 :]
            operands = [self._call(node, name, half) if half[1:] else half[0] for half in halves]
        result, terms = self._match(node, name, operands)
        if name == "round":
            terms[1:] = [_number(10.0 ** _decimals(operands[1]) if operands[1:] else 1)]
        if name not in ("if", "coalesce") or result in (NUMBER, DATE):
            return TypedExpression(node, apply(name, result, *terms))
        *condition, first, second = terms
        if result is TEXT:
            codes = map(self.as_mixed_text, operands[-2:])
            return TypedExpression(
                node, apply(name, TEXT, *condition, *codes), operands[-2].origins | operands[-1].origins
            )
        numbers = (apply("as number", NUMBER, term) for term in (first, second))
        return TypedExpression(
            node, apply("==", CONDITION, apply(name, NUMBER, *condition, *numbers), _number(1))
        )

    def _comparison(self, node: Expression, name: str, left: TypedExpression, right: TypedExpression) -> Term:
        operands = [left, right]
        if Type.ANY in (left.type, right.type):
            raise ExpressionError(
                "a comparison with `missing` is never true",
                "write `is missing` or `is not missing`",
                node.span,
            )
        subject, other = (right, left) if left.is_literal and not right.is_literal else (left, right)
        if other.is_literal and name == "==":
            return self._membership(node, subject, other)
        if subject.type is TEXT and other.is_literal:
            position = _number(self._position(node, subject, other))
            return apply(name, CONDITION, *(subject.term if o is subject else position for o in operands))
        if left.type is right.type is TEXT:
            if not (left.column and right.column and name == "=="):
                raise ExpressionError(
                    f"`{node.text}` cannot compare {left} with {right}, which are both text",
                    "compare text with quoted text, or two columns of the data with `==` or `!=`",
                    node.span,
                )
            return apply(name, CONDITION, *(replace(o.term, operator=SPELLING) for o in operands))
        return apply(name, CONDITION, *self._match(node, name, operands)[1])

    def _position(self, node: Expression, subject: TypedExpression, other: TypedExpression) -> int:
        """The place of a quoted category in an ordered column."""
        if not (subject.column and self.inputs[subject.column].is_ordered):
            fix = "list the values with `in [...]`"
            if subject.column:
                fix += f"; or name `{subject.column}` in `ordered=`, or in `numeric=`"
            raise ExpressionError(f"{subject} is text, which has no order", fix, node.span)
        return self._column_codes(subject.column, [other])[0]

    def _column_codes(self, column: str, items: Sequence[TypedExpression]) -> list[int]:
        texts = list(map(_constant_text, items))
        codes = self.vocabulary.column_codes(column, texts)
        if -1 in codes:
            text, span = texts[codes.index(-1)], items[codes.index(-1)].node.span
            fix = suggest(text, self.inputs[column].categories)
            raise ExpressionError(f"`{text}` is not in the order of `{column}`", fix, span)
        self.vocabulary.note_absent(column, texts)
        return codes

    def _membership(self, node: Expression, subject: TypedExpression, *items: TypedExpression) -> Term:
        for item in items:
            if not item.is_literal:
                fix = (
                    "add `or … is missing`"
                    if item.type is Type.ANY
                    else "quote text; compare columns with `==`"
                )
                raise ExpressionError(f"{item} cannot stand in this list", fix, item.node.span)
        if subject.type is not TEXT:
            pairs = [self._match(node, "==", [subject, _unquoted(item, subject)])[1] for item in items]
            return apply("in", CONDITION, pairs[0][0], *(item for _, item in pairs))
        if subject.column:
            return apply(
                "in", CONDITION, subject.term, *map(_number, self._column_codes(subject.column, items))
            )
        texts = list(map(_constant_text, items))
        if not (codes := self.vocabulary.mixed_codes(subject.origins, texts)):
            known = self.vocabulary.texts(subject.origins).values()
            fix = self._backticks_fix([subject]) or suggest(texts[0], known)
            raise ExpressionError(f"{subject} is never `{texts[0]}`", fix, node.span)
        return apply("in", CONDITION, subject.term, *map(_number, codes))


def _number(value: float) -> Term:
    return Term(NUMBER, CONSTANT, value=float(value))


def _constant_text(item: TypedExpression) -> str:
    """The category that a literal names. A number keeps its leading zeros."""
    if item.type is CONDITION:
        return "true" if item.term.value == TRUE else "false"
    return text_of(item.term.value) if item.node.operands else item.node.text


def _unquoted(item: TypedExpression, subject: TypedExpression) -> TypedExpression:
    """`"1"` as 1 beside a number, since a column of codes may have been read as numbers."""
    number = parse_plain_number(item.node.text) if item.node.kind == "text" else None
    is_number = number is not None and isfinite(number) and subject.type is NUMBER
    return TypedExpression(item.node, _number(number or 0)) if is_number else item


def _decimals(value: TypedExpression) -> int:
    if value.type is NUMBER and value.is_constant and value.term.value in range(_MAX_ROUNDED_DECIMALS + 1):
        return int(value.term.value)
    cause = f"the decimals of `round` are a whole number from 0 to {_MAX_ROUNDED_DECIMALS}"
    raise ExpressionError(cause, "write, for example, `round(x, 2)`", value.node.span)


def _quoted_date(node: Expression) -> float:
    try:
        return iso_days(node.text)
    except ValueError:
        fix = 'write the year first, as in "2024-03-31" or "2024-03-31 08:30"'
        raise ExpressionError(f"`{node.text[:_MAX_SHOWN_LENGTH]}` is not a date", fix, node.span) from None
