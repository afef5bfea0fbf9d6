"""The SQL expression builder. Models combine its expressions, and never write SQL text themselves."""

from collections import Counter
from collections.abc import Sequence
from typing import NewType

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.rules.conditions import MISSING
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql.cells import TABLE_ALIAS, SqlCell
from kimbal_dsl.sql.syntax import float_literal, identifier, join_balanced, string_literal
from kimbal_dsl.table import Schema

# Opaque outside this package: pass one back to the builder, and do nothing else with it.
SqlExpression = NewType("SqlExpression", str)

_MAX_RULES = 100_000
# DuckDB adds in the type of the literals, so points that could overflow 32 bits are cast.
_MAX_INT32_POINTS = 2**30
# PostgreSQL raises an error where EXP leaves the range of a double, a little past this.
_MAX_EXPONENT = 700


class SqlBuilder:
    """Builds one SELECT over a table with the columns of the training data.

    `schema` describes the columns after the transforms so far; `column` arguments are positions in it.
    `log_odds_shift` is what the pipeline adds to the model's log odds of the positive class, or None if
    it changes probabilities in some other way.
    """

    def __init__(
        self, schema: Schema, log_odds_shift: float | None = 0.0, dialect: str | None = None
    ) -> None:
        names = Counter(column.name.lower() for column in schema.columns)
        if repeated := next((name for name, count in names.items() if count > 1), None):
            raise KimbalError(
                f"SQL ignores case, and two columns are named `{repeated}`", "rename one and run again"
            )
        self.schema = schema
        self._dialect = dialect
        self._log_odds_shift = log_odds_shift
        self._cells = [SqlCell(column, missing_words(schema.missing)) for column in schema.columns]
        self._taken_names = {name.casefold() for name in (schema.target, *(c.name for c in schema.columns))}
        self._inner_columns: list[str] = []
        self._outer_columns: list[str] = []

    def keep_columns(self, columns: Sequence[int], schema: Schema) -> None:
        """For a transform: later steps see only these columns, which `schema` describes."""
        self._cells = [self._cells[column] for column in columns]
        self.schema = schema

    # Values

    def label(self, label: int) -> SqlExpression:
        """The name of the class at this position."""
        return SqlExpression(string_literal(self.schema.classes[label]))

    def number(self, value: float) -> SqlExpression:
        """A literal: an integer stays one, and a float keeps every bit."""
        return SqlExpression(str(value) if isinstance(value, int | np.integer) else float_literal(value))

    def cell(self, column: int, fill: float) -> SqlExpression:
        """A numeric column's value, or `fill` where it is missing."""
        cell = self._cells[column]
        return SqlExpression(
            f"CASE WHEN {cell.is_present()} THEN {cell.numeric_value()} ELSE {float_literal(fill)} END"
        )

    # Tests

    def condition(self, column: int, operator: int, value: float = 0.0, upper: float = 0.0) -> SqlExpression:
        """One test with the meaning that it has in `Conditions`."""
        return SqlExpression(self._cells[column].condition(operator, value, upper))

    def is_missing(self, column: int) -> SqlExpression:
        return self.condition(column, MISSING)

    def is_present(self, column: int) -> SqlExpression:
        return SqlExpression(self._cells[column].is_present())

    def at_least(self, left: SqlExpression, right: SqlExpression) -> SqlExpression:
        return SqlExpression(f"{left} >= {right}")

    def all_of(self, tests: Sequence[SqlExpression]) -> SqlExpression:
        return SqlExpression(join_balanced(tests, "\n      AND ") or "1 = 1")

    def any_of(self, tests: Sequence[SqlExpression]) -> SqlExpression:
        return SqlExpression(f"({join_balanced([f'({test})' for test in tests], ' OR ') or '1 = 0'})")

    def rule_tests(self, rules: RuleTable) -> list[SqlExpression]:
        """For each rule, the test that a row matches it."""
        if len(rules) > _MAX_RULES:
            raise KimbalError(
                f"the model has {len(rules):,} rules, and SQL is written for up to {_MAX_RULES:,}",
                "add `prune coverage`, raise `minsup`, or use `mine boost`",
            )
        c = rules.conditions
        tests = {
            item: self.condition(c.column[item], c.operator[item], c.value[item], c.upper[item])
            for item in np.unique(rules.items).tolist()
        }
        return [self.all_of([tests[item] for item in rules.items_of(i).tolist()]) for i in range(len(rules))]

    # Arithmetic

    def add(self, terms: Sequence[SqlExpression]) -> SqlExpression:
        return SqlExpression(join_balanced(terms, "\n    + ") or "0")

    def scale(self, value: SqlExpression, factor: float, center: float = 0.0) -> SqlExpression:
        """`factor * (value - center)`."""
        centered = f"{value} + {float_literal(-center)}" if center else value
        return SqlExpression(f"{float_literal(factor)} * ({centered})")

    def sum_where(self, tests: Sequence[SqlExpression], weights: np.ndarray) -> SqlExpression:
        """The sum of the weights whose tests hold. It is exact if they are integers."""
        needs_cast = weights.dtype.kind == "i" and abs(weights).sum() >= _MAX_INT32_POINTS
        terms = []
        for i in np.flatnonzero(weights).tolist():
            weight = f"CAST({weights[i]} AS BIGINT)" if needs_cast else self.number(weights[i])
            terms.append(SqlExpression(f"CASE WHEN {tests[i]} THEN {weight} ELSE 0 END"))
        return self.add(terms)

    # Choices

    def case(
        self, branches: Sequence[tuple[SqlExpression, SqlExpression]], otherwise: SqlExpression
    ) -> SqlExpression:
        """The outcome of the first (test, outcome) pair whose test holds."""
        lines = "".join(f"\n    WHEN {test} THEN {outcome}" for test, outcome in branches)
        return SqlExpression(f"CASE{lines}\n    ELSE {otherwise} END") if branches else otherwise

    def argmax(self, scores: Sequence[SqlExpression], outcomes: Sequence[SqlExpression]) -> SqlExpression:
        """The outcome with the greatest score, the first on a tie. Each score is computed once."""
        columns = ",\n    ".join(f"{score} AS s{i}" for i, score in enumerate(scores))
        # A score that no later one beats, where each earlier one was beaten, is the first of the greatest.
        branches = []
        for i, outcome in enumerate(outcomes[:-1]):
            unbeaten = [f"s.s{i} >= s.s{later}" for later in range(i + 1, len(outcomes))]
            branches.append((SqlExpression(join_balanced(unbeaten, " AND ")), outcome))
        return SqlExpression(
            f"(SELECT {self.case(branches, outcomes[-1])}\n  FROM (SELECT\n    {columns}) AS s)"
        )

    # The statement

    def add_column(self, name: str, value: SqlExpression) -> SqlExpression:
        """Add an output column, and return a reference to it for the risk and the prediction to use.

        `name` is a lower-case word that SQL does not reserve. `value` cannot refer to another added column.
        """
        name = self._unused_name(name)
        self._inner_columns.append(f"{value} AS {name}")
        return SqlExpression(name)

    def add_risk(
        self, score: SqlExpression, slope: float, intercept: float, *, bounded: bool = False
    ) -> None:
        """Add `risk`, where the model's log odds of the positive class are `intercept + slope * score`.

        It is left out where it would differ from the pipeline's probability. Unless the log odds are
        known to be `bounded`, the extremes are guarded against overflow.
        """
        if self._log_odds_shift is None:
            return
        exponent = f"{float_literal(-intercept - self._log_odds_shift)} - {float_literal(slope)} * {score}"
        risk = f"1 / (1 + EXP({exponent}))"
        if not bounded:
            risk = (
                f"CASE WHEN {exponent} > {_MAX_EXPONENT} THEN 0 WHEN {exponent} < -{_MAX_EXPONENT} THEN 1"
                f"\n    ELSE {risk} END"
            )
        self._outer_columns.append(f"{risk} AS {self._unused_name('risk')}")

    def statement(self, prediction: SqlExpression, table: str) -> str:
        """The SELECT of every column of `table`, then the added columns, then `prediction`."""
        source = f"{'.'.join(map(identifier, table.split('.')))} AS {TABLE_ALIAS}"
        if self._inner_columns:
            inner = ",\n    ".join(self._inner_columns)
            source = f"(SELECT {TABLE_ALIAS}.*,\n    {inner}\n  FROM {source}) AS {TABLE_ALIAS}"
        outer = ",\n  ".join([*self._outer_columns, f"{prediction} AS {self._unused_name('prediction')}"])
        return f"SELECT {TABLE_ALIAS}.*,\n  {outer}\nFROM {source};\n"

    def _unused_name(self, name: str) -> str:
        while name in self._taken_names:
            name = f"kimbal_{name}"
        return name
