import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

from kimbal_dsl.methods.neighbors.nearest import (
    NeighborCache,
    kneighbors,
    kneighbors_excluding_self,
    paired_squared_distances,
)
from kimbal_dsl.methods.neighbors.points import MetricSpace
from tests.tables import random_table, table_of


@pytest.fixture(autouse=True)
def quantize_short_tables(monkeypatch):
    monkeypatch.setattr("kimbal_dsl.methods.neighbors.quantization._LONG_ROWS", 0)


def all_distances(points):
    width = points.values.shape[1]
    total, shared = np.zeros((2, len(points), len(points)))
    for j, column in enumerate(points.values.T):
        gap = column[:, None] - column
        total += np.where(np.isnan(gap), 0, gap * gap if j < points.n_numeric else gap != 0)
        shared += ~np.isnan(gap)
    return np.where(shared, total * (width / np.maximum(shared, 1)), width)


def assert_exact(points, k):
    distances = all_distances(points)
    np.fill_diagonal(distances, np.inf)
    expected = distances.argsort(1, kind="stable")[:, : min(k, len(points) - 1)]
    actual = kneighbors_excluding_self(points, k)
    np.testing.assert_array_equal(actual.rows, expected)
    np.testing.assert_allclose(actual.squared_distances, np.take_along_axis(distances, expected, 1))


@pytest.mark.parametrize("seed", range(60))
def test_equals_brute_force_ties_included(seed, monkeypatch):
    monkeypatch.setattr(
        "kimbal_dsl.methods.neighbors.nearest._MAX_BRUTE_FORCE_COMPARISONS", 10**9 * (seed % 3 == 0)
    )
    assert_exact(MetricSpace(random_table(seed)).points(), 1 + seed % 7)


@pytest.mark.parametrize("seed", range(10))
def test_any_queries_against_any_references(seed):
    points = MetricSpace(random_table(seed, 900)).points()
    queries, references = np.split(np.random.default_rng(seed).permutation(900), [130])
    expected = all_distances(points)[queries][:, references].argsort(1, kind="stable")[:, :4]
    np.testing.assert_array_equal(kneighbors(points.take(queries), points.take(references), 4).rows, expected)
    np.testing.assert_array_equal(
        kneighbors_excluding_self(points, 3, queries).rows, kneighbors_excluding_self(points, 3).rows[queries]
    )


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_few_queries_in_a_wide_table(missing):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((301, 70)) < missing, np.nan, rng.integers(3, size=(301, 70)))
    points = MetricSpace(table_of(X, np.zeros(301, int), {0: 3, 1: 3})).points()
    distances = all_distances(points) + np.diag(np.full(301, np.inf))
    found = kneighbors_excluding_self(points, 4, np.arange(40))
    np.testing.assert_array_equal(found.rows, distances[:40].argsort(1, kind="stable")[:, :4])


@pytest.mark.parametrize("spread", [0, 1e-15, 1e-9, 1e-7, 1e-5])
def test_differences_that_float32_cannot_hold(spread):
    X = 0.7 + np.random.default_rng(0).normal(size=(800, 3)) * spread
    X[0], X[1] = 0, 1
    assert_exact(MetricSpace(table_of(X, np.zeros(800, int))).points(), 5)


@pytest.mark.parametrize("width", [12, 13, 64, 301])
def test_differences_that_int16_cannot_hold(width):
    """Threes of rows a step or less apart; and opposite corners, whose distance only just fits in int32."""
    rng = np.random.default_rng(width)
    X = rng.random((300, width))
    X[1:30:3] = X[:30:3] + rng.normal(size=(10, width)) * 5e-5
    X[2:30:3] = X[:30:3] + rng.normal(size=(10, width)) * 5e-5
    X[-2], X[-1] = -0.01, 1.01
    points = MetricSpace(table_of(X, np.zeros(300, int))).points()
    assert points.kd_tree.quantizer.n_columns == width // 2 * 2
    for k in (1, 299):
        assert_exact(points, k)


def test_quantized_columns_beside_gaps_and_categories():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(600, 21)).astype(float)
    X[:, :6][rng.random((600, 6)) < 0.2] = np.nan
    points = MetricSpace(table_of(X, np.zeros(600, int), {0: 3, 1: 3})).points()
    assert points.kd_tree.quantizer.n_columns == 14
    assert_exact(points, 5)


def test_queries_outside_the_range_of_the_references():
    rng = np.random.default_rng(0)
    references = MetricSpace(table_of(rng.random((600, 16)), np.zeros(600, int))).points()
    queries = rng.normal(size=(100, 16)) * np.geomspace(0.1, 1e6, 100)[:, None]
    expected = cdist(queries, references.values).argsort(1)[:, :3]
    np.testing.assert_array_equal(kneighbors(references.with_values(queries), references, 3).rows, expected)


def test_rows_squeezed_by_an_outlier_are_not_quantized():
    X = np.random.default_rng(0).normal(size=(600, 20))
    X[0] = 1e6
    points = MetricSpace(table_of(X, np.zeros(600, int))).points()
    assert points.kd_tree.quantizer.n_columns == 0
    assert_exact(points, 3)


AWKWARD_COLUMNS = {
    "skewed": lambda rng, shape: rng.lognormal(0, 2, shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "rare flags": lambda rng, shape: (rng.random(shape) < 0.02) * 1.0,
    "few values": lambda rng, shape: rng.integers(5, size=shape) * 1.0,
    "repeated rows": lambda rng, shape: rng.random(shape)[rng.integers(20, size=shape[0])],
    "skewed with gaps": lambda rng, shape: np.where(rng.random(shape) < 0.01, np.nan, rng.pareto(0.5, shape)),
}


@pytest.mark.parametrize("width", [6, 20, 90])
@pytest.mark.parametrize("kind", AWKWARD_COLUMNS)
def test_columns_on_which_bounds_rule_little_out(kind, width):
    X = AWKWARD_COLUMNS[kind](np.random.default_rng(width), (700, width))
    assert_exact(MetricSpace(table_of(X, np.zeros(700, int))).points(), 5)


def test_skewed_columns_are_not_peeled_a_few_rows_at_a_time():
    X = np.random.default_rng(0).lognormal(0, 3, (3000, 100))
    start, end = MetricSpace(table_of(X, np.zeros(3000, int))).points().kd_tree.nodes[:, :2].T
    assert (end - start).sum() < 40 * len(X)


def test_equals_scikit_learn_on_clean_numbers():
    X = np.random.default_rng(0).normal(size=(3000, 20)) * np.arange(1, 21)
    distances, rows = NearestNeighbors(n_neighbors=5).fit(minmax_scale(X)).kneighbors()
    actual = kneighbors_excluding_self(MetricSpace(table_of(X, np.zeros(3000, int))).points(), 5)
    np.testing.assert_array_equal(actual.rows, rows)
    np.testing.assert_allclose(actual.squared_distances, distances**2)


def test_distances_by_hand():
    X = [[0, -1e308, 7], [3, 0, 7], [np.nan, 1e308, 7], [np.nan, np.nan, np.nan]]
    actual = kneighbors_excluding_self(MetricSpace(table_of(X, [0] * 4, {0: 4})).points(), 3, np.array([0]))
    assert actual.rows.tolist() == [[1, 2, 3]]
    assert actual.squared_distances.tolist() == [[1.25, 2, 2]]


@pytest.mark.parametrize("constant", [7, np.nan])
def test_a_constant_column_changes_no_distance(constant):
    X = random_table(1, 200, missing=0.3).X
    wider = np.column_stack([X, np.full(200, constant)])
    actual = [
        kneighbors_excluding_self(MetricSpace(table_of(values, [0] * 200)).points(), 3)
        for values in (X, wider)
    ]
    assert all(map(np.array_equal, *actual))


def test_nothing_to_find():
    space = MetricSpace(random_table(0, 30))
    assert kneighbors_excluding_self(space.points(np.arange(1)), 5).rows.shape == (1, 0)
    assert kneighbors(space.points(), space.points(np.arange(0)), 5).rows.shape == (30, 0)
    assert kneighbors(space.points(np.arange(0)), space.points(), 5).rows.shape == (0, 5)


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_lists_give_the_neighbors_in_a_subset(share):
    points = MetricSpace(random_table(2, 700)).points()
    allowed, rows = np.random.default_rng(0).random(700) < share, np.arange(700)
    rankings = kneighbors_excluding_self(points, 699).rows
    expected = [ranked[allowed[ranked]][:3] for ranked in rankings]
    np.testing.assert_array_equal(NeighborCache(points, 6).kneighbors_in_subset(allowed, rows, 3), expected)


@pytest.mark.parametrize("seed", range(5))
def test_pairs_and_the_scan_agree_with_the_search(seed):
    points = MetricSpace(random_table(seed, 200)).points()
    few = points.take(np.arange(5))
    searched, scanned = kneighbors(points, few, 2), kneighbors(points, few, 1)
    np.testing.assert_array_equal(scanned.rows, searched.rows[:, :1])
    between = paired_squared_distances(points, np.arange(200), few, searched.rows[:, 1])
    np.testing.assert_array_equal(between, searched.squared_distances[:, 1])
