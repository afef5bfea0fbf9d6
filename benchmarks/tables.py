"""The made table that several suites time."""

from sklearn.datasets import make_classification
from sklearn.preprocessing import minmax_scale

from kimbal_dsl.table import Column, Schema, Table


def made_table(rows: int, width: int) -> Table:
    X, y = make_classification(rows, width, n_informative=width // 2, weights=[0.95], random_state=1)
    columns = tuple(Column(f"x{j}") for j in range(width))
    return Table.of(minmax_scale(X), y, Schema(columns, "class", ("common", "rare"), 1))
