"""Choosing rules by the rows that they cover."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.intrinsics import LANES, intersect, lowest_bit, popcount
from kimbal_dsl.rules.matcher import Training, real_bits
from kimbal_dsl.rules.table import RuleTable

_SLICE_MATCHES = 1 << 22
U = np.uint64


def cover_in_order(rules: RuleTable, training: Training, times: int) -> tuple[np.ndarray, np.ndarray]:
    """The rules that get a waiting row right, and the rule that ended each row's wait, or -1.

    A row waits until `times` chosen rules have matched it. Rows are in the order of `training.rows`.
    """
    blocks, waiting, edges = training.blocks, real_bits(training.rows), training.edges
    chosen, ended = np.zeros(len(rules), np.bool_), np.full(len(training.rows), -1, np.int32)
    left, step = np.full(len(training.rows), times), _SLICE_MATCHES // len(blocks) + 1
    for first in range(0, len(rules), step):
        if waiting.any():
            stop = min(first + step, len(rules))
            _cover(
                blocks,
                waiting,
                edges,
                rules.starts,
                rules.items,
                rules.label,
                first,
                stop,
                left,
                chosen,
                ended,
            )
    return chosen.nonzero()[0], ended


def cover_greedily(
    blocks: np.ndarray, waiting: np.ndarray, rules: np.ndarray, gains: np.ndarray, least: int
) -> list[int]:
    """Take, again and again, the first rule with the most `waiting` rows, while that is `least` or more.

    Each row of `rules` holds one rule's conditions, and `gains` has the rows that each matches at the
    start. `waiting` loses the rows that are covered.
    """
    chosen: list[int] = []
    items, gains = rules.ravel(), gains.astype(np.int64)
    while (most := int(gains.max(initial=0))) >= least and waiting.any():
        tied = np.flatnonzero(gains == most)
        _take_unchanged(blocks, waiting, items, rules.shape[1], tied, gains)
        chosen += tied[gains[tied] < 0].tolist()
    return chosen


@kernel
def _cover(
    blocks: np.ndarray,
    waiting: np.ndarray,
    edges: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    first: int,
    stop: int,
    left: np.ndarray,
    chosen: np.ndarray,
    ended: np.ndarray,
) -> None:
    common = np.empty(LANES, np.uint64)
    for rule in range(first, stop):
        begin, end, low, high = starts[rule], starts[rule + 1], edges[label[rule]], edges[label[rule] + 1]
        right, block = U(0), low // LANES
        while not right and block * LANES < high:
            if intersect(waiting[U(block)], blocks[U(block)], items, begin, end, common):
                for lane in range(max(low - block * LANES, 0), min(high - block * LANES, LANES)):
                    right |= common[lane]
            block += 1
        if not right:
            continue
        chosen[rule] = True
        for block in range(len(blocks)):
            intersect(waiting[block], blocks[block], items, begin, end, common)
            for lane in range(LANES):
                word = common[lane]
                while word:
                    bit = lowest_bit(word)
                    row = (block * LANES + lane) * 64 + bit
                    left[row] -= 1
                    if left[row] == 0:
                        waiting[block, lane] ^= U(1) << U(bit)
                        ended[row] = rule
                    word &= word - U(1)


@kernel
def _take_unchanged(
    blocks: np.ndarray,
    waiting: np.ndarray,
    items: np.ndarray,
    length: int,
    tied: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Count each tied rule's gain again. One whose gain has not fallen takes its rows, and gets -1."""
    common = np.empty(LANES, np.uint64)
    for rule in tied:
        begin, gain = rule * length, 0
        for block in range(len(blocks)):
            if intersect(waiting[block], blocks[block], items, begin, begin + length, common):
                for lane in range(LANES):
                    gain += popcount(common[lane])
        if gain == gains[rule]:
            gain = -1
            for block in range(len(blocks)):
                intersect(waiting[block], blocks[block], items, begin, begin + length, common)
                for lane in range(LANES):
                    waiting[block, lane] ^= common[lane]
        gains[rule] = gain
