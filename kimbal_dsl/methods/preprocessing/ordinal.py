"""Keeps the cells of ordinal columns on their categories."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.table import Table


def round_ordinal_cells(table: Table) -> Table:
    """The table with each ordinal cell at the nearest position in its column's order. NaN stays."""
    last = {index: len(column.order) - 1 for index, column in enumerate(table.schema.columns) if column.order}
    if not last:
        return table
    cells = table.X[:, list(last)]
    rounded = np.rint(cells.clip(0, list(last.values())))
    if np.array_equal(cells, rounded, equal_nan=True):
        return table
    X = table.X.copy()
    X[:, list(last)] = rounded
    return replace(table, X=X)
