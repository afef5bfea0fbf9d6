"""Histogram split finding: the compiled kernels of the search for rules.

A binned cell is 0 where it is missing, else its bin or category from 1. A test is four integers: `column`,
`low`, `high` and `skip`. It holds where that column's bin is from `low` to `high` and is not `skip`. A rule
is an array of tests, of which the unused have the column -1.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel

# Among more categories than this, some small one always looks worth leaving out. So there `!=` must name one
# with at least this share of the rule's Hessian.
_MANY_CATEGORIES = 9
_MIN_EXCLUDED_SHARE = 0.2


@kernel(allocates=False)
def match_rule(binned: np.ndarray, rule: np.ndarray, skip_test: int, mask: np.ndarray) -> None:
    """Set `mask` for the rows of `binned` (columns × rows) that pass every test but `skip_test`."""
    for row in range(len(mask)):
        mask[row] = 1
    for test in range(len(rule)):
        if test != skip_test and rule[test, 0] >= 0:
            bins = binned[rule[test, 0]]
            low, high, skip = np.int16(rule[test, 1]), np.int16(rule[test, 2]), np.int16(rule[test, 3])
            for row in range(len(mask)):
                mask[row] &= (bins[row] >= low) & (bins[row] <= high) & (bins[row] != skip)


@kernel(allocates=False)
def find_best_tests(
    histogram_index: np.ndarray,
    starts: np.ndarray,
    ordered: np.ndarray,
    directions: np.ndarray,
    rule_sign: int,
    mask: np.ndarray,
    derivatives: np.ndarray,
    hessian_sum: float,
    penalty: float,
    rows: np.ndarray,
    histogram: np.ndarray,
    gains: np.ndarray,
    tests: np.ndarray,
) -> None:
    """Among the rows of `mask`, find each column's best test on either side, and its Newton gain.

    `histogram_index` is rows × columns: each cell's bin plus its column's start in the histogram.
    `derivatives` holds each row's centred gradient and its Hessian as one complex number, so that a single
    addition sums both. `rows` and `histogram` are scratch space. Column `j`'s results go to `gains` and
    `tests`: at `2 * j` for `<=`, `=` or `is missing`, and at `2 * j + 1` for `>` or `!=`.

    A threshold on a column with a direction demands a sign of the rule's points, and the other tests demand
    `rule_sign`, or 0. A test gains nothing if these disagree with each other or with the gradient.
    """
    n_rows = 0
    for row in range(len(mask)):
        rows[np.uint64(n_rows)] = row
        n_rows += mask[row]
    for slot in range(len(histogram)):
        histogram[slot] = 0
    for i in range(n_rows):
        bins, derivative = histogram_index[np.uint64(rows[i])], derivatives[np.uint64(rows[i])]
        for column in range(len(bins)):
            histogram[bins[column]] += derivative
    for column in range(len(ordered)):
        start, top_bin = starts[column], starts[column + 1] - starts[column] - 1
        non_missing, left = 0j, 0j
        for bin_id in range(1, top_bin + 1):
            non_missing += histogram[start + bin_id]
        gains[2 * column] = gains[2 * column + 1] = 0.0
        for bin_id in range(top_bin):
            in_bin = histogram[start + bin_id]
            if in_bin.imag == 0:
                continue
            left = left + in_bin if ordered[column] else in_bin
            for side in range(2):
                if side == 0:
                    matched = left
                elif bin_id:
                    matched = non_missing - left
                else:  # There is no test for `is not missing`.
                    matched = 0j
                gradient, hessian = matched.real, matched.imag
                gain = gradient * gradient / (hessian * (1 - hessian / hessian_sum) + penalty)
                if side and not ordered[column]:
                    if top_bin > _MANY_CATEGORIES and in_bin.imag < _MIN_EXCLUDED_SHARE * non_missing.imag:
                        continue
                    gain *= 0.999999  # `=` reads better than `!=`, so it wins a tie.
                sign = directions[column] * (2 * side - 1) if bin_id else 0
                if sign * rule_sign < 0 or (sign + rule_sign) * gradient < 0:
                    continue
                out = 2 * column + side
                if gain > gains[out]:
                    gains[out], tests[out, 0], tests[out, 3] = gain, column, -1
                    if side == 0:
                        tests[out, 1], tests[out, 2] = 1 if ordered[column] and bin_id else bin_id, bin_id
                    elif ordered[column]:
                        tests[out, 1], tests[out, 2] = bin_id + 1, top_bin
                    else:
                        tests[out, 1], tests[out, 2], tests[out, 3] = 1, top_bin, bin_id
            if bin_id == 0:  # A missing cell passes no threshold.
                left = 0j
