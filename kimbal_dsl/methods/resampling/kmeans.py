"""Undersampling by clusters: one real row stands for each."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Choice
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.points import MetricSpace
from kimbal_dsl.methods.neighbors.prototypes import kmeans_prototypes, kmedoids_prototypes, ward_prototypes
from kimbal_dsl.methods.resampling.filtering import drop_rows
from kimbal_dsl.methods.resampling.sampling_strategy import Ratio, undersampling_targets
from kimbal_dsl.table import Table

_PROTOTYPE_SELECTORS = {
    "kmeans": kmeans_prototypes,
    "kmedoids": kmedoids_prototypes,
    "hierarchical": ward_prototypes,
}


@method("resample", example="resample kmeans(cluster=kmedoids)")
def kmeans(
    table: Table,
    context: Context,
    *,
    cluster: Annotated[
        str, Choice("How to cluster each larger class", tuple(_PROTOTYPE_SELECTORS))
    ] = "kmeans",
    ratio: Ratio = 1.0,
) -> Table:
    """Shrink each class to the size of the smallest, by clustering it and keeping a row from each cluster.

    The row kept is the real one nearest its cluster's centre, so no value is invented. Distances are those
    of `smote`.

    Our choices: for over 2,000 clusters, K-means first splits a class into compact blocks, which share them
    by size. From 50,000 rows, a sample may place the centres. `kmedoids` starts from the rows that K-means
    keeps. `hierarchical` is Ward's method; it first splits a class of over 2,000 rows into such blocks, and
    merges within those. Where repeated rows leave too few clusters, rows drawn at random make up the number.
    """
    space, removed = MetricSpace(table), np.zeros(len(table), np.bool_)
    for rows, n_kept in undersampling_targets(table, ratio):
        prototypes = _PROTOTYPE_SELECTORS[cluster](space.points(rows), n_kept, context.rng)
        others = context.rng.permutation(np.delete(rows, prototypes))
        removed[others[n_kept - len(prototypes) :]] = True
    return drop_rows(table, removed, context)
