"""Where to cut a numeric column. A cut at position p of its sorted cells parts cell p - 1 from cell p."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from kimbal_dsl.core.kernel import kernel


def short_cut(below: float, above: float) -> float:
    """A number of few digits, near the middle, that is at least `below` and less than `above`."""
    if not math.isfinite(above - below):
        return below if math.isfinite(below) else math.nextafter(above, below)
    middle = below + (above - below) / 2
    coarsest = -math.floor(math.log10(above - below)) - 1
    for digits in range(coarsest, coarsest + 3):
        for near in (middle, below):
            if abs(near) < 1e300 and below <= (cut := round(near, digits)) < above:
                return cut + 0.0
    return below


def cuts_at(cells: np.ndarray, positions: Iterable[int]) -> np.ndarray:
    """The thresholds that part the sorted cells at these rising positions."""
    cuts = []
    for position in positions:
        below, above = cells.item(position - 1), cells.item(position)
        cut, gap = short_cut(below, above), above - below
        if math.isfinite(gap) and gap > cells.item(-1) / 20 - cells.item(0) / 20:
            # New rows will fall in a wide gap, so stay near its middle if that takes no more decimals.
            central = (
                short_cut(below + gap / 4, above - gap / 4) if below + gap / 4 < above - gap / 4 else cut
            )
            cut = central if _decimals(central) <= max(_decimals(below), _decimals(above)) else cut
        cuts.append(cut)
    return np.array(cuts)


def _decimals(number: float) -> int:
    return len(np.format_float_positional(number).partition(".")[2])


def quantile_positions(cells: np.ndarray, bins: int) -> list[int]:
    """The changes of value that lie nearest to equal shares of the sorted cells."""
    size = len(cells)
    if size == 0 or cells[0] == cells[-1]:
        return []
    values = cells.take([share * size // bins for share in range(1, bins)])
    runs = zip(cells.searchsorted(values).tolist(), cells.searchsorted(values, "right").tolist(), strict=True)
    nearest = {
        begin if end == size or (begin > 0 and 2 * share * size <= bins * (begin + end)) else end
        for share, (begin, end) in enumerate(runs, 1)
    }
    return sorted(nearest)


def width_cuts(cells: np.ndarray, bins: int) -> np.ndarray:
    """Thresholds at equal steps over the sorted cells' range, shortened without moving any cell."""
    cells = cells[np.isfinite(cells)]
    if len(cells) == 0 or (least := cells.item(0)) == (most := cells.item(-1)):
        return np.empty(0)
    slack, cuts = (most / bins - least / bins) / 20, set()
    steps = [least * (1 - share / bins) + most * (share / bins) + slack * 1e-9 for share in range(1, bins)]
    for step, before in zip(steps, cells[1:-1].searchsorted(steps, "right").tolist(), strict=True):
        low, high = max(cells.item(before), step - slack), min(cells.item(before + 1), step + slack)
        cuts.add(short_cut(low, high) if low < high else low)
    return np.array(sorted(cuts))


def entropy_positions(
    cells: np.ndarray, labels: np.ndarray, classes: int, least: int
) -> tuple[np.ndarray, int, float]:
    """Fayyad and Irani's cuts, with at least `least` cells a bin.

    It also gives the best single cut, or 0, and the bits that it saves, even if it failed their test.
    """
    chosen, stack = np.zeros(len(cells), np.bool_), np.empty((len(cells) + 2, 2), np.int64)
    best, saved = _split(
        cells,
        labels,
        least,
        chosen,
        stack,
        np.empty((2, classes), np.int64),
        _bit_table(len(cells).bit_length()),
    )
    return chosen.nonzero()[0], best, saved


@lru_cache(maxsize=4)
def _bit_table(digits: int) -> np.ndarray:
    """n log2 n, for every n of up to this many binary digits."""
    n = np.arange(1 << digits, dtype=np.float64)
    return n * np.log2(np.maximum(n, 1))


@kernel(_nrt=False)
def _split(
    cells: np.ndarray,
    labels: np.ndarray,
    least: int,
    chosen: np.ndarray,
    stack: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
) -> tuple[int, float]:
    """n cells hold `table[n]` bits, less each class's `table[count]`, which `left` and `right` sum."""
    first, first_saved = 0, 0.0
    stack[0, 0], stack[0, 1], size = 0, len(cells), 1
    while size:
        size -= 1
        begin, end = stack[size, 0], stack[size, 1]
        for label in range(counts.shape[1]):
            counts[0, label] = counts[1, label] = 0
        for i in range(begin, end):
            counts[1, labels[i]] += 1
        left, right, left_classes, classes = 0.0, 0.0, 0, 0
        for label in range(counts.shape[1]):
            right, classes = right + table[counts[1, label]], classes + (counts[1, label] > 0)
        bits, right_classes = table[end - begin] - right, classes
        best, saved, spread = 0, 0.0, 0.0
        for i in range(begin + 1, end - least + 1 if classes > 1 else 0):
            label = labels[i - 1]
            had, has = counts[0, label], counts[1, label]
            counts[0, label], counts[1, label] = had + 1, has - 1
            left, right = left + table[had + 1] - table[had], right + table[has - 1] - table[has]
            left_classes, right_classes = left_classes + (had == 0), right_classes - (has == 1)
            left_bits, right_bits = table[i - begin] - left, table[end - i] - right
            if (
                bits - left_bits - right_bits > saved + 1e-6
                and cells[i] != cells[i - 1]
                and i - begin >= least
            ):
                best, saved = i, bits - left_bits - right_bits
                spread = left_classes * left_bits / (i - begin) + right_classes * right_bits / (end - i)
        if end - begin == len(cells):
            first, first_saved = best, saved
        names = classes * math.log2(3.0) + math.log2(1 - 2 * 3.0 ** -float(classes))
        if best and saved > math.log2(end - begin - 1.0) + names - classes * bits / (end - begin) + spread:
            chosen[best] = True
            stack[size, 0], stack[size, 1], stack[size + 1, 0], stack[size + 1, 1] = begin, best, best, end
            size += 2
    return first, first_saved
