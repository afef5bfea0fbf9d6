import tracemalloc

import numpy as np
import pytest
from sklearn.cluster import KMeans

from kimbal_dsl.methods.neighbors import prototypes
from kimbal_dsl.methods.neighbors.kmeans import kmeans
from kimbal_dsl.methods.neighbors.nearest import kneighbors
from kimbal_dsl.methods.neighbors.points import MetricSpace
from tests.tables import random_table, table_of


def points_of(X, levels=None):
    return MetricSpace(table_of(X, np.zeros(len(X), int), levels)).points()


@pytest.mark.parametrize("k", [2, 20, 600])
def test_as_tight_as_scikit_learn(k):
    points = points_of(np.random.default_rng(0).normal(size=(4000, 5)))
    clusters = kmeans(points, k, np.random.default_rng(0))
    assert clusters.squared_distances.sum() < 1.1 * KMeans(k, random_state=0).fit(points.values).inertia_
    assert len(set(clusters.labels)) == k


def test_centers_from_a_sample_of_many_points_are_as_tight():
    points = points_of(np.random.default_rng(0).normal(size=(60_000, 5)))
    clusters = kmeans(points, 20, np.random.default_rng(0))
    assert len(clusters.labels) == 60_000
    assert clusters.squared_distances.sum() < 1.05 * KMeans(20, random_state=0).fit(points.values).inertia_


def test_a_center_has_means_and_commonest_categories():
    X = [[2, 0], [2, 4], [0, np.nan], [np.nan, 8], [np.nan, np.nan]]
    centers = kmeans(points_of(X, {0: 3}), 1, np.random.default_rng(0)).centers
    assert centers.values.tolist() == [[0.5, 2]]


@pytest.mark.parametrize("seed", range(20))
def test_each_row_lies_with_its_nearest_center(seed):
    points = MetricSpace(random_table(seed)).points()
    clusters, again = (kmeans(points, 1 + seed, np.random.default_rng(seed)) for _ in range(2))
    assert len(clusters.centers) == min(1 + seed, len(points))
    np.testing.assert_array_equal(clusters.labels, kneighbors(points, clusters.centers, 1).rows[:, 0])
    np.testing.assert_array_equal(clusters.labels, again.labels)


def test_more_clusters_than_distinct_rows():
    clusters = kmeans(points_of(np.repeat([1, 2, 3], 4)), 5, np.random.default_rng(0))
    assert len(set(clusters.labels)) == 3
    assert not clusters.squared_distances.any()


def test_a_wide_category_is_not_expanded():
    rng = np.random.default_rng(0)
    points = points_of(np.c_[rng.integers(1000, size=20_000), rng.random((20_000, 3))], {0: 1000})
    kmeans(points, 2, rng)
    tracemalloc.start()
    kmeans(points, 1000, rng, max_iter=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * points.values.nbytes


def test_prototypes_from_blocks_cover_the_rows_nearly_as_well(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    points = points_of(X)

    def spread():
        chosen = prototypes.kmeans_prototypes(points, 2001, np.random.default_rng(0))
        assert len(set(chosen)) == 2001
        return np.sqrt(kneighbors(points, points.take(chosen), 1).squared_distances).mean()

    in_blocks = spread()
    monkeypatch.setattr(prototypes, "_MAX_CLUSTERS_AT_ONCE", 5000)
    assert in_blocks < 1.05 * spread()
