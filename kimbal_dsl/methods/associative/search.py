"""CAR-Miner's search: setting the walk up, running it in slices, and keeping it within the limit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.data.table import Table
from kimbal_dsl.methods.associative import layout as at
from kimbal_dsl.methods.associative.narrowing import list_cells
from kimbal_dsl.methods.associative.walk import walk
from kimbal_dsl.rules.bitsets import condition_bits, pack, rows_by_class
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, Conditions
from kimbal_dsl.rules.matcher import Training

NEVER = 1 << 62
# A search may meet this many frequent itemsets for each rule that it is allowed, and never fewer in all.
_ITEMSETS_A_RULE, _LEAST_ITEMSETS = 10, 100_000_000
# The vector instructions read this many words past the last one in use.
_OVERREAD = 64
_MOST_BITS = 1 << 33
_FIRST_BATCH, _LARGEST_BATCH = 1 << 12, 1 << 17
# Narrowing pays from this many words a set, and going by rows from this many items a column.
_WIDE, _MANY_VALUES = 48, 6


@dataclass(frozen=True, eq=False)
class Goal:
    """`need` is the rows that a rule for each class takes, NEVER for a class that may have none."""

    need: np.ndarray
    weights: np.ndarray
    minconf: float
    required: tuple[int, ...]
    limit: int

    @property
    def most_itemsets(self) -> int:
        return max(_ITEMSETS_A_RULE * self.limit, _LEAST_ITEMSETS)


@dataclass(frozen=True, eq=False)
class Batch:
    """Rules as the walk wrote them."""

    kinds: np.ndarray
    confidence: np.ndarray
    stream: np.ndarray


class Search:
    """The conditions that are frequent on their own, which stand at `positions`, ready to be combined."""

    def __init__(self, table: Table, conditions: Conditions, goal: Goal) -> None:
        rows, self._edges = rows_by_class(table.y, table.class_counts)
        self._present = np.flatnonzero(table.class_counts)
        if len(conditions) * len(rows) > _MOST_BITS:
            raise KimbalError(
                f"{len(conditions):,} conditions on {len(table):,} rows are too many to mine",
                "raise `minsup`, or cut the numbers into fewer bins, as `discretize auto` does",
            )
        bits = condition_bits(conditions, table.X, rows)
        counts = np.add.reduceat(np.bitwise_count(bits), self._edges[self._present], axis=1, dtype=np.int64)
        frequent = np.flatnonzero((counts >= goal.need[self._present]).any(axis=1))
        self.positions, self.conditions, self.goal = frequent, conditions.take(frequent), goal
        self._bits, self._everyone = bits if len(frequent) == len(bits) else bits[frequent], pack(rows >= 0)
        self.training = Training(self.conditions, rows, self._edges, self._bits)
        self._rows = len(table)
        column = self.conditions.column
        self._items = np.zeros((len(column) + 1, 5), np.int64)
        self._items[0, at.COLUMN] = -1
        self._items[2:, at.COLUMN] = np.cumsum(column[1:] != column[:-1])
        self._items[1:, at.NEXT_COLUMN] = column.searchsorted(column, "right") + 1
        if goal.required:
            self._items[1:, at.REQUIRED_BEFORE] = np.searchsorted(goal.required, column, "left")
            self._items[1:, at.REQUIRED_THROUGH] = np.searchsorted(goal.required, column, "right")
        self.columns = len(set(column.tolist()))
        sides = (
            np.bincount(column[self.conditions.operator == side], minlength=1) for side in (AT_MOST, ABOVE)
        )
        overlap = sum(int(counts.max()) for counts in sides)
        self._overlap = overlap if overlap > 2 else 1
        self._narrowing = None
        if len(self._everyone) >= _WIDE or len(column) > 20 * _WIDE:
            by_rows = self._overlap == 1 and len(column) >= _MANY_VALUES * self.columns
            cells = np.zeros((len(rows) + 1 if by_rows else 0, self.columns), np.int32)
            if by_rows:
                list_cells(self._bits, self._items[1:, at.COLUMN].copy(), cells)
            moves = np.empty((len(self._everyone) + 1, 2), np.int64)
            self._narrowing = moves, cells, np.zeros(len(column) // 64 + 1, np.uint64)

    def within_limit(self, maxlen: int, thin: int) -> list[Batch] | None:
        """The rules of up to `maxlen` conditions, or None if they pass the limit.

        `thin` says which outranked rules to leave out. They still count, so that the answer is None for
        the same searches either way.
        """
        if thin == at.NO_RULE or self.goal.required:
            return self._run(maxlen, at.NO_RULE, False)
        quick = self._run(maxlen, thin, True)
        return self._run(maxlen, thin, False) if quick is None else quick

    def general(self, maxlen: int, most_itemsets: int) -> list[Batch] | None:
        """The rules without most of the outranked ones, or None if they take more itemsets to find."""
        return self._run(maxlen, at.ANY_CLASS, True, most_itemsets)

    def longest_within_limit(self, thin: int) -> tuple[int, list[Batch]]:
        """The greatest length whose rules fit, and those rules, given that not all lengths fit."""
        length, fitting = 0, []
        while length + 1 < self.columns and (found := self.within_limit(length + 1, thin)) is not None:
            length, fitting = length + 1, found
        return length, fitting

    def _run(self, maxlen: int, thin: int, skip: bool, visits: int | None = None) -> list[Batch] | None:
        goal, items = self.goal, len(self._bits)
        # The subsets of one longer itemset are more than any search may visit.
        too_deep = goal.most_itemsets.bit_length() + len(goal.required) + 1
        maxlen = min(maxlen, self.columns, too_deep)
        alike = (goal.weights == 1).all() and (goal.minconf > 0.5 or (goal.need[self._present] < NEVER).all())
        need, weights = np.append(goal.need, NEVER), np.append(goal.weights, 1.0)
        options = (goal.minconf, maxlen, len(goal.required), thin, skip, bool(alike), self._overlap)
        settings: list[Any] = [self._items, need, weights, *options, int(need.min())]
        settings += [*self._root(maxlen), self._narrowing]
        state, batches, room = np.zeros(6, np.int64), [], _FIRST_BATCH
        size = 0
        while state[at.DEPTH] >= 0:
            if size != (size := room + items + too_deep + 1):
                recent = np.zeros(min(room, 1 << 15), np.int32)
                kinds, confidence, stream = (
                    np.empty((size, 5), np.int32),
                    np.empty(size),
                    np.empty(8 * size, np.int32),
                )
            state[at.WRITTEN] = 0
            output = [state, recent, kinds, confidence, stream]
            walk(*(settings + output))
            _, known, written, rules, visited, skipped = state.tolist()
            if visits is None:
                rules, visited = rules + skipped, visited + skipped
            if rules > goal.limit or visited > (visits or goal.most_itemsets):
                return None
            batches.append(Batch(kinds[:known].copy(), confidence[:known].copy(), stream[:written].copy()))
            room = min(room * 4, _LARGEST_BATCH)
        return batches

    def _root(self, maxlen: int) -> tuple[np.ndarray, ...]:
        """The walk's arrays. The arena holds a mask a level, the items, then their narrowed copies."""
        items, width = self._bits.shape
        depths = maxlen + 2
        ids = 0 if self._narrowing is None else len(self._narrowing[1])
        arena = np.empty((depths + 1 + 2 * items) * width + 2 * ids + _OVERREAD, np.uint64)
        arena[:width] = self._everyone
        free = (depths + items) * width
        arena[depths * width : free] = self._bits.ravel()
        levels = np.zeros((depths, 7), np.int64)
        levels[0, at.SIZE :] = items + 1, 0, width, free + ids, len(self._present), free
        arena[free : free + ids] = np.arange(1, ids + 1)
        nodes = np.empty((depths + 1, items + 1, 3), np.int64)
        nodes[0, :, at.ITEM], nodes[0, :, at.ROWS] = np.arange(items + 1), -1
        nodes[0, :, at.OFFSET] = (nodes[0, :, at.ITEM] + depths - 1) * width
        nodes[0, 0, at.OFFSET :] = 0, self._rows
        best = np.empty((depths, items + 1, 2))
        best[0] = -1
        spans = np.empty((depths, 2 * len(self._present) + 1, 3), np.int64)
        root = spans[0, : len(self._present)]
        root[:, at.LABEL], root[:, at.BEGIN] = self._present, self._edges[self._present]
        root[:, at.END] = self._edges[self._present + 1]
        return arena, levels, nodes, best, spans
