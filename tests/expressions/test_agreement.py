"""Random expressions give a row-by-row reference's values in a run, in `predict`, the estimator and SQL.

To try others, set KIMBAL_TEST_SEEDS to a range such as `100:400`.
"""

import os
import random
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot

import kimbal_dsl as kim
from kimbal_dsl.core import serialization
from kimbal_dsl.datasets.frames import RowEncoder
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.rules.conditions import EQUAL
from kimbal_dsl.sql.builder import SqlBuilder
from kimbal_dsl.table import Schema
from tests.datasets.streaming import stream_rows
from tests.expressions.reference import Generator, draw_rows

SEEDS = range(*map(int, os.environ.get("KIMBAL_TEST_SEEDS", "0:8").split(":")))
KINDS = ["number", "condition", "text", "number", "condition", "text", "number", "inexact", "inexact"]
NAMES = [f"d{position}" for position in range(len(KINDS))]
ABSENT = -12345.0

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """By seed: a data set with random derived columns, and new rows with towns that it lacks."""

    @cache
    def make(seed):
        rng, folder = random.Random(seed), tmp_path_factory.mktemp("expressions")
        old = draw_rows(rng, 120, ["Hue", "Oslo", "Köln"])
        new = draw_rows(rng, 60, ["Hue", "Oslo", "Lima", "Pune"])
        pd.DataFrame(old).assign(y=["p", "q"] * 60).to_csv(folder / "old.csv", index=False)
        frame = pd.DataFrame(new)
        frame.to_csv(folder / "new.csv", index=False)
        generator, stages = Generator(rng), []
        for name, kind in zip(NAMES, KINDS, strict=True):
            text, function = getattr(generator, kind)(3)
            stages.append(f"derive {name} = {text}")
            generator.derived.get(kind, []).append(name)
            for row in (*old, *new):
                row[name] = function(row)
        data = f'data "old.csv"(target=y, ordered=grade, use=[{", ".join(NAMES)}])'
        spec = " | ".join([data, *stages, "fit nb"])
        table = prepare_study(SpecText(spec, folder=folder)).trials[0].dataset.table
        serialization.save(table.schema, folder / "schema")
        schema = serialization.load(folder / "schema", Schema)
        return SimpleNamespace(
            spec=spec, table=table, schema=schema, old=old, new=new, frame=frame, folder=folder
        )

    return make


def expected_cells(schema, rows):
    """The reference's values, with a category as its position, or -1 if training lacked it."""

    def cell(column, value):
        if value is None or column.categories is None:
            return np.nan if value is None else value
        text = str(value).lower() if isinstance(value, bool) else value
        return column.categories.index(text) if text in column.categories else -1

    return np.array([[cell(column, row[column.name]) for column in schema.columns] for row in rows], float)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_predict_and_the_estimator_equal_the_reference(scenario, seed):
    case = scenario(seed)
    assert [column.name for column in case.schema.columns] == NAMES
    np.testing.assert_allclose(case.table.X, expected_cells(case.schema, case.old), 1e-12, err_msg=case.spec)
    streamed = np.vstack(list(stream_rows(case.folder / "new.csv", DataOptions(), case.schema, [])))
    np.testing.assert_allclose(streamed, expected_cells(case.schema, case.new), 1e-12, err_msg=case.spec)
    np.testing.assert_array_equal(RowEncoder(case.schema).encode(case.frame), streamed)


def select_cells(schema, dialect):
    """A query for each column's cell, as the model's tests see it."""
    sql = SqlBuilder(schema, dialect=dialect)
    for j, column in enumerate(schema.columns):
        if column.categories is None:
            value = sql.cell(j, ABSENT)
        else:
            tests = [
                (sql.condition(j, EQUAL, code), sql.number(code)) for code in range(len(column.categories))
            ]
            value = sql.case([*tests, (sql.is_missing(j), sql.number(ABSENT))], sql.number(-1))
        sql.add_column(column.name, value)
    return sql.statement(sql.label(0), "data")


@pytest.mark.parametrize("seed", SEEDS)
def test_sql_equals_the_reference(scenario, database, seed):
    case = scenario(seed)
    columns = {name: [row[name] for row in case.new] for name in case.frame}
    # Two decimals survive 32 bits, as they do in `predict`.
    columns["b"] = pa.array(columns["b"], pa.float32() if seed % 2 else pa.float64())
    database.load(columns | {"row_key": range(len(case.new))})
    found = database.query(select_cells(case.schema, database.dialect)).sort_values("row_key")[NAMES]
    expected = np.nan_to_num(expected_cells(case.schema, case.new), nan=ABSENT)
    np.testing.assert_allclose(found.to_numpy(float), expected, 1e-12, 1e-300, err_msg=case.spec)


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake", "tsql"])
def test_other_dialects_parse(scenario, dialect):
    assert sqlglot.parse_one(select_cells(scenario(SEEDS[0]).schema, dialect), dialect).key == "select"


@pytest.mark.parametrize("seed", SEEDS)
def test_printing_keeps_the_meaning_without_the_brackets_as_written(scenario, seed):
    def bare(node):
        return type(node)(node.kind, node.text, tuple(map(bare, node.operands)))

    for derivation in scenario(seed).schema.derivations:
        [parsed] = kim.parse(f"where {bare(derivation.expression)}").statements[0].stages[0].items
        assert parsed == derivation.expression
