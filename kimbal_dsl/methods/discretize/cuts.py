"""Where to cut a numeric column. A cut at position p of its sorted cells parts cell p - 1 from cell p."""

import math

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


def cuts_at(cells: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The thresholds that part the sorted cells at these rising positions."""
    return np.array(list(map(short_cut, cells[positions - 1].tolist(), cells[positions].tolist())))


def quantile_positions(cells: np.ndarray, bins: int) -> np.ndarray:
    """The changes of value that lie nearest to equal shares of the sorted cells."""
    if len(cells) == 0 or cells[0] == cells[-1]:
        return np.empty(0, np.int64)
    wanted = np.arange(1, bins) * len(cells) / bins
    values = cells[wanted.astype(np.int64)]
    before, after = cells.searchsorted(values, "left"), cells.searchsorted(values, "right")
    earlier = (after == len(cells)) | ((before > 0) & (wanted - before <= after - wanted))
    return np.array(sorted(set(np.where(earlier, before, after).tolist())))


def width_cuts(cells: np.ndarray, bins: int) -> np.ndarray:
    """Thresholds at equal steps over the sorted cells' range, shortened without moving any cell."""
    cells = cells[np.isfinite(cells)]
    if len(cells) == 0 or cells[0] == cells[-1]:
        return np.empty(0)
    shares = np.arange(1, bins) / bins
    slack = (cells[-1] / bins - cells[0] / bins) / 20
    steps = cells[0] * (1 - shares) + cells[-1] * shares + slack * 1e-9
    after = cells.searchsorted(steps, "right").clip(1, len(cells) - 1)
    lows, highs = np.maximum(cells[after - 1], steps - slack), np.minimum(cells[after], steps + slack)
    return np.unique(
        [short_cut(low, high) if low < high else low for low, high in zip(lows, highs, strict=True)]
    )


def entropy_positions(cells: np.ndarray, labels: np.ndarray, weights: np.ndarray, forced: int) -> np.ndarray:
    """Fayyad and Irani's cuts, with a weight for each class; the first `forced` levels skip their test."""
    chosen = np.zeros(len(cells), np.bool_)
    _split(
        cells,
        labels,
        weights,
        forced,
        chosen,
        np.empty((len(cells) + 2, 3), np.int64),
        np.empty((3, len(weights))),
    )
    return chosen.nonzero()[0]


@kernel
def _information(sums: np.ndarray, side: int) -> tuple[float, float, int]:
    """One side's weight, its entropy in bits times that weight, and its number of classes."""
    weight, bits, classes = 0.0, 0.0, 0
    for label in range(sums.shape[1]):
        share = sums[side, label]
        if share > 1e-7:
            weight, bits, classes = weight + share, bits - share * math.log2(share), classes + 1
    return weight, (bits + weight * math.log2(weight) if classes > 1 else 0.0), classes


@kernel
def _split(
    cells: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    forced: int,
    chosen: np.ndarray,
    stack: np.ndarray,
    sums: np.ndarray,
) -> None:
    left, right, whole = np.int64(0), np.int64(1), np.int64(2)
    stack[0, 0], stack[0, 1], stack[0, 2], size = 0, len(cells), 0, 1
    while size:
        size -= 1
        begin, end, level = stack[size, 0], stack[size, 1], stack[size, 2]
        for label in range(len(weights)):
            sums[left, label] = sums[right, label] = sums[whole, label] = 0.0
        for i in range(begin, end):
            sums[whole, labels[i]] += weights[labels[i]]
            sums[right, labels[i]] += weights[labels[i]]
        weight, bits, classes = _information(sums, whole)
        best, least, cost = 0, bits - 1e-9, 0.0
        for i in range(begin + 1, end):
            label = labels[i - 1]
            sums[left, label] += weights[label]
            sums[right, label] -= weights[label]
            if cells[i] == cells[i - 1]:
                continue
            # The best cut never parts two lone values of one class.
            lone = (i < 2 or cells[i - 2] != cells[i - 1]) and (i + 1 == end or cells[i + 1] != cells[i])
            if lone and labels[i] == label:
                continue
            weight_1, bits_1, classes_1 = _information(sums, left)
            weight_2, bits_2, classes_2 = _information(sums, right)
            if bits_1 + bits_2 < least:
                best, least = i, bits_1 + bits_2 - 1e-9
                cost = classes_1 * bits_1 / weight_1 + classes_2 * bits_2 / weight_2
        if best == 0:
            continue
        names = classes * math.log2(3.0) + math.log2(1 - 2 * math.exp(-classes * math.log(3.0)))
        cost += math.log2(end - begin - 1.0) + names - classes * bits / weight
        if level < forced or (bits - least) / weight * (end - begin) > cost:
            chosen[best] = True
            stack[size, 0], stack[size, 1], stack[size, 2] = begin, best, level + 1
            stack[size + 1, 0], stack[size + 1, 1], stack[size + 1, 2] = best, end, level + 1
            size += 2
