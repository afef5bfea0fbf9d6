"""Which rows match which rules. Rule r is the conditions `items[starts[r]:starts[r + 1]]`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import aligned, condition_bits, pack, rows_by_class
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.intrinsics import LANES, intersect, lowest_bit
from kimbal_dsl.table import Table

_BLOCK_ROWS = 64 * LANES
_MOST_ROWS, _MOST_BITS = 1 << 16, 1 << 28
_SLICE_MATCHES, _SLICE_WORDS = 1 << 23, 1 << 16
_NO_WORDS, _NO_ROWS = np.empty((0, 0, LANES), np.uint64), np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Training:
    """The conditions' bits on a table's rows, laid out by `rows_by_class`, to be matched more than once."""

    conditions: Conditions
    rows: np.ndarray
    edges: np.ndarray
    blocks: np.ndarray

    @classmethod
    def of(cls, conditions: Conditions, table: Table) -> Self:
        rows, edges = rows_by_class(table.y, table.class_counts)
        return cls(conditions, rows, edges, in_blocks(condition_bits(conditions, table.X, rows)))

    def first_match(self, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Each row's first matching rule, or -1. `X` is the table's."""
        answer = np.full(len(X), -1, np.int32)
        _settle(self.conditions, starts, items, X, self.rows, answer, self.blocks)
        return answer

    def class_counts(self, starts: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For each rule, how many rows of each class it matches."""
        present, real = np.flatnonzero(np.diff(self.edges)), real_bits(self.rows)
        counts = np.zeros((len(starts) - 1, len(self.edges) - 1), np.int32)
        step = max(_SLICE_WORDS // max(real.size, 1), 1)
        for first in range(0, len(counts), step):
            held = np.bitwise_count(_every(self.blocks, real, starts[first : first + step + 1], items))
            counts[first : first + step, present] = np.add.reduceat(held, self.edges[present], 1, np.int32)
        return counts


def first_match(conditions: Conditions, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Each row's first matching rule, or -1."""
    answer = np.full(len(X), -1, np.int32)
    size = rows_at_once(conditions, _MOST_ROWS)
    for start in range(0, len(X), size):
        _settle(conditions, starts, items, X, np.arange(start, min(start + size, len(X))), answer, None)
    return answer


def rows_at_once(conditions: Conditions, most: int) -> int:
    """How many rows to match at a time, so that the conditions' bits stay small."""
    return max(_BLOCK_ROWS, min(most, _MOST_BITS // max(len(conditions), 1)))


def rule_bits(conditions: Conditions, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
    """For each rule, every row that it matches, as words."""
    words = _every(in_blocks(condition_bits(conditions, X)), real_bits(np.arange(len(X))), starts, items)
    return np.ascontiguousarray(words[:, : (len(X) + 63) // 64])


def _settle(
    conditions: Conditions,
    starts: np.ndarray,
    items: np.ndarray,
    X: np.ndarray,
    rows: np.ndarray,
    answer: np.ndarray,
    blocks: np.ndarray | None,
) -> None:
    """Write these rows' first rules to `answer`. Once half have one, the rest go into fewer blocks."""
    first, rules = 0, len(starts) - 1
    while first < rules and len(rows):
        if blocks is None:
            blocks = in_blocks(condition_bits(conditions, X, rows))
        waiting, found, real = real_bits(rows), np.full(len(rows), -1, np.int32), rows >= 0
        left, step, worth_packing = int(np.count_nonzero(real)), len(conditions) + 1024, 16 * len(conditions)
        while (
            first < rules
            and left
            and (len(blocks) == 1 or 2 * left > len(rows) or rules - first < worth_packing)
        ):
            stop = min(first + min(step, _SLICE_MATCHES // len(blocks) + 1), rules)
            left -= _match(
                blocks, waiting, starts, items, first, stop, found, _NO_WORDS, np.empty(LANES, np.uint64)
            )
            first, step = stop, step + step // 4
        answer[rows[real]] = found[real]
        if first == rules or not left:
            return
        rows, blocks = rows[real & (found < 0)], None


def _every(blocks: np.ndarray, real: np.ndarray, starts: np.ndarray, items: np.ndarray) -> np.ndarray:
    every = np.zeros((len(starts) - 1, len(blocks), LANES), np.uint64)
    _match(blocks, real, starts, items, 0, len(every), _NO_ROWS, every, np.empty(LANES, np.uint64))
    return every.reshape(len(every), real.size)


def in_blocks(bits: np.ndarray) -> np.ndarray:
    """The conditions' words by block of rows, so that matching a block stays in the processor's cache."""
    whole, rest = divmod(bits.shape[1], LANES)
    blocks = aligned(whole + (rest > 0), len(bits), LANES)
    blocks[:whole] = bits[:, : whole * LANES].reshape(len(bits), whole, LANES).transpose(1, 0, 2)
    blocks[whole:, :, :rest] = bits[:, whole * LANES :]
    return blocks


def real_bits(rows: np.ndarray) -> np.ndarray:
    """By block, the bits that stand for a row."""
    return pack(rows >= 0, LANES).reshape(-1, LANES)


@kernel(_nrt=False)
def _match(
    bits: np.ndarray,
    waiting: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    first: int,
    stop: int,
    found: np.ndarray,
    every: np.ndarray,
    common: np.ndarray,
) -> int:
    """Fill `every` if it has room. Otherwise give each waiting row to its first rule, and count them."""
    taken = 0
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
