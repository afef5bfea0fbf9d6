"""Runs `where` and `derive` on parsed columns, and gives each derived column a record like any other's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.expressions.operators import CONDITION, DATE, TEXT
from kimbal_dsl.expressions.program import DerivedValue, Program, compile_steps
from kimbal_dsl.expressions.terms import SPELLING, Term
from kimbal_dsl.expressions.tree import Derivation, Expression, RowStep, dependencies, expression_of
from kimbal_dsl.parsing.arrow import take_or_nan, text_array
from kimbal_dsl.parsing.distinct import Distinct
from kimbal_dsl.parsing.spelling import text_of
from kimbal_dsl.schema.apply import parse_column
from kimbal_dsl.schema.fields import Field, UnreadCells
from kimbal_dsl.schema.hints import Hints
from kimbal_dsl.schema.infer import read_field
from kimbal_dsl.table import OTHER_CATEGORY, Column, ColumnFormat, Schema

# A model keeps an input's categories up to this many. More may be names or notes: it keeps those it tests.
_MAX_KEPT_CATEGORIES = 50
# Codes below this are positions in an array.
_MAX_DENSE_CODE = 2**20


@dataclass(frozen=True)
class Preparation:
    """Checked `where` and `derive` steps, and the records of the source's columns that they read."""

    steps: tuple[RowStep, ...] = ()
    inputs: tuple[Column, ...] = ()

    @classmethod
    def of(cls, schema: Schema) -> "Preparation":
        """The derivations that the schema's columns need."""
        return cls(schema.derivations, schema.inputs).needed_for(column.name for column in schema.columns)

    @cached_property
    def program(self) -> Program:
        return compile_steps(self.steps, {column.name: column.input_type for column in self.inputs})

    @property
    def widened_inputs(self) -> list[Column]:
        """The records by which new rows are parsed."""
        return [column.widened(self.program.vocabulary) for column in self.inputs]

    def needed_for(self, names: Iterable[str]) -> "Preparation":
        """The conditions, and the derivations that they and these columns need."""
        conditions = [step for step in self.steps if isinstance(step, Expression)]
        needed = dependencies([*names, *(name for c in conditions for name in c.column_names())], self.steps)
        steps = tuple(step for step in self.steps if isinstance(step, Expression) or step.name in needed)
        read = {name for step in steps for name in expression_of(step).column_names()}
        return Preparation(steps, tuple(column for column in self.inputs if column.name in read))

    def stored_in(self, schema: Schema) -> Schema:
        """The schema, with what it needs to derive its columns from new rows."""
        derivations = tuple(step for step in self.steps if isinstance(step, Derivation))
        schema = replace(schema, derivations=derivations, inputs=self.inputs).trimmed()
        return replace(schema, inputs=tuple(_pruned(column, schema.program) for column in schema.inputs))

    def run(
        self, inputs: Mapping[str, Field], arrays: Mapping[str, pa.ChunkedArray], n_rows: int
    ) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
        """`Program.run` on the inputs' fields. Their raw `arrays` serve to compare two columns of text."""
        text_codes: dict[str, int] = {}

        @cache
        def read(leaf: Term) -> np.ndarray:
            field = inputs[leaf.name]
            field.require_one_reading()
            if leaf.operator == SPELLING:
                distinct = Distinct.of(arrays[leaf.name])
                codes = [text_codes.setdefault(text.lower(), len(text_codes)) for text in distinct.texts]
                return np.where(np.isnan(field.cells), np.nan, take_or_nan(codes, distinct.codes))
            return field.cells

        return self.program.run(read, n_rows)

    def filtering_columns(self, target: str) -> tuple[str, ...]:
        """The columns that the conditions name, but for the target and those it is derived from."""
        outcome = {target, *self.sources_of(target)}
        names = (name for step in self.steps if isinstance(step, Expression) for name in step.column_names())
        return tuple(name for name in dict.fromkeys(names) if name not in outcome)

    def filters(self, schema: Schema) -> Schema | None:
        """A schema with a derived flag for each part of a condition that does not read the outcome."""
        outcome = {schema.target, *self.sources_of(schema.target)}
        parts = (part for step in self.steps if isinstance(step, Expression) for part in _conjuncts(step))
        flags = {
            f"where {part}": part
            for part in parts
            if outcome.isdisjoint(dependencies(part.column_names(), self.steps))
        }
        if not flags:
            return None
        steps = (*self.steps, *(Derivation(name, part) for name, part in flags.items()))
        return Preparation(steps, self.inputs).stored_in(replace(schema, columns=tuple(map(Column, flags))))

    def sources_of(self, name: str) -> set[str]:
        """The columns from which this one is derived, directly or not."""
        return dependencies([name], self.steps) - {name}


def _conjuncts(condition: Expression) -> list[Expression]:
    """The parts that `and` joins."""
    if (condition.kind, condition.text) != ("operator", "and"):
        return [condition]
    return [part for operand in condition.operands for part in _conjuncts(operand)]


def _pruned(column: Column, program: Program) -> Column:
    """An input's record without the many categories that no expression tells apart."""
    vocabulary, categories = program.vocabulary, column.categories or ()
    if len(categories) <= _MAX_KEPT_CATEGORIES or column.name in vocabulary.copied:
        return column
    kept = [categories[code] for code in sorted(vocabulary.tested[column.name]) if code < len(categories)]
    format = column.format and replace(
        column.format, spellings=tuple(pair for pair in column.format.spellings if pair[1] in kept)
    )
    return replace(column, categories=(OTHER_CATEGORY, *kept), format=format)


def infer_derived(name: str, value: DerivedValue, cells: np.ndarray, hints: Hints) -> Field:
    """A derived column of the training rows. Text and conditions are categorical, unless hints differ."""
    is_categorical = hints.kind != "numeric" and (hints.kind is not None or value.texts is not None)
    if value.type is (DATE if is_categorical else TEXT):
        wanted = "categories" if is_categorical else "numbers"
        raise KimbalError(f"`{name}` is {value.type.value}, and cannot be read as {wanted}", "derive it so")
    if not is_categorical:
        format = ColumnFormat("number", missing=(), is_flag=value.type is CONDITION)
        return Field(Column(name, is_date=value.type is DATE, format=format), cells)
    codes, texts = _factorize(value, cells)
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    present = pa.chunked_array([text_array([text for text, n in zip(texts, counts, strict=True) if n])])
    hints = Hints(hints.kind or "categorical", hints.levels)
    return _categorize(read_field(name, present, frozenset({""}), hints).column, codes, texts)


def conform_derived(column: Column, value: DerivedValue, cells: np.ndarray) -> Field:
    """A derived column of new rows, by the record that training gave it."""
    if column.categories is None and not column.order:
        return Field(column, cells)
    return _categorize(column, *_factorize(value, cells))


def category_positions(column: Column, texts: list[str]) -> np.ndarray:
    """Each text's cell in a derived column: its category's position, or -1 (NaN if ordered) for another."""
    format = replace(column.format or ColumnFormat(), missing=())
    return parse_column(replace(column, format=format), pa.chunked_array([text_array(texts)])).cells


def _factorize(value: DerivedValue, cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among some texts, or -1 if it is missing; and those texts."""
    if value.texts is not None and max(value.texts, default=0) < _MAX_DENSE_CODE:
        texts = [value.texts.get(code, OTHER_CATEGORY) for code in range(max(value.texts, default=0) + 1)]
        return np.fmax(cells, -1).astype(np.intp), texts
    is_missing = np.isnan(cells)
    keys = np.unique(cells[~is_missing])
    names = value.texts
    texts = [text_of(key) if names is None else names.get(int(key), OTHER_CATEGORY) for key in keys]
    return np.where(is_missing, -1, np.searchsorted(keys, cells)), texts


def _categorize(column: Column, codes: np.ndarray, texts: list[str]) -> Field:
    positions, unseen = category_positions(column, texts), None
    if (
        not (is_known := np.append(positions >= 0, True)).all()
        and (rows := np.flatnonzero(~is_known[codes])).size
    ):
        unseen = UnreadCells(int(rows[0]), texts[codes[rows[0]]], len(rows))
    return Field(column, take_or_nan(positions, codes), unseen=unseen)
