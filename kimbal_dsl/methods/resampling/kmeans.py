"""Undersampling by clusters: one real row stands for each."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Choice
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.points import Space
from kimbal_dsl.methods.neighbors.prototypes import by_kmeans, by_kmedoids, by_ward
from kimbal_dsl.methods.resampling.filtering import without
from kimbal_dsl.methods.resampling.quotas import Ratio, surpluses
from kimbal_dsl.table import Table

_PROTOTYPES = {"kmeans": by_kmeans, "kmedoids": by_kmedoids, "hierarchical": by_ward}


@method("resample", example="resample kmeans(cluster=kmedoids)")
def kmeans(
    table: Table,
    context: Context,
    *,
    cluster: Annotated[str, Choice("How to cluster each larger class", tuple(_PROTOTYPES))] = "kmeans",
    ratio: Ratio = 1.0,
) -> Table:
    """Shrink each class to the size of the smallest, by clustering it and keeping a row from each cluster.

    The row kept is the real one nearest its cluster's centre, so no value is invented. Distances are those
    of `smote`.

    Our choices: `kmedoids` starts from the rows that K-means keeps. `hierarchical` is Ward's method; it first
    splits a class of over 2,000 rows into compact blocks, and merges within those. Where repeated rows leave
    too few clusters, rows drawn at random make up the number.
    """
    space, removed = Space(table), np.zeros(len(table), np.bool_)
    for rows, kept in surpluses(table, ratio):
        chosen = _PROTOTYPES[cluster](space.points(rows), kept, context.rng)
        spare = context.rng.permutation(np.delete(rows, chosen))
        removed[spare[kept - len(chosen) :]] = True
    return without(table, removed, context)
