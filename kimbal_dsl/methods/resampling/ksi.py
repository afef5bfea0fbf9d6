"""KSI: K-means, then SMOTE and a noise filter inside the clusters that need them."""

from functools import partial
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Choice, Count, Flag
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.kmeans import kmeans
from kimbal_dsl.methods.neighbors.points import MetricSpace
from kimbal_dsl.methods.resampling.ensemble_filters import ef_noise_mask, inffc_noise_mask
from kimbal_dsl.methods.resampling.filtering import NoiseFilter, drop_rows
from kimbal_dsl.methods.resampling.ipf import Parts, ipf_noise_mask
from kimbal_dsl.methods.resampling.sampling_strategy import Ratio, class_deficits
from kimbal_dsl.methods.resampling.smote import NeighborCount, smote_pairs
from kimbal_dsl.methods.resampling.synthesis import interpolate
from kimbal_dsl.methods.weighting import apportion
from kimbal_dsl.table import ORIGINAL, Table

_MAX_SKIPPED_MINORITY = 5  # The paper makes no rows in a cluster with this many minority rows or fewer.
_MAX_STRANDED_SHARE = 0.1  # Of a rare class, in such clusters; beyond it, `k=auto` takes a single cluster.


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
    neighbours: NeighborCount = 15,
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
    space = MetricSpace(table)
    clusters = _cluster_labels(table, space, k, context)
    counts = _cluster_class_counts(table, clusters)
    n_new = _synthetic_counts(counts, balance, ratio)
    batches = []
    for cluster, label in np.argwhere(n_new):
        rows = np.flatnonzero((clusters == cluster) & (table.y == label))
        # Asking for no more than the cluster has keeps SMOTE's note for a tiny class.
        n_neighbors = min(neighbours, max(len(rows) - 1, _MAX_SKIPPED_MINORITY))
        batches.append(smote_pairs(table, space, rows, n_new[cluster, label], n_neighbors, context))
    oversampled = interpolate(table, batches, context)

    noise_filter: NoiseFilter = {"inffc": inffc_noise_mask, "ef": ef_noise_mask}.get(
        filter, partial(ipf_noise_mask, parts=parts)
    )
    resampled_clusters, removed = np.flatnonzero(n_new.any(1)), np.zeros(len(oversampled), np.bool_)
    if scope == "cluster":
        row_clusters = np.concatenate([clusters, *(clusters.take(batch.seeds) for batch in batches)])
        for cluster in resampled_clusters:
            rows = np.flatnonzero(row_clusters == cluster)
            removed[rows] = noise_filter(oversampled.take(rows), context)
    elif batches:
        removed = noise_filter(oversampled, context)
    if spare:
        sizes = table.class_counts
        removed &= (oversampled.origin[:, 0] != ORIGINAL) | (sizes == sizes.max()).take(oversampled.y)
    context.facts.update(k=len(counts), clusters_resampled=len(resampled_clusters))
    return drop_rows(oversampled, removed, context, overwrite=oversampled is not table)


def _cluster_labels(table: Table, space: MetricSpace, k: int | str, context: Context) -> np.ndarray:
    """Each row's K-means cluster, or all zeros where clustering would leave a rare class without SMOTE."""
    single_cluster, sizes = np.zeros(len(table), np.int64), table.class_counts
    rare = (sizes > 0) & (sizes < sizes.max())
    if k == 1 or not rare.any():
        return single_cluster
    clusters = kmeans(space.points(), k if isinstance(k, int) else 2, context.rng).labels
    counts = _cluster_class_counts(table, clusters)
    if not np.all(_can_oversample(counts)[:, rare].any(0)):
        context.note("KSI found no usable cluster for a rare class, so it treated the rows as one cluster.")
        return single_cluster
    stranded = (counts * (_is_outnumbered(counts) & ~_can_oversample(counts))).sum(0)
    return (
        single_cluster if k == "auto" and (stranded > _MAX_STRANDED_SHARE * sizes)[rare].any() else clusters
    )


def _cluster_class_counts(table: Table, clusters: np.ndarray) -> np.ndarray:
    """The contingency table of clusters × classes."""
    n_classes = len(table.schema.classes)
    counts = np.bincount(clusters * n_classes + table.y, minlength=(clusters.max() + 1) * n_classes)
    return counts.reshape(-1, n_classes)


def _is_outnumbered(counts: np.ndarray) -> np.ndarray:
    """Where a class that is rare in the table is not the largest of the cluster either."""
    sizes = counts.sum(0)
    return (counts < counts.max(1, keepdims=True)) & (sizes < sizes.max())


def _can_oversample(counts: np.ndarray) -> np.ndarray:
    """Where a class is outnumbered and has enough rows for SMOTE; in a single cluster, any number will do."""
    return _is_outnumbered(counts) & (counts > (_MAX_SKIPPED_MINORITY if len(counts) > 1 else 0))


def _synthetic_counts(counts: np.ndarray, balance: str, ratio: float) -> np.ndarray:
    """How many rows to make, as clusters × classes."""
    usable = _can_oversample(counts)
    if balance == "cluster":
        return class_deficits(counts, ratio) * usable
    n_new, totals = np.zeros_like(counts), class_deficits(counts.sum(0), ratio)
    for label in np.flatnonzero(usable.any(0)):
        n_new[:, label] = apportion(totals[label], counts[:, label] * usable[:, label])
    return n_new
