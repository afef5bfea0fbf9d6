"""Ranking mined rules by counting sort: only their shared statistics are compared."""

from itertools import accumulate, pairwise

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.association.miner import RuleMiner
from kimbal_dsl.methods.association.rule_store import FoundRules
from kimbal_dsl.rules.intrinsics import SIMD_ITEMS, insert_sorted, prefetch
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Table

# Keys shorter than this go to `np.lexsort` itself.
_MIN_PACKED_SORT = 500
_MAX_FIXED_POINT_ROWS = 1 << 22
# Rules are sorted back into column order about this many at a time, so that they stay in cache.
_RULES_PER_SORT = 1 << 13
# How many steps ahead a scattered read is prefetched.
_PREFETCH_DISTANCE = 24
U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


def rank_rules(
    found: FoundRules, miner: RuleMiner, table: Table, balance: bool
) -> tuple[RuleTable, np.ndarray]:
    """The rules by confidence, then support, then fewer conditions, then column and value order.

    Also returns `maybe_first` (n_rules,), which is false only where a more general rule outranks the rule.
    """
    (rules, stats, paths), n_rules = found, len(found.rules)
    # Positive floats are in the same order as their bits.
    support, confidence_key = stats["count"].astype(np.int64), stats["confidence"].view(np.int64)
    if balance:
        support = (support / table.class_counts[stats["label"]]).view(np.int64)
    elif len(table) < _MAX_FIXED_POINT_ROWS:
        # Unequal fractions of at most n rows differ by over 1 / n², so these fewer bits keep their order.
        confidence_key = (stats["confidence"] * (2.0 * len(table) ** 2)).astype(np.int64)
    order = fast_lexsort([stats["length"].copy(), -support, -confidence_key])
    ranked, group_ends = np.empty_like(rules), np.empty(len(stats) + 1, np.int32)
    n_groups, n_items = _sort_rules(rules, stats, support, order, group_ends, ranked)
    del order, support, confidence_key
    if n_rules and (np.diff(miner.item_conditions) < 0).any():
        _restore_column_order(ranked, stats, paths, group_ends[:n_groups], len(miner.conditions))
    starts, confidence, items, label, count, covered, maybe_first = _allocate_together(
        (n_rules + 1, np.int64),
        (n_rules, np.float64),
        (n_items + SIMD_ITEMS, np.int32),
        *[(n_rules, np.int32)] * 3,
        (n_rules, np.bool_),
    )
    columns = label, count, covered, confidence
    _expand_rules(ranked, stats, paths, starts, items, *columns, maybe_first)
    items = items[:n_items]
    return RuleTable(table.schema, miner.conditions, starts, items, *columns, table.class_counts), maybe_first


def _allocate_together(*arrays: tuple[int, type]) -> list[np.ndarray]:
    """Empty arrays of these lengths and types, widest first, in one block: a large one gets huge pages."""
    edges = accumulate((size * np.dtype(kind).itemsize for size, kind in arrays), initial=0)
    bounds = list(pairwise(edges))
    block = np.empty(bounds[-1][1], np.uint8)
    return [block[begin:end].view(kind) for (begin, end), (_, kind) in zip(bounds, arrays, strict=True)]


@kernel(allocates=False)
def _sort_rules(
    rules: np.ndarray,
    stats: np.ndarray,
    support: np.ndarray,
    order: np.ndarray,
    cursors: np.ndarray,
    ranked: np.ndarray,
) -> tuple[int, int]:
    """Write the rules to `ranked`, given the `order` of `stats`; return the numbers of groups and of items.

    Records that tie in rank are one group, whose rules keep their order. `cursors` ends as each group's end.
    """
    n_rules = n_items = 0
    group, previous = -1, U(0)
    for k in range(len(order)):
        ahead, row = U(order[U(min(k + _PREFETCH_DISTANCE, len(order) - 1))]), U(order[k])
        prefetch(stats, ahead)
        prefetch(support, ahead)
        own, other = stats[row], stats[previous]
        ties = (own.confidence == other.confidence) & (support[row] == support[previous])
        cursors[U(group + 1)] = n_rules
        group, previous = group + 1 - (ties & (own.length == other.length) & (k > 0)), row
        own.group, n_rules, n_items = group, n_rules + own.n_rules, n_items + own.n_rules * own.length
    for k in range(len(rules)):
        ahead = U(rules[U(min(k + _PREFETCH_DISTANCE, len(rules) - 1))].code >> 1)
        prefetch(ranked, U(cursors[U(stats[ahead].group)]))
        cursor = U(stats[U(rules[k].code >> 1)].group)
        ranked[U(cursors[cursor])] = rules[k]
        cursors[cursor] += 1
    return group + 1, n_items


@kernel(allocates=False)
def _expand_rules(
    rules: np.ndarray,
    stats: np.ndarray,
    paths: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    count: np.ndarray,
    covered: np.ndarray,
    confidence: np.ndarray,
    maybe_first: np.ndarray,
) -> None:
    """Write the rules out to the arrays from `starts` on, as a RuleTable has them."""
    position = 0
    for k in range(len(rules)):
        ahead = rules[U(min(k + _PREFETCH_DISTANCE, len(rules) - 1))]
        prefetch(stats, U(ahead.code >> 1))
        prefetch(paths, U(ahead.path))
        prefetch(paths, U(ahead.path + SIMD_ITEMS - 1))
        rule, own = rules[k], stats[U(rules[k].code >> 1)]
        insert_sorted(items, position, paths, rule.path, own.length - 1, rule.condition)
        starts[k], label[k], count[k], covered[k] = position, own.label, own.count, own.covered
        confidence[k], maybe_first[k], position = own.confidence, rule.code & 1, position + own.length
    starts[len(rules)] = position


def _restore_column_order(
    rules: np.ndarray, stats: np.ndarray, paths: np.ndarray, group_ends: np.ndarray, n_conditions: int
) -> None:
    """Undo the miner's reordering, in place: sort each group of tied rules by their conditions."""
    bits, max_length = n_conditions.bit_length(), int(stats["length"].max())
    n_words, items = -(-max_length // (63 // bits)), np.empty(max_length + SIMD_ITEMS, np.int32)
    chunk_ends = group_ends[group_ends.searchsorted(np.arange(len(rules), 0, -_RULES_PER_SORT))]
    for first, stop in pairwise([0, *np.unique(chunk_ends).tolist()]):
        chunk, keys = rules[first:stop], np.zeros((n_words + 1, stop - first), np.int64)
        _pack_conditions(chunk, stats, paths, bits, items, keys)
        chunk.view(np.uint8)[:] = chunk.take(fast_lexsort(list(keys[::-1]))).view(np.uint8)


@kernel(allocates=False)
def _pack_conditions(
    rules: np.ndarray, stats: np.ndarray, paths: np.ndarray, bits: int, items: np.ndarray, keys: np.ndarray
) -> None:
    """Write a column of `keys` for each rule: its group, then its conditions, packed at `bits` each.

    `items` is scratch space.
    """
    for r in range(len(rules)):
        ahead = rules[U(min(r + _PREFETCH_DISTANCE, len(rules) - 1))]
        prefetch(paths, U(ahead.path))
        prefetch(paths, U(ahead.path + SIMD_ITEMS - 1))
        rule, own = rules[r], stats[U(rules[r].code >> 1)]
        insert_sorted(items, 0, paths, rule.path, own.length - 1, rule.condition)
        keys[0, r], word, used_bits, key = own.group, 1, 0, 0
        for k in range(own.length):
            if used_bits + bits > 63:
                word, used_bits, key = word + 1, 0, 0
            key, used_bits = key << bits | items[U(k)], used_bits + bits
            keys[U(word), r] = key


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
        return words if order is None else order.take(words, mode="clip")

    for key in keys:
        minimum = int(key.min())
        bits, done_bits = (int(key.max()) - minimum).bit_length(), 0
        while done_bits < bits:
            if used_bits == 63:
                order = sort()
                words, used_bits = np.arange(size), position_bits
            new_bits = min(bits - done_bits, 63 - used_bits)
            digits = np.subtract(
                key if order is None else key.take(order, mode="clip"), minimum, dtype=np.int64
            )
            if new_bits < bits:
                digits >>= done_bits
                digits &= (1 << new_bits) - 1
            digits <<= used_bits
            words |= digits
            used_bits, done_bits = used_bits + new_bits, done_bits + new_bits
    return sort()
