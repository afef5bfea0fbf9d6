"""Checks for target leakage."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.io.raw import match_columns
from kimbal_dsl.schema.fields import Field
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
# Among up to this many classes, each with so many rows is also tested against the rest.
_MAX_CLASSES_AGAINST_REST = 8
_MIN_ROWS_AGAINST_REST = 100
# Only its name tells a time to an event from a tenure, which predicts alike and is known beforehand.
_SPAN = r"[\W_]?(time|days|months|years)"
_FOLLOW_UP = re.compile(
    rf"(fu|surv|survival|os|pfs|dfs|rfs|event){_SPAN}|follow[\W_]?up{_SPAN}", re.IGNORECASE
)
# A column varies in one class only if it does in this share of that class, and in this many rows,
_MIN_VARIED_SHARE = 0.1
_MIN_VARIED_ROWS = 5
# if it is the same in this many rows of the other classes, and if chance would do that more rarely than this.
_MIN_CONSTANT_ROWS = 20
_MAX_ONE_CLASS_P_VALUE = 1e-6
# A class under this share of the rows may well have one value by a real rule: no spam is sent by oneself.
_RARE_SHARE = 1 / 3
# A column with this many values is an amount or a reason, and no flag that such a rule would test.
_MANY_VALUES = 10
# So many rows of the sample are tried first, and clear most columns.
_TRIAL_ROWS = 128


def varies_in_one_class(field: Field, y: np.ndarray, rows: np.ndarray) -> bool:
    """Whether all classes but one hold only gaps and one value, as in a column filled in afterwards.

    `y` is -1 for a row without a class. The sample `rows` spares most columns a pass over the table.
    """
    for sample in (rows[:: 1 + len(rows) // _TRIAL_ROWS], rows):
        cells, labels = field.cells[sample], y[sample]
        if len(varied := list(islice(_varied_classes(cells, labels), 2))) > 1:
            return False
    # Where no class has two values, one may still be the only one that is filled.
    suspects = varied or np.unique(labels[~np.isnan(cells)]).tolist()
    if len(suspects) != 1:
        return False
    inside, outside = field.cells[y == suspects[0]], field.cells[(y != suspects[0]) & (y >= 0)]
    if len(outside) < _MIN_CONSTANT_ROWS or (usual := np.fmin.reduce(outside)) < np.fmax.reduce(outside):
        return False
    filled, share = inside[~np.isnan(inside) & (inside != usual)], len(inside) / (len(inside) + len(outside))
    if len(filled) < max(_MIN_VARIED_SHARE * len(inside), _MIN_VARIED_ROWS):
        return False
    # Fisher's exact test: the chance that all the filled rows fall in this class.
    drawn = np.arange(len(filled))
    log_p = np.log((len(inside) - drawn) / (len(inside) + len(outside) - drawn)).sum()
    is_blank = (usual == 0 or field.categories is not None) and 1 - share >= _RARE_SHARE
    is_telling = np.isnan(usual) or is_blank or len(np.unique(filled)) >= _MANY_VALUES
    return bool(is_telling and log_p < np.log(_MAX_ONE_CLASS_P_VALUE))


def _varied_classes(cells: np.ndarray, labels: np.ndarray) -> Iterator[int]:
    for label in np.flatnonzero(np.bincount(labels)).tolist():
        members = cells[labels == label]
        if np.fmin.reduce(members) < np.fmax.reduce(members):
            yield label


def find_leaky_columns(table: Table) -> dict[str, str]:
    """Target leakage: the columns that predict the class alone, each with a phrase that says how."""
    schema, leaks = table.schema, _predictive_columns(table)
    labels = np.flatnonzero(table.class_counts >= _MIN_ROWS_AGAINST_REST).tolist()
    for label in labels if 2 < len(schema.classes) <= _MAX_CLASSES_AGAINST_REST else ():
        name, y = schema.classes[label], np.where(table.y < 0, -1, table.y == label).astype(np.int32)
        against_rest = replace(table, y=y, schema=replace(schema, classes=(f"not {name}", name), positive=1))
        for column, how in _predictive_columns(against_rest).items():
            leaks.setdefault(column, f"for `{name}` against the rest, {how}")
    for column in filter(_FOLLOW_UP.fullmatch, (column.name for column in schema.columns)):
        leaks.setdefault(column, "its name suggests a follow-up time, which ends with the outcome")
    return leaks


def _predictive_columns(table: Table) -> dict[str, str]:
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
