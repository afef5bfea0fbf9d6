"""The SQL expression builder. Models combine its expressions, and never write SQL text themselves."""

from collections import Counter
from collections.abc import Sequence
from typing import NewType

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.rules.conditions import EQUAL, MISSING, Conditions
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql.derived import CellFactory
from kimbal_dsl.sql.engines import find_dialect
from kimbal_dsl.sql.statement import SelectStatement
from kimbal_dsl.sql.syntax import case_when, float_literal, join_balanced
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
    `log_odds_map` is the slope and intercept that the pipeline applies to the model's log odds of the
    positive class, or None if it changes probabilities in some other way. `dialect` is a name that
    `--dialect` takes, or None for SQL that SQLite, DuckDB and PostgreSQL all run.
    """

    def __init__(
        self,
        schema: Schema,
        log_odds_map: tuple[float, float] | None = (1.0, 0.0),
        dialect: str | None = None,
    ) -> None:
        names = Counter(column.name.lower() for column in schema.columns)
        if repeated := next((name for name, count in names.items() if count > 1), None):
            raise KimbalError(
                f"SQL ignores case, and two columns are named `{repeated}`", "rename one and run again"
            )
        self.schema = schema
        self._dialect = find_dialect(dialect)
        self._statement = SelectStatement(self._dialect)
        self._log_odds_map = log_odds_map
        self._cell_factory = CellFactory(schema, self._statement)
        self._cells = list(map(self._cell_factory.cell, schema.columns, schema.formats))
        self._taken_names = {
            name.casefold() for name in (schema.target, *(c.name for c in schema.source_columns()))
        }
        self._outputs: dict[str, str] = {}
        # The results of `sum_where` that are integers.
        self._integer_sums: set[str] = set()
        # The branches of each CASE so far, the last with no test, for a dialect that cannot nest them.
        self._flat_cases: dict[str, list[tuple[list[str], str]]] = {}

    def keep_columns(self, columns: Sequence[int], schema: Schema) -> None:
        """For a transform: later steps see only these columns, which `schema` describes."""
        self._cells = [self._cells[column] for column in columns]
        self.schema = schema

    def fill_missing(self, column: int, value: float) -> None:
        """For an imputer: the column's missing cells read as this number or category code."""
        self._cells[column].fill = value

    # Values

    def label(self, label: int) -> SqlExpression:
        """The name of the class at this position."""
        return SqlExpression(self._dialect.string(self.schema.classes[label]))

    def number(self, value: float) -> SqlExpression:
        """A literal: an integer stays one, and a float keeps every bit."""
        return SqlExpression(str(value) if isinstance(value, int | np.integer) else float_literal(value))

    def cell(self, column: int, fill: float) -> SqlExpression:
        """A numeric column's value, or `fill` where it is missing."""
        return SqlExpression(f"COALESCE({self._cells[column].value()}, {float_literal(fill)})")

    # Tests

    def condition(self, column: int, operator: int, value: float = 0.0, upper: float = 0.0) -> SqlExpression:
        """One test with the meaning that it has in `Conditions`."""
        return SqlExpression(self._cells[column].condition(operator, value, upper))

    def item_test(self, conditions: Conditions, item: int) -> SqlExpression:
        """The test of one of `conditions`, which may be a group of categories."""
        column = conditions.column[item]
        if conditions.members and conditions.members[item]:
            return self.any_of([self.condition(column, EQUAL, code) for code in conditions.members[item]])
        return self.condition(
            column, conditions.operator[item], conditions.value[item], conditions.upper[item]
        )

    def is_missing(self, column: int) -> SqlExpression:
        return self.condition(column, MISSING)

    def is_present(self, column: int) -> SqlExpression:
        return SqlExpression(f"{self._cells[column].value()} IS NOT NULL")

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
        tests = {item: self.item_test(rules.conditions, item) for item in np.unique(rules.items).tolist()}
        return [self.all_of([tests[item] for item in rules.items_of(i).tolist()]) for i in range(len(rules))]

    # Arithmetic

    def add(self, terms: Sequence[SqlExpression]) -> SqlExpression:
        return SqlExpression(join_balanced(terms, "\n    + ") or "0")

    def scale(self, value: SqlExpression, factor: float, center: float = 0.0) -> SqlExpression:
        """`factor * (value - center)`."""
        centered = f"{value} + {float_literal(-center)}" if center else value
        return SqlExpression(f"{float_literal(factor)} * ({centered})")

    def divide(self, numerator: SqlExpression, denominator: SqlExpression) -> SqlExpression:
        """For floats, of which the denominator is not 0."""
        return SqlExpression(f"({numerator}) / ({denominator})")

    def log(self, value: SqlExpression, offset: float) -> SqlExpression:
        """The natural logarithm of `value + offset`, which must be above 0."""
        return SqlExpression(f"{self._dialect.natural_log}({value} + {float_literal(offset)})")

    def exp(self, value: SqlExpression) -> SqlExpression:
        """The exponential, held within a range in which a sum of many cannot overflow."""
        most = _MAX_EXPONENT // 2
        bounds = [(f"{value} > {most}", str(most)), (f"{value} < -{most}", str(-most))]
        return SqlExpression(f"EXP({case_when(bounds, value)})")

    def define_numbers(self, name: str, values: Sequence[SqlExpression]) -> list[SqlExpression]:
        """Compute each value once, and return references to them. `name` is a lower-case word."""
        layer = self._statement.next_layer()
        return [
            SqlExpression(self._statement.define(layer, f"class{i}__{name}{layer}", value, is_number=True))
            for i, value in enumerate(values)
        ]

    def sum_where(self, tests: Sequence[SqlExpression], weights: np.ndarray) -> SqlExpression:
        """The sum of the weights whose tests hold. It is exact if they are integers."""
        needs_cast = weights.dtype.kind == "i" and abs(weights).sum() >= _MAX_INT32_POINTS
        terms = []
        for i in np.flatnonzero(weights).tolist():
            weight: str = self.number(weights[i])
            if needs_cast:
                weight = self._dialect.transpile("CAST(arg0 AS BIGINT)", weight)
            terms.append(SqlExpression(f"CASE WHEN {tests[i]} THEN {weight} ELSE 0 END"))
        total = self.add(terms)
        if weights.dtype.kind == "i":
            self._integer_sums.add(total)
        return total

    def sum_of_cases(self, cases: Sequence[tuple[Sequence[tuple[SqlExpression, int]], int]]) -> SqlExpression:
        """The sum of whole points. Each case is (test, points) pairs, of which the first that holds counts,
        and the points where none does."""
        sizes = [max(abs(otherwise), *(abs(points) for _, points in pairs)) for pairs, otherwise in cases]

        def literal(points: int) -> str:
            needs_cast = sum(sizes) >= _MAX_INT32_POINTS
            return self._dialect.transpile("CAST(arg0 AS BIGINT)", str(points)) if needs_cast else str(points)

        terms = [
            SqlExpression(case_when([(test, literal(points)) for test, points in pairs], literal(otherwise)))
            for (pairs, otherwise), size in zip(cases, sizes, strict=True)
            if size
        ]
        total = self.add(terms)
        self._integer_sums.add(total)
        return total

    # Choices

    def case(
        self, branches: Sequence[tuple[SqlExpression, SqlExpression]], otherwise: SqlExpression
    ) -> SqlExpression:
        """The outcome of the first (test, outcome) pair whose test holds."""
        if self._dialect.can_nest_case or not branches:
            return SqlExpression(case_when(branches, otherwise))
        flat = [
            ([*outer, *inner], leaf)
            for outer, outcome in (*(([test], outcome) for test, outcome in branches), ([], otherwise))
            for inner, leaf in self._flat_cases.get(outcome, [([], outcome)])
        ]
        expression = case_when([(" AND ".join(tests), leaf) for tests, leaf in flat[:-1]], flat[-1][1])
        self._flat_cases[expression] = flat
        return SqlExpression(expression)

    def by_sign(
        self, log_odds: SqlExpression, outcomes: Sequence[SqlExpression], favored: int
    ) -> SqlExpression:
        """Of two outcomes, the `favored` one where its `log_odds` are above 0; the first on a tie."""
        zero = self.number(0)
        first_wins = self.at_least(zero, log_odds) if favored else self.at_least(log_odds, zero)
        return self.case([(first_wins, outcomes[0])], outcomes[1])

    def argmax(self, scores: Sequence[SqlExpression], outcomes: Sequence[SqlExpression]) -> SqlExpression:
        """The outcome with the greatest score, the first on a tie. Each score is computed once."""
        totals = self.define_numbers("score", scores)
        # A score that no later one beats, where each earlier one was beaten, is the first of the greatest.
        branches = []
        for i, outcome in enumerate(outcomes[:-1]):
            unbeaten = [f"{totals[i]} >= {later}" for later in totals[i + 1 :]]
            branches.append((SqlExpression(join_balanced(unbeaten, " AND ")), outcome))
        return self.case(branches, outcomes[-1])

    # The statement

    def add_column(self, name: str, value: SqlExpression) -> SqlExpression:
        """Add an output column, and return a reference to it for the risk and the prediction to use.

        `name` is a lower-case word that SQL does not reserve.
        """
        name, statement = self._unused_name(name), self._statement
        if value in self._integer_sums:
            reference = statement.define_integer(f"{name}__sum", value)
        else:
            reference = statement.define(statement.next_layer(), f"{name}__sum", value)
        self._outputs[name] = reference
        return SqlExpression(reference)

    def add_risk(
        self, score: SqlExpression, slope: float, intercept: float, *, bounded: bool = False
    ) -> None:
        """Add `risk`, where the model's log odds of the positive class are `intercept + slope * score`.

        It is left out where it would differ from the pipeline's probability. Unless the log odds are
        known to be `bounded`, the extremes are guarded against overflow.
        """
        if self._log_odds_map is None:
            return
        factor, shift = self._log_odds_map
        slope, intercept = factor * slope, factor * intercept + shift
        exponent = f"{float_literal(-intercept)} - {float_literal(slope)} * {score}"
        risk = f"1 / (1 + EXP({exponent}))"
        if not bounded:
            risk = (
                f"CASE WHEN {exponent} > {_MAX_EXPONENT} THEN 0 WHEN {exponent} < -{_MAX_EXPONENT} THEN 1"
                f"\n    ELSE {risk} END"
            )
        self._outputs[self._unused_name("risk")] = risk

    def add_risk_column(self, risk: SqlExpression) -> None:
        """Add `risk` as the model gives it, unless the pipeline changes it."""
        if self._log_odds_map == (1, 0):
            self._outputs[self._unused_name("risk")] = risk

    def statement(self, prediction: SqlExpression, table: str) -> str:
        """The SELECT of every column of `table`, then the added columns, then `prediction`."""
        self._cell_factory.define_parsed_cells()
        return self._statement.select(self._outputs | {self._unused_name("prediction"): prediction}, table)

    def _unused_name(self, name: str) -> str:
        while name in self._taken_names or name in self._outputs:
            name = f"kimbal_{name}"
        return name
