"""Samplers that drop or copy rows at random."""

import numpy as np

from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.resampling.filtering import without
from kimbal_dsl.methods.resampling.quotas import Ratio, shortfalls, surpluses
from kimbal_dsl.methods.resampling.synthesis import Pairs, in_turn, interpolate
from kimbal_dsl.table import Table


@method("resample", example="resample undersample(ratio=50%)")
def undersample(table: Table, context: Context, *, ratio: Ratio = 1.0) -> Table:
    """Shrink each class to the size of the smallest, by dropping rows at random.

    It is the quickest sampler, and hard to beat on G-mean. The rows that stay keep their order.
    """
    removed = np.zeros(len(table), np.bool_)
    for rows, kept in surpluses(table, ratio):
        removed[rows] = True
        removed[context.rng.choice(rows, kept, replace=False, shuffle=False)] = False
    return without(table, removed, context)


@method("resample", example="resample oversample(ratio=50%)")
def oversample(table: Table, context: Context, *, ratio: Ratio = 1.0) -> Table:
    """Grow each class to the size of the largest, by copying its rows.

    Our choice: every row of a class is copied equally often, and chance only picks those that get one more.
    """
    copies = [in_turn(rows, wanted, context) for rows, wanted in shortfalls(table, ratio)]
    return interpolate(table, [Pairs(rows, rows, np.zeros(len(rows))) for rows in copies], context)
