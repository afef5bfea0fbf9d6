"""Cut points for binning a numeric column: by quantiles, by equal widths, or by MDLP.

`values` is always sorted and free of NaN. A cut at position p separates `values[p - 1]` from `values[p]`,
and a threshold t sends x to the lower bin if `x <= t`.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import numpy as np

from kimbal_dsl.core.kernel import kernel


def round_threshold(below: float, above: float) -> float:
    """A threshold of few digits near the midpoint, with `below <= threshold < above`."""
    if not math.isfinite(above - below):
        return below if math.isfinite(below) else math.nextafter(above, below)
    middle = below + (above - below) / 2
    coarsest = -math.floor(math.log10(above - below)) - 1
    for digits in range(coarsest, coarsest + 3):
        for target in (middle, below):
            if abs(target) < 1e300 and below <= (threshold := round(target, digits)) < above:
                return threshold + 0.0
    return below


def thresholds_at(values: np.ndarray, positions: Iterable[int]) -> np.ndarray:
    """A rounded threshold for each of these increasing cut positions."""
    thresholds = []
    for position in positions:
        below, above = values.item(position - 1), values.item(position)
        threshold, gap = round_threshold(below, above), above - below
        if math.isfinite(gap) and gap > values.item(-1) / 20 - values.item(0) / 20:
            # New rows will fall in a wide gap, so stay near its middle if that takes no more decimals.
            low, high = below + gap / 4, above - gap / 4
            central = round_threshold(low, high) if low < high else threshold
            if _count_decimals(central) <= max(_count_decimals(below), _count_decimals(above)):
                threshold = central
        thresholds.append(threshold)
    return np.array(thresholds)


def _count_decimals(number: float) -> int:
    return len(np.format_float_positional(number).partition(".")[2])


def quantile_positions(
    values: np.ndarray, bins: int, method: Literal["nearest", "higher"] = "nearest"
) -> list[int]:
    """Equal-frequency binning: up to `bins - 1` increasing cut positions, each between unequal values.

    A quantile that falls inside a run of equal values moves to the run's nearest end, or to its higher one.
    No bin is empty, so in the first and last runs it moves inwards.
    """
    size = len(values)
    if size == 0 or values[0] == values[-1]:
        return []
    quantiles = values.take([i * size // bins for i in range(1, bins)])
    starts, ends = values.searchsorted(quantiles).tolist(), values.searchsorted(quantiles, "right").tolist()
    positions = set()
    for i, (start, end) in enumerate(zip(starts, ends, strict=True), 1):
        # The quantile lies at i * size / bins; these compare it in whole numbers.
        if method == "nearest":
            at_start = start > 0 and 2 * i * size <= bins * (start + end)
        else:
            at_start = i * size == bins * start
        positions.add(start if at_start or end == size else end)
    return sorted(positions)


def uniform_thresholds(values: np.ndarray, bins: int) -> np.ndarray:
    """Equal-width binning. Each threshold is rounded, but never past one of the values."""
    values = values[np.isfinite(values)]
    if len(values) == 0 or values[0] == values[-1]:
        return np.empty(0)
    minimum, maximum = values.item(0), values.item(-1)
    slack = (maximum / bins - minimum / bins) / 20  # How far rounding may move a threshold.
    steps = [minimum * (1 - i / bins) + maximum * (i / bins) + slack * 1e-9 for i in range(1, bins)]
    thresholds = set()
    for step, before in zip(steps, values[1:-1].searchsorted(steps, "right").tolist(), strict=True):
        low, high = max(values.item(before), step - slack), min(values.item(before + 1), step + slack)
        thresholds.add(round_threshold(low, high) if low < high else low)
    return np.array(sorted(thresholds))


def ordinal_thresholds(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Rising thresholds on whole `values`, made whole, and without those that would leave a bin empty."""
    whole = np.floor(thresholds)
    positions, first = np.unique(values.searchsorted(whole, "right"), return_index=True)
    return whole[first[(positions > 0) & (positions < len(values))]]


def mdlp_positions(
    values: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    min_bin_size: int,
    repeats: np.ndarray | None = None,
) -> tuple[np.ndarray, int, float]:
    """Fayyad and Irani's MDLP discretization, with at least `min_bin_size` values in each bin.

    Returns the cut positions; then the best single cut, or 0, and its information gain in bits over all
    the values, even if that cut failed the MDL test. Each value stands for its `repeats` rows, at least one.
    """
    is_cut, stack = np.zeros(len(values), np.bool_), np.empty((len(values) + 2, 2), np.int64)
    rows_before = np.arange(len(values) + 1) if repeats is None else np.append(0, repeats.cumsum())
    counts, nlog2n = np.empty((2, n_classes), np.int64), _nlog2n_table(int(rows_before[-1]).bit_length())
    best, gain = _mdlp_split(values, labels, rows_before, min_bin_size, is_cut, stack, counts, nlog2n)
    return is_cut.nonzero()[0], best, gain


@lru_cache(maxsize=4)
def _nlog2n_table(digits: int) -> np.ndarray:
    """n log2 n, for every n of up to this many binary digits."""
    n = np.arange(1 << digits, dtype=np.float64)
    return n * np.log2(np.maximum(n, 1))


@kernel(allocates=False)
def _mdlp_split(
    values: np.ndarray,
    labels: np.ndarray,
    rows_before: np.ndarray,
    min_bin_size: int,
    is_cut: np.ndarray,
    stack: np.ndarray,
    counts: np.ndarray,
    nlog2n: np.ndarray,
) -> tuple[int, float]:
    """Split recursively, marking accepted cuts in `is_cut`. Returns the best first cut and its gain.

    n rows hold `nlog2n[n]` bits, less each class's `nlog2n[count]`, which `left` and `right` sum.
    `stack` and `counts` (left and right × classes) are work arrays.
    """
    first, first_gain = 0, 0.0
    stack[0, 0], stack[0, 1], size = 0, len(values), 1
    while size:
        size -= 1
        start, end = stack[size, 0], stack[size, 1]
        for label in range(counts.shape[1]):
            counts[0, label] = counts[1, label] = 0
        for i in range(start, end):
            counts[1, labels[i]] += rows_before[i + 1] - rows_before[i]
        n_rows = rows_before[end] - rows_before[start]
        left, right, left_classes, n_classes = 0.0, 0.0, 0, 0
        for label in range(counts.shape[1]):
            right, n_classes = right + nlog2n[counts[1, label]], n_classes + (counts[1, label] > 0)
        bits, right_classes = nlog2n[n_rows] - right, n_classes
        best, gain, child_entropies = 0, 0.0, 0.0
        for i in range(start + 1, end if n_classes > 1 else 0):
            label, moved = labels[i - 1], rows_before[i] - rows_before[i - 1]
            n_left, n_right = rows_before[i] - rows_before[start], rows_before[end] - rows_before[i]
            if n_right < min_bin_size:
                break
            in_left, in_right = counts[0, label], counts[1, label]
            counts[0, label], counts[1, label] = in_left + moved, in_right - moved
            left = left + nlog2n[in_left + moved] - nlog2n[in_left]
            right = right + nlog2n[in_right - moved] - nlog2n[in_right]
            left_classes, right_classes = left_classes + (in_left == 0), right_classes - (in_right == moved)
            left_bits, right_bits = nlog2n[n_left] - left, nlog2n[n_right] - right
            if (
                bits - left_bits - right_bits > gain + 1e-6
                and values[i] != values[i - 1]
                and n_left >= min_bin_size
            ):
                best, gain = i, bits - left_bits - right_bits
                child_entropies = left_classes * left_bits / n_left
                child_entropies += right_classes * right_bits / n_right
        if end - start == len(values):
            first, first_gain = best, gain
        if not best:
            continue
        # The MDL test: a cut must gain more bits than it costs to describe.
        label_bits = n_classes * math.log2(3.0) + math.log2(1 - 2 * 3.0 ** -float(n_classes))
        cost = math.log2(n_rows - 1.0) + label_bits - n_classes * bits / n_rows + child_entropies
        if gain > cost:
            is_cut[best] = True
            stack[size, 0], stack[size, 1], stack[size + 1, 0], stack[size + 1, 1] = start, best, best, end
            size += 2
    return first, first_gain
