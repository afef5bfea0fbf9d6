"""The baseline among samplers."""

from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.table import Table


@method("resample", takes_weights=True)
def none(table: Table, context: Context) -> Table:
    """Leave the rows as they are, as a baseline for the other samplers."""
    return table
