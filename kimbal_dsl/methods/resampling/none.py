"""The baseline among samplers."""

from kimbal_dsl.data.table import Table
from kimbal_dsl.methods.declare import Context, method


@method("resample")
def none(table: Table, context: Context) -> Table:
    """Leave the rows as they are, as a baseline for the other samplers."""
    return table
