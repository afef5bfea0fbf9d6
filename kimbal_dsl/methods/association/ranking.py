"""Putting found rules in rank order. Their kinds are sorted, and each rule is then written once."""

from itertools import pairwise

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.association.layout import COUNT, COVERED, KIND_LABEL, LENGTH, TALLY
from kimbal_dsl.methods.association.search import Batch, Search
from kimbal_dsl.rules.intrinsics import prefetch
from kimbal_dsl.rules.table import RuleTable, copy_runs
from kimbal_dsl.table import Table

_FEW, _SLICE = 500, 1 << 14
U = np.uint64


def ranked(batches: list[Batch], search: Search, table: Table, balance: bool) -> tuple[RuleTable, np.ndarray]:
    """By confidence, then support, then fewer conditions, then column and value order.

    With the rules comes a flag for each, which is false only where a more general rule outranks it.
    """
    conditions = search.conditions
    kinds = np.concatenate([batch.kinds for batch in batches])
    shares = np.concatenate([batch.confidence for batch in batches])
    # Positive floats are in the same order as their bits.
    support = kinds[:, COUNT].astype(np.int64)
    if balance:
        support = (support / table.class_counts[kinds[:, KIND_LABEL]]).view(np.int64)
    order = stable_order([kinds[:, LENGTH], -support, -shares.view(np.int64)])
    ties, cursors = np.empty(len(kinds), np.int32), np.empty((len(kinds), 2), np.int64)
    size, total = _place(kinds, shares, support, order, ties, cursors)
    del order, support
    starts, items, which = np.empty(size + 1, np.int64), np.empty(total, np.int32), np.empty(size, np.int32)
    starts[size], first, path = total, 0, np.empty(len(conditions), np.int32)
    for batch in batches:
        _spell_out(batch.stream, first, kinds, ties, cursors, path, which, starts, items)
        first += len(batch.kinds)
    if (np.diff(search.places) < 0).any():
        _restore_order(search.places, cursors[:, 0][ties].take(which >> 1), which, starts, items)
    del ties, cursors
    count, covered = np.empty((2, size), np.int32)
    confidence, leads = np.empty(size), np.empty(size, np.bool_)
    _unfold(kinds, shares, which, count, covered, confidence, leads)
    figures = which, count, covered, confidence, table.class_counts
    return RuleTable(table.schema, conditions, starts, items, *figures), leads


@kernel(_nrt=False)
def _place(
    kinds: np.ndarray,
    shares: np.ndarray,
    support: np.ndarray,
    order: np.ndarray,
    ties: np.ndarray,
    cursors: np.ndarray,
) -> tuple[int, int]:
    """Group the kinds that tie, and note where each group's rules and items begin. Gives both totals."""
    rules = items = 0
    leader = U(0)
    for k in range(len(order)):
        kind = U(order[k])
        same = (shares[kind] == shares[leader]) & (support[kind] == support[leader])
        if k == 0 or not (same & (kinds[kind, LENGTH] == kinds[leader, LENGTH])):
            leader, cursors[kind, 0], cursors[kind, 1] = kind, rules, items
        ties[kind] = leader
        rules, items = rules + kinds[kind, TALLY], items + kinds[kind, TALLY] * kinds[kind, LENGTH]
    return rules, items


@kernel(_nrt=False)
def _spell_out(
    stream: np.ndarray,
    first: int,
    kinds: np.ndarray,
    ties: np.ndarray,
    cursors: np.ndarray,
    path: np.ndarray,
    which: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
) -> None:
    """Write each rule of the stream, whose kinds begin at `first`, at the next place of its group."""
    read = 0
    while read < len(stream):
        flagged, k = 2 * first + stream[U(read)], stream[U(read + 1)]
        kind = U(flagged >> 1)
        length, group, read = kinds[kind, LENGTH], U(ties[kind]), read + 2
        rule, place = cursors[group, 0], cursors[group, 1]
        cursors[group, 0], cursors[group, 1] = rule + 1, place + length
        which[U(rule)], starts[U(rule)] = flagged, place
        # Too many groups are being written for the processor to foresee their next lines.
        prefetch(items, U(place + 24))
        prefetch(starts, U(rule + 8))
        prefetch(which, U(rule + 12))
        while k < length:
            path[U(k)] = stream[U(read)]
            k, read = k + 1, read + 1
        for k in range(length):
            items[U(place + k)] = path[U(k)]


@kernel(_nrt=False)
def _unfold(
    kinds: np.ndarray,
    shares: np.ndarray,
    which: np.ndarray,
    count: np.ndarray,
    covered: np.ndarray,
    confidence: np.ndarray,
    leads: np.ndarray,
) -> None:
    """Give each rule its kind's figures. `which` is left holding the rules' classes."""
    for rule in range(len(which)):
        kind, leads[rule] = U(which[rule] >> 1), which[rule] & 1
        which[rule], confidence[rule] = kinds[kind, KIND_LABEL], shares[kind]
        count[rule], covered[rule] = kinds[kind, COUNT], kinds[kind, COVERED]


def _restore_order(
    places: np.ndarray, ends: np.ndarray, which: np.ndarray, starts: np.ndarray, items: np.ndarray
) -> None:
    """Turn items into their `places`, and sort each rule's and each group of ties, which stop at `ends`."""
    bits = len(places).bit_length()
    for first, stop in pairwise(np.unique(np.concatenate([[0], ends[::_SLICE], ends[-1:]])).tolist()):
        bounds = starts[first : stop + 1] - starts[first]
        part = items[starts[first] : starts[stop]]
        keys = np.zeros((-(-np.diff(bounds).max() // (63 // bits)), stop - first), np.int64)
        _sort_items(places, bounds, part, bits, keys)
        order = stable_order([*keys[::-1], ends[first:stop]])
        copy_runs(part.copy(), bounds[order], bounds, part)
        which[first:stop] = which[first:stop][order]


@kernel(_nrt=False)
def _sort_items(
    places: np.ndarray, starts: np.ndarray, items: np.ndarray, bits: int, keys: np.ndarray
) -> None:
    """Also pack each rule's items into `keys`, at `bits` each, the leading ones first."""
    for rule in range(len(starts) - 1):
        begin, end = starts[rule], starts[rule + 1]
        for k in range(begin, end):
            item = places[U(items[U(k)])]
            for j in range(begin, k):
                items[U(j)], item = min(items[U(j)], item), max(items[U(j)], item)
            items[U(k)] = item
        word = used = key = 0
        for k in range(begin, end):
            if used + bits > 63:
                word, used, key = word + 1, 0, 0
            key, used = key << bits | items[U(k)], used + bits
            keys[U(word), rule] = key


def stable_order(keys: list[np.ndarray]) -> np.ndarray:
    """`np.lexsort` of integer keys, several times faster: it sorts words of key bits and a position."""
    size = len(keys[0])
    if size < _FEW:
        return np.lexsort(keys)
    position_bits = size.bit_length()
    order: np.ndarray | None = None
    words, used = np.arange(size), position_bits

    def sort() -> np.ndarray:
        words.sort()
        np.bitwise_and(words, (1 << position_bits) - 1, out=words)
        return words if order is None else order[words]

    for key in keys:
        least = int(key.min())
        bits, done = (int(key.max()) - least).bit_length(), 0
        while done < bits:
            if used == 63:
                order = sort()
                words, used = np.arange(size), position_bits
            taken = min(bits - done, 63 - used)
            digits = np.subtract(key if order is None else key[order], least, dtype=np.int64)
            digits >>= done
            digits &= (1 << taken) - 1
            digits <<= used
            words |= digits
            used, done = used + taken, done + taken
    return sort()
