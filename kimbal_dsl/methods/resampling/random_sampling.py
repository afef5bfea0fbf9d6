"""Random undersampling and oversampling."""

import numpy as np

from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.resampling.filtering import drop_rows
from kimbal_dsl.methods.resampling.sampling_strategy import Ratio, oversampling_targets, undersampling_targets
from kimbal_dsl.methods.resampling.synthesis import sample_evenly
from kimbal_dsl.methods.weighting import with_unit_class_means
from kimbal_dsl.table import COPIED, Table


@method("resample", example="resample undersample(ratio=50%)", takes_weights=True)
def undersample(table: Table, context: Context, *, ratio: Ratio = 1.0) -> Table:
    """Shrink each class to the size of the smallest, by dropping rows at random.

    It is the quickest sampler, and hard to beat on G-mean. The rows that stay keep their order.
    """
    removed = np.zeros(len(table), np.bool_)
    for rows, n_kept in undersampling_targets(table, ratio):
        removed[rows] = True
        removed[context.rng.choice(rows, n_kept, replace=False, shuffle=False)] = False
    return with_unit_class_means(drop_rows(table, removed, context))


@method("resample", example="resample oversample(ratio=50%)", takes_weights=True)
def oversample(table: Table, context: Context, *, ratio: Ratio = 1.0) -> Table:
    """Grow each class to the size of the largest, by copying its rows.

    Our choice: every row of a class is copied equally often, and chance only picks those that get one more.
    """
    copies = [sample_evenly(rows, n_new, context) for rows, n_new in oversampling_targets(table, ratio)]
    context.facts["rows_made"] = sum(map(len, copies))
    if not copies:
        return with_unit_class_means(table)
    rows = np.concatenate(copies)
    X, y, origin = (_with_copies(array, rows) for array in (table.X, table.y, table.origin))
    kinds = origin[len(table) :, 0]
    np.maximum(kinds, COPIED, out=kinds)  # A copy of a synthetic row is synthetic.
    weight = None if table.weight is None else _with_copies(table.weight, rows)
    return with_unit_class_means(Table(X, y, table.schema, origin, weight))


def _with_copies(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array`, followed by those of its `rows`."""
    grown = np.empty((len(array) + len(rows), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    if array.size:
        array.take(rows, 0, grown[len(array) :], "clip")  # The default mode writes through a buffer.
    return grown


# These pick whole rows by their classes, and read no cell.
RANDOM_SAMPLERS = (undersample, oversample)
