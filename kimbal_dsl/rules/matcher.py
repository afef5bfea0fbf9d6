"""Matching rules to rows by intersecting bitsets. Rule r is `items[starts[r]:starts[r + 1]]`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import aligned_words, condition_bitsets, pack_bits, rows_by_class
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.intrinsics import SIMD_WORDS, intersect, lowest_bit
from kimbal_dsl.table import Table

_BLOCK_ROWS = 64 * SIMD_WORDS
# Rows are matched in chunks, whose conditions' bitsets take at most 32 MiB.
_MAX_CHUNK_ROWS = 1 << 16
_MAX_CHUNK_BITS = 1 << 28
# Rules times blocks in one call of the kernel, which Ctrl-C has to wait for.
_MATCHES_PER_CALL = 1 << 23
# Words of rule bitsets held at once while counting: 512 KiB.
_WORDS_PER_CALL = 1 << 16
# Stand-ins for the output of `_match` that a caller does not want.
_NO_WORDS = np.empty((0, 0, SIMD_WORDS), np.uint64)
_NO_ROWS = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class BitsetIndex:
    """A bitset index: each condition's matching rows in one table, built once for many rules.

    `rows` and `class_edges` come from `rows_by_class`: bit r stands for the table's row `rows[r]`. `blocks`
    is (n_blocks, n_conditions, SIMD_WORDS).
    """

    conditions: Conditions
    rows: np.ndarray
    class_edges: np.ndarray
    blocks: np.ndarray

    @classmethod
    def of(cls, conditions: Conditions, table: Table) -> Self:
        rows, class_edges = rows_by_class(table.y, table.class_counts)
        return cls(conditions, rows, class_edges, to_blocks(condition_bitsets(conditions, table.X, rows)))

    def first_match(self, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Each row's first matching rule, or -1. `X` is the table's."""
        first_rule = np.full(len(X), -1, np.int32)
        _assign_first_match(self.conditions, starts, items, X, self.rows, first_rule, self.blocks)
        return first_rule

    def class_counts(self, starts: np.ndarray, items: np.ndarray) -> np.ndarray:
        """How many rows of each class each rule matches: (n_rules, n_classes)."""
        present, valid = np.flatnonzero(np.diff(self.class_edges)), non_padding_bits(self.rows)
        counts = np.zeros((len(starts) - 1, len(self.class_edges) - 1), np.int32)
        step = max(_WORDS_PER_CALL // max(valid.size, 1), 1)
        for first in range(0, len(counts), step):
            raise_if_cancelled()
            word_counts = np.bitwise_count(
                _match_all(self.blocks, valid, starts[first : first + step + 1], items)
            )
            counts[first : first + step, present] = np.add.reduceat(
                word_counts, self.class_edges[present], 1, np.int32
            )
        return counts


def first_match(conditions: Conditions, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Each row's first matching rule, or -1."""
    first_rule = np.full(len(X), -1, np.int32)
    size = rows_per_chunk(conditions, _MAX_CHUNK_ROWS)
    for start in range(0, len(X), size):
        _assign_first_match(
            conditions, starts, items, X, np.arange(start, min(start + size, len(X))), first_rule, None
        )
    return first_rule


def rows_per_chunk(conditions: Conditions, max_rows: int) -> int:
    """How many rows to match at a time, so that the conditions' bits stay small."""
    return max(_BLOCK_ROWS, min(max_rows, _MAX_CHUNK_BITS // max(len(conditions), 1)))


def rule_bitsets(conditions: Conditions, starts: np.ndarray, items: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Each rule's bitset of matching rows: (n_rules, n_words)."""
    words = _match_all(
        to_blocks(condition_bitsets(conditions, X)), non_padding_bits(np.arange(len(X))), starts, items
    )
    return np.ascontiguousarray(words[:, : (len(X) + 63) // 64])


def _assign_first_match(
    conditions: Conditions,
    starts: np.ndarray,
    items: np.ndarray,
    X: np.ndarray,
    rows: np.ndarray,
    first_rule: np.ndarray,
    blocks: np.ndarray | None,
) -> None:
    """Write to `first_rule[rows]` each row's first matching rule, or -1.

    `blocks` are the conditions' bitsets on `rows`, or None to build them. Once half the rows are matched, the
    rest are packed into fewer blocks, if enough rules remain to repay that.
    """
    first, n_rules = 0, len(starts) - 1
    while first < n_rules and len(rows):
        if blocks is None:
            blocks = to_blocks(condition_bitsets(conditions, X, rows))
        unmatched, found, valid = non_padding_bits(rows), np.full(len(rows), -1, np.int32), rows >= 0
        n_unmatched = int(np.count_nonzero(valid))
        step = len(conditions) + 1024
        min_rules_to_repack = 16 * len(conditions)
        while (
            first < n_rules
            and n_unmatched
            and (len(blocks) == 1 or 2 * n_unmatched > len(rows) or n_rules - first < min_rules_to_repack)
        ):
            stop = min(first + min(step, _MATCHES_PER_CALL // len(blocks) + 1), n_rules)
            n_unmatched -= _match(
                blocks,
                unmatched,
                starts,
                items,
                first,
                stop,
                found,
                _NO_WORDS,
                np.empty(SIMD_WORDS, np.uint64),
            )
            first, step = stop, step + step // 4
        first_rule[rows[valid]] = found[valid]
        if first == n_rules or not n_unmatched:
            return
        rows, blocks = rows[valid & (found < 0)], None


def _match_all(blocks: np.ndarray, valid: np.ndarray, starts: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each rule's bitset within the `valid` rows: (n_rules, n_blocks * SIMD_WORDS)."""
    all_matches = np.zeros((len(starts) - 1, len(blocks), SIMD_WORDS), np.uint64)
    _match(
        blocks,
        valid,
        starts,
        items,
        0,
        len(all_matches),
        _NO_ROWS,
        all_matches,
        np.empty(SIMD_WORDS, np.uint64),
    )
    return all_matches.reshape(len(all_matches), valid.size)


def to_blocks(bits: np.ndarray) -> np.ndarray:
    """Bitsets (n_conditions, n_words) as (n_blocks, n_conditions, SIMD_WORDS): a block stays in cache."""
    whole, rest = divmod(bits.shape[1], SIMD_WORDS)
    blocks = aligned_words(whole + (rest > 0), len(bits), SIMD_WORDS)
    blocks[:whole] = bits[:, : whole * SIMD_WORDS].reshape(len(bits), whole, SIMD_WORDS).transpose(1, 0, 2)
    blocks[whole:, :, :rest] = bits[:, whole * SIMD_WORDS :]
    return blocks


def non_padding_bits(rows: np.ndarray) -> np.ndarray:
    """The bits that stand for a row and not for padding: (n_blocks, SIMD_WORDS)."""
    return pack_bits(rows >= 0, SIMD_WORDS).reshape(-1, SIMD_WORDS)


@kernel(allocates=False)
def _match(
    blocks: np.ndarray,
    unmatched: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    first: int,
    stop: int,
    found: np.ndarray,
    all_matches: np.ndarray,
    common: np.ndarray,
) -> int:
    """Match rules `first` to `stop` against the `unmatched` rows (n_blocks, SIMD_WORDS), in one of two modes.

    If `all_matches` (n_rules, n_blocks, SIMD_WORDS) is not empty, it gets each rule's rows. Otherwise
    `found` gets each row's first rule, the row's bit is cleared, and the number of such rows is returned.
    `common` (SIMD_WORDS,) is scratch space.
    """
    n_matched = 0
    for block in range(len(blocks)):
        words, active = blocks[block], unmatched[block]
        for rule in range(first, stop):
            if not intersect(
                active, words, items, starts[np.uint64(rule)], starts[np.uint64(rule + 1)], common
            ):
                continue
            any_active = np.uint64(0)
            for lane in range(SIMD_WORDS):
                word = common[lane]
                if len(all_matches):
                    all_matches[rule, block, lane], word = word, np.uint64(0)
                active[lane] &= ~word
                any_active |= active[lane]
                while word:
                    found[(block * SIMD_WORDS + lane) * 64 + lowest_bit(word)] = rule
                    word &= word - np.uint64(1)
                    n_matched += 1
            if not any_active:
                break
    return n_matched
