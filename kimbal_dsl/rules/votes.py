"""Weighted voting: summing the votes of all the rules that match a row."""

from collections.abc import Iterator

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import condition_bitsets
from kimbal_dsl.rules.intrinsics import SIMD_WORDS, intersect, lowest_bit
from kimbal_dsl.rules.matcher import non_padding_bits, rows_per_chunk, to_blocks
from kimbal_dsl.rules.table import RuleTable

# A rule's vote is this many numbers, which are summed.
_VOTE_SIZE = 3
# After the sums comes the last rule that voted, counted from 1.
LAST_RULE = _VOTE_SIZE
# Classes times rows in one chunk: 2 MiB of sums.
_MAX_SUMS = 1 << 16
# Rules times blocks in one call of the kernel, which Ctrl-C has to wait for.
_MATCHES_PER_CALL = 1 << 19
U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


def sum_weighted_votes(
    rules: RuleTable, order: np.ndarray, votes: np.ndarray, X: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Sum the weighted votes of the matching rules, by class, and yield (rows, sums) for each chunk of X.

    `votes` is (n_rules, 3), and `sums` is (n_classes, n_chunk_rows, 4). Rules vote in this `order`, and
    `sums[..., LAST_RULE]` is 1 more than the last rule that voted, or 0.
    """
    n_classes = len(rules.totals)
    size = rows_per_chunk(rules.conditions, _MAX_SUMS // n_classes)
    for start in range(0, len(X), size):
        rows = np.arange(start, min(start + size, len(X)))
        blocks, valid = to_blocks(condition_bitsets(rules.conditions, X, rows)), non_padding_bits(rows)
        sums, step = np.zeros((n_classes, len(rows), _VOTE_SIZE + 1)), _MATCHES_PER_CALL // len(blocks)
        for first in range(0, len(order), step):
            _accumulate_votes(
                blocks,
                valid,
                rules.starts,
                rules.items,
                rules.label,
                order[first : first + step],
                votes,
                sums,
            )
        yield slice(start, start + size), sums


@kernel
def _accumulate_votes(
    blocks: np.ndarray,
    valid: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    order: np.ndarray,
    votes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the votes of the rules in `order` to `sums`, at their class and each row that they match."""
    common = np.empty(SIMD_WORDS, np.uint64)
    for block in range(len(blocks)):
        words, active = blocks[block], valid[block]
        for rule in order:
            if not intersect(active, words, items, starts[U(rule)], starts[U(rule + 1)], common):
                continue
            voted, vote0, vote1, vote2 = U(label[rule]), votes[rule, 0], votes[rule, 1], votes[rule, 2]
            for lane in range(SIMD_WORDS):
                word = common[lane]
                while word:
                    row = U((block * SIMD_WORDS + lane) * 64 + lowest_bit(word))
                    sums[voted, row, 0] += vote0
                    sums[voted, row, 1] += vote1
                    sums[voted, row, 2] += vote2
                    sums[voted, row, LAST_RULE] = rule + 1
                    word &= word - U(1)
