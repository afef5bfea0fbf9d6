"""Which rows match which rules. Rule r is the conditions `items[starts[r]:starts[r + 1]]`."""

from collections.abc import Iterator

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import condition_bits, pack, unpack
from kimbal_dsl.rules.conditions import Conditions

_BLOCK_ROWS = 1 << 16
_BLOCK_BITS = 1 << 29
_SLICE_WORDS = 1 << 24


def first_match(conditions: Conditions, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Each row's first matching rule, or -1."""
    found = np.full(len(X), -1, np.int32)
    for rows in _blocks(conditions, len(X)):
        first, rules = 0, len(starts) - 1
        while first < rules and len(rows):
            # Most rows meet an early rule, so those still waiting are packed into fewer words.
            bits, waiting = condition_bits(conditions, X, rows), pack(np.ones(len(rows), np.bool_))
            left, step = len(rows), 16 * len(conditions) + 1024
            while first < rules and 2 * left > len(rows):
                stop = min(first + min(step, _SLICE_WORDS // len(waiting)), rules)
                left -= _match(
                    bits, starts, items, first, stop, waiting, rows, found, left, waiting[None, :][:0]
                )
                first = stop
            rows = rows[unpack(waiting, len(rows))]
    return found


def rule_bits(bits: np.ndarray, starts: np.ndarray, items: np.ndarray, rows: int) -> np.ndarray:
    """Every row that each rule matches, as words, given the conditions' `bits` over that many rows."""
    matched = np.zeros((len(starts) - 1, bits.shape[1]), np.uint64)
    everyone, unused = pack(np.ones(rows, np.bool_)), np.empty(0, np.int64)
    _match(bits, starts, items, 0, len(matched), everyone, unused, unused.view(np.int32), rows, matched)
    return matched


def _blocks(conditions: Conditions, rows: int) -> Iterator[np.ndarray]:
    size = max(64, min(_BLOCK_ROWS, _BLOCK_BITS // max(len(conditions), 1)))
    for start in range(0, rows, size):
        yield np.arange(start, min(start + size, rows))


@kernel
def _match(
    bits: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    first: int,
    stop: int,
    waiting: np.ndarray,
    rows: np.ndarray,
    found: np.ndarray,
    left: int,
    every: np.ndarray,
) -> int:
    """Match rules against the waiting rows. Fill `every` if it has rows; else give each row to its first rule."""
    width, taken = len(waiting), 0
    common = np.empty(width, np.uint64)
    for rule in range(first, stop):
        begin, end = starts[rule], starts[rule + 1]
        alive = np.uint64(1)
        for w in range(width):
            common[w] = waiting[w]
        while begin < end and alive:
            # Two conditions a pass, from both ends, halve the passes.
            a, b, alive = np.uint64(items[begin]), np.uint64(items[end - 1]), np.uint64(0)
            for w in range(width):
                common[w] &= bits[a, w] & bits[b, w]
                alive |= common[w]
            begin, end = begin + 1, end - 1
        if not alive:
            continue
        if len(every):
            for w in range(width):
                every[rule, w] = common[w]
            continue
        for w in range(width):
            word, place = common[w], w * 64
            waiting[w] &= ~word
            while word:
                if word & np.uint64(1):
                    found[rows[place]] = rule
                    taken += 1
                word, place = word >> np.uint64(1), place + 1
        if taken == left:
            break
    return taken
