import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

from kimbal_dsl.data.table import COPIED, ORIGINAL, SYNTHETIC
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.resampling.ipf import ipf
from kimbal_dsl.methods.resampling.ksi import ksi
from kimbal_dsl.methods.resampling.smote import smote
from kimbal_dsl.methods.resampling.synthesis import Pairs, interpolate
from kimbal_dsl.methods.trees.classifiers import bagging
from tests.resampling.cases import AWKWARD, SAMPLERS
from tests.space.tables import random_table, read_paper_table, table_of


@pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)
@pytest.mark.parametrize("name", AWKWARD)
def test_any_table_gives_a_sound_one(sampler, name):
    table, context = AWKWARD[name], Context()
    before = table.X.copy()
    result = sampler(table, context)
    result.check()
    np.testing.assert_array_equal(table.X, before)
    np.testing.assert_array_equal(result.X, sampler(table, Context()).X)
    np.testing.assert_array_equal(result.class_counts > 0, table.class_counts > 0)
    np.testing.assert_array_equal(result.y, table.y[result.origin[:, 1]])
    assert len(result) == len(table) + context.facts.get("rows_made", 0) - context.facts.get(
        "rows_removed", 0
    )
    assert not np.isinf(result.X).any()
    real = result.origin[:, 0] != SYNTHETIC
    np.testing.assert_array_equal(result.X[real], table.X[result.origin[real, 1]])
    for j in np.flatnonzero(table.schema.categorical):
        made, seen = (set(zip(t.y, np.nan_to_num(t.X[:, j], nan=-1), strict=True)) for t in (result, table))
        assert made <= seen


@pytest.mark.parametrize("name", AWKWARD)
def test_smote_evens_the_classes(name):
    counts = AWKWARD[name].class_counts
    np.testing.assert_array_equal(smote(AWKWARD[name], Context()).class_counts, (counts > 0) * counts.max())


def test_smote_rows_lie_between_neighbours():
    X = np.random.default_rng(0).normal(size=(300, 3)) * [1, 100, 0.01]
    result = smote(table_of(X, [1] * 40 + [0] * 260), Context(), k=3)
    _, seeds, partners = result.origin[300:].T
    near = NearestNeighbors(n_neighbors=3).fit(minmax_scale(X)[:40]).kneighbors()[1]
    assert (near[seeds] == partners[:, None]).any(1).all()
    gaps = (result.X[300:] - X[seeds]) / (X[partners] - X[seeds])
    assert np.allclose(gaps, gaps[:, :1]) and 0 <= gaps.min() < 0.1 and 0.9 < gaps.max() <= 1
    assert set(np.bincount(seeds)) == {5, 6}


def test_tiny_classes_are_told():
    smote(AWKWARD["tiny class"], context := Context())
    assert "2 neighbours" in context.notes[0]
    result = smote(table_of(range(5), [0, 0, 0, 0, 1]), context := Context())
    assert "copied" in context.notes[0]
    assert result.origin[5:].tolist() == [[COPIED, 4, -1]] * 3


def test_origins_name_the_data_sets_rows_through_many_stages():
    table, rows = random_table(3, 400), np.arange(399, 0, -2)
    once = smote(table.take(rows), Context())
    twice = smote(once.take(np.flatnonzero((once.y == 0) | (np.arange(len(once)) % 2))), Context())
    made = twice.origin[:, 0] == SYNTHETIC
    assert np.isin(twice.origin[made, 1:], rows).all()
    assert (table.y[twice.origin[made, 1:]] == twice.y[made, None]).all()


def test_a_partner_of_another_class_gives_no_category():
    pairs = Pairs(np.array([0]), np.array([1]), np.array([0.75]))
    assert interpolate(table_of([[0, 0], [1, 4]], [0, 1], {0: 2}), [pairs], Context()).X[2].tolist() == [0, 3]


def test_ipf_removes_flipped_labels():
    rng = np.random.default_rng(0)
    X, flipped = rng.random((2000, 3)), rng.random(2000) < 0.08
    kept = ipf(table_of(X, ((X[:, 0] > 0.5) ^ flipped) * 1), Context()).origin[:, 1]
    assert flipped[kept].sum() < 0.05 * flipped.sum()
    assert (~flipped[kept]).sum() > 0.98 * (~flipped).sum()


def test_ipf_spares_clean_rows_of_many_classes():
    X, y = load_digits(return_X_y=True)
    assert len(ipf(table_of(X[::2], y[::2]), Context())) > 0.95 * len(y[::2])


def test_consensus_removes_less():
    table = random_table(1, 700)
    assert len(ipf(table, Context(), vote="consensus")) > len(ipf(table, Context()))


def blobs(*counts):
    """Far-apart groups, each with so many rows of class 0 and of class 1."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(len(counts)), np.sum(counts, 1))
    y = np.concatenate([np.repeat([0, 1], pair) for pair in counts])
    return table_of(group * 1000 + y + rng.normal(size=len(y)), y), group


@pytest.mark.parametrize(("balance", "made"), [("global", 160), ("cluster", 180)])
def test_ksi_leaves_alone_a_cluster_that_the_rare_class_holds(balance, made):
    table, group = blobs((200, 20), (10, 30))
    result = ksi(table, context := Context(), balance=balance, scope="cluster")
    assert (context.facts["k"], context.facts["rows_made"]) == (2, made)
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
    ("name", "least"),
    [("abalone9-18", 0.62), ("blood", 0.64), ("newthyroid", 0.93), ("ecoli3", 0.83), ("haberman", 0.63)],
)
def test_ksi_with_bagging_on_the_papers_tables(shared, name, least):
    table = read_paper_table(shared / "papers" / f"{name}.csv")
    gmeans = []
    for run in range(10):
        order = np.random.default_rng(run).permutation(len(table))
        order, right = order[table.y[order].argsort(kind="stable")], np.zeros(len(table), bool)
        for fold in range(10):
            test, context = order[fold::10], Context((run, fold))
            model = bagging(ksi(table.take(np.setdiff1d(order, test)), context), context)
            right[test] = model.predict(table.X[test]).labels == table.y[test]
        gmeans.append(np.sqrt(right[table.y == 0].mean() * right[table.y == 1].mean()))
    assert np.mean(gmeans) >= least
