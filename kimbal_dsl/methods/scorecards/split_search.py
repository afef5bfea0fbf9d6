"""The search for the rule that best fits the rows' gradients.

A cell is a code: 0 where it is missing, else its bin or category from 1. A test is four figures: it holds
where its column's code is from `low` to `high` and is not `skip`. A rule is an array of tests, of which the
unused have the column -1.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel


@kernel(_nrt=False)
def match(by_column: np.ndarray, rule: np.ndarray, without: int, flags: np.ndarray) -> None:
    """Flag the rows that pass every test but the one at `without`."""
    for row in range(len(flags)):
        flags[row] = 1
    for t in range(len(rule)):
        if t != without and rule[t, 0] >= 0:
            codes = by_column[rule[t, 0]]
            low, high, skip = np.int16(rule[t, 1]), np.int16(rule[t, 2]), np.int16(rule[t, 3])
            for row in range(len(flags)):
                flags[row] &= (codes[row] >= low) & (codes[row] <= high) & (codes[row] != skip)


@kernel(_nrt=False)
def best_tests(
    by_row: np.ndarray,
    starts: np.ndarray,
    ordered: np.ndarray,
    flags: np.ndarray,
    slopes: np.ndarray,
    curvature: float,
    penalty: float,
    rows: np.ndarray,
    sums: np.ndarray,
    gains: np.ndarray,
    tests: np.ndarray,
) -> None:
    """Among the flagged rows, each column's best test on either side, and its Newton gain.

    `slopes` holds each row's gradient, centred, and its second derivative as one complex number, so that a
    single addition sums both. `curvature` is the total of the latter.
    """
    size = 0
    for row in range(len(flags)):
        rows[np.uint64(size)] = row
        size += flags[row]
    for slot in range(len(sums)):
        sums[slot] = 0
    for i in range(size):
        codes, slope = by_row[np.uint64(rows[i])], slopes[np.uint64(rows[i])]
        for column in range(len(codes)):
            sums[codes[column]] += slope
    for column in range(len(ordered)):
        first, top = starts[column], starts[column + 1] - starts[column] - 1
        known, below = 0j, 0j
        for code in range(1, top + 1):
            known += sums[first + code]
        gains[2 * column] = gains[2 * column + 1] = 0.0
        for code in range(top):
            here = sums[first + code]
            if here.imag == 0:
                continue
            below = below + here if ordered[column] else here
            for side in range(2):
                part = below if side == 0 else known - below if code else 0j
                gain = part.real * part.real / (part.imag * (1 - part.imag / curvature) + penalty)
                gain *= 0.999999 if side and not ordered[column] else 1.0  # `=` reads better than `!=`.
                at = 2 * column + side
                if gain > gains[at]:
                    gains[at], tests[at, 0], tests[at, 3] = gain, column, -1
                    if side == 0:
                        tests[at, 1], tests[at, 2] = 1 if ordered[column] and code else code, code
                    elif ordered[column]:
                        tests[at, 1], tests[at, 2] = code + 1, top
                    else:
                        tests[at, 1], tests[at, 2], tests[at, 3] = 1, top, code
            if code == 0:
                below = 0j
