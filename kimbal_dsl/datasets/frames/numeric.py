"""The short cut for a matrix of plain numbers: what `schema/` does to each column, done to all at once.

Going through Arrow column by column takes longer than a small fit, and copies a large array twice.
"""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.datasets.frames.containers import Dense
from kimbal_dsl.parsing.precision import MAX_DECIMALS

# In place of a count of decimals, for a column that lies on no grid.
NO_GRID = -1
# Rows checked between revisions of the columns' grids. Few, so that measured numbers are ruled out early.
_BLOCK_ROWS = 32
# Ten to the power of each count of decimals. NaN, which restores nothing, stands for 0 and for NO_GRID.
_SCALES = np.array([np.nan, *10.0 ** np.arange(1, MAX_DECIMALS + 1), np.nan])


def is_plain_dtype(dtype: object) -> bool:
    """Whether it is one of NumPy's own types of real number."""
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def as_plain_numbers(X: Dense) -> np.ndarray | None:
    """`X` as an array, its own memory where that can be. None unless it holds only numbers and NaN."""
    if isinstance(X, nw.DataFrame):
        is_plain = all(dtype.is_float() or dtype.is_integer() for dtype in X.schema.dtypes())
    else:
        dtypes = set(X.dtypes.values) if isinstance(X, pd.DataFrame) else {X.dtype}
        is_plain = all(map(is_plain_dtype, dtypes))
    if not is_plain:
        return None
    cells = np.asarray(X if isinstance(X, np.ndarray) else X.to_numpy())
    if cells.dtype.kind in "iu":
        return cells
    cells = cells if cells.dtype == np.float32 else cells.astype(np.float64, copy=False)
    # A finite sum, the quickest pass there is, rules infinity out.
    return cells if np.isfinite(np.einsum("ij->", cells)) or not np.isinf(cells).any() else None


def number_matrix(X: Dense) -> np.ndarray | None:
    """`as_plain_numbers`, as C-ordered float64."""
    cells = as_plain_numbers(X)
    # A read-only array would make every kernel compile a second time.
    return None if cells is None else np.require(cells, np.float64, ["C", "W", "A", "E"])


def count_column_decimals(cells: np.ndarray) -> np.ndarray:
    """`precision.count_decimals` of each column, with NO_GRID for None."""
    decimals = np.zeros(cells.shape[1], np.int64)
    _count_decimals(cells, decimals, np.empty(len(decimals)), np.empty(len(decimals), np.int64))
    return decimals


def find_flags_and_counts(cells: np.ndarray, decimals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the columns whose numbers are all 0 or 1, and of the others that are whole from 0 up."""
    is_natural = decimals == 0
    if not is_natural.any():
        return is_natural, is_natural
    is_natural &= np.fmin.reduce(cells) >= 0
    is_flag = is_natural & ~(cells[:_BLOCK_ROWS] > 1).any(0)
    if is_flag.any():
        is_flag &= np.fmax.reduce(cells) <= 1
    return is_flag, is_natural & ~is_flag


def restore_column_decimals(cells: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    """`precision.restore_decimals` of each column. `cells` is copied only if a number changes."""
    scales = _SCALES[decimals]
    if decimals.max() <= 0 or not _restore_decimals(cells, scales, cells[:0]):
        return cells
    restored = np.empty_like(cells)
    _restore_decimals(cells, scales, restored)
    return restored


@kernel(inline="always")
def _grid_point(value: float, scale: float) -> tuple[float, float]:
    """The nearest multiple of `1 / scale`, and its float32 image unless that is too coarse to tell it."""
    point = np.rint(value * scale) / scale
    image = np.float64(np.float32(point))
    return point, image if abs(image - point) * scale < 0.49 else point


@kernel(inline="always")
def _is_off_grid(value: float, scale: float) -> bool:
    point, image = _grid_point(value, scale)
    return (value != point) & (value != image) & (value == value)


@kernel(allocates=False)
def _count_decimals(cells: np.ndarray, decimals: np.ndarray, scales: np.ndarray, misses: np.ndarray) -> None:
    """Raise `decimals` from 0 until each column lies on its grid. `scales` and `misses` are work space."""
    rows, columns = cells.shape
    scales[:] = 1.0
    open_columns = columns
    for start in range(0, rows, _BLOCK_ROWS):
        stop = min(rows, start + _BLOCK_ROWS)
        misses[:] = 0
        for i in range(start, stop):
            for j in range(columns):
                misses[j] += _is_off_grid(cells[i, j], scales[j])
        for j in range(columns):
            while misses[j] and decimals[j] != NO_GRID:
                if decimals[j] == MAX_DECIMALS:
                    decimals[j] = NO_GRID
                    open_columns -= 1
                    break
                decimals[j] += 1
                scales[j] *= 10
                # The earlier rows too: a float32 image on one grid may be too coarse for a finer one.
                i = stop - 1
                while i >= 0 and not _is_off_grid(cells[i, j], scales[j]):
                    i -= 1
                misses[j] = i >= 0
        if not open_columns:
            return


@kernel(allocates=False)
def _restore_decimals(cells: np.ndarray, scales: np.ndarray, restored: np.ndarray) -> bool:
    """Fill `restored`. If that has no rows, only say whether any number would change."""
    for i in range(len(cells)):
        changes = 0
        for j in range(cells.shape[1]):
            value = cells[i, j]
            point, image = _grid_point(value, scales[j])
            is_rounded = (value != point) & (min(point, image) <= value) & (value <= max(point, image))
            changes += is_rounded
            if len(restored):
                restored[i, j] = point if is_rounded else value
        if changes and not len(restored):
            return True
    return False
