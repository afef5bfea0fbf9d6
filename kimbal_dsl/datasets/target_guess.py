"""Which column to predict, where the last one holds no classes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.profiling.roles import NoClasses, names_an_outcome

Load = Callable[[DataOptions], Dataset]
_RARE_SHARE, _LEAST_CASES, _MOST_GAPS = 0.25, 5, 0.2


def load_or_guess(load: Load, options: DataOptions) -> tuple[Dataset, tuple[str, ...]]:
    """The data and, if its target is a guess, the columns that might be the target, that one first."""
    try:
        return load(options), ()
    except NoClasses as error:
        likely = [name for name in error.likely if name not in options.drop]
        if options.target or not likely:
            raise
    first = load(replace(options, target=likely[0]))
    table = first.table
    cells = {column.name: table.X[:, at] for at, column in enumerate(table.schema.columns)}
    cells[likely[0]] = np.where(table.y >= 0, table.y, np.nan)
    rows = first.report.rows
    ranked = sorted((name for name in likely if name in cells), key=lambda n: _doubts(n, cells[n], rows))
    return first if ranked[0] == likely[0] else load(replace(options, target=ranked[0])), tuple(ranked)


def _doubts(name: str, cells: np.ndarray, rows: int) -> tuple[float, ...]:
    """An outcome is named like one, is mostly filled in, and has two classes, of which one is rare.

    Shares are compared coarsely: of two columns that go together, the earlier is more often the cause.
    """
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    if len(counts) < 2:
        return (2,)
    share = counts.min() / counts.sum()
    return (
        not names_an_outcome(name),
        counts.sum() < (1 - _MOST_GAPS) * rows,
        counts.min() < _LEAST_CASES,
        len(counts),
        int(share / _RARE_SHARE * 2),
    )
