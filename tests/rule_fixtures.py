import numpy as np
import pandas as pd
import pytest

from kimbal_dsl.table import Column, Schema, Table


@pytest.fixture(scope="session")
def table_of():
    """Encode columns, given as a frame or a dict, whose last one is the class."""

    def encode(columns):
        frame = pd.DataFrame(columns)
        schema_columns, cells = [], []
        for name, values in frame.iloc[:, :-1].items():
            if values.dtype.kind in "if":
                schema_columns.append(Column(name))
                cells.append(values.to_numpy(float))
            else:
                codes, categories = pd.factorize(values, sort=True)
                schema_columns.append(Column(name, tuple(categories)))
                cells.append(np.where(codes < 0, np.nan, codes))
        y, classes = pd.factorize(frame.iloc[:, -1], sort=True)
        return Table.of(
            np.array(cells).T, y, Schema(tuple(schema_columns), "class", tuple(map(str, classes)), 0)
        )

    return encode


@pytest.fixture(scope="session")
def random_table():
    """A small table with skewed, related and missing cells, and uneven classes."""

    def make(rng, rows=None):
        rows = rows or int(rng.choice([3, 20, 70, 300, 3000]))
        width, classes = int(rng.integers(1, 7)), int(rng.choice([2, 2, 3, 9]))
        y = rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 2.0)))
        X = np.empty((rows, width))
        for column in range(width):
            levels = int(rng.integers(1, 6))
            noise = rng.choice(levels, rows, p=rng.dirichlet(np.ones(levels)))
            source = X[:, column - 1] if column and rng.random() < 0.3 else y
            X[:, column] = np.where(rng.random(rows) < rng.choice([0, 0.5, 1]), source % levels, noise)
        X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
        columns = tuple(Column(f"c{i}", tuple("abcde") if rng.random() < 0.5 else None) for i in range(width))
        return Table.of(X, y, Schema(columns, "class", tuple(f"k{i}" for i in range(classes)), 0))

    return make


@pytest.fixture(scope="session")
def matches():
    """The rows that match a condition, worked out plainly."""

    def compare(conditions, i, X):
        x, value, upper = X[:, conditions.column[i]], conditions.value[i], conditions.upper[i]
        tests = [
            x <= value,
            x > value,
            (value < x) & (x <= upper),
            x == value,
            (x != value) & (x == x),
            x != x,
        ]
        return tests[conditions.operator[i]]

    return compare
