"""Names and values stay text in every dialect, and no other column of the table matters."""

import re
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
import sqlglot
from sqlglot import exp

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.rules.conditions import ABOVE, EQUAL
from kimbal_dsl.sql import DIALECT_NAMES
from kimbal_dsl.sql.builder import SqlBuilder
from kimbal_dsl.table import Column, ColumnFormat, Schema

AWKWARD = (
    "it's",
    'a "b"',
    "c\\",
    "\\' OR 1 --",
    "d\ne",
    "`f` [g]",
    "/* ${h} */",
    "%s ?",
    "Ünï 🙂",
    "v.c0 arg0",
)
AWKWARD_NAME = "a'b\"c]; -- /* x"


def scorecard_sql(dialect, name="Age"):
    """Points for `name` above 40, with each kind of output."""
    schema = Schema((Column(name), Column("untested")), "y", ("no", "yes"), 1)
    sql = SqlBuilder(schema, dialect=dialect)
    points = sql.add_column("points", sql.sum_where([sql.condition(0, ABOVE, 40)], np.array([7])))
    sql.add_risk(points, 1.0, -7.0)
    return sql.statement(sql.argmax([sql.number(3), points], [sql.label(0), sql.label(1)]), "data")


def echo_sql(dialect):
    """Each awkward category predicts the class of the same name."""
    sql = SqlBuilder(Schema((Column(AWKWARD_NAME, AWKWARD),), "y", (*AWKWARD, "other"), 0), dialect=dialect)
    branches = [(sql.condition(0, EQUAL, code), sql.label(code)) for code in range(len(AWKWARD))]
    return sql.statement(sql.case(branches, sql.label(len(AWKWARD))), "data")


def dialects_for(database):
    return [database.dialect] if database.dialect == "mysql" else [database.dialect, None]


def test_no_other_column_changes_the_outputs(database):
    for dialect in dialects_for(database):
        sql = scorecard_sql(dialect)
        names = {"r", "s0", *re.findall(r"\b[a-z][a-z0-9_]*\b", sql)} - {"age"}
        others = {name: [100, 0] for name in sorted(names)}
        database.load({"Age": [30, 50], **others})
        result = database.query(sql).sort_values("Age")
        assert result.shape[1] == len(others) + 4
        assert result.iloc[:, -3].tolist() == [0, 7] and result.iloc[:, -1].tolist() == ["no", "yes"]
        assert result.iloc[1, -2] == 0.5


@pytest.mark.parametrize("is_changed", [False, True])
def test_names_and_values_stay_text_whatever_a_backslash_means(database, is_changed):
    settings = {
        "postgres": "SET standard_conforming_strings = off",
        "mysql": "SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI'",
    }
    database.load({"id": list(range(len(AWKWARD) + 1)), AWKWARD_NAME: [*AWKWARD, "c"]})
    if is_changed:
        database.execute(settings.get(database.dialect, "SELECT 1"))
    for dialect in dialects_for(database):
        result = database.query(echo_sql(dialect)).sort_values("id")
        assert result["prediction"].tolist() == [*AWKWARD, "other"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_finds_a_name_with_or_without_quotes(database):
    for columns in ({"Age": [50]}, {"age": [50]}, {"age": [30], "Age": [50]}):
        database.load(columns)
        assert database.query(scorecard_sql("postgres"))["prediction"].tolist() == ["yes"]
    database.load({"height": [50]})
    with pytest.raises(Exception, match="no column Age"):
        database.query(scorecard_sql("postgres"))


@pytest.mark.parametrize(("n_columns", "n_tests"), [(2, 2000), (300, 300)])
def test_a_model_with_many_tests_or_columns_runs(database, n_columns, n_tests):
    X = np.random.default_rng(0).integers(3, size=(200, n_columns))
    names = [f"X{column}" for column in range(n_columns)]
    database.load({"id": np.arange(200), **dict(zip(names, X.T, strict=True))})
    for dialect in dialects_for(database):
        sql = SqlBuilder(Schema(tuple(map(Column, names)), "y", ("no", "yes"), 1), dialect=dialect)
        tests = [sql.condition(test % n_columns, ABOVE, 1) for test in range(n_tests)]
        total = sql.add_column("points", sql.sum_where(tests, np.ones(n_tests, np.int64)))
        result = database.query(sql.statement(total, "data")).sort_values("id")
        assert result["prediction"].tolist() == ((X > 1).sum(axis=1) * n_tests // n_columns).tolist()


@pytest.fixture
def deep_recursion():
    """sqlglot's parser recurses deeply into nested REPLACE calls."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    yield
    sys.setrecursionlimit(limit)


@pytest.mark.parametrize("dialect", DIALECT_NAMES)
def test_every_dialect_parses_as_one_select(dialect, deep_recursion):
    money = ColumnFormat(decimal=",", notations=(("currency", "1,5 €"),), missing=("999",))
    seen = Column("seen", is_date=True, format=ColumnFormat(date_form="text", date_order="dmy"))
    columns = (Column("Cost", format=money), seen, Column("size", order=("1", "L")))
    sql = SqlBuilder(Schema(columns, "y", ("no", "yes"), 1), dialect=dialect)
    large = sql.sum_where([sql.is_missing(0)], np.array([2**40]))
    every_kind = sql.statement(sql.add([large, *(sql.cell(column, 0) for column in range(3))]), "a.b")
    for text in (every_kind, scorecard_sql(dialect), echo_sql(dialect)):
        [tree] = sqlglot.parse(text, read=dialect)
        assert isinstance(tree, exp.Select) and tree.selects[-1].alias == "prediction"
        assert "untested" not in text
    assert AWKWARD_NAME in {column.name for column in tree.find_all(exp.Column)}
    if dialect in ("sqlite", "duckdb", "spark", "bigquery", "snowflake", "tsql"):
        texts = {node.name.replace("\\u007B", "{") for node in tree.find_all(exp.Literal, exp.National)}
        assert texts >= set(AWKWARD)


def test_a_deep_tree_is_one_case_for_sql_server():
    sql = SqlBuilder(Schema((Column("x"),), "y", ("no", "yes"), 1), dialect="tsql")
    outcome = sql.number(20)
    for depth in reversed(range(20)):
        outcome = sql.case([(sql.condition(0, ABOVE, depth), outcome)], sql.number(depth))
    assert outcome.count("CASE") == 1
    with closing(sqlite3.connect(":memory:")) as database:
        for x in range(21):
            assert database.execute(f"SELECT {outcome} FROM (SELECT {x} AS x) AS v4").fetchone() == (x,)


def test_an_unknown_dialect_is_refused():
    with pytest.raises(KimbalError, match="no SQL dialect `postgresql`"):
        scorecard_sql("postgresql")


def test_the_command_takes_a_dialect(kimbal, database):
    rows = [(f"{1000 * n:,}", "rich" if n > 30 else "poor") for n in range(1, 41)]
    with open("pay.csv", "w") as file:
        file.writelines(f'"{pay}",{label}\n' for pay, label in [("pay", "y"), *rows])
    assert kimbal("run", "-e", 'data "pay.csv" | fit tree', "--out", "run").status == 0
    database.load({"pay": [pay for pay, _ in rows], "y": [label for _, label in rows]})
    result = database.query(kimbal("export", "run", "--to", "sql", "--dialect", database.dialect).out)
    assert result["prediction"].tolist() == result["y"].tolist()
    assert "--to sql" in kimbal("export", "run", "--to", "model", "--dialect", database.dialect).err


def test_the_command_suggests_a_dialect_only_where_none_is_named(kimbal):
    assert kimbal("run", "-e", "data iris | fit tree", "--out", "run").status == 0
    portable = kimbal("export", "run", "--to", "sql")
    assert "--dialect" in portable.err and portable.out.startswith("SELECT")
    assert "--dialect" not in kimbal("export", "run", "--to", "sql", "--dialect", "sqlite").err


@pytest.mark.parametrize("dialect", [None, "sqlite", "postgres"])
def test_rules_are_written_once_and_in_the_users_words(dialect):
    columns = (
        Column("Status", ("no account", "overdrawn")),
        Column("months"),
        Column("code", ("a", "A")),
        Column("size", order=("S", "M", "L")),
    )
    sql = SqlBuilder(Schema(columns, "y", ("no", "yes"), 1), dialect=dialect)
    conditions = [(0, EQUAL, 0), (1, ABOVE, 8), (1, ABOVE, 0.1), (2, EQUAL, 1), (3, ABOVE, 1.5)]
    tests = [sql.condition(*condition) for condition in conditions]
    points = sql.add_column("points", sql.sum_where(tests, np.ones(len(tests), np.int64)))
    sql.add_risk(points, 1.0, 0.0)
    text = sql.statement(points, "data").replace('"', "")
    for rule in (
        "status = 'no account'",
        "months > 8",
        "months > 0.1e0",
        "code = 1 /* A */",
        "size > 1.5 /* M */",
    ):
        assert text.count(f".{rule} THEN") == 1


def test_a_name_in_a_comment_stays_a_comment(database):
    order = (*AWKWARD, "*/ OR 1 = 1 /*", "!50000 x")
    database.load({"id": list(range(len(order))), "x": order})
    for dialect in dialects_for(database):
        sql = SqlBuilder(Schema((Column("x", order=order),), "y", ("no", "yes"), 1), dialect=dialect)
        branches = [(sql.condition(0, EQUAL, code), sql.number(code)) for code in range(len(order))]
        result = database.query(sql.statement(sql.case(branches, sql.number(-1)), "data"))
        assert result["prediction"].tolist() == result["id"].tolist()


def test_columns_with_like_or_reserved_names_stay_apart(database):
    names = [
        "a b",
        "a_b",
        "a b 1",
        "a_b__text",
        "order",
        "true",
        "value",
        "1",
        "c1",
        "年",
        "月",
        "points sum",
    ]
    database.load({name: [position] for position, name in enumerate(names)})
    for dialect in dialects_for(database):
        sql = SqlBuilder(Schema(tuple(map(Column, names)), "y", ("no", "yes"), 1), dialect=dialect)
        tests = [sql.condition(position, EQUAL, position) for position in range(len(names))]
        total = sql.add_column("points", sql.sum_where(tests, np.ones(len(names), np.int64)))
        assert database.query(sql.statement(total, "data"))["prediction"].tolist() == [len(names)]


@pytest.mark.parametrize("database", ["sqlite", "mysql"], indirect=True)
def test_a_columns_collation_merges_no_categories(database):
    types = {"x": "TEXT COLLATE NOCASE"} if database.dialect == "sqlite" else None
    database.load({"x": ["Na", "NA", "K"]}, types=types)
    for dialect in dialects_for(database):
        column = Column("x", ("K", "Na"), format=ColumnFormat())
        sql = SqlBuilder(Schema((column,), "y", ("no", "yes"), 1), dialect=dialect)
        outcome = sql.case([(sql.condition(0, EQUAL, 1), sql.label(1))], sql.label(0))
        assert database.query(sql.statement(outcome, "data"))["prediction"].tolist() == ["yes", "no", "no"]
