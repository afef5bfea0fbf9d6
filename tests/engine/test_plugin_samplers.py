"""A plugin's sampler may build its table afresh; each row still gets the origin that can be known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.engine.origins import restore_origins
from kimbal_dsl.methods.declare import DECLARED
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plugin import Column, Schema, Table, method
from kimbal_dsl.table import COPIED, ORIGINAL, SYNTHETIC

SCHEMA = Schema((Column("x"),), "y", ("a", "b"), 1)
# Rows 2 and 3 are equal.
DATA = Table.of(np.array([[0.0], [1], [2], [2], [np.nan], [5], [6]]), np.array([0, 0, 0, 0, 1, 1, 1]), SCHEMA)


def rebuild(table, rows, added=0):
    X = np.vstack([table.X[rows], table.X[-1:].repeat(added, 0) + 0.123])
    return Table.of(X, np.concatenate([table.y[rows], table.y[-1:].repeat(added)]), table.schema)


@pytest.mark.parametrize("training", [np.arange(7), np.arange(1, 7)], ids=["all rows", "a fold"])
@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4, 5], [5, 4, 0], [0, 1, 2, 3, 5], [4, 0, 1, 2, 3, 5]])
@pytest.mark.parametrize("added", [0, 3])
def test_rows_that_are_removed_reordered_or_added(training, rows, added):
    source = DATA.take(training)
    origin = restore_origins(rebuild(source, rows, added), source).origin
    assert origin.tolist() == [[ORIGINAL, row, -1] for row in training[rows]] + [[SYNTHETIC, -1, -1]] * added


def test_a_repeat_is_a_copy():
    origin = restore_origins(rebuild(DATA, [2, 3, 2, 4, 4]), DATA).origin
    assert origin[:, :2].tolist() == [[ORIGINAL, 2], [ORIGINAL, 3], [COPIED, 2], [ORIGINAL, 4], [COPIED, 4]]


def test_edited_rows_keep_their_origins():
    source = DATA.take(np.arange(1, 7))
    taken = source.take(np.array([4, 2]))
    assert restore_origins(replace(taken, X=taken.X + 0.1), source).origin[:, 1].tolist() == [5, 3]
    for sample in (Table.of(source.X + 0.1, source.y, SCHEMA), replace(source, y=1 - source.y)):
        assert np.array_equal(restore_origins(sample, source).origin, source.origin)


def test_a_run_with_such_a_sampler_scores_reports_and_lists_its_rows(kimbal, monkeypatch, tmp_path):
    monkeypatch.setitem(registry(), "resample", dict(DECLARED["resample"]))
    method("resample", name="fresh")(lambda table, context: rebuild(table, np.arange(5, len(table)), 200))
    spec = "data iris | resample fresh | resample none, smote | fit tree | eval accuracy cv=3\n"
    run = kim.run(spec + "data iris | resample fresh", out="run", jobs=1)
    assert not run.failures and run.results["accuracy"][:2].min() > 0.85
    assert kimbal("report", "run").status == 0
    [file] = tmp_path.rglob("origins.csv")
    origins = pd.read_csv(file)
    assert origins["origin"].tolist() == ["original"] * 145 + ["synthetic"] * 200
    assert origins["row"].dropna().tolist() == list(range(6, 151))
    assert pd.read_csv(file.with_name("removed.csv"))["row"].tolist() == [1, 2, 3, 4, 5]


def test_a_sampler_gives_added_rows_their_own_class(monkeypatch):
    def grow(table, context):
        return Table.of(np.vstack([table.X, [[9.0]]]), np.append(table.y, table.y[0]), table.schema)

    monkeypatch.setitem(registry(), "resample", dict(DECLARED["resample"]))
    method("resample")(grow)
    _, y = kim.sampler("grow").fit_resample(pd.DataFrame({"x": [0.5, 1, 2, 3]}), pd.Series(list("aabb")))
    assert y.tolist() == list("aabba")
