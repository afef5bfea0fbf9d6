"""The short cut for a matrix of plain numbers: what `schema/` does to each column, done to all at once.

Going through Arrow column by column takes longer than a small fit, and copies a large array twice.
"""

from collections.abc import Iterator

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from kimbal_dsl.datasets.frames.containers import Dense
from kimbal_dsl.parsing.precision import MAX_DECIMALS, restore_decimals

# In place of a count of decimals, for a column that lies on no grid.
NO_GRID = -1
# Cells worked on at a time, so that temporary arrays stay in the processor's cache.
_BLOCK_CELLS = 1 << 15
# Rows on which every grid is tried. Nearly all wrong ones fail there, which spares a pass over the rest.
_SCREEN_ROWS = 8
_SCALES = 10.0 ** np.arange(MAX_DECIMALS + 1)


def number_matrix(X: Dense) -> np.ndarray | None:
    """`X` as C-ordered float64, which may be its own memory. None unless it holds only numbers and NaN."""
    if isinstance(X, nw.DataFrame):
        is_plain = all(dtype.is_float() or dtype.is_integer() for dtype in X.schema.dtypes())
    else:
        dtypes = set(X.dtypes.values) if isinstance(X, pd.DataFrame) else {X.dtype}
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
    if not is_plain:
        return None
    # A read-only array would make every kernel compile a second time.
    cells = np.require(X if isinstance(X, np.ndarray) else X.to_numpy(), np.float64, ["C", "W", "A", "E"])
    # A finite sum, the quickest pass there is, rules infinity out.
    return cells if np.isfinite(np.einsum("i->", cells.ravel())) or not np.isinf(cells).any() else None


def count_column_decimals(cells: np.ndarray) -> np.ndarray:
    """`precision.count_decimals` of each column, with NO_GRID for None."""
    possible = _on_grid(cells[:_SCREEN_ROWS, None], _SCALES[:, None])  # Of shape (grids, columns).
    decimals = np.full(cells.shape[1], NO_GRID)
    while len(columns := np.flatnonzero(possible.any(axis=0))):
        fewest = possible[:, columns].argmax(axis=0)
        fits = np.ones(len(columns), np.bool_)
        for _, block in _blocks(cells, columns):
            fits &= _on_grid(block, _SCALES[fewest])
            if not fits.any():
                break
        decimals[columns[fits]] = fewest[fits]
        possible[fewest, columns] = False
        possible[:, columns[fits]] = False
    return decimals


def restore_column_decimals(cells: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    """`precision.restore_decimals` of each column. `cells` is copied only if a number changes."""
    restored = cells
    if not len(columns := np.flatnonzero(decimals > 0)):
        return cells
    counts = decimals[columns]
    for rows, block in _blocks(cells, columns):
        with np.errstate(over="ignore"):
            points = np.rint(block * _SCALES[counts]) / _SCALES[counts]
            is_near = (points != block) & (points.astype(np.float32) == block.astype(np.float32))
        if is_near.any():
            restored = cells.copy() if restored is cells else restored
            for count in np.unique(counts).tolist():
                restored[rows, columns[counts == count]] = restore_decimals(block[:, counts == count], count)
    return restored


def _blocks(cells: np.ndarray, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(1, _BLOCK_CELLS // len(columns))
    for start in range(0, len(cells), step):
        rows = slice(start, start + step)
        yield rows, cells[rows] if len(columns) == cells.shape[1] else cells[rows].take(columns, axis=1)


def _on_grid(block: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Whether all cells along the first axis are NaN, multiples of `1 / scales`, or their float32 images."""
    with np.errstate(over="ignore", invalid="ignore"):
        points = np.rint(block * scales) / scales
        fits = points == block
        if fits.all():
            return np.ones(fits.shape[1:], np.bool_)
        is_image = (points.astype(np.float32) == block) & (np.abs(points - block) < 0.49 / scales)
    return (fits | is_image | np.isnan(block)).all(axis=0)
