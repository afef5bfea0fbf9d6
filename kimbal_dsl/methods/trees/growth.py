"""The kernels that grow and prune one tree.

Each column is a sorted list of entries: the value's rank in the high half of an integer and the row in the
low half. A node owns the same stretch of every list. Entropies are whole numbers from a table, so sums are
exact and equal splits tie exactly. Indices are cast to unsigned in the hot loops, which spares Numba's test
for negative ones.
"""

from typing import Any

import numpy as np

from kimbal_dsl.core.kernel import kernel

# Casts, which inside a kernel give plain integers.
int64: Any = np.int64
uint32: Any = np.uint32
uint64: Any = np.uint64

_COLUMN, _CHILD, _MISSING = range(3)
_GAIN, _SPLIT, _AT, _GAPS = range(4)
_PRESENT = -1  # In place of an entry to cut at: the test is whether the row has the cell.
_NO_RANK = 2**31 - 1
_UNIT = 2.0**24  # Of the entropy table, to a nat.
_NONE = -(2**62)
_CONFIDENCE, _DEVIATE = 0.25, 0.6744897501960817  # C4.5's pruning confidence, and its normal deviate.


def entropy_table(most: int) -> np.ndarray:
    """n·log(n) for n up to `most`."""
    n = np.arange(most + 1.0)
    return np.rint(n * np.log(np.maximum(n, 1)) * _UNIT).astype(np.int64)


def scratch(rows: int, width: int, classes: int) -> tuple[np.ndarray, ...]:
    """The arrays that `grow` works in, from `side` to `best`."""
    shapes = (width, rows + 1), rows + 1, (rows + 1, 3), classes, classes, (width, 4)
    return np.empty(rows, np.uint8), *(np.empty(shape, np.int64) for shape in shapes)


@kernel
def rank(columns: np.ndarray, order: np.ndarray) -> None:
    """Turn each column's sorting order into its entries."""
    for j in range(len(columns)):
        place, last = 0, np.nan
        for i in range(columns.shape[1]):
            value = columns[j, order[j, i]]
            place += value != last
            last = value
            order[j, i] |= (place if value < np.inf else _NO_RANK) << 32


@kernel
def deal(entries: np.ndarray, part: np.ndarray, places: np.ndarray, dealt: np.ndarray) -> None:
    """Give each part its own lists, one after another from its entry in `places`. Part -1 is left out."""
    for j in range(len(entries)):
        for i in range(entries.shape[1]):
            entry = entries[j, i]
            own = part[uint32(entry)]
            if own >= 0:
                dealt[uint64(places[own])] = entry
                places[own] += 1


@kernel
def grow(
    X: np.ndarray,
    y: np.ndarray,
    categorical: np.ndarray,
    entries: np.ndarray,
    weight: np.ndarray,
    entropy: np.ndarray,
    c45: bool,
    turn: int,
    links: np.ndarray,
    value: np.ndarray,
    counts: np.ndarray,
    side: np.ndarray,
    lists: np.ndarray,
    spare: np.ndarray,
    stack: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    best: np.ndarray,
) -> int:
    """Grow a tree into `links`, `value` and `counts`, and give its size. `turn` varies who wins a tie."""
    width, classes = len(entries), len(left)
    for c in range(classes):
        counts[0, c] = 0
    end = 0
    for row in range(len(y)):
        counts[0, y[row]] += weight[row]
        end += weight[row] > 0
    for j in range(width):
        kept = 0
        for i in range(entries.shape[1]):
            entry = lists[j, uint64(kept)] = entries[j, i]
            kept += weight[uint32(entry)] > 0
    links[_COLUMN, 0], links[_CHILD, 0], links[_MISSING, 0], value[0] = -1, 0, 0, 0.0
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, end
    top, size = 1, 1
    while top:
        top -= 1
        node, start, end = stack[top, 0], stack[top, 1], stack[top, 2]
        total = present = whole = 0
        for c in range(classes):
            total += counts[node, c]
            whole += entropy[counts[node, c]]
            present += counts[node, c] > 0
        if present < 2:
            continue

        # The best test on each column by information gain, with the rows that lack the cell on either side.
        gains = useful = 0
        for j in range(width):
            best[j, _GAIN] = _NONE
            if lists[j, start] >> 32 == lists[j, end - 1] >> 32:
                continue
            is_category = categorical[j]
            least = 2 if c45 else 1
            if c45 and not is_category and total > 20 * present:
                least = 25 if total > 250 * present else total // (10 * present)
            score, at, taken, gaps, tests = _NONE, 0, 0, 0, 0
            stop = end
            for gaps_fail in range(0 if lists[j, end - 1] >> 32 == _NO_RANK else 1, 2):
                for c in range(classes):
                    left[c], right[c] = 0, counts[node, c]
                before, held = whole, 0
                if not gaps_fail:
                    while lists[j, stop - 1] >> 32 == _NO_RANK:
                        stop -= 1
                        row = uint32(lists[j, stop])
                        left[y[row]] += weight[row]
                        right[y[row]] -= weight[row]
                        held += weight[row]
                    before = 0
                    for c in range(classes):
                        before += entropy[left[c]] + entropy[right[c]]
                    if held >= least and total - held >= least:
                        score = before - entropy[held] - entropy[total - held]
                        at, taken, gaps, tests = _PRESENT, total - held, 1, 1
                inside, passing, run = before, held, start
                for u in range(uint64(start), uint64(stop if is_category else stop - 1)):
                    entry = lists[j, u]
                    label, times = uint32(y[uint32(entry)]), weight[uint32(entry)]
                    a, b = left[label], right[label]
                    left[label], right[label] = a + times, b - times
                    inside += entropy[uint64(a + times)] - entropy[uint64(a)]
                    inside += entropy[uint64(b - times)] - entropy[uint64(b)]
                    passing += times
                    ends_run = (entry ^ lists[j, u + uint64(1)]) >> 32 != 0
                    if is_category:
                        ends_run |= int64(u) == stop - 1
                        if not ends_run:
                            continue
                    allowed = ends_run & (passing >= least) & (total - passing >= least)
                    tests += allowed
                    here = inside - entropy[uint64(passing)] - entropy[uint64(total - passing)]
                    if (here if allowed else _NONE) > score:
                        score, at, taken, gaps = here, int64(u), passing, gaps_fail
                    if is_category:  # Each category stands alone against the rest.
                        for i in range(run, int64(u) + 1):
                            row = uint32(lists[j, uint64(i)])
                            left[uint32(y[row])] -= weight[row]
                            right[uint32(y[row])] += weight[row]
                        inside, passing, run = before, held, int64(u) + 1
            if not tests:
                continue
            gain = score - whole + entropy[total]
            if c45:  # Choosing among many tests has its price (Quinlan 1996).
                gain -= 0 if is_category and tests == 2 else entropy[tests] // tests
                if gain < 16:  # Nothing but the table's rounding.
                    continue
            best[j, _GAIN], best[j, _AT] = gain, at
            best[j, _GAPS] = gaps if stop < end else 2 * taken < total
            best[j, _SPLIT] = entropy[total] - entropy[taken] - entropy[total - taken]
            gains += gain
            useful += 1
        if not useful:
            continue

        # C4.5 takes the best gain ratio among the columns of at least average gain.
        chosen, merit = 0, -np.inf
        j = 0 if c45 else (turn + node) % width
        for _ in range(width):
            if best[j, _GAIN] >= (gains // useful if c45 else _NONE + 1):
                ratio = best[j, _GAIN] / (best[j, _SPLIT] if c45 else 1)
                if ratio > merit:
                    chosen, merit = j, ratio
            j = j + 1 if j + 1 < width else 0
        at, missing = best[chosen, _AT], best[chosen, _GAPS]
        cut, lowest, highest = np.nan, 0, _NO_RANK
        if at != _PRESENT:
            cut, highest = X[uint32(lists[chosen, at]), chosen], lists[chosen, at] >> 32
            if categorical[chosen]:
                lowest = highest
            else:
                cut = _between(cut, X[uint32(lists[chosen, at + 1]), chosen])
        links[_COLUMN, node], links[_CHILD, node], links[_MISSING, node] = chosen, size, missing
        value[node] = cut

        for new in range(size, size + 2):
            links[_COLUMN, new], links[_CHILD, new], links[_MISSING, new], value[new] = -1, 0, 0, 0.0
            for c in range(classes):
                counts[new, c] = 0
        middle = end
        for u in range(uint64(start), uint64(end)):
            row, place = uint32(lists[chosen, u]), lists[chosen, u] >> 32
            fails = missing if place == _NO_RANK else int64((place > highest) | (place < lowest))
            side[row] = fails
            counts[uint64(size + fails), uint32(y[row])] += weight[row]
            middle -= fails
        waiting = top
        for fails in range(2):
            present = 0
            for c in range(classes):
                present += counts[size + fails, c] > 0
            stack[top, 0] = size + fails
            stack[top, 1], stack[top, 2] = middle if fails else start, end if fails else middle
            top += present > 1
        size += 2
        for j in range(width if top > waiting else 0):
            if lists[j, start] >> 32 == lists[j, end - 1] >> 32:
                continue  # A column that has become constant is never read again below.
            kept, moved = start, 0
            for u in range(uint64(start), uint64(end)):
                entry = lists[j, u]
                fails = int64(side[uint32(entry)])
                lists[j, uint64(kept)] = spare[uint64(moved)] = entry
                kept += 1 - fails
                moved += fails
            for i in range(moved):
                lists[j, uint64(kept + i)] = spare[i]
    return size


@kernel(no_cpython_wrapper=True)
def _between(low: float, high: float) -> float:
    """A number of few digits near the middle, from `low` and below `high`."""
    middle, scale = low / 2 + high / 2, 1.0
    while scale < 1e16:
        short = np.rint(middle * scale) / scale
        if -0.1 < (short - middle) / (high - low) < 0.1 and low <= short < high:
            return short + 0.0
        scale *= 10
    return middle if low <= middle < high else low


@kernel
def prune(
    size: int, links: np.ndarray, value: np.ndarray, counts: np.ndarray, errors: np.ndarray, place: np.ndarray
) -> int:
    """Make a leaf of each subtree whose pessimistic error is no better, and give the new size."""
    for node in range(size - 1, -1, -1):
        total = most = 0
        for c in range(counts.shape[1]):
            total += counts[node, c]
            most = counts[node, c] if counts[node, c] > most else most
        if most == total:
            errors[node] = total * (1 - np.exp(np.log(_CONFIDENCE) / total))
        else:  # The upper end of Wilson's interval, with a continuity correction.
            wrong, square = total - most + 0.5, _DEVIATE * _DEVIATE
            margin = _DEVIATE * np.sqrt(wrong * (1 - wrong / total) + square / 4)
            errors[node] = total * (wrong + square / 2 + margin) / (total + square)
        if links[_COLUMN, node] >= 0:
            below = errors[links[_CHILD, node]] + errors[links[_CHILD, node] + 1]
            if errors[node] <= below + 0.1:
                links[_COLUMN, node], links[_CHILD, node], links[_MISSING, node], value[node] = -1, 0, 0, 0.0
            else:
                errors[node] = below
    # Close the gaps. A node that is still reached holds its parent's new place, plus 1, until it moves.
    kept = 0
    for node in range(size):
        if node and not place[node]:
            continue
        if node and links[_CHILD, place[node] - 1] == node:
            links[_CHILD, place[node] - 1] = kept
        if links[_COLUMN, node] >= 0:
            place[links[_CHILD, node]] = place[links[_CHILD, node] + 1] = kept + 1
        for field in range(3):
            links[field, kept] = links[field, node]
        for c in range(counts.shape[1]):
            counts[kept, c] = counts[node, c]
        value[kept] = value[node]
        kept += 1
    return kept
