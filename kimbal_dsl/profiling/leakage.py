"""Checks for target leakage and duplicate rows."""

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.io.raw import match_columns
from kimbal_dsl.table import Table

# The leakage check samples about this many cells, within these bounds on the rows of each class.
_SAMPLE_CELLS = 500_000
_MAX_ROWS_PER_CLASS = 5000
_MIN_ROWS_PER_CLASS = 200
# Cells that are worked on at once, which bounds the temporary arrays.
_BLOCK_CELLS = 1 << 15
# A numeric column with more values is cut into this many bins.
_BINS = 64
# The balanced accuracy from which one column counts as a leak: by its values, and by its gaps alone.
_MIN_VALUE_ACCURACY = 0.97
_MIN_MISSINGNESS_ACCURACY = 0.9
# A column that is filled in one class only is a leak if chance would do that more rarely than this.
_MAX_P_VALUE = 1e-9
_MAX_LEAK_NOTES = 3


def find_leaky_columns(table: Table) -> dict[str, str]:
    """Target leakage: the columns that predict the class alone, each with a phrase that says how."""
    schema, labels = table.schema, np.flatnonzero(table.class_counts > 2)
    if len(labels) < 2 or table.class_counts[labels].sum() < 20 or not schema.columns:
        return {}
    rows, y = _sample_by_class(table, labels)
    max_bins = min(len(rows), max(_BINS, int(schema.levels.max())) + 1)
    step = max(1, _BLOCK_CELLS // max(len(rows), max_bins * len(labels)))
    leaks = {}
    for start in range(0, len(schema.columns), step):
        cells = np.ascontiguousarray(table.X[rows, start : start + step].T)
        missing = np.isnan(cells)
        by_value = _single_column_accuracy(
            np.where(missing, np.inf, cells), y, schema.categorical[start : start + step]
        )
        for index in np.flatnonzero((by_value >= _MIN_VALUE_ACCURACY) | missing.any(axis=1)):
            name, filled_labels = schema.columns[start + index].name, y[~missing[index]]
            if (
                by_missingness := _leave_one_out_accuracy(missing[index, None], y[None])[0]
            ) >= _MIN_MISSINGNESS_ACCURACY:
                leaks[name] = (
                    f"whether it is filled tells the class with {by_missingness:.0%} balanced accuracy"
                )
            elif by_value[index] >= _MIN_VALUE_ACCURACY:
                leaks[name] = f"alone it tells the class with {by_value[index]:.0%} balanced accuracy"
            elif (
                len(filled_labels)
                and filled_labels[0] == filled_labels[-1]
                and np.mean(y == filled_labels[0]) ** len(filled_labels) < _MAX_P_VALUE
            ):
                leaks[name] = (
                    f"it is filled only where the class is `{schema.classes[labels[filled_labels[0]]]}`"
                )
    return leaks


def leak_notes(leaks: dict[str, str], kept: tuple[str, ...]) -> list[str]:
    """A note on each of the first few leaky columns. The user has vouched for those that are `kept`."""
    accepted = match_columns(kept, leaks, "the data").values()
    names = [name for name in leaks if name not in accepted]
    notes = [
        f"`{name}` may give the target away: {leaks[name]}. If it is known only afterwards, `drop=` it."
        for name in names[:_MAX_LEAK_NOTES]
    ]
    others = names[_MAX_LEAK_NOTES:]
    return [*notes, f"{format_names(others)} may give the target away too."] if others else notes


def duplicate_notes(duplicates: dict[str, int]) -> list[str]:
    """One note on all the sources that have duplicate rows, given their counts by source."""
    counts = ", ".join(f"{count:,} in `{label}`" for label, count in duplicates.items() if count)
    advice = "If they are copies of one case, they flatter the score: remove them, or use `group=`."
    return [f"Rows that repeat an earlier one: {counts}. {advice}"] if counts else []


def _sample_by_class(table: Table, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A capped random sample of each class: its rows in class order, and their positions in `labels`."""
    rng = np.random.default_rng(0)
    budget = _SAMPLE_CELLS // (len(labels) * table.X.shape[1])
    per_class = min(max(budget, _MIN_ROWS_PER_CLASS), _MAX_ROWS_PER_CLASS)
    members = (np.flatnonzero(table.y == label) for label in labels)
    chosen = [rng.choice(rows, min(per_class, len(rows)), replace=False) for rows in members]
    return np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))


def _single_column_accuracy(cells: np.ndarray, y: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """The balanced accuracy with which each column alone predicts `y`, by bins or by one threshold.

    `cells` has shape (columns, rows), with infinity for a missing cell.
    """
    order = cells.argsort(axis=1)
    cells, y = np.take_along_axis(cells, order, axis=1), y[order]
    is_new_value = np.zeros(cells.shape, np.bool_)
    is_new_value[:, 1:] = cells[:, 1:] != cells[:, :-1]
    codes = is_new_value.cumsum(axis=1)
    n_values = codes[:, -1:] + 1
    coarse = np.where(cells == np.inf, _BINS, codes * _BINS // n_values)
    scores = _leave_one_out_accuracy(np.where(categorical[:, None] | (n_values <= _BINS), codes, coarse), y)
    if len(sizes := np.bincount(y[0])) > 2:
        return scores
    cdf_gap = np.array([1 / sizes[0], -1 / sizes[1]])[y].cumsum(axis=1)
    by_threshold = (1 + np.abs(cdf_gap[:, :-1] * is_new_value[:, 1:]).max(axis=1)) / 2
    return np.where(categorical, scores, np.maximum(scores, by_threshold))


def _leave_one_out_accuracy(bins: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each column's balanced accuracy when a row gets the class that the rest of its bin favours.

    `bins` and `y` have shape (columns, rows).
    """
    sizes = np.bincount(y[0])[:, None, None]
    shape = len(sizes), len(bins), int(bins.max()) + 1
    flat_index = (y * shape[1] + np.arange(shape[1])[:, None]) * shape[2] + bins
    counts = np.bincount(flat_index.ravel(), minlength=np.prod(shape)).reshape(shape)
    shares = counts / sizes
    is_best = shares == (best := shares.max(axis=0))
    second = np.where(is_best.sum(axis=0) > 1, best, np.where(is_best, 0, shares).max(axis=0))
    return (shares * (is_best & ((counts - 1) / sizes > second))).sum(axis=2).mean(axis=0)


def count_duplicate_rows(table: Table) -> int:
    """Count the rows that equal an earlier one in the class and in every column used."""
    hashes = np.sort(row_hashes(table))
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def count_shared_rows(test: Table, training: Table) -> int:
    """Count the rows of `test` that equal one of `training`, which has the same schema."""
    return int(np.count_nonzero(np.isin(row_hashes(test), row_hashes(training))))


def row_hashes(table: Table) -> np.ndarray:
    """A uint64 hash of each row's cells and class."""
    width = table.X.shape[1]
    weights = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64) | 1
    hashes, step = table.y.astype(np.uint64), 1 + _BLOCK_CELLS // max(width, 1)
    for start in range(0, len(table), step):
        bits = (np.fmin(table.X[start : start + step], np.inf) + 0.0).view(np.uint64)  # One NaN, one zero.
        bits ^= bits >> 32
        bits *= 0x9E3779B97F4A7C15
        bits ^= bits >> 32
        hashes[start : start + step] += bits @ weights
    return hashes
