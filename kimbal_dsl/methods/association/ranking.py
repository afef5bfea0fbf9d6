"""Ranking mined rules by counting sort: their shared statistics are sorted, and each rule is written once."""

from itertools import pairwise

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.association.layout import COUNT, COVERED, LENGTH, N_RULES, RULE_LABEL
from kimbal_dsl.methods.association.miner import RuleBatch, RuleMiner
from kimbal_dsl.rules.intrinsics import prefetch
from kimbal_dsl.rules.table import RuleTable, copy_segments
from kimbal_dsl.table import Table

# Keys shorter than this go to `np.lexsort` itself.
_MIN_PACKED_SORT = 500
_MAX_FIXED_POINT_ROWS = 1 << 22
# Rules are sorted back into column order about this many at a time, which bounds the scratch space.
_RULES_PER_SORT = 1 << 14
U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


def rank_rules(
    batches: list[RuleBatch], miner: RuleMiner, table: Table, balance: bool
) -> tuple[RuleTable, np.ndarray]:
    """The rules by confidence, then support, then fewer conditions, then column and value order.

    Also returns `maybe_first` (n_rules,), which is false only where a more general rule outranks the rule.
    """
    conditions = miner.conditions
    stats = np.concatenate([batch.stats for batch in batches])
    stats_confidence = np.concatenate([batch.confidence for batch in batches])
    # Positive floats are in the same order as their bits.
    support, confidence_key = stats[:, COUNT].astype(np.int64), stats_confidence.view(np.int64)
    if balance:
        support = (support / table.class_counts[stats[:, RULE_LABEL]]).view(np.int64)
    elif len(table) < _MAX_FIXED_POINT_ROWS:
        # Unequal fractions of at most n rows differ by over 1 / n², so these fewer bits keep their order.
        confidence_key = (stats_confidence * (2.0 * len(table) ** 2)).astype(np.int64)
    order = fast_lexsort([stats[:, LENGTH], -support, -confidence_key])
    tie_groups, cursors = np.empty(len(stats), np.int32), np.empty((len(stats), 2), np.int64)
    n_rules, n_items = _group_ties(stats, stats_confidence, support, order, tie_groups, cursors)
    del order, support, confidence_key
    starts = np.empty(n_rules + 1, np.int64)
    items = np.empty(n_items, np.int32)
    codes = np.empty(n_rules, np.int32)
    starts[n_rules], stats_offset, path = n_items, 0, np.empty(len(conditions), np.int32)
    for batch in batches:
        _decode_stream(batch.stream, stats_offset, stats, tie_groups, cursors, path, codes, starts, items)
        stats_offset += len(batch.stats)
    if (np.diff(miner.item_conditions) < 0).any():
        group_ends = cursors[:, 0][tie_groups].take(codes >> 1)
        _restore_column_order(miner.item_conditions, group_ends, codes, starts, items)
        del group_ends
    del tie_groups, cursors
    count, covered = np.empty((2, n_rules), np.int32)
    confidence, maybe_first = np.empty(n_rules), np.empty(n_rules, np.bool_)
    _expand_stats(stats, stats_confidence, codes, count, covered, confidence, maybe_first)
    columns = codes, count, covered, confidence, table.class_counts
    return RuleTable(table.schema, conditions, starts, items, *columns), maybe_first


@kernel(allocates=False)
def _group_ties(
    stats: np.ndarray,
    stats_confidence: np.ndarray,
    support: np.ndarray,
    order: np.ndarray,
    tie_groups: np.ndarray,
    cursors: np.ndarray,
) -> tuple[int, int]:
    """Group the rows of `stats` that tie in rank, and return the total numbers of rules and of items.

    `order` lists the rows by rank. Fills `tie_groups` (n,) with each row's group, named by its first row, and
    `cursors` (n, 2) with where each group's rules and items begin in the output.
    """
    n_rules = n_items = 0
    leader = U(0)
    for k in range(len(order)):
        row = U(order[k])
        same = (stats_confidence[row] == stats_confidence[leader]) & (support[row] == support[leader])
        if k == 0 or not (same & (stats[row, LENGTH] == stats[leader, LENGTH])):
            leader, cursors[row, 0], cursors[row, 1] = row, n_rules, n_items
        tie_groups[row] = leader
        n_rules, n_items = n_rules + stats[row, N_RULES], n_items + stats[row, N_RULES] * stats[row, LENGTH]
    return n_rules, n_items


@kernel(allocates=False)
def _decode_stream(
    stream: np.ndarray,
    stats_offset: int,
    stats: np.ndarray,
    tie_groups: np.ndarray,
    cursors: np.ndarray,
    path: np.ndarray,
    codes: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
) -> None:
    """Write each rule of a prefix-coded stream to `starts` and `items`, at its tie group's cursor.

    The batch's statistics begin at `stats[stats_offset]`. `codes` gets twice each rule's row there, plus its
    `maybe_first` bit. `path` is scratch space for the last rule's items.
    """
    read = 0
    while read < len(stream):
        code, k = 2 * stats_offset + stream[U(read)], stream[U(read + 1)]
        row = U(code >> 1)
        length, group, read = stats[row, LENGTH], U(tie_groups[row]), read + 2
        rule, position = cursors[group, 0], cursors[group, 1]
        cursors[group, 0], cursors[group, 1] = rule + 1, position + length
        codes[U(rule)], starts[U(rule)] = code, position
        # Too many groups are being written for the processor to foresee their next lines.
        prefetch(items, U(position + 24))
        prefetch(starts, U(rule + 8))
        prefetch(codes, U(rule + 12))
        while k < length:
            path[U(k)] = stream[U(read)]
            k, read = k + 1, read + 1
        for k in range(length):
            items[U(position + k)] = path[U(k)]


@kernel(allocates=False)
def _expand_stats(
    stats: np.ndarray,
    stats_confidence: np.ndarray,
    codes: np.ndarray,
    count: np.ndarray,
    covered: np.ndarray,
    confidence: np.ndarray,
    maybe_first: np.ndarray,
) -> None:
    """Fill the last four arrays, each (n_rules,), from `stats`, and overwrite `codes` with the classes."""
    for rule in range(len(codes)):
        row, maybe_first[rule] = U(codes[rule] >> 1), codes[rule] & 1
        codes[rule], confidence[rule] = stats[row, RULE_LABEL], stats_confidence[row]
        count[rule], covered[rule] = stats[row, COUNT], stats[row, COVERED]


def _restore_column_order(
    item_conditions: np.ndarray,
    group_ends: np.ndarray,
    codes: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
) -> None:
    """Undo the miner's reordering, in place: renumber and sort each rule's items, then sort tied rules.

    `group_ends` (n_rules,) has the end of each rule's tie group.
    """
    bits = len(item_conditions).bit_length()
    chunk_edges = np.unique(np.concatenate([[0], group_ends[::_RULES_PER_SORT], group_ends[-1:]]))
    for first, stop in pairwise(chunk_edges.tolist()):
        bounds = starts[first : stop + 1] - starts[first]
        chunk = items[starts[first] : starts[stop]]
        keys = np.zeros((-(-np.diff(bounds).max() // (63 // bits)), stop - first), np.int64)
        _sort_items(item_conditions, bounds, chunk, bits, keys)
        order = fast_lexsort([*keys[::-1], group_ends[first:stop]])
        copy_segments(chunk.copy(), bounds[order], bounds, chunk)
        codes[first:stop] = codes[first:stop][order]


@kernel(allocates=False)
def _sort_items(
    item_conditions: np.ndarray, starts: np.ndarray, items: np.ndarray, bits: int, keys: np.ndarray
) -> None:
    """Map each rule's items through `item_conditions`, and insertion-sort them in place.

    `keys` (n_words, n_rules) gets them packed at `bits` each, so that its columns compare as the rules do.
    """
    for rule in range(len(starts) - 1):
        begin, end = starts[rule], starts[rule + 1]
        for k in range(begin, end):
            item = item_conditions[U(items[U(k)])]
            for j in range(begin, k):
                items[U(j)], item = min(items[U(j)], item), max(items[U(j)], item)
            items[U(k)] = item
        word = used_bits = key = 0
        for k in range(begin, end):
            if used_bits + bits > 63:
                word, used_bits, key = word + 1, 0, 0
            key, used_bits = key << bits | items[U(k)], used_bits + bits
            keys[U(word), rule] = key


def fast_lexsort(keys: list[np.ndarray]) -> np.ndarray:
    """`np.lexsort` of integer keys, several times faster.

    It is a radix sort, least significant first: each pass sorts 63-bit words of key bits above a position.
    """
    size = len(keys[0])
    if size < _MIN_PACKED_SORT:
        return np.lexsort(keys)
    position_bits = size.bit_length()
    order: np.ndarray | None = None
    words, used_bits = np.arange(size), position_bits

    def sort() -> np.ndarray:
        words.sort()
        np.bitwise_and(words, (1 << position_bits) - 1, out=words)
        return words if order is None else order[words]

    for key in keys:
        minimum = int(key.min())
        bits, done_bits = (int(key.max()) - minimum).bit_length(), 0
        while done_bits < bits:
            if used_bits == 63:
                order = sort()
                words, used_bits = np.arange(size), position_bits
            new_bits = min(bits - done_bits, 63 - used_bits)
            digits = np.subtract(key if order is None else key[order], minimum, dtype=np.int64)
            digits >>= done_bits
            digits &= (1 << new_bits) - 1
            digits <<= used_bits
            words |= digits
            used_bits, done_bits = used_bits + new_bits, done_bits + new_bits
    return sort()
