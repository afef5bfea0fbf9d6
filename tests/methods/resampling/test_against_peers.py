"""The samplers beside imbalanced-learn, SciPy and plain versions of their definitions."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.preprocessing import minmax_scale

import kimbal_dsl as kim
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.neighbors import prototypes
from kimbal_dsl.methods.resampling.ensemble_filters import noise_scores
from kimbal_dsl.table import COPIED
from tests.methods.resampling.cases import SAMPLERS
from tests.tables import table_of

over = pytest.importorskip("imblearn.over_sampling")
under = pytest.importorskip("imblearn.under_sampling")


def clean_table(rows=400, weights=(0.8, 0.2)):
    shape = {"n_classes": len(weights), "weights": list(weights), "n_informative": 4, "n_redundant": 0}
    X, y = make_classification(rows, 6, **shape, flip_y=0.05, random_state=rows)
    return table_of(minmax_scale(X), y)


def resampled(table, name, **given):
    return Step.of("resample", name, **given)(table, Context())


def apart(X):
    return cdist(X, X) + np.diag(np.full(len(X), np.inf))


# The large tables go through the screen that spares most rows a full search.
@pytest.mark.parametrize(
    "table",
    [clean_table(), clean_table(500, (0.15, 0.6, 0.25)), clean_table(5200, (0.05, 0.87, 0.08))],
    ids=["two classes", "three classes", "large"],
)
@pytest.mark.parametrize(
    ("name", "given", "peer"),
    [
        ("tomek", {}, under.TomekLinks()),
        ("tomek", {"clean": "all"}, under.TomekLinks(sampling_strategy="all")),
        ("enn", {}, under.EditedNearestNeighbours()),
        ("enn", {"clean": "all"}, under.EditedNearestNeighbours(sampling_strategy="all")),
        ("enn", {"agree": "most"}, under.EditedNearestNeighbours(kind_sel="mode")),
        ("enn", {"agree": "most", "k": 4}, under.EditedNearestNeighbours(kind_sel="mode", n_neighbors=4)),
        ("ncl", {}, under.NeighbourhoodCleaningRule()),
        ("ncl", {"k": 5}, under.NeighbourhoodCleaningRule(n_neighbors=5)),
    ],
)
def test_cleaners_keep_imbalanced_learns_rows(table, name, given, peer):
    peer.fit_resample(table.X, table.y)
    kept = resampled(table, name, **given).origin[:, 1]
    assert len(kept) < len(table)
    np.testing.assert_array_equal(kept, np.sort(peer.sample_indices_))


def test_cleaning_after_smote_takes_rows_of_both_classes():
    assert (
        resampled(resampled(clean_table(), "smote"), "enn").class_counts < clean_table().class_counts[0]
    ).all()


def test_borderline_starts_from_imbalanced_learns_rows():
    table, peer = clean_table(), over.BorderlineSMOTE()
    peer.fit_resample(table.X, table.y)
    assert set(resampled(table, "borderline").origin[len(table) :, 1]) == set(peer.in_danger_indices[1])


def test_adasyn_shares_rows_by_hardness():
    table = clean_table()
    hardness = (table.y[apart(table.X).argsort(1)[:, :5]] == 0).sum(1) * table.y
    seeds = resampled(table, "adasyn").origin[len(table) :, 1]
    assert abs(np.bincount(seeds, minlength=len(table)) - hardness / hardness.sum() * len(seeds)).max() <= 1


def test_safe_level_stays_near_the_safer_parent():
    table = clean_table()
    level = table.y[apart(table.X).argsort(1)[:, :5]].sum(1)
    result = resampled(table, "safe_level")
    (kind, seeds, partners), X = result.origin[len(table) :].T, result.X[len(table) :]
    assert level[seeds].all() and (kind == COPIED).any()
    seeds, partners, X = (each[kind != COPIED] for each in (seeds, partners, X))
    gaps = (X - table.X[seeds])[:, 0] / (table.X[partners] - table.X[seeds])[:, 0]
    assert (level[partners] <= level[seeds]).all()
    assert 0.95 < (gaps * level[seeds] / level[partners]).max() <= 1 + 1e-9


def test_cnn_keeps_few_rows_that_classify_all():
    table, peer = clean_table(), under.CondensedNearestNeighbour(random_state=0)
    result = resampled(table, "cnn")
    np.testing.assert_array_equal(result.y[cdist(table.X, result.X).argmin(1)], table.y)
    assert len(result) < 1.15 * len(peer.fit_resample(table.X, table.y)[1])


@pytest.mark.parametrize("name", ["kmeans", "kmedoids", "hierarchical"])
@pytest.mark.parametrize("block", [2000, 20])
def test_each_far_group_gives_its_middle_row(name, block, monkeypatch):
    monkeypatch.setattr(prototypes, "_MAX_BLOCK_POINTS", block)
    groups = (np.arange(6)[:, None] * 1000 + np.arange(-3, 4)).ravel()
    result = SAMPLERS[name](table_of([*groups, *range(6)], [0] * 42 + [1] * 6), Context())
    assert result.X[:6, 0].tolist() == list(range(0, 6000, 1000))


def test_more_blocks_than_clusters(monkeypatch):
    monkeypatch.setattr(prototypes, "_MAX_BLOCK_POINTS", 10)
    for X in (np.arange(303), np.zeros(303)):
        result = SAMPLERS["hierarchical"](table_of(X, [0] * 300 + [1] * 3), Context())
        assert result.class_counts.tolist() == [3, 3]


def test_a_medoid_ignores_an_outlier():
    table = table_of([0, 1, 2, 3, 100, 50], [0] * 5 + [1])
    assert [SAMPLERS[name](table, Context()).X[0, 0] for name in ("kmeans", "kmedoids")] == [3, 2]


def test_hierarchical_keeps_a_row_of_each_of_wards_clusters():
    table = clean_table()
    clusters = np.zeros(len(table), int)
    clusters[table.y == 0] = fcluster(
        linkage(table.X[table.y == 0], "ward"), table.class_counts[1], "maxclust"
    )
    kept = clusters[SAMPLERS["hierarchical"](table, Context()).origin[:, 1]]
    assert sorted(kept[kept > 0]) == list(range(1, table.class_counts[1] + 1))


@pytest.mark.parametrize("name", ["ef", "inffc"])
def test_committees_remove_flipped_labels(name):
    rng = np.random.default_rng(0)
    X, flipped = rng.random((2000, 3)), rng.random(2000) < 0.08
    kept = resampled(table_of(X, ((X[:, 0] > 0.5) ^ flipped) * 1), name).origin[:, 1]
    assert flipped[kept].sum() < 0.1 * flipped.sum()
    assert (~flipped[kept]).sum() > 0.98 * (~flipped).sum()


def test_inffc_scores_follow_the_formula():
    rng = np.random.default_rng(0)
    y, suspect, near = (
        rng.integers(3, size=60),
        rng.random(60) < 0.4,
        apart(rng.random((60, 2))).argsort(1)[:, :5],
    )

    def weight(row):
        t = sum(row in near[other] for other in np.flatnonzero(suspect))
        return (5 + (1 if suspect[row] else -1) * (suspect[near[row]].sum() - 5)) / 10 / np.sqrt(1 + t * t)

    plain = [np.mean([weight(n) * (1 if y[n] != y[row] else -1) for n in near[row]]) for row in range(60)]
    np.testing.assert_allclose(noise_scores(y, near, suspect), np.where(suspect, plain, 0), atol=1e-12)


def test_kmeans_gives_the_papers_gains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = "data breast, german | resample none, kmeans | discretize none | mine car | eval accuracy, gmean"
    results = kim.run(spec).results
    assert results["accuracy"][0] < 0.92 < results["accuracy"][1]
    assert results["gmean"][3] - results["gmean"][2] > 0.5
