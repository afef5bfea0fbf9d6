"""KSI: K-means, SMOTE and a noise filter."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.data.table import COPIED, Table
from kimbal_dsl.methods.declare import Context, method


@method("resample", example="resample ksi(k=auto)")
def ksi(
    table: Table, context: Context, *, k: Annotated[int | str, Count("Clusters", words=("auto",))] = "auto"
) -> Table:
    """Balance the classes; so far only by copying rows."""
    counts = table.class_counts
    extra = [
        context.rng.choice(np.flatnonzero(table.y == c), counts.max() - counts[c])
        for c in np.flatnonzero(counts)
    ]
    result = table.take(np.concatenate([np.arange(len(table)), *extra]))
    result.origin[len(table) :, 0] = COPIED
    return result
