"""Which rows match which rules. Rule r is the conditions `items[starts[r]:starts[r + 1]]`."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.data.table import Table
from kimbal_dsl.rules.bitsets import condition_bits, rows_by_class
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.instructions import LANES, intersect, lowest_bit

_BLOCK_ROWS = 64 * LANES
_MOST_ROWS, _MOST_BITS = 1 << 16, 1 << 28
_SLICE_MATCHES, _SLICE_WORDS = 1 << 23, 1 << 16
_NO_WORDS, _NO_ROWS = np.empty((0, 0, LANES), np.uint64), np.empty(0, np.int32)


def first_match(conditions: Conditions, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Each row's first matching rule, or -1."""
    answer, rules = np.full(len(X), -1, np.int32), len(starts) - 1
    size = max(_BLOCK_ROWS, min(_MOST_ROWS, _MOST_BITS // max(len(conditions), 1)))
    for start in range(0, len(X), size):
        rows, first = np.arange(start, min(start + size, len(X))), 0
        while first < rules and len(rows):
            # Most rows meet an early rule, so those still waiting are packed into fewer blocks.
            bits, waiting = _in_blocks(conditions, X, rows)
            found, left = np.full(len(rows), -1, np.int32), len(rows)
            step = min(16 * len(conditions) + 2048, _SLICE_MATCHES // len(bits))
            while first < rules and left and (len(bits) == 1 or 2 * left > len(rows)):
                stop = min(first + step, rules)
                left -= _match(bits, waiting, starts, items, first, stop, found, _NO_WORDS)
                first, step = stop, min(step + step // 4, _SLICE_MATCHES // len(bits))
            answer[rows] = found
            rows = rows[found < 0]
    return answer


def rule_bits(conditions: Conditions, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
    """For each rule, every row that it matches, as words."""
    words = _every(*_in_blocks(conditions, X, np.arange(len(X))), starts, items)
    return np.ascontiguousarray(words[:, : (len(X) + 63) // 64])


def class_counts(conditions: Conditions, starts: np.ndarray, items: np.ndarray, table: Table) -> np.ndarray:
    """For each rule, how many rows of each class it matches."""
    rows, edges = rows_by_class(table.y, table.class_counts)
    present = np.flatnonzero(table.class_counts)
    counts = np.zeros((len(starts) - 1, len(table.class_counts)), np.int32)
    bits, waiting = _in_blocks(conditions, table.X, rows)
    step = max(_SLICE_WORDS // max(waiting.size, 1), 1)
    for first in range(0, len(counts), step):
        words = _every(bits, waiting, starts[first : first + step + 1], items)
        counts[first : first + step, present] = np.add.reduceat(
            np.bitwise_count(words), edges[present], 1, np.int32
        )
    return counts


def _every(bits: np.ndarray, waiting: np.ndarray, starts: np.ndarray, items: np.ndarray) -> np.ndarray:
    every = np.zeros((len(starts) - 1, len(bits), LANES), np.uint64)
    _match(bits, waiting, starts, items, 0, len(every), _NO_ROWS, every)
    return every.reshape(len(every), waiting.size)


def _in_blocks(conditions: Conditions, X: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's words for each condition, close together in memory, and each block's real rows."""
    blocks = -(-len(rows) // _BLOCK_ROWS)
    padded = np.full(blocks * _BLOCK_ROWS, -1)
    padded[: len(rows)] = rows
    bits = condition_bits(conditions, X, padded).reshape(len(conditions), blocks, LANES)
    real = np.packbits(padded >= 0, bitorder="little").view(np.uint64).reshape(blocks, LANES)
    return np.ascontiguousarray(bits.transpose(1, 0, 2)), real


@kernel
def _match(
    bits: np.ndarray,
    waiting: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    first: int,
    stop: int,
    found: np.ndarray,
    every: np.ndarray,
) -> int:
    """Fill `every` if it has room. Otherwise give each waiting row to its first rule, and count them."""
    taken, common = 0, np.empty(LANES, np.uint64)
    for block in range(len(bits)):
        words, seed = bits[block], waiting[block]
        for rule in range(first, stop):
            if not intersect(
                seed, words, items, starts[np.uint64(rule)], starts[np.uint64(rule + 1)], common
            ):
                continue
            still = np.uint64(0)
            for lane in range(LANES):
                word = common[lane]
                if len(every):
                    every[rule, block, lane], word = word, np.uint64(0)
                seed[lane] &= ~word
                still |= seed[lane]
                while word:
                    found[(block * LANES + lane) * 64 + lowest_bit(word)] = rule
                    word &= word - np.uint64(1)
                    taken += 1
            if not still:
                break
    return taken
