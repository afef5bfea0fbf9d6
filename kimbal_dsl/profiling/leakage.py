"""What would make a score too good: a column that gives the target away, and rows that repeat."""

import numpy as np

from kimbal_dsl.core.errors import listed
from kimbal_dsl.io.raw import match_columns
from kimbal_dsl.table import Table

_MOST_ROWS_A_CLASS, _LEAST_ROWS_A_CLASS = 5000, 200
_CELLS_JUDGED = 500_000
_CELLS_A_BLOCK = 1 << 15
_BINS = 64
_BY_VALUE, _BY_GAPS = 0.97, 0.9  # Balanced accuracy.
_CHANCE = 1e-9
_NOTES_SHOWN = 3
_SENTINELS = [sign * (10**digits - 1) for sign in (1, -1) for digits in range(2, 7)]


def giveaways(table: Table) -> dict[str, str]:
    """The columns that tell the class on their own, each with how it does. A large table is sampled."""
    schema, labels = table.schema, np.flatnonzero(table.class_counts > 2)
    if len(labels) < 2 or table.class_counts[labels].sum() < 20 or not schema.columns:
        return {}
    rows, y = _sample(table, labels)
    most_bins = min(len(rows), max(_BINS, int(schema.levels.max())) + 1)
    step = max(1, _CELLS_A_BLOCK // max(len(rows), most_bins * len(labels)))
    found = {}
    for start in range(0, len(schema.columns), step):
        cells = np.ascontiguousarray(table.X[rows, start : start + step].T)
        gaps = np.isnan(cells)
        by_value = _value_scores(np.where(gaps, np.inf, cells), y, schema.categorical[start : start + step])
        for at in np.flatnonzero((by_value >= _BY_VALUE) | gaps.any(axis=1)):
            name, held = schema.columns[start + at].name, y[~gaps[at]]
            if (by_gaps := _lookup_scores(gaps[at, None], y[None])[0]) >= _BY_GAPS:
                found[name] = f"whether it is filled tells the class with {by_gaps:.0%} balanced accuracy"
            elif by_value[at] >= _BY_VALUE:
                found[name] = f"alone it tells the class with {by_value[at]:.0%} balanced accuracy"
            elif len(held) and held[0] == held[-1] and np.mean(y == held[0]) ** len(held) < _CHANCE:
                found[name] = f"it is filled only where the class is `{schema.classes[labels[held[0]]]}`"
    return found


def giveaway_notes(found: dict[str, str], kept: tuple[str, ...]) -> list[str]:
    """A note on each of the first few of `giveaways`. The user has vouched for those that are `kept`."""
    vouched = match_columns(kept, found, "the data").values()
    names = [name for name in found if name not in vouched]
    notes = [
        f"`{name}` may give the target away: {found[name]}. If it is known only afterwards, `drop=` it."
        for name in names[:_NOTES_SHOWN]
    ]
    others = names[_NOTES_SHOWN:]
    return [*notes, f"{listed(others)} may give the target away too."] if others else notes


def repeat_notes(repeats: dict[str, int]) -> list[str]:
    """One note on all the sources that have `repeated_rows`."""
    counts = ", ".join(f"{count:,} in `{label}`" for label, count in repeats.items() if count)
    advice = "If they are copies of one case, they flatter the score: remove them, or use `group=`."
    return [f"Rows that repeat an earlier one: {counts}. {advice}"] if counts else []


def sentinel_notes(table: Table) -> list[str]:
    """Survey tools write a missing cell as a run of nines, far from the real values."""
    sample = table.X[:: 1 + len(table) // _LEAST_ROWS_A_CLASS // 10]
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    found: dict[float, list[str]] = {}
    for ends in (low, high):
        for at in np.flatnonzero(np.isin(ends, _SENTINELS) & ~table.schema.categorical & (low < high)):
            cells, end = sample[:, at], ends[at]
            others = np.abs(cells[(cells != end) & ~np.isnan(cells)])
            if np.count_nonzero(cells == end) > 1 and 2 * others.max() < abs(end):
                found.setdefault(end, []).append(table.schema.columns[at].name)
    return [
        f"{end:g} is read as a number in {listed(names)}, far from the others. "
        "If it means a missing cell, name it in `missing=`."
        for end, names in found.items()
    ]


def _sample(table: Table, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows in order of class, and each one's position in `labels`."""
    rng = np.random.default_rng(0)
    afforded = _CELLS_JUDGED // (len(labels) * table.X.shape[1])
    most = min(max(afforded, _LEAST_ROWS_A_CLASS), _MOST_ROWS_A_CLASS)
    members = (np.flatnonzero(table.y == label) for label in labels)
    chosen = [rng.choice(rows, min(most, len(rows)), replace=False) for rows in members]
    return np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))


def _value_scores(cells: np.ndarray, y: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """For each row of `cells`, which is a column with infinity for a gap: how well its values tell `y`."""
    order = cells.argsort(axis=1)
    cells, y = np.take_along_axis(cells, order, axis=1), y[order]
    rises = np.zeros(cells.shape, np.bool_)
    rises[:, 1:] = cells[:, 1:] != cells[:, :-1]
    codes = rises.cumsum(axis=1)
    values = codes[:, -1:] + 1
    coarse = np.where(cells == np.inf, _BINS, codes * _BINS // values)
    scores = _lookup_scores(np.where(categorical[:, None] | (values <= _BINS), codes, coarse), y)
    if len(sizes := np.bincount(y[0])) > 2:
        return scores
    lead = np.array([1 / sizes[0], -1 / sizes[1]])[y].cumsum(axis=1)
    by_threshold = (1 + np.abs(lead[:, :-1] * rises[:, 1:]).max(axis=1)) / 2
    return np.where(categorical, scores, np.maximum(scores, by_threshold))


def _lookup_scores(bins: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each column's balanced accuracy when a row is given the class that the rest of its bin favours."""
    sizes = np.bincount(y[0])[:, None, None]
    shape = len(sizes), len(bins), int(bins.max()) + 1
    places = (y * shape[1] + np.arange(shape[1])[:, None]) * shape[2] + bins
    counts = np.bincount(places.ravel(), minlength=np.prod(shape)).reshape(shape)
    shares = counts / sizes
    is_best = shares == (best := shares.max(axis=0))
    second = np.where(is_best.sum(axis=0) > 1, best, np.where(is_best, 0, shares).max(axis=0))
    return (shares * (is_best & ((counts - 1) / sizes > second))).sum(axis=2).mean(axis=0)


def repeated_rows(table: Table) -> int:
    """Rows that equal an earlier one in the class and in every column used."""
    hashes = np.sort(row_hashes(table))
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def shared_rows(test: Table, training: Table) -> int:
    """Rows of `test` that equal one of `training`, which has the same schema."""
    return int(np.count_nonzero(np.isin(row_hashes(test), row_hashes(training))))


def row_hashes(table: Table) -> np.ndarray:
    width = table.X.shape[1]
    weights = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64) | 1
    hashes, step = table.y.astype(np.uint64), 1 + _CELLS_A_BLOCK // max(width, 1)
    for start in range(0, len(table), step):
        bits = (np.fmin(table.X[start : start + step], np.inf) + 0.0).view(np.uint64)  # One NaN, one zero.
        bits ^= bits >> 32
        bits *= 0x9E3779B97F4A7C15
        bits ^= bits >> 32
        hashes[start : start + step] += bits @ weights
    return hashes
