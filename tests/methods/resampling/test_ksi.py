import numpy as np
import pytest
from sklearn.datasets import load_iris

from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.resampling.ksi import ksi
from kimbal_dsl.methods.trees.classifiers import bagging
from kimbal_dsl.table import ORIGINAL
from tests.methods.resampling.cases import AWKWARD
from tests.tables import random_table, read_paper_table, table_of


def blobs(*counts):
    """Far-apart groups, each with so many rows of class 0 and of class 1."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(len(counts)), np.sum(counts, 1))
    y = np.concatenate([np.repeat([0, 1], pair) for pair in counts])
    return table_of(group * 1000 + y + rng.normal(size=len(y)), y), group


@pytest.mark.parametrize(("balance", "n_synthetic"), [("global", 160), ("cluster", 180)])
def test_ksi_leaves_alone_a_cluster_that_the_rare_class_holds(balance, n_synthetic):
    table, group = blobs((200, 20), (10, 30))
    result = ksi(table, context := Context(), balance=balance, scope="cluster")
    assert (context.facts["k"], context.facts["rows_made"]) == (2, n_synthetic)
    untouched = result.origin[group[result.origin[:, 1]] == 1]
    assert len(untouched) == 40 and (untouched[:, 0] == ORIGINAL).all()


def test_auto_does_not_strand_the_rare_class():
    table, _ = blobs((100, 12), (100, 5))
    for k, chosen in (("auto", 1), (2, 2)):
        ksi(table, context := Context(), k=k)
        assert context.facts["k"] == chosen


def test_ksi_says_when_no_cluster_is_usable():
    ksi(AWKWARD["separated"], context := Context())
    assert context.facts["rows_made"] == 4
    assert "one cluster" in context.notes[0]


@pytest.mark.parametrize(
    ("name", "min_gmean"),
    [("abalone9-18", 0.62), ("blood", 0.64), ("newthyroid", 0.93), ("ecoli3", 0.83), ("haberman", 0.63)],
)
def test_ksi_with_bagging_on_the_papers_tables(shared, name, min_gmean):
    table = read_paper_table(shared / "papers" / f"{name}.csv")
    gmeans = []
    for run in range(10):
        order = np.random.default_rng(run).permutation(len(table))
        order, correct = order[table.y[order].argsort(kind="stable")], np.zeros(len(table), bool)
        for fold in range(10):
            test, context = order[fold::10], Context((run, fold))
            model = bagging(ksi(table.take(np.setdiff1d(order, test)), context), context)
            correct[test] = model.predict(table.X[test]).labels == table.y[test]
        gmeans.append(np.sqrt(correct[table.y == 0].mean() * correct[table.y == 1].mean()))
    assert np.mean(gmeans) >= min_gmean


def test_ksi_can_spare_the_real_rare_rows():
    table = random_table(1, 700)
    rare = set(np.flatnonzero(table.y > 0))
    for spare in (True, False):
        origin = ksi(table, Context(), spare=spare).origin
        assert (rare <= set(origin[origin[:, 0] == ORIGINAL, 1])) == spare


def test_ksi_does_not_gut_a_small_table_of_three_classes():
    X, y = load_iris(return_X_y=True)
    assert ksi(table_of(X[37:], y[37:]), Context()).class_counts.min() >= 44
