"""What filters share: their rounds, the rule that no class is emptied, and the account of rows removed."""

from collections.abc import Callable

import numpy as np

from kimbal_dsl.methods.declare import Context
from kimbal_dsl.table import Table

# A filter gives the mask of the rows to remove.
Filter = Callable[[Table, Context], np.ndarray]

_QUIET_ROUNDS = 3
_QUIET_SHARE = 0.01


def filter_in_rounds(
    table: Table, suspects: Callable[[np.ndarray], np.ndarray], context: Context
) -> np.ndarray:
    """The mask of the rows removed until three rounds in a row each remove under 1% of the table.

    `suspects(rows)` gets the positions of the rows that remain, and gives a mask over them.
    """
    rows, quiet = np.arange(len(table)), 0
    while quiet < _QUIET_ROUNDS:
        kept = rows[~sparing_classes(table, rows, suspects(rows), context)]
        quiet = quiet + 1 if len(rows) - len(kept) < _QUIET_SHARE * len(table) else 0
        rows = kept
    removed = np.ones(len(table), np.bool_)
    removed[rows] = False
    return removed


def dealt(table: Table, rows: np.ndarray, parts: int, context: Context) -> np.ndarray:
    """For each of the table's rows, one of `parts` stratified parts; -1 if it is not among `rows`."""
    shuffled = context.rng.permutation(rows)
    labels = table.y.take(shuffled).astype(np.min_scalar_type(len(table.schema.classes)))  # Sorts by radix.
    part = np.full(len(table), -1)
    part[shuffled[labels.argsort(kind="stable")]] = np.arange(len(rows)) % parts
    return part


def commonest(votes: np.ndarray) -> np.ndarray:
    """The commonest class in each row of `votes`; of equally common ones, the first."""
    winner, most = np.zeros((2, len(votes)), np.int64)
    for label in np.flatnonzero(np.bincount(votes.ravel())):
        count = np.einsum("rv->r", votes == label, dtype=np.int64)
        winner[count > most] = label
        np.maximum(most, count, out=most)
    return winner


def sparing_classes(table: Table, rows: np.ndarray, noisy: np.ndarray, context: Context) -> np.ndarray:
    """The mask `noisy` over `rows`, cleared for each class that it would remove whole."""
    y = table.y.take(rows)
    emptied = np.bincount(y[~noisy], minlength=len(table.schema.classes)).take(y) == 0
    if emptied.any():
        for label in np.unique(y[emptied]):
            name = table.schema.classes[label]
            context.note(f"The filter took all the remaining rows of `{name}` for noise, so they were kept.")
    return noisy & ~emptied


def without(table: Table, removed: np.ndarray, context: Context) -> Table:
    """The table less the rows of the mask `removed`, which are counted in the facts."""
    classes = table.schema.classes
    lost = np.bincount(table.y[removed], minlength=len(classes)).tolist()
    context.facts["rows_removed"] = sum(lost)
    context.facts["removed_by_class"] = {name: rows for name, rows in zip(classes, lost, strict=True) if rows}
    return table.take(np.flatnonzero(~removed))
