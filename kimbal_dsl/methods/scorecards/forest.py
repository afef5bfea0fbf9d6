"""A balanced forest of extremely randomised trees, which labels rows as it grows and is never kept."""

import numpy as np

from kimbal_dsl.core.kernel import kernel

_TREES, _MOST_ROWS, _LARGEST_LEAF = 60, 2000, 3
_DRAWS = 1 << 14


def forest_shares(
    codes: np.ndarray, y: np.ndarray, ordered: np.ndarray, asked: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Classes × (the real rows, each by the trees that did not see it, then the asked rows).

    Every class from 0 to the greatest has rows in `y`.
    """
    counts = np.bincount(y)
    each = max(
        min(counts.min() if len(counts) == 2 else int(np.median(counts)), _MOST_ROWS // len(counts)), 1
    )
    places = (rng.random((_TREES, len(counts), each)) * counts[:, None]).astype(np.int64)
    samples = np.argsort(y, kind="stable")[places + (counts.cumsum() - counts)[:, None]].reshape(_TREES, -1)
    cells, draws = np.ascontiguousarray(np.hstack([codes, asked])), rng.random(_DRAWS + 4)
    shares, tries = np.zeros((cells.shape[1], len(counts))), round(1.5 * len(codes) ** 0.5)
    stack, tally = np.empty((samples.shape[1] + 2, 4), np.int64), np.empty((2, len(counts)), np.int64)
    for sample, draw in zip(samples, rng.integers(_DRAWS, size=_TREES).tolist(), strict=True):
        unseen = np.flatnonzero(np.bincount(sample, minlength=len(shares)) == 0)
        rows = np.concatenate([sample, unseen]).astype(np.uint32)
        _grow(cells, y, ordered, rows, len(sample), draws, draw, tries, stack, tally, shares)
    return (shares.T + 1 / len(counts)) / (shares.sum(1) + 1)


@kernel(_nrt=False)
def _grow(
    cells: np.ndarray,
    y: np.ndarray,
    ordered: np.ndarray,
    rows: np.ndarray,
    taught: int,
    draws: np.ndarray,
    draw: int,
    tries: int,
    stack: np.ndarray,
    tally: np.ndarray,
    shares: np.ndarray,
) -> None:
    """The first `taught` of `rows` shape the tree. The rest follow, and get their leaf's class shares."""
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], waiting = 0, taught, taught, len(rows), 1
    classes = tally.shape[1]
    while waiting:
        waiting -= 1
        begin, end = stack[waiting, 0], stack[waiting, 1]
        size = end - begin
        for label in range(classes):
            tally[0, label] = 0
        for i in range(begin, end):
            tally[0, y[rows[i]]] += 1
        best, tried = (-1.0, 0, np.int64(0), np.int64(0)), 0
        for _ in range(5 * tries if size > _LARGEST_LEAF and tally[0, y[rows[begin]]] < size else 0):
            draw = (draw + 5) % _DRAWS
            j = int(draws[draw] * len(ordered))
            a = np.int64(cells[j, rows[begin + int(draws[draw + 1] * size)]])
            b = np.int64(cells[j, rows[begin + int(draws[draw + 2] * size)]])
            if a == b:
                continue
            least, most = (0, min(a, b) + int(draws[draw + 3] * abs(a - b))) if ordered[j] else (a, a)
            for label in range(classes):
                tally[1, label] = 0
            for i in range(begin, end):
                tally[1, y[rows[i]]] += (cells[j, rows[i]] >= least) & (cells[j, rows[i]] <= most)
            inside, left, right = 0, 0, 0
            for label in range(classes):
                held, rest = tally[1, label], tally[0, label] - tally[1, label]
                inside, left, right = inside + held, left + held * held, right + rest * rest
            purity = left / inside + right / (size - inside)
            if purity > best[0]:
                best = (purity, j, np.int64(least), np.int64(most))
            tried += 1
            if tried == tries:
                break
        top, column, low, high = best
        if top < 0:
            for label in range(classes):
                share = tally[0, label] / size
                for i in range(stack[waiting, 2], stack[waiting, 3] if share else 0):
                    shares[rows[i], label] += share
            continue
        for part in range(0, 4, 2):
            middle, last = stack[waiting, part], stack[waiting, part + 1]
            for i in range(middle, last):
                row = rows[np.uint64(i)]
                rows[np.uint64(i)], rows[np.uint64(middle)] = rows[np.uint64(middle)], row
                middle += (cells[column, row] >= low) & (cells[column, row] <= high)
            stack[waiting, part + 1] = stack[waiting + 1, part] = middle
            stack[waiting + 1, part + 1] = last
        waiting += 2
