"""Histograms of binned rows: the compiled kernels of the additive model. Codes are int16."""

import numpy as np

from kimbal_dsl.core.kernel import kernel


@kernel(allocates=False)
def add_histograms(codes: np.ndarray, starts: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Add each row's value to `out[starts[j] + codes[j, row]]`, for every column j of `codes`."""
    # Additions to one bin wait on each other, so four columns are summed side by side.
    for j in range(0, len(codes) - 3, 4):
        a, b, c, d = out[starts[j] :], out[starts[j + 1] :], out[starts[j + 2] :], out[starts[j + 3] :]
        for row in range(len(values)):
            value = values[row]
            a[np.uint16(codes[j, row])] += value
            b[np.uint16(codes[j + 1, row])] += value
            c[np.uint16(codes[j + 2, row])] += value
            d[np.uint16(codes[j + 3, row])] += value
    for column in range(len(codes) - len(codes) % 4, len(codes)):
        bins, histogram = codes[column], out[starts[column] :]
        for row in range(len(values)):
            histogram[np.uint16(bins[row])] += values[row]


@kernel(allocates=False)
def add_crosstabs(
    codes: np.ndarray, starts: np.ndarray, other: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Add each row's value to `out[starts[j] + codes[j, row], other[row]]`, for every column j of `codes`."""
    # Two columns at a time share the loads, and do not wait on each other's additions.
    for column in range(0, len(codes) - 1, 2):
        first, second = codes[column], codes[column + 1]
        first_start, second_start = starts[column], starts[column + 1]
        for row in range(len(values)):
            value, slot = values[row], np.uint16(other[row])
            out[np.uint64(first_start + first[row]), slot] += value
            out[np.uint64(second_start + second[row]), slot] += value
    if len(codes) % 2:
        last, start = codes[len(codes) - 1], starts[len(codes) - 1]
        for row in range(len(values)):
            out[np.uint64(start + last[row]), np.uint16(other[row])] += values[row]


@kernel(allocates=False)
def add_scores(codes: np.ndarray, starts: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    """Add `scores[starts[j] + codes[j, row]]` to `out[row]`, for every column j of `codes`."""
    for column in range(len(codes)):
        bins, table = codes[column], scores[starts[column] :]
        for row in range(len(out)):
            out[row] += table[np.uint16(bins[row])]


def histograms(codes: np.ndarray, starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sums of `values` (outputs × rows) in every bin of every column: outputs × `starts[-1]`."""
    out = np.zeros((len(values), starts[-1]))
    for output_values, output in zip(values, out, strict=True):
        add_histograms(codes, starts, output_values, output)
    return out


def histogram(codes: np.ndarray, n_bins: int, values: np.ndarray) -> np.ndarray:
    """The same for the `codes` of one column: outputs × `n_bins`."""
    return histograms(codes[None], np.array([0, n_bins]), values)
