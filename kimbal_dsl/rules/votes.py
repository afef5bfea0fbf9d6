"""Adding up the votes of all the rules that match a row."""

from collections.abc import Iterator

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.bitsets import condition_bits
from kimbal_dsl.rules.intrinsics import LANES, intersect, lowest_bit
from kimbal_dsl.rules.matcher import in_blocks, real_bits, rows_at_once
from kimbal_dsl.rules.table import RuleTable

# A ballot's figures, which are summed, and then the last rule to add to them, counted from 1.
FIGURES = LAST = 3
_MOST_SUMS, _SLICE_MATCHES = 1 << 16, 1 << 19
U = np.uint64


def add_ballots(
    rules: RuleTable, order: np.ndarray, ballots: np.ndarray, X: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows, each with sums by class, row and figure. Rules cast their `ballots` in this `order`."""
    classes = len(rules.totals)
    size = rows_at_once(rules.conditions, _MOST_SUMS // classes)
    for start in range(0, len(X), size):
        rows = np.arange(start, min(start + size, len(X)))
        blocks, real = in_blocks(condition_bits(rules.conditions, X, rows)), real_bits(rows)
        sums, step = np.zeros((classes, len(rows), FIGURES + 1)), _SLICE_MATCHES // len(blocks)
        for first in range(0, len(order), step):
            _add(
                blocks,
                real,
                rules.starts,
                rules.items,
                rules.label,
                order[first : first + step],
                ballots,
                sums,
            )
        yield slice(start, start + size), sums


@kernel
def _add(
    blocks: np.ndarray,
    real: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    order: np.ndarray,
    ballots: np.ndarray,
    sums: np.ndarray,
) -> None:
    common = np.empty(LANES, np.uint64)
    for block in range(len(blocks)):
        words, seed = blocks[block], real[block]
        for rule in order:
            if not intersect(seed, words, items, starts[U(rule)], starts[U(rule + 1)], common):
                continue
            own, a, b, c = U(label[rule]), ballots[rule, 0], ballots[rule, 1], ballots[rule, 2]
            for lane in range(LANES):
                word = common[lane]
                while word:
                    row = U((block * LANES + lane) * 64 + lowest_bit(word))
                    sums[own, row, 0] += a
                    sums[own, row, 1] += b
                    sums[own, row, 2] += c
                    sums[own, row, LAST] = rule + 1
                    word &= word - U(1)
