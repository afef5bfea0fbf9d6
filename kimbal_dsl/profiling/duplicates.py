"""Duplicate rows, and whether they are copies of one case or equal by chance."""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.profiling.similarity import SAMPLE_ROWS, rows_in_windows
from kimbal_dsl.table import Table

# Cells that are hashed at once, which bounds the temporary arrays.
_BLOCK_CELLS = 1 << 15
# Copies are kept together once this share of some class's rows, and this many, repeat an earlier row.
_MIN_COPY_SHARE = 0.05
_MIN_COPIES = 5
# A public benchmark's figures are compared with published ones, so there it takes this share.
_MIN_BENCHMARK_COPY_SHARE = 0.125
# Duplicates are copies only if chance, with independent columns, would give under this share of them.
_MAX_CHANCE_SHARE = 0.25
# Correlated columns make more rows equal by chance, but nearly equal too. Duplicates are copies only if
# under this share of them have a near duplicate.
_MAX_NEAR_SHARE = 0.25
# From this many columns, rows that differ in two are near: one-hot columns change in pairs.
_MIN_COLUMNS_FOR_PAIRS = 7
# The duplicates whose near duplicates are sought, and the columns that are looked at.
_MAX_QUERIES = 100
_MAX_COLUMNS = 200
# The columns that are hashed first.
_SCREENED_COLUMNS = 4


def hash_rows(X: np.ndarray) -> np.ndarray:
    """A uint64 hash of each row's cells."""
    width = X.shape[1]
    # Model files keep these hashes, and NumPy fixes the stream of a bit generator, not that of a `Generator`.
    weights = np.random.PCG64(0).random_raw(width) | np.uint64(1)
    hashes, step = np.empty(len(X), np.uint64), 1 + _BLOCK_CELLS // max(width, 1)
    for start in range(0, len(X), step):
        # All NaNs, and both zeros, get the same bits.
        bits = (np.fmin(X[start : start + step], np.inf, dtype=np.float64) + 0.0).view(np.uint64)
        bits ^= bits >> 32
        bits *= 0x9E3779B97F4A7C15
        bits ^= bits >> 32
        hashes[start : start + step] = bits @ weights
    return hashes


def hash_labeled_rows(table: Table) -> np.ndarray:
    """A uint64 hash of each row's cells and class."""
    return hash_rows(table.X) + table.y.astype(np.uint64)


def count_duplicate_rows(table: Table) -> int:
    """Count the rows that equal an earlier one in the class and in every column used."""
    return _count_repeats(hash_labeled_rows(table))


def _count_repeats(hashes: np.ndarray) -> int:
    hashes = np.sort(hashes)
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def shared_rows(test: Table, training: Table) -> np.ndarray:
    """The mask of the rows of `test` that equal one of `training`, which has the same schema."""
    return np.isin(hash_labeled_rows(test), hash_labeled_rows(training))


def duplicate_ids(X: np.ndarray) -> np.ndarray:
    """For each row, the position of the first row that has the same cells."""
    _, first, inverse = np.unique(hash_rows(X), return_index=True, return_inverse=True)
    return first[inverse]


def has_copies(columns: Sequence[np.ndarray], y: np.ndarray, rows: np.ndarray, is_benchmark: bool) -> bool:
    """Whether some class has many more equal rows than chance would give. `rows` is a sample."""
    if not columns:
        return False
    samples = [rows]
    if len(rows) < len(y):  # A rare class is in the sample whole, but the others' copies are split up.
        few = rows[:: 1 + len(rows) // 500]
        finest = max(columns[:_MAX_COLUMNS], key=lambda cells: len(np.unique(cells[few])))
        if len(values := np.sort(finest[rows][~np.isnan(finest[rows])])):
            samples.append(rows_in_windows(finest, values)[: 2 * SAMPLE_ROWS])
    min_share = _MIN_BENCHMARK_COPY_SHARE if is_benchmark else _MIN_COPY_SHARE
    # Rows that differ in a few columns need no look at the others.
    narrow = columns[:_SCREENED_COLUMNS]
    return any(
        _may_repeat(_gather(narrow, sample), y[sample], min_share)
        and _repeats_beyond_chance(_gather(columns, sample), y[sample], min_share)
        for sample in samples
    )


def _gather(columns: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.array([cells[rows] for cells in columns])


def _may_repeat(cells: np.ndarray, y: np.ndarray, min_share: float) -> bool:
    """Whether some class has many repeats. Counting them all is quicker, and clears most tables."""
    return _count_repeats(hash_rows(cells.T)) >= _MIN_COPIES and bool(_repeated_rows(cells, y, min_share)[1])


def _repeated_rows(cells: np.ndarray, y: np.ndarray, min_share: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct rows and, for each class with many repeats, the positions among them of those that recur.

    `cells` has shape (columns, rows).
    """
    _, first, counts = np.unique(hash_rows(cells.T) + y.astype(np.uint64), True, return_counts=True)
    n_repeats, n_rows = np.bincount(y[first], counts - 1), np.bincount(y)
    labels = np.flatnonzero(n_repeats >= np.maximum(min_share * n_rows, _MIN_COPIES))
    return first, [np.flatnonzero((y[first] == label) & (counts > 1)) for label in labels]


def _repeats_beyond_chance(cells: np.ndarray, y: np.ndarray, min_share: float) -> bool:
    distinct, by_class = _repeated_rows(cells, y, min_share)
    return any(_are_beyond_chance(cells[:, distinct], repeated) for repeated in by_class)


def are_copies_of(shared: np.ndarray, X: np.ndarray) -> bool:
    """Whether rows that are also in `X` are so beyond chance. Both have shape (rows, columns)."""
    shared = shared[:: 1 + len(shared) // _MAX_QUERIES]
    both = np.vstack([shared, X[:: 1 + len(X) // (10 * SAMPLE_ROWS)]])
    first = np.unique(duplicate_ids(both))
    return _are_beyond_chance(both[first].T, np.flatnonzero(first < len(shared)))


def _are_beyond_chance(distinct: np.ndarray, repeated: np.ndarray) -> bool:
    """Whether the table is too fine for the rows at `repeated` to have recurred by chance.

    `distinct` has shape (columns, rows), and holds each different row once.
    """
    distinct = np.fmin(distinct[:: 1 + len(distinct) // _MAX_COLUMNS], np.inf)
    queries = distinct[:, repeated[:: 1 + len(repeated) // _MAX_QUERIES]]
    n_rows, n_queries = distinct.shape[1], queries.shape[1]
    chance, n_different = np.full(n_queries, float(n_rows)), np.zeros((n_queries, n_rows), np.uint8)
    n_varied = 0
    for column, values in zip(distinct, queries, strict=True):
        differs = values[:, None] != column
        n_different += differs
        chance *= 1 - np.count_nonzero(differs, axis=1) / n_rows
        n_varied += bool(differs.any())
    reach = 2 if n_varied >= _MIN_COLUMNS_FOR_PAIRS else 1
    has_near = np.count_nonzero(n_different <= reach, axis=1) > 1
    return bool(np.minimum(chance, 1).mean() < _MAX_CHANCE_SHARE and has_near.mean() < _MAX_NEAR_SHARE)
