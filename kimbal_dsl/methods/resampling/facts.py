"""What a sampler tells the reader about its work."""

import numpy as np

from kimbal_dsl.data.table import Table
from kimbal_dsl.methods.declare import Context


def record_made(context: Context, before: Table, after: Table) -> Table:
    """Record how many rows were added, and give `after`."""
    context.facts["rows_made"] = len(after) - len(before)
    return after


def without(table: Table, removed: np.ndarray, context: Context) -> Table:
    """The table less the rows of the mask `removed`, which are counted in the facts."""
    classes = table.schema.classes
    lost = np.bincount(table.y[removed], minlength=len(classes)).tolist()
    context.facts["rows_removed"] = sum(lost)
    context.facts["removed_by_class"] = {name: rows for name, rows in zip(classes, lost, strict=True) if rows}
    return table.take(np.flatnonzero(~removed))
