"""What noise filters share: their rounds, the rule that no class is emptied, and counting what goes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.table import Table

# A noise filter gives the mask of the rows to remove.
NoiseFilter = Callable[[Table, Context], np.ndarray]

# IPF's stopping rule (Sáez et al. 2015): this many rounds in a row, each removing under this share of rows.
_PATIENCE = 3
_MIN_REMOVED_SHARE = 0.01
_BLOCK_CELLS = 2**14


def filter_in_rounds(
    table: Table, find_noise: Callable[[np.ndarray], np.ndarray], context: Context
) -> np.ndarray:
    """Iterative filtering: the mask of the rows removed until three rounds in a row each remove under 1%.

    `find_noise(rows)` gets the positions of the rows that remain, and gives a mask over them.
    """
    rows, stalled_rounds = np.arange(len(table)), 0
    while stalled_rounds < _PATIENCE:
        raise_if_cancelled()
        kept = rows[~keep_classes_nonempty(table, rows, find_noise(rows), context)]
        stalled_rounds = stalled_rounds + 1 if len(rows) - len(kept) < _MIN_REMOVED_SHARE * len(table) else 0
        rows = kept
    removed = np.ones(len(table), np.bool_)
    removed[rows] = False
    return removed


def majority_vote(votes: np.ndarray) -> np.ndarray:
    """Majority vote: the commonest class in each row of `votes` (rows × voters). The first wins a tie."""
    winner, max_count = np.zeros((2, len(votes)), np.int64)
    for label in np.flatnonzero(np.bincount(votes.ravel())):
        count = np.einsum("rv->r", votes == label, dtype=np.int64)
        winner[count > max_count] = label
        np.maximum(max_count, count, out=max_count)
    return winner


def keep_classes_nonempty(table: Table, rows: np.ndarray, noisy: np.ndarray, context: Context) -> np.ndarray:
    """The mask `noisy` over `rows`, cleared for each class that it would remove whole, with a note."""
    y = table.y.take(rows)
    emptied = np.bincount(y[~noisy], minlength=len(table.schema.classes)).take(y) == 0
    if emptied.any():
        for label in np.unique(y[emptied]):
            name = table.schema.classes[label]
            context.note(f"The filter took all the remaining rows of `{name}` for noise, so they were kept.")
    return noisy & ~emptied


def drop_rows(table: Table, removed: np.ndarray, context: Context, overwrite: bool = False) -> Table:
    """Drop the rows of the mask `removed`, and count them in the context's facts.

    A caller that made `table` can let its cells be overwritten, which saves a copy of them.
    """
    classes = table.schema.classes
    counts = np.bincount(table.y[removed], minlength=len(classes)).tolist()
    context.facts["rows_removed"] = sum(counts)
    context.facts["removed_by_class"] = {name: n for name, n in zip(classes, counts, strict=True) if n}
    kept = np.flatnonzero(~removed)
    if not overwrite:
        return table.take(kept)
    X, step = table.X[: len(kept)], 1 + _BLOCK_CELLS // table.X.shape[1]
    for start in range(0, len(kept), step):  # A row only moves up, so none is overwritten before its turn.
        X[start : start + step] = table.X.take(kept[start : start + step], 0)
    return replace(replace(table, X=table.X[:, :0]).take(kept), X=X)
