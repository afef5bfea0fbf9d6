"""The tree grower, beside scikit-learn's."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.preprocessing import minmax_scale

from benchmarks.harness import Case, report
from kimbal_dsl.data.table import Column, Schema, Table
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.trees.classifiers import bagging


def made_table(rows: int, width: int) -> Table:
    X, y = make_classification(rows, width, n_informative=width // 2, weights=[0.95], random_state=1)
    columns = tuple(Column(f"x{j}") for j in range(width))
    return Table.of(minmax_scale(X), y, Schema(columns, "class", ("common", "rare"), 1))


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
    for size in ((300, 8), (5_000, 20), (500, 500)):
        yield bagged_trees(*size)


if __name__ == "__main__":
    report(cases())
