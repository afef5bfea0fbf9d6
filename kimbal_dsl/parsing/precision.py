"""Undoes float32 rounding, so that 0.3 reads as 0.3 whether it was stored as text, a double or a float.

A column whose numbers have few decimals lies on a grid. A number between a grid point and that point's
float32 image is read as the point. That keeps the order of numbers, so SQL can do the same by moving a
threshold.
"""

from collections.abc import Iterator

import numpy as np

# float32 holds about seven significant digits, so finer grids cannot be recovered from it.
MAX_DECIMALS = 7
# Long columns are checked in blocks, which keeps the temporary arrays in the processor's cache.
_BLOCK_ROWS = 1 << 15
_GRIDS = np.arange(MAX_DECIMALS + 1)[:, np.newaxis]
_TRIAL_CELLS = 32


def _float32_image(points: np.ndarray, decimals: int | np.ndarray) -> np.ndarray:
    """Each grid point as float32 stores it; the point itself where that is too coarse to tell it."""
    with np.errstate(over="ignore", invalid="ignore"):
        image = points.astype(np.float32).astype(np.float64)
        return np.where(np.abs(image - points) < 0.49 * 10.0**-decimals, image, points)


def restore_decimals(values: np.ndarray, decimals: int | None) -> np.ndarray:
    """float64 `values`, with those that float32 rounding moved off the grid put back on it."""
    if not decimals:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        if not any((np.abs(block.round(decimals) - block) > 0).any() for block in _blocks(values)):
            return values
        points = values.round(decimals)
    image = _float32_image(points, decimals)
    is_rounded = (np.minimum(points, image) <= values) & (values <= np.maximum(points, image))
    return np.where(is_rounded, points, values)


def stored_range(value: float, decimals: int | None) -> tuple[float, float]:
    """Bounds on a stored number `x` for comparing it with `value`, as `restore_decimals` reads it.

    It reads as at least `value` if `x >= low`, and as at most `value` if `x <= high`.
    """
    if not decimals or not np.isfinite(value):
        return value, value
    with np.errstate(over="ignore", invalid="ignore"):
        point = np.round(np.float64(value), decimals)
    low, high = sorted((float(point), float(_float32_image(np.asarray(point), decimals))))
    if not low <= value <= high:
        return value, value
    return (
        low if point >= value else float(np.nextafter(high, np.inf)),
        high if point <= value else float(np.nextafter(low, -np.inf)),
    )


def count_decimals(values: np.ndarray) -> int | None:
    """The fewest decimals that write every number, stored as float32 or not; None past MAX_DECIMALS."""
    # Most grids fail on the first few cells, which are tried on all of them at once.
    candidates = np.flatnonzero(_is_on_grid(values[:_TRIAL_CELLS], _GRIDS).all(axis=1)).tolist()
    for decimals in candidates:
        if all(_is_on_grid(block, decimals).all() for block in _blocks(values)):
            return decimals
    return None


def _blocks(values: np.ndarray) -> Iterator[np.ndarray]:
    return (values[start : start + _BLOCK_ROWS] for start in range(0, len(values), _BLOCK_ROWS))


def _is_on_grid(values: np.ndarray, decimals: int | np.ndarray) -> np.ndarray:
    """The mask of the values that are grid points, their float32 images, or not finite."""
    scale = 10.0**decimals
    with np.errstate(over="ignore", invalid="ignore"):
        points = np.rint(values * scale) / scale
    is_exact = (points == values) | ~np.isfinite(values)
    return is_exact if is_exact.all() else is_exact | (_float32_image(points, decimals) == values)
