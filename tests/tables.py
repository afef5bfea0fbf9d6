"""Tables for the tests of distances, trees and samplers."""

import numpy as np

from kimbal_dsl.table import Column, Schema, Table


def table_of(X, y, levels=None, classes=None):
    """`levels` maps each categorical column to its number of categories."""
    X, y, levels = np.asarray(X, float).reshape(len(y), -1), np.asarray(y), levels or {}
    columns = tuple(
        Column(f"x{j}", tuple(f"v{i}" for i in range(levels[j])) if j in levels else None)
        for j in range(X.shape[1])
    )
    return Table.of(X, y, Schema(columns, "class", tuple(f"c{c}" for c in range(classes or y.max() + 1)), 0))


def random_table(seed, rows=None, missing=None):
    """Mixed columns with ties, missing cells, uneven classes, and a class of the schema with no rows."""
    rng = np.random.default_rng(seed)
    rows, width = rows or int(rng.choice([2, 5, 30, 200, 700])), int(rng.integers(1, 8))
    y = rng.choice([0, 2, 3, 4], rows, p=[0.65, 0.25, 0.09, 0.01])
    X = (rng.normal(size=(rows, width)) + y[:, None] * rng.random(width)) * 10.0 ** rng.integers(-3, 4, width)
    levels = {}
    for j, kind in enumerate(rng.integers(4, size=width)):
        if kind < 2:
            X[:, j] = rng.integers(3, size=rows) + y // 2
        if kind == 0:
            levels[j] = 5
    X[rng.random(X.shape) < (rng.choice([0, 0, 0.1, 0.6], width) if missing is None else missing)] = np.nan
    return table_of(X, y, levels, classes=5)


def read_paper_table(path):
    """A CSV file whose last column is the class, with its text columns as categories."""
    import pandas as pd

    frame = pd.read_csv(path)
    texts = {j: name for j, name in enumerate(frame) if frame[name].dtype.kind not in "if"}
    for name in texts.values():
        frame[name] = pd.factorize(frame[name])[0]
    levels = {j: frame[name].max() + 1 for j, name in texts.items()}
    return table_of(frame.iloc[:, :-1], frame.iloc[:, -1], levels)
