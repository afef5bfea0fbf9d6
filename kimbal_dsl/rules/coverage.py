"""Selecting rules by the rows that they cover: database coverage (CBA, CMAR) and greedy set cover (ILA)."""

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.intrinsics import SIMD_WORDS, intersect, lowest_bit, popcount
from kimbal_dsl.rules.matcher import BitsetIndex, non_padding_bits
from kimbal_dsl.rules.table import RuleTable

# Rules times blocks in one call of the kernel, which Ctrl-C has to wait for.
_MATCHES_PER_CALL = 1 << 22
U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


def database_coverage(rules: RuleTable, index: BitsetIndex, times: int) -> tuple[np.ndarray, np.ndarray]:
    """Database coverage: in rank order, select each rule that classifies an uncovered row correctly.

    A row is covered once `times` selected rules have matched it. Returns the selected rules' positions and,
    for each of `index.rows`, the rule that completed its cover, or -1.
    """
    blocks, uncovered, class_edges = index.blocks, non_padding_bits(index.rows), index.class_edges
    selected, covering_rule = np.zeros(len(rules), np.bool_), np.full(len(index.rows), -1, np.int32)
    covers_needed, step = np.full(len(index.rows), times), _MATCHES_PER_CALL // len(blocks) + 1
    for first in range(0, len(rules), step):
        raise_if_cancelled()
        if uncovered.any():
            stop = min(first + step, len(rules))
            _cover_in_rank_order(
                blocks,
                uncovered,
                class_edges,
                rules.starts,
                rules.items,
                rules.label,
                first,
                stop,
                covers_needed,
                selected,
                covering_rule,
            )
    return selected.nonzero()[0], covering_rule


def greedy_set_cover(
    blocks: np.ndarray, uncovered: np.ndarray, rules: np.ndarray, gains: np.ndarray, min_gain: int
) -> list[int]:
    """Lazy greedy set cover: select the first rule with the most uncovered rows, while it has `min_gain`.

    `rules` (n_rules, length) holds conditions, and `gains` (n_rules,) the rows that each matches at the
    start. `uncovered` (n_blocks, SIMD_WORDS) is updated in place. Returns the rules' positions, in the order
    selected.
    """
    selected: list[int] = []
    items, gains = rules.ravel(), gains.astype(np.int64)
    while (best_gain := int(gains.max(initial=0))) >= min_gain and uncovered.any():
        raise_if_cancelled()
        tied = np.flatnonzero(gains == best_gain)
        _select_if_gain_holds(blocks, uncovered, items, rules.shape[1], tied, gains)
        selected += tied[gains[tied] < 0].tolist()
    return selected


@kernel
def _cover_in_rank_order(
    blocks: np.ndarray,
    uncovered: np.ndarray,
    class_edges: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    label: np.ndarray,
    first: int,
    stop: int,
    covers_needed: np.ndarray,
    selected: np.ndarray,
    covering_rule: np.ndarray,
) -> None:
    """Database coverage for rules `first` to `stop`.

    Updates `uncovered` (n_blocks, SIMD_WORDS), `selected` (n_rules,), and `covers_needed`
    and `covering_rule`, which have an entry for each bit. Only the words of a rule's class are read.
    """
    common = np.empty(SIMD_WORDS, np.uint64)
    for rule in range(first, stop):
        begin = starts[rule]
        end = starts[rule + 1]
        low = class_edges[label[rule]]
        high = class_edges[label[rule] + 1]
        correct, block = U(0), low // SIMD_WORDS
        while not correct and block * SIMD_WORDS < high:
            if intersect(uncovered[U(block)], blocks[U(block)], items, begin, end, common):
                for lane in range(
                    max(low - block * SIMD_WORDS, 0), min(high - block * SIMD_WORDS, SIMD_WORDS)
                ):
                    correct |= common[lane]
            block += 1
        if not correct:
            continue
        selected[rule] = True
        for block in range(len(blocks)):
            intersect(uncovered[block], blocks[block], items, begin, end, common)
            for lane in range(SIMD_WORDS):
                word = common[lane]
                while word:
                    bit = lowest_bit(word)
                    row = (block * SIMD_WORDS + lane) * 64 + bit
                    covers_needed[row] -= 1
                    if covers_needed[row] == 0:
                        uncovered[block, lane] ^= U(1) << U(bit)
                        covering_rule[row] = rule
                    word &= word - U(1)


@kernel
def _select_if_gain_holds(
    blocks: np.ndarray,
    uncovered: np.ndarray,
    items: np.ndarray,
    length: int,
    tied: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Recount each `tied` rule's gain. One whose gain has not fallen covers its rows, and gets -1."""
    common = np.empty(SIMD_WORDS, np.uint64)
    for rule in tied:
        begin, gain = rule * length, 0
        for block in range(len(blocks)):
            if intersect(uncovered[block], blocks[block], items, begin, begin + length, common):
                for lane in range(SIMD_WORDS):
                    gain += popcount(common[lane])
        if gain == gains[rule]:
            gain = -1
            for block in range(len(blocks)):
                intersect(uncovered[block], blocks[block], items, begin, begin + length, common)
                for lane in range(SIMD_WORDS):
                    uncovered[block, lane] ^= common[lane]
        gains[rule] = gain
