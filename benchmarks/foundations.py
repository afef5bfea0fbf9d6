"""The neighbour search, K-means and the tree grower, beside scikit-learn's."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

from benchmarks.harness import Case, report
from kimbal_dsl.data.table import Column, Schema, Table
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.space.kmeans import kmeans
from kimbal_dsl.methods.space.neighbours import nearest_others
from kimbal_dsl.methods.space.points import Space
from kimbal_dsl.methods.trees.classifiers import bagging


def made_table(rows: int, width: int) -> Table:
    X, y = make_classification(rows, width, n_informative=width // 2, weights=[0.95], random_state=1)
    columns = tuple(Column(f"x{j}") for j in range(width))
    return Table.of(minmax_scale(X), y, Schema(columns, "class", ("common", "rare"), 1))


def neighbours(rows: int, width: int, algorithm: str) -> Case:
    table = made_table(rows, width)
    rare = np.flatnonzero(table.y)

    def peer() -> np.ndarray:
        index = NearestNeighbors(n_neighbors=6, algorithm=algorithm).fit(table.X)
        return index.kneighbors(table.X[rare], return_distance=False)[:, 1:]

    def agree(ours: np.ndarray, theirs: np.ndarray) -> str:
        np.testing.assert_array_equal(ours, theirs)
        return "same rows"

    def ours() -> np.ndarray:
        return nearest_others(Space(table).points(), 5, rare).rows

    return Case("Neighbours of the rare rows", f"{rows:,} × {width}", ours, algorithm, peer, agree)


def clusters(rows: int, width: int, k: int) -> Case:
    table = made_table(rows, width)

    def agree(ours: float, theirs: float) -> str:
        assert ours < 1.1 * theirs
        return f"spread {ours / theirs:.3f} of the peer's"

    return Case(
        "K-means",
        f"{rows:,} × {width}, k = {k:,}",
        lambda: kmeans(Space(table).points(), k, np.random.default_rng(0)).squared.sum(),
        "KMeans",
        lambda: KMeans(k, random_state=0).fit(table.X).inertia_,
        agree,
    )


def bagged_trees(rows: int, width: int) -> Case:
    table = made_table(2 * rows, width)
    train, test = table.take(np.arange(rows)), table.take(np.arange(rows, 2 * rows))

    def agree(ours: np.ndarray, theirs: np.ndarray) -> str:
        our_score, their_score = (ours == test.y).mean(), (theirs == test.y).mean()
        assert our_score > their_score - 0.02
        return f"accuracy {our_score:.3f} against {their_score:.3f}"

    return Case(
        "25 bagged trees",
        f"{rows:,} × {width}",
        lambda: bagging(train, Context()).predict(test.X).labels,
        "BaggingClassifier",
        lambda: BaggingClassifier(n_estimators=25, random_state=0).fit(train.X, train.y).predict(test.X),
        agree,
    )


def cases() -> Iterator[Case]:
    yield neighbours(200_000, 20, "brute")
    yield neighbours(200_000, 6, "kd_tree")
    yield neighbours(20_000, 200, "brute")
    yield neighbours(600, 8, "kd_tree")
    for shape in ((600, 8, 2), (200_000, 20, 2), (20_000, 20, 1000)):
        yield clusters(*shape)
    for size in ((300, 8), (5_000, 20), (500, 500)):
        yield bagged_trees(*size)


if __name__ == "__main__":
    report(cases())
