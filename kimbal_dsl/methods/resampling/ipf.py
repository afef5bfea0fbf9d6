"""The iterative partitioning filter, alone and after SMOTE."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Choice, Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model_selection import stratified_fold_ids
from kimbal_dsl.methods.resampling.filtering import drop_rows, filter_in_rounds
from kimbal_dsl.methods.resampling.sampling_strategy import Ratio
from kimbal_dsl.methods.resampling.smote import NeighborCount, smote
from kimbal_dsl.methods.trees.grower import TreeGrower
from kimbal_dsl.methods.trees.histogram_grower import MAX_BINNED_CLASSES, HistogramGrower
from kimbal_dsl.table import Table

Parts = Annotated[
    int | str,
    Count("How many parts the rows are split into, with a tree each", least=2, most=100, words=("auto",)),
]
Vote = Annotated[str, Choice("Whether most trees or all must get a row wrong", ("majority", "consensus"))]

# C4.5 cannot split fewer rows.
_MIN_PART_ROWS = 4
# `parts=auto` takes a part for so many rows of the largest class, between the paper's 9 parts and a cap.
_AUTO_ROWS_PER_PART = 10
_MIN_AUTO_PARTS = 9
_MAX_AUTO_PARTS = 25
# Bins pay from this many rows.
_MIN_BINNED_ROWS = 2000


@method("resample", example="resample ipf(vote=consensus)")
def ipf(table: Table, context: Context, *, parts: Parts = 9, vote: Vote = "majority") -> Table:
    """Remove the rows that trees grown on separate parts of the table get wrong.

    Each round deals the rows into parts, grows a pruned C4.5 tree on each, and removes a row if the vote
    goes against it and its own part's tree is wrong too. It stops after three rounds in a row that each
    remove under 1% of the rows. Alone it takes much of a rare class for noise, so prefer `smote_ipf`.

    Our choices: the parts are stratified, a small table gets fewer of them, and no class is emptied. With
    more than two classes, most trees must also agree on one other class. `parts=auto` takes a part for
    every 10 rows of the largest class, from 9 to 25: smaller parts give coarser trees, which remove more.
    From 2,000 rows, of up to 10 classes, the trees cut a column only between 31 bins.
    """
    return drop_rows(table, ipf_noise_mask(table, context, parts, vote), context)


@method("resample")
def smote_ipf(
    table: Table,
    context: Context,
    *,
    k: NeighborCount = 5,
    ratio: Ratio = 1.0,
    parts: Parts = 9,
    vote: Vote = "majority",
) -> Table:
    """Balance the classes with `smote`, then remove noisy rows of any class with `ipf` (Sáez et al. 2015)."""
    return ipf(smote(table, context, k=k, ratio=ratio), context, parts=parts, vote=vote)


def ipf_noise_mask(
    table: Table, context: Context, parts: int | str = 9, vote: str = "majority"
) -> np.ndarray:
    """The mask of the rows that IPF removes."""
    is_large = len(table) >= _MIN_BINNED_ROWS and len(table.schema.classes) <= MAX_BINNED_CLASSES
    grower = HistogramGrower(table) if is_large else TreeGrower(table)
    if isinstance(parts, int):
        max_parts = parts
    else:
        auto_parts = table.class_counts.max() // _AUTO_ROWS_PER_PART
        max_parts = int(np.clip(auto_parts, _MIN_AUTO_PARTS, _MAX_AUTO_PARTS))
    multiclass = np.count_nonzero(table.class_counts) > 2

    def find_noise(rows: np.ndarray) -> np.ndarray:
        """One round: the mask over `rows` of those that the trees vote out."""
        n_parts = min(max_parts, len(rows) // _MIN_PART_ROWS)
        if n_parts < 2:
            return np.zeros(len(rows), np.bool_)
        part_ids = stratified_fold_ids(table.y.take(rows), n_parts, context.rng)
        trees, suspects = grower.grow_on_parts(rows, part_ids)
        votes = trees.counts.argmax(1).take(trees.leaf_indices(grower.cells(suspects)))
        min_errors = n_parts if vote == "consensus" else n_parts // 2 + 1
        is_noise = (votes != table.y.take(suspects)).sum(0, np.uint8) >= min_errors
        if multiclass:  # Trees that are merely weak go wrong in different ways.
            is_noise &= np.max([(votes == tree_votes).sum(0) for tree_votes in votes], 0) > n_parts // 2
        noisy = np.zeros(len(table), np.bool_)
        noisy[suspects] = is_noise
        return noisy.take(rows)

    return filter_in_rounds(table, find_noise, context)
