"""Occurrence deliver, as in LCM: one pass over a node's transactions gives every extension's tidset.

It beats intersecting bitsets while each item is in few of the node's rows. An item's occurrence list has a
uint64 entry for each of its rows, in row order. The upper half is the bit that the row would have in a
bitset, and the lower half is the position in `Transactions.items` of the row's later items.
"""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import aligned_words
from kimbal_dsl.rules.intrinsics import at_least_mask, lowest_bit, prefetch
from kimbal_dsl.rules.transactions import Transactions

U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.
# An entry's upper half is its row's bit, so shifting 6 more gives that bit's word.
_BIT_SHIFT = U(32)
_WORD_SHIFT = U(38)
_POSITION_MASK = U(2**32 - 1)
# How many entries ahead a transaction is prefetched.
_PREFETCH_DISTANCE = 12
# The deepest level that may keep lists. Each takes a layer with room for every occurrence.
_MAX_LAYERS = 5


class OccurrenceLists(NamedTuple):
    """The buckets of occurrence deliver. At depth d, item i's list begins at `arena[layers[d] + starts[i]]`.

    `transactions` is `Transactions.items`. `sizes` has each list's length, and `touched` a flag for each 64
    items; both are zero between nodes.
    """

    transactions: np.ndarray
    starts: np.ndarray
    layers: np.ndarray
    sizes: np.ndarray
    touched: np.ndarray


def allocate_lists(
    transactions: Transactions, rows: np.ndarray, maxlen: int, offset: int
) -> tuple[np.ndarray, OccurrenceLists]:
    """An arena that holds, from `offset` on, the root's list of all rows and then the empty layers.

    `rows` has an entry for each bit of a bitset, negative where the bit has no row.
    """
    row_bits, n_blocks = np.flatnonzero(rows >= 0), len(transactions.counts) // 64 + 1
    starts = np.cumsum(np.append([0, 0], transactions.counts.sum(1)))
    layers = offset + len(row_bits) + starts[-1] * np.arange(min(maxlen, _MAX_LAYERS) + 1)
    arena = aligned_words(layers[-1] + _PREFETCH_DISTANCE, clear=False)
    arena[offset : layers[0]] = row_bits << 32 | transactions.row_starts()[row_bits]
    sizes, touched = np.zeros(n_blocks * 64, np.uint64), np.zeros(n_blocks + 64, np.uint64)
    return arena, OccurrenceLists(transactions.items, starts.astype(np.uint64), layers[:-1], sizes, touched)


@kernel(allocates=False, no_cpython_wrapper=True)
def bisect_entries(arena: np.ndarray, low: int, high: int, word: int) -> int:
    """Binary search of `arena[low:high]` for the first entry whose row is in this word or a later one."""
    bound = U(word) << _WORD_SHIFT
    if low == high or arena[U(high - 1)] < bound:
        return high
    while arena[U(low)] < bound:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if arena[U(middle)] < bound else (low + 1, middle)
    return low


@kernel(allocates=False, no_cpython_wrapper=True)
def deliver_occurrences(arena: np.ndarray, lists: OccurrenceLists, layer: int, spans: np.ndarray) -> int:
    """Append each row to the lists of its later items, and return the number of entries added.

    `spans` are runs of the node's own list, the sources from `pack_spans`, which numbers their rows anew.
    """
    transactions, starts, sizes, touched = lists.transactions, lists.starts, lists.sizes, lists.touched
    n_entries = 0
    for s in range(len(spans)):
        bit = spans[s].label
        for k in range(spans[s].begin, spans[s].end):
            prefetch(transactions, arena[U(k + _PREFETCH_DISTANCE)] & _POSITION_MASK)
            position = arena[U(k)] & _POSITION_MASK
            entry, bit, start = U(bit) << _BIT_SHIFT, bit + 1, position
            while transactions[position]:
                item, position = U(transactions[position]), position + U(1)
                size = sizes[item]
                arena[U(layer) + starts[item] + size] = entry | position
                sizes[item], touched[item >> U(6)] = size + U(1), 1
            n_entries += int(np.int64(position - start))
    return n_entries


@kernel(allocates=False, no_cpython_wrapper=True)
def collect_frequent(
    lists: OccurrenceLists, layer: int, min_count: int, nodes: np.ndarray, sibling: int, end: int
) -> int:
    """Copy to `nodes[end:]` those of `nodes[sibling:end]` whose lists have `min_count` entries.

    It returns their number, and clears `lists.sizes` and `lists.touched` for the next node.
    """
    sizes, touched = lists.sizes, lists.touched
    n_candidates = 0
    for first in range(0, len(sizes) >> 6, 64):
        blocks = at_least_mask(touched, first, 1)
        while blocks:
            block, blocks = first + lowest_bit(blocks), blocks & (blocks - U(1))
            frequent, touched[U(block)] = at_least_mask(sizes, block * 64, min_count), 0
            while frequent:
                item, frequent = block * 64 + lowest_bit(frequent), frequent & (frequent - U(1))
                sibling = bisect_siblings(nodes, sibling, end, item)
                if sibling < end and nodes[U(sibling)].item == item:
                    nodes[U(end + n_candidates)] = nodes[U(sibling)]
                    candidate = nodes[U(end + n_candidates)]
                    candidate.offset, candidate.position = U(layer) + lists.starts[U(item)], sizes[U(item)]
                    n_candidates, sibling = n_candidates + 1, sibling + 1
            for k in range(64):
                sizes[U(block * 64 + k)] = 0
    return n_candidates


@kernel(allocates=False, no_cpython_wrapper=True)
def bitsets_are_cheaper(
    nodes: np.ndarray, item_info: np.ndarray, density: float, width: int, n_spans: int, levels_left: int
) -> bool:
    """Whether to turn these siblings' lists into bitsets, by rough costs of the next level in nanoseconds.

    Bitsets pay for the conversion and for each pair of siblings; lists pay for each item delivered. `density`
    is the share of the rows' later cells that hold an item. Over the `levels_left`, bitsets stay `width`
    words long while lists shrink.
    """
    list_cost = bitset_cost = 0.0
    last_column, n_later, column = item_info[len(item_info) - 1].column, 0, -1
    for j in range(len(nodes) - 1, -1, -1):
        if item_info[nodes[j].item].column != column:
            column, n_later = item_info[nodes[j].item].column, len(nodes) - 1 - j
        bitset_cost += nodes[j].support + n_later * (width * levels_left * levels_left * 0.06 + n_spans * 3)
        if n_later:
            list_cost += nodes[j].support * (3 + (last_column - column) * density * (1 + n_spans * 0.2)) + 100
    return bitset_cost < list_cost


@kernel(allocates=False, no_cpython_wrapper=True)
def lists_to_bitsets(arena: np.ndarray, nodes: np.ndarray, free: int, width: int) -> None:
    """Write each node's list as a bitset of `width` words, from `arena[free]` on, and update its offset."""
    for w in range(len(nodes) * width):
        arena[U(free + w)] = 0
    for j in range(len(nodes)):
        first, target, last_word, bits = nodes[j].offset, U(free + j * width), U(0), U(0)
        nodes[j].offset = target
        for k in range(first, first + nodes[j].support):
            word = arena[U(k)] >> _WORD_SHIFT
            bits = (bits & U(-np.int64(word == last_word))) | U(1) << (arena[U(k)] >> _BIT_SHIFT & U(63))
            arena[target + word], last_word = bits, word


@kernel(allocates=False, no_cpython_wrapper=True)
def bisect_siblings(siblings: np.ndarray, low: int, high: int, item: int) -> int:
    """Binary search of `siblings[low:high]` for the first whose item is this one or a later one."""
    while low < high and siblings[U(low)].item < item:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if siblings[U(middle)].item < item else (low + 1, middle)
    return low
