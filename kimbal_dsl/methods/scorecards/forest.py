"""A balanced forest of extremely randomized trees, which predicts as it grows and is never kept.

This is a second tree grower beside `methods.trees`, for speed: it tries a few random splits at a node, where
that one tries all. With that one as its teacher `mine boost` scored the same, but took 38% longer to fit on
average, and up to 77%, on 12 tables of 1,470 to 26,217 rows.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel

_N_TREES = 60  # Twice as many raised the mean AUC on 12 real tables by under 0.002.
_MAX_SAMPLE_ROWS = 2000  # In one tree's bootstrap sample, over all classes.
_MAX_UNSPLIT_ROWS = 3  # A node with no more rows is a leaf.
_RANDOM_POOL_SIZE = 1 << 14  # Uniform numbers, drawn once; each tree reads them from a random offset.


def extra_trees_proba(
    codes: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    ordered: np.ndarray,
    queries: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Class probabilities, as classes × rows: out-of-bag for the rows of `codes`, then for the `queries`.

    Both hold bin codes, as columns × rows. Every class from 0 to the greatest has rows in `y`, and
    an equal share of `weight`, which sums to 1 and sets each row's chance of being drawn.
    """
    class_counts = np.bincount(y)
    n_classes = len(class_counts)
    per_class = class_counts.min() if n_classes == 2 else int(np.median(class_counts))
    per_class = max(min(per_class, _MAX_SAMPLE_ROWS // n_classes), 1)
    draws = (rng.random((_N_TREES, n_classes, per_class)) + np.arange(n_classes)[:, None]) / n_classes
    by_class = np.argsort(y, kind="stable")
    bootstraps = by_class[weight[by_class].cumsum()[:-1].searchsorted(draws, "right")].reshape(_N_TREES, -1)

    all_codes = np.ascontiguousarray(np.hstack([codes, queries]))
    uniforms = rng.random(_RANDOM_POOL_SIZE + 4)
    votes = np.zeros((all_codes.shape[1], n_classes))
    max_splits = round(1.5 * len(codes) ** 0.5)
    stack, counts = np.empty((bootstraps.shape[1] + 2, 4), np.int64), np.empty((2, n_classes), np.int64)
    offsets = rng.integers(_RANDOM_POOL_SIZE, size=_N_TREES).tolist()
    for bootstrap, offset in zip(bootstraps, offsets, strict=True):
        out_of_bag = np.flatnonzero(np.bincount(bootstrap, minlength=len(votes)) == 0)
        rows = np.concatenate([bootstrap, out_of_bag]).astype(np.uint32)
        _grow_and_vote(
            all_codes, y, ordered, rows, len(bootstrap), uniforms, offset, max_splits, stack, counts, votes
        )
    return (votes.T + 1 / n_classes) / (votes.sum(1) + 1)  # Smoothed by one vote, shared equally.


@kernel
def _grow_and_vote(
    codes: np.ndarray,
    y: np.ndarray,
    ordered: np.ndarray,
    rows: np.ndarray,
    n_train: int,
    uniforms: np.ndarray,
    offset: int,
    max_splits: int,
    stack: np.ndarray,
    counts: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Grow a tree on the first `n_train` of `rows`, and add its class shares for the others to `votes`.

    A node takes the best of `max_splits` random splits by Gini impurity. A row of `stack` is a node's range
    of training rows, then its range of other rows. `counts` holds the classes of a node and its left side.
    """
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], top = 0, n_train, n_train, len(rows), 1
    n_classes = counts.shape[1]
    while top:
        top -= 1
        start, end = stack[top, 0], stack[top, 1]
        size = end - start
        for label in range(n_classes):
            counts[0, label] = 0
        for i in range(start, end):
            counts[0, y[rows[i]]] += 1
        best, n_tried = (-1.0, 0, np.int64(0), np.int64(0)), 0
        can_split = size > _MAX_UNSPLIT_ROWS and counts[0, y[rows[start]]] < size
        for _ in range(5 * max_splits if can_split else 0):
            # A random column, cut at random between the codes of two random rows.
            offset = (offset + 5) % _RANDOM_POOL_SIZE
            j = int(uniforms[offset] * len(ordered))
            a = np.int64(codes[j, rows[start + int(uniforms[offset + 1] * size)]])
            b = np.int64(codes[j, rows[start + int(uniforms[offset + 2] * size)]])
            if a == b:
                continue
            first, last = (0, min(a, b) + int(uniforms[offset + 3] * abs(a - b))) if ordered[j] else (a, a)
            for label in range(n_classes):
                counts[1, label] = 0
            for i in range(start, end):
                counts[1, y[rows[i]]] += (codes[j, rows[i]] >= first) & (codes[j, rows[i]] <= last)
            n_left, left_squares, right_squares = 0, 0, 0
            for label in range(n_classes):
                in_left, in_right = counts[1, label], counts[0, label] - counts[1, label]
                n_left += in_left
                left_squares += in_left * in_left
                right_squares += in_right * in_right
            purity = left_squares / n_left + right_squares / (size - n_left)
            if purity > best[0]:
                best = (purity, j, np.int64(first), np.int64(last))
            n_tried += 1
            if n_tried == max_splits:
                break
        best_purity, column, low, high = best
        if best_purity < 0:
            for label in range(n_classes):
                share = counts[0, label] / size
                for i in range(stack[top, 2], stack[top, 3] if share else 0):
                    votes[rows[i], label] += share
            continue
        # Partition both ranges, with the codes from `low` to `high` first.
        for part in range(0, 4, 2):
            middle, stop = stack[top, part], stack[top, part + 1]
            for i in range(middle, stop):
                row = rows[np.uint64(i)]
                rows[np.uint64(i)], rows[np.uint64(middle)] = rows[np.uint64(middle)], row
                middle += (codes[column, row] >= low) & (codes[column, row] <= high)
            stack[top, part + 1] = stack[top + 1, part] = middle
            stack[top + 1, part + 1] = stop
        top += 2
