"""Which column to predict, where the last one holds no classes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.profiling.roles import NoClassesError, is_target_name

Load = Callable[[DataOptions], Dataset]
# Shares of the rarest class are compared in steps of half of this.
_RARE_SHARE = 0.25
# A likely target has this many rows in its rarest class, and at most this share of missing cells.
_MIN_CLASS_ROWS = 5
_MAX_MISSING_SHARE = 0.2


def load_or_guess(load: Load, options: DataOptions) -> tuple[Dataset, tuple[str, ...]]:
    """Load the data, guessing the target if need be. Also returns the candidates of a guess, best first."""
    try:
        return load(options), ()
    except NoClassesError as error:
        candidates = [name for name in error.likely if name not in options.drop]
        if options.target or not candidates:
            raise
    first = load(replace(options, target=candidates[0]))
    table = first.table
    cells = {column.name: table.X[:, index] for index, column in enumerate(table.schema.columns)}
    cells[candidates[0]] = np.where(table.y >= 0, table.y, np.nan)
    rows = first.report.rows
    ranked = sorted(
        (name for name in candidates if name in cells), key=lambda n: _target_sort_key(n, cells[n], rows)
    )
    return first if ranked[0] == candidates[0] else load(replace(options, target=ranked[0])), tuple(ranked)


def _target_sort_key(name: str, cells: np.ndarray, rows: int) -> tuple[float, ...]:
    """Lower for a likelier target: named like one, mostly filled, with two classes of which one is rare.

    Shares are compared coarsely: of two columns that go together, the earlier is more often the cause.
    """
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    if len(counts) < 2:
        return (2,)
    share = counts.min() / counts.sum()
    return (
        not is_target_name(name),
        counts.sum() < (1 - _MAX_MISSING_SHARE) * rows,
        counts.min() < _MIN_CLASS_ROWS,
        len(counts),
        int(share / _RARE_SHARE * 2),
    )
