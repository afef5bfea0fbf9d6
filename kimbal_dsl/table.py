"""A table encoded into arrays: what every method works on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, get_args

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.expressions.operators import Type
from kimbal_dsl.expressions.program import Program, compile_steps
from kimbal_dsl.expressions.tree import MAX_STEPS, Derivation, dependencies
from kimbal_dsl.expressions.vocabulary import InputType, Vocabulary
from kimbal_dsl.parsing.dates import ORDERS
from kimbal_dsl.parsing.missing import MISSING_WORDS
from kimbal_dsl.parsing.precision import MAX_DECIMALS
from kimbal_dsl.parsing.spelling import DecimalMark

# A row's provenance, in the first column of `Table.origin`.
ORIGINAL = 0
COPIED = 1
SYNTHETIC = 2
ORIGIN_NAMES = ("original", "copied", "synthetic")
# Stands for the categories that a record does not list, where any text is to be expected.
OTHER_CATEGORY = "(other)"
# The unit of a share that kimbal computes. It is shown as a percentage.
SHARE_UNIT = "0 to 1"


# How the training source held a column's cells.
Storage = Literal["text", "number", "boolean", "timestamp", "duration"]
# Ways of writing a number that a plain cast does not read: `1,200`, `1,5`, `$38`, `(38)` or `38-`,
# `>35` or `90+`, `12%`, `70 kg` and `08:30`; and `other`, such as a typographic minus.
Notation = Literal[
    "thousands", "decimal_comma", "currency", "accounting", "limit", "percent", "unit", "clock", "other"
]
# How dates were written: ISO 8601, other text, a spreadsheet's day numbers, or digits such as 20240331.
DateForm = Literal["iso", "text", "serial", "digits"]


@stored("column format")
@dataclass(frozen=True)
class ColumnFormat:
    """How a column's cells are parsed. It is inferred once, in training, and applied to all later rows.

    - `missing`: the words and numbers that mean no value. An empty cell always does.
    - `decimal`: the decimal mark, where the training cells or `decimal=` showed one.
    - `notations`: those that the training cells used, each with an example.
    - `stray_words`: some of the other words that stood among numbers or dates, and were read as missing.
    - `decimals`: the stored precision; see `parsing/precision.py`.
    - `date_order`: that of day, month and year, where the cells or `dates=` showed one.
    - `spellings`: each other spelling in the training cells, with the category that it stands for.
    - `is_flag`: whether the numbers were all 0 or 1, so that words such as `yes` and `false` stand for them.
    - `is_count`: whether they were whole and none was negative, in a column that is no flag.
    """

    storage: Storage = "text"
    missing: tuple[str, ...] = MISSING_WORDS
    decimal: DecimalMark | None = None
    notations: tuple[tuple[Notation, str], ...] = ()
    stray_words: tuple[str, ...] = ()
    decimals: int | None = None
    date_form: DateForm | None = None
    date_order: str | None = None
    spellings: tuple[tuple[str, str], ...] = ()
    is_flag: bool = False
    is_count: bool = False

    def check(self) -> None:
        pairs = (*self.notations, *self.spellings)
        texts = (*self.missing, *self.stray_words, *(text for pair in pairs for text in pair))
        require(all(len(pair) == 2 for pair in pairs), "column format")
        require(all(isinstance(text, str) for text in texts), "column format")
        require(self.storage in get_args(Storage) and self.decimal in (None, ".", ","), "column format")
        require(all(notation in get_args(Notation) for notation, _ in self.notations), "number format")
        require(self.decimals in (None, *range(MAX_DECIMALS + 1)), "precision")
        require(self.date_form in (None, *get_args(DateForm)), "date format")
        require(self.date_order in (None, *ORDERS), "date format")


@stored("column")
@dataclass(frozen=True)
class Column:
    """A numeric column, or a categorical one whose cells are positions in `categories`.

    The numbers of a column that `is_date` are days since 1970. `unit` is what they were written with,
    such as `kg` or `%`, so that new rows in another are not taken for the same. `written` is the
    source's own header, where `name` has tidied it.

    An ordinal column has `order`, its categories from least to greatest, and no `categories`: methods see
    its cells as numbers, the positions in `order`, and so cut along it. An unseen category is missing.
    `format` is None in a column that no source holds, and in files of release 0.1.0: use `Schema.formats`.
    """

    name: str
    categories: tuple[str, ...] | None = None
    is_date: bool = False
    unit: str = ""
    written: str = field(default="", compare=False)
    order: tuple[str, ...] | None = None
    format: ColumnFormat | None = field(default=None, compare=False)

    @property
    def input_type(self) -> InputType:
        """What expressions know of it."""
        if self.order or self.categories is not None:
            names = tuple(name for name in self.order or self.categories or () if name)
            missing = self.format.missing if self.format else MISSING_WORDS
            return InputType(Type.TEXT, names or (OTHER_CATEGORY,), bool(self.order), missing_words=missing)
        kind = Type.DATE if self.is_date else Type.NUMBER
        return InputType(kind, is_flag=bool(self.format and self.format.is_flag))

    def widened(self, vocabulary: Vocabulary) -> Self:
        """The column as expressions read it: with the categories that they quote and training lacked."""
        if self.categories is None:
            return self
        return replace(self, categories=tuple(vocabulary.categories[self.name]))

    def check(self) -> None:
        require(
            all(
                isinstance(text, str)
                for text in (self.name, self.unit, self.written, *(self.categories or ()))
            ),
            "column",
        )
        require(all(isinstance(text, str) for text in self.order or ()), "order of categories")
        require(self.order is None or (self.order and self.categories is None), "order of categories")
        require(self.format is None or isinstance(self.format, ColumnFormat), "column format")


@stored("schema")
@dataclass(frozen=True)
class Schema:
    """The user's names for what the arrays hold. `positive` is a position in `classes`.

    `missing`, `decimal` and `dates` are the source's own, for the target and any column without a format.
    `prevalence` is the positive class's share in the population, where it differs from that in the rows.
    A column that `derivations` names is computed from the source's columns, whose records are `inputs`.
    """

    columns: tuple[Column, ...]
    target: str
    classes: tuple[str, ...]
    positive: int
    missing: tuple[str, ...] | None = None
    decimal: DecimalMark | None = None
    dates: str | None = None
    prevalence: float | None = None
    derivations: tuple[Derivation, ...] = ()
    inputs: tuple[Column, ...] = ()

    @cached_property
    def program(self) -> Program:
        """The derivations, checked. A KimbalError says what is wrong with them."""
        return compile_steps(self.derivations, {column.name: column.input_type for column in self.inputs})

    def derivations_behind(self, names: Iterable[str]) -> tuple[Derivation, ...]:
        """The derivations that these columns need, in order."""
        needed = dependencies(names, self.derivations)
        return tuple(derivation for derivation in self.derivations if derivation.name in needed)

    def select(self, positions: Iterable[int]) -> Self:
        """The schema with only the columns at these positions."""
        return replace(self, columns=tuple(self.columns[j] for j in positions))

    def trimmed(self) -> Self:
        """The schema with only the derivations and inputs that its columns need."""
        if not self.derivations and not self.inputs:
            return self
        derivations = self.derivations_behind(column.name for column in self.columns)
        read = {name for derivation in derivations for name in derivation.expression.column_names()}
        return replace(self, derivations=derivations, inputs=tuple(c for c in self.inputs if c.name in read))

    def source_columns(self, positions: Iterable[int] | None = None) -> list[Column]:
        """The columns that new rows need for those at these positions, or for all."""
        columns = self.columns if positions is None else [self.columns[j] for j in positions]
        needed = dependencies((column.name for column in columns), self.derivations)
        derived = {derivation.name for derivation in self.derivations}
        plain = {column.name: column for column in columns if column.name not in derived}
        return [*plain.values(), *(c for c in self.inputs if c.name in needed and c.name not in plain)]

    @cached_property
    def categorical(self) -> np.ndarray:
        """The mask of the categorical columns."""
        return np.array([column.categories is not None for column in self.columns], dtype=np.bool_)

    @cached_property
    def formats(self) -> tuple[ColumnFormat, ...]:
        """Each column's format."""
        missing = MISSING_WORDS if self.missing is None else self.missing
        default = ColumnFormat(missing=missing, decimal=self.decimal, date_order=self.dates)
        return tuple(column.format or default for column in self.columns)

    @cached_property
    def is_plain(self) -> bool:
        """Whether every column holds bare numbers."""
        return not any(
            column.categories is not None or column.order or column.is_date or column.unit
            for column in self.columns
        )

    @cached_property
    def levels(self) -> np.ndarray:
        """Each column's number of categories; 0 for a numeric column."""
        return np.array([len(column.categories or ()) for column in self.columns], dtype=np.int64)

    def check(self) -> None:
        require(all(isinstance(column, Column) for column in self.columns), "columns")
        require(all(isinstance(text, str) for text in (self.target, *self.classes)), "classes")
        require(isinstance(self.positive, int) and 0 <= self.positive < len(self.classes), "positive class")
        require(all(isinstance(word, str) for word in self.missing or ()), "missing words")
        require(self.decimal in (None, ".", ",") and self.dates in (None, *ORDERS), "way of reading")
        require(self.prevalence is None or 0 < self.prevalence < 1, "prevalence")
        require(all(isinstance(column, Column) for column in self.inputs), "columns")
        require(all(isinstance(step, Derivation) for step in self.derivations), "derived columns")
        require(len(self.derivations) <= MAX_STEPS, "number of derived columns")
        try:
            derived = self.program.derived
        except KimbalError as error:
            raise ValueError(f"bad derived column: {error.cause}") from None
        for column in self.columns:
            is_text = column.name in derived and derived[column.name].type is Type.TEXT
            require(not is_text or column.categories or column.order, "derived column")


@stored("table")
@dataclass(frozen=True, eq=False)
class Table:
    """Rows to learn from. Methods never write to these arrays.

    `X` is C-ordered float64 with NaN for a missing cell. At prediction, a category that the schema
    lacks is -1. `y` is int32, a position in `schema.classes`, or -1 for a node without a label; a class
    of the schema may have no rows here. `origin` is int32 with three columns: ORIGINAL, COPIED or
    SYNTHETIC, the data set's row that this one came from, and a synthetic row's second parent. A parent
    that is absent or unknown is -1. `weight` is each row's sample weight, or None if all count alike.
    """

    X: np.ndarray
    y: np.ndarray
    schema: Schema
    origin: np.ndarray
    weight: np.ndarray | None = None

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, schema: Schema, weight: np.ndarray | None = None) -> Self:
        """A table of original rows."""
        origin = np.empty((len(y), 3), np.int32)
        origin[:, 0], origin[:, 1], origin[:, 2] = ORIGINAL, np.arange(len(y), dtype=np.int32), -1
        X, y = np.ascontiguousarray(X, np.float64), np.ascontiguousarray(y, np.int32)
        return cls(X, y, schema, origin, weight)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def class_counts(self) -> np.ndarray:
        """The rows of each class, of shape (classes,). Unlabelled rows are not counted."""
        if len(self.schema.classes) == 2:  # Ten times as fast as `bincount`.
            return np.array([np.count_nonzero(self.y == label) for label in (0, 1)], np.int64)
        return np.bincount(self.y + 1, minlength=len(self.schema.classes) + 1)[1:]

    @cached_property
    def population_weight(self) -> np.ndarray | None:
        """`weight`, rescaled by class to give `schema.prevalence`; None if all rows count alike.

        Risks, cut-offs and metrics use it. Models are fitted with `weight` alone.
        """
        prevalence = self.schema.prevalence
        if prevalence is None:
            return self.weight
        weight = np.ones(len(self)) if self.weight is None else self.weight
        is_positive = self.y == self.schema.positive
        positive, total = weight[is_positive].sum(), weight[self.y >= 0].sum()
        if not 0 < positive < total:
            return weight
        share = positive / total
        return weight * np.where(is_positive, prevalence / share, (1 - prevalence) / (1 - share))

    @property
    def rows_by_class_name(self) -> dict[str, int]:
        return dict(zip(self.schema.classes, self.class_counts.tolist(), strict=True))

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions."""
        X, y, origin = self.X.take(rows, 0), self.y.take(rows), self.origin.take(rows, 0)
        weight = None if self.weight is None else self.weight.take(rows)
        return replace(self, X=X, y=y, origin=origin, weight=weight)

    def check(self) -> None:
        require(isinstance(self.schema, Schema), "schema")
        require_array(self.y, np.int32, (None,), "labels")
        require_array(self.X, np.float64, (len(self), len(self.schema.columns)), "cells")
        require_array(self.origin, np.int32, (len(self), 3), "row origins")
        if self.weight is not None:
            require_array(self.weight, np.float64, (len(self),), "row weights")
        require(((self.y >= -1) & (self.y < len(self.schema.classes))).all(), "labels")
        codes, levels = self.X[:, self.schema.categorical], self.schema.levels[self.schema.categorical]
        require(not ((codes < -1) | (codes >= levels)).any(), "categories")
