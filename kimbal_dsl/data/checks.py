"""What would make a score too good: a column that gives the target away, and rows that repeat."""

import numpy as np

from kimbal_dsl.data.table import Table

_ROWS_A_CLASS = 5000
_BINS = 64
_BY_VALUE, _BY_GAPS = 0.97, 0.9  # Balanced accuracy.
_CHANCE = 1e-9


def giveaways(table: Table) -> dict[str, str]:
    """The columns that tell the class on their own, each with how it does."""
    rng = np.random.default_rng(0)
    members = (np.flatnonzero(table.y == label) for label in np.flatnonzero(table.class_counts > 2))
    chosen = [rng.permutation(rows)[:_ROWS_A_CLASS] for rows in members]
    if len(chosen) < 2 or sum(map(len, chosen)) < 20:
        return {}
    rows = np.concatenate(chosen)
    y = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
    found = {}
    for at, column in enumerate(table.schema.columns):
        cells = table.X[rows, at]
        filled = ~np.isnan(cells)
        score = _lookup_score(_bins(cells, column.categories is not None), y)
        if column.categories is None and len(chosen) == 2:
            score = max(score, _cut_score(cells, y))
        if (by_gaps := _lookup_score(filled.astype(np.intp), y)) >= _BY_GAPS:
            found[column.name] = f"whether it is filled tells the class with {by_gaps:.0%} balanced accuracy"
        elif score >= _BY_VALUE:
            found[column.name] = f"alone it tells the class with {score:.0%} balanced accuracy"
        elif len(held := np.unique(y[filled])) == 1 and np.mean(y == held[0]) ** filled.sum() < _CHANCE:
            label = table.schema.classes[table.y[chosen[held[0]][0]]]
            found[column.name] = f"it is filled only where the class is `{label}`"
    return found


def _bins(cells: np.ndarray, categorical: bool) -> np.ndarray:
    values, codes = np.unique(cells, return_inverse=True)
    if categorical or len(values) <= _BINS:
        return codes
    return np.where(np.isnan(cells), _BINS, codes * _BINS // len(values))


def _lookup_score(bins: np.ndarray, y: np.ndarray) -> float:
    """Balanced accuracy when each row is given the class that the other rows of its bin favour."""
    sizes = np.bincount(y)
    counts = np.bincount(bins * len(sizes) + y, minlength=(bins.max() + 1) * len(sizes)).reshape(
        -1, len(sizes)
    )
    shares = counts / sizes
    best, second = np.sort(shares, axis=1).T[:-3:-1, :, None]
    right = (counts - 1) / sizes > np.where(shares == best, second, best)
    return float((shares * right).sum(axis=0).mean())


def _cut_score(cells: np.ndarray, y: np.ndarray) -> float:
    """Balanced accuracy of the best threshold between two classes."""
    codes = np.unique(cells, return_inverse=True)[1]
    first, second = (np.bincount(codes[y == label], minlength=codes.max() + 1).cumsum() for label in (0, 1))
    return float(1 + np.abs(first / first[-1] - second / second[-1]).max()) / 2


def repeated_rows(table: Table) -> int:
    """Rows that equal an earlier one in the class and in every column used."""
    hashes = table.y.astype(np.uint64)
    for cells in table.X.T:
        hashes = (hashes ^ np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)) * np.uint64(
            0x9E3779B97F4A7C15
        )
        hashes ^= hashes >> np.uint64(31)
    return len(table) - len(np.unique(hashes))
