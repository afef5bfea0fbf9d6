"""KSI: K-means, then SMOTE and a noise filter inside the clusters that need them."""

from functools import partial
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Choice, Count, Flag
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.kmeans import kmeans
from kimbal_dsl.methods.neighbors.points import Space
from kimbal_dsl.methods.resampling.committee import ef_noise, inffc_noise
from kimbal_dsl.methods.resampling.filtering import Filter, without
from kimbal_dsl.methods.resampling.ipf import Parts, ipf_noise
from kimbal_dsl.methods.resampling.quotas import Ratio, lacking
from kimbal_dsl.methods.resampling.smote import NeighbourCount, smote_pairs
from kimbal_dsl.methods.resampling.synthesis import apportion, interpolate
from kimbal_dsl.table import ORIGINAL, Table

_TOO_FEW = 5  # The paper makes no rows in a cluster with this many minority rows or fewer.
_MOST_STRANDED = 0.1


@method("resample", example="resample ksi(k=auto)")
def ksi(
    table: Table,
    context: Context,
    *,
    k: Annotated[int | str, Count("How many clusters", most=10_000, words=("auto",))] = "auto",
    balance: Annotated[
        str, Choice("Even the classes over the whole table, or in each cluster", ("global", "cluster"))
    ] = "global",
    ratio: Ratio = 1.0,
    neighbours: NeighbourCount = 15,
    filter: Annotated[str, Choice("The noise filter", ("ipf", "inffc", "ef"))] = "ipf",
    parts: Parts = "auto",
    scope: Annotated[
        str, Choice("Filter the whole table at once, or each grown cluster apart", ("table", "cluster"))
    ] = "table",
    spare: Annotated[bool, Flag("Keep the real rows of rare classes, whatever the filter says")] = False,
) -> Table:
    """Cluster the rows, apply SMOTE in the clusters that need it, then filter out noise.

    No rows are made in a cluster where the rare class is not outnumbered or has 5 rows or fewer. The
    defaults are ours; the closest reading of the paper is
    `ksi(balance=cluster, neighbours=5, parts=9, scope=cluster)`. Only `filter=ipf` reads `parts`.

    Our other choices: `balance=global` shares the new rows among the clusters by their rare rows. `k=auto`
    takes two clusters, or one if two would strand over a tenth of a rare class in groups too small for SMOTE.
    Every class but the largest counts as rare. If one has no usable cluster, the table is treated as a single
    cluster. A table that needs no new rows is left as it is.
    """
    space = Space(table)
    clusters = _cluster(table, space, k, context)
    counts = _class_counts(table, clusters)
    wanted = _wanted(counts, balance, ratio)
    batches = []
    for cluster, label in np.argwhere(wanted):
        rows = np.flatnonzero((clusters == cluster) & (table.y == label))
        near = min(neighbours, max(len(rows) - 1, _TOO_FEW))  # Only a tiny class is worth a note.
        batches.append(smote_pairs(table, space, rows, wanted[cluster, label], near, context))
    grown = interpolate(table, batches, context)

    noise: Filter = {"inffc": inffc_noise, "ef": ef_noise}.get(filter, partial(ipf_noise, parts=parts))
    treated, removed = np.flatnonzero(wanted.any(1)), np.zeros(len(grown), np.bool_)
    if scope == "cluster":
        home = np.concatenate([clusters, *(clusters.take(batch.seeds) for batch in batches)])
        for cluster in treated:
            rows = np.flatnonzero(home == cluster)
            removed[rows] = noise(grown.take(rows), context)
    elif batches:
        removed = noise(grown, context)
    if spare:
        sizes = table.class_counts
        removed &= (grown.origin[:, 0] != ORIGINAL) | (sizes == sizes.max()).take(grown.y)
    context.facts.update(k=len(counts), clusters_resampled=len(treated))
    return without(grown, removed, context)


def _cluster(table: Table, space: Space, k: int | str, context: Context) -> np.ndarray:
    """Each row's cluster."""
    whole, sizes = np.zeros(len(table), np.int64), table.class_counts
    rare = (sizes > 0) & (sizes < sizes.max())
    if k == 1 or not rare.any():
        return whole
    clusters = kmeans(space.points(), k if isinstance(k, int) else 2, context.rng).labels
    counts = _class_counts(table, clusters)
    if not np.all(_usable(counts)[:, rare].any(0)):
        context.note("KSI found no usable cluster for a rare class, so it treated the rows as one cluster.")
        return whole
    stranded = (counts * (_outnumbered(counts) & ~_usable(counts))).sum(0)
    return whole if k == "auto" and (stranded > _MOST_STRANDED * sizes)[rare].any() else clusters


def _class_counts(table: Table, clusters: np.ndarray) -> np.ndarray:
    """Rows, as clusters × classes."""
    classes = len(table.schema.classes)
    return np.bincount(clusters * classes + table.y, None, (clusters.max() + 1) * classes).reshape(
        -1, classes
    )


def _outnumbered(counts: np.ndarray) -> np.ndarray:
    """Where a class that is rare in the table is not the largest of the cluster either."""
    sizes = counts.sum(0)
    return (counts < counts.max(1, keepdims=True)) & (sizes < sizes.max())


def _usable(counts: np.ndarray) -> np.ndarray:
    return _outnumbered(counts) & (counts > (_TOO_FEW if len(counts) > 1 else 0))


def _wanted(counts: np.ndarray, balance: str, ratio: float) -> np.ndarray:
    """How many rows to make, as clusters × classes."""
    usable = _usable(counts)
    if balance == "cluster":
        return lacking(counts, ratio) * usable
    wanted, totals = np.zeros_like(counts), lacking(counts.sum(0), ratio)
    for label in np.flatnonzero(usable.any(0)):
        wanted[:, label] = apportion(totals[label], counts[:, label] * usable[:, label])
    return wanted
