"""CAR-Miner's search: setting the walk up, running it in slices, and keeping it within the limit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.association import layout as at
from kimbal_dsl.methods.association.listing import start_lists
from kimbal_dsl.methods.association.walk import walk
from kimbal_dsl.rules.bitsets import aligned, condition_bits, pack, rows_by_class
from kimbal_dsl.rules.cells import Cells, are_disjoint
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, Conditions
from kimbal_dsl.rules.intrinsics import LANES
from kimbal_dsl.rules.matcher import Training, in_blocks
from kimbal_dsl.table import Table

NEVER = 1 << 62
# A search may meet this many frequent itemsets for each rule that it is allowed, and never fewer in all.
_ITEMSETS_A_RULE, _LEAST_ITEMSETS = 10, 100_000_000
# The vector instructions read this many words past the last one in use.
_OVERREAD = 64
_MOST_BITS = 1 << 33
_FIRST_BATCH, _LARGEST_BATCH = 1 << 12, 1 << 17
# Narrowing pays from this many words a set, and lists from this many conditions for each that a row meets.
_WIDE, _MANY_VALUES = 48, 10
# Walking the columns in another order must be this much cheaper, to pay for putting the rules back.
_WORTH_REORDERING = 1.6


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
    """The conditions that are frequent on their own, which stand at `positions`, ready to be combined.

    The walk's items are the `conditions` at `places`. These are in order unless `any_order` is set, which
    changes which outranked rules a search leaves out.
    """

    def __init__(self, table: Table, conditions: Conditions, goal: Goal, any_order: bool = False) -> None:
        rows, self._edges = rows_by_class(table.y, table.class_counts)
        self._present = np.flatnonzero(table.class_counts)
        if len(conditions) * len(rows) > _MOST_BITS:
            raise KimbalError(
                f"{len(conditions):,} conditions on {len(table):,} rows are too many to mine",
                "raise `minsup`, or cut the numbers into fewer bins, as `discretize auto` does",
            )
        wide = len(rows) >= 64 * _WIDE or len(conditions) > 20 * _WIDE
        self._matches: Cells | np.ndarray
        order = np.arange(len(conditions))
        # A search that leaves rules out is shorter, and has less to repay the lists with.
        if wide and _is_sparse(conditions, table.X, _MANY_VALUES * (1 if any_order else 2)):
            if any_order and not goal.required:
                order = _thin_columns_first(conditions, table.X)
            self._matches = Cells.of(conditions.take(order), table.X, rows, self._edges)
            counts = self._matches.counts
        else:
            self._matches = condition_bits(conditions, table.X, rows)
            counts = np.add.reduceat(np.bitwise_count(self._matches), self._edges[self._present], 1, np.int64)
        frequent = np.flatnonzero((counts >= goal.need[self._present]).any(axis=1))
        if len(frequent) < len(conditions):
            self._matches = (
                self._matches.take(frequent) if isinstance(self._matches, Cells) else self._matches[frequent]
            )
        self.positions, self.places = np.unique(order[frequent], return_inverse=True)
        self.conditions, self.goal = conditions.take(self.positions), goal
        self._rows, self._everyone, self._size = rows, pack(rows >= 0, LANES), len(table)
        self._moves = np.empty((len(self._everyone) + 1, 2), np.int64) if wide else None
        self._items = _item_table(self.conditions.column[self.places], goal.required)
        self.columns = int(self._items[-1, at.COLUMN]) + 1
        self._overlap = _overlap(self.conditions)

    def training(self) -> Training:
        if isinstance(self._matches, Cells):
            blocks = self._matches.in_blocks(len(self._everyone), self.places)
        else:
            blocks = in_blocks(self._matches)
        return Training(self.conditions, self._rows, self._edges, blocks)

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
        goal, items = self.goal, len(self.conditions)
        # The subsets of one longer itemset are more than any search may visit.
        too_deep = goal.most_itemsets.bit_length() + len(goal.required) + 1
        maxlen = min(maxlen, self.columns, too_deep)
        alike = (goal.weights == 1).all() and (goal.minconf > 0.5 or (goal.need[self._present] < NEVER).all())
        need, weights = np.append(goal.need, NEVER), np.append(goal.weights, 1.0)
        options = (goal.minconf, maxlen, len(goal.required), thin, skip, bool(alike), self._overlap)
        settings: list[Any] = [self._items, need, weights, *options, int(need.min())]
        settings += self._root(maxlen)
        state, batches, room = np.zeros(6, np.int64), [], _FIRST_BATCH
        stream = np.empty(0, np.int32)
        while state[at.DEPTH] >= 0:
            size = room + items + too_deep + 1
            if len(stream) < size + 3 * items + too_deep:  # Else the last batch left enough of it.
                stream = np.empty(8 * size, np.int32)
            recent = np.zeros(min(room, 1 << 15), np.int32)
            kinds, confidence = np.empty((size, 5), np.int32), np.empty(size)
            state[at.WRITTEN] = 0
            output = [state, recent, kinds, confidence, stream]
            walk(*(settings + output))
            _, known, written, rules, visited, skipped = state.tolist()
            if visits is None:
                rules, visited = rules + skipped, visited + skipped
            if rules > goal.limit or visited > (visits or goal.most_itemsets):
                return None
            batches.append(Batch(kinds[:known].copy(), confidence[:known].copy(), stream[:written]))
            stream, room = stream[written:], min(room * 4, _LARGEST_BATCH)
        return batches

    def _root(self, maxlen: int) -> tuple[Any, ...]:
        """The walk's arrays. The arena holds a mask a level, the items' bits and copies, then any lists."""
        items, width, depths = len(self.conditions), len(self._everyone), maxlen + 2
        size = (depths + 1 + 2 * items) * width + _OVERREAD
        levels, free, own, lists = np.zeros((depths, 7), np.int64), depths * width, 0, None
        if isinstance(self._matches, Cells):
            (arena, lists), own = start_lists(self._matches, self._rows, maxlen, size), size
        else:
            arena = aligned(size, clear=False)
            arena[:width] = self._everyone
            arena[free:][: items * width].reshape(items, width)[:, : self._matches.shape[1]] = self._matches
            free += items * width
        levels[0, at.SIZE :] = items + 1, 0, width, free, len(self._present), lists is not None
        nodes = np.empty((depths + 1, items + 1, 3), np.int64)
        nodes[0, :, at.ITEM], nodes[0, :, at.ROWS] = np.arange(items + 1), -1
        nodes[0, :, at.OFFSET] = (nodes[0, :, at.ITEM] + depths - 1) * width
        nodes[0, 0, at.OFFSET :] = own, self._size
        best = np.empty((depths, items + 1, 2))
        best[0] = -1
        spans = np.empty((depths, 2 * len(self._present) + 1, 4), np.int64)
        root = spans[0, : len(self._present)]
        root[:, at.LABEL], root[:, at.BEGIN] = self._present, self._edges[self._present]
        root[:, at.END] = self._edges[self._present + 1]
        return arena, levels, nodes, best, spans, self._moves, lists


def _item_table(column: np.ndarray, required: tuple[int, ...]) -> np.ndarray:
    """The walk's `items`, from each condition's column."""
    items = np.zeros((len(column) + 1, 4), np.int64)
    items[0, at.COLUMN], items[2:, at.COLUMN] = -1, np.cumsum(column[1:] != column[:-1])
    items[:, at.NEXT_COLUMN] = items[:, at.COLUMN].searchsorted(items[:, at.COLUMN], "right")
    if required:
        items[1:, at.REQUIRED_BEFORE] = np.searchsorted(required, column, "left")
        items[1:, at.REQUIRED_THROUGH] = np.searchsorted(required, column, "right")
    return items


def _overlap(conditions: Conditions) -> int:
    """At most how many conditions of one column a row meets."""
    sides = (conditions.column[conditions.operator == side] for side in (AT_MOST, ABOVE))
    most = sum(int(np.bincount(columns, minlength=1).max()) for columns in sides)
    return most if most > 2 else 1


def _is_sparse(conditions: Conditions, X: np.ndarray, one_in: int) -> bool:
    """Whether a row meets at most `one_in` so many conditions, judged by the missing cells of some rows."""
    sample = X[:: len(X) // 100 + 1, np.unique(conditions.column)]
    met = np.count_nonzero(sample == sample) / len(sample)
    return len(conditions) >= max(one_in * met, 1) and are_disjoint(conditions)


def _thin_columns_first(conditions: Conditions, X: np.ndarray) -> np.ndarray:
    """The order to walk the conditions in: a common value's rows are read again for each later column."""
    sample = np.linspace(0, len(X) - 1, 512).astype(np.int64)
    counts = Cells.of(conditions, X, sample, np.array([0, len(sample) // 64])).counts[:, 0]
    column = np.unique(conditions.column, return_inverse=True)[1]
    crowding = np.bincount(column, counts**2)
    later = np.arange(len(crowding))[::-1]
    if crowding @ later <= _WORTH_REORDERING * np.sort(crowding) @ later:
        return np.arange(len(conditions))
    return np.argsort(crowding[column], kind="stable")
