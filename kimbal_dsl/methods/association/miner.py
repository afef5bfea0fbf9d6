"""CAR-Miner's driver: sets up the Eclat kernel, runs it in slices and enforces the limit on rules."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.association import layout
from kimbal_dsl.methods.association.eclat import eclat
from kimbal_dsl.methods.association.occurrence_lists import allocate_lists
from kimbal_dsl.methods.association.rule_store import FoundRules, with_room
from kimbal_dsl.rules.bitsets import aligned_words, condition_bitsets, pack_bits, rows_by_class
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, Conditions
from kimbal_dsl.rules.intrinsics import SIMD_ITEMS, SIMD_WORDS
from kimbal_dsl.rules.matcher import BitsetIndex, to_blocks
from kimbal_dsl.rules.transactions import Transactions, are_disjoint
from kimbal_dsl.table import Table

# A minimum count that no class reaches.
UNREACHABLE = 1 << 62
# A search that finds few rules must end too: it may meet this many frequent itemsets for each rule allowed,
_ITEMSETS_PER_RULE = 10
# or this many in all if that is more.
_MIN_ITEMSET_BUDGET = 100_000_000
# What `mine_useful` allows: this many rules for a search of any length or of four conditions,
_RULE_BUDGET = 100_000
_USEFUL_LENGTH = 4
# and more for shorter ones, as each of the first three conditions adds to held-out scores.
_SHORT_BUDGETS = {3: 300_000, 2: 3_000_000}
# The vector instructions read this many words past the last one in use.
_OVERREAD = 64
# Conditions times rows: 1 GiB of bitsets.
_MAX_BITS = 1 << 33
# Rules whose statistics are shared at a time, and the slots in the hash table that does it.
_PENDING_RULES = 256
_CACHE_SLOTS = 1 << 13
# A rule's `path` is a uint32. A search that needs more, 16 GiB, counts as past its limit.
_MAX_PATH_ENTRIES = 1 << 32
# Projection pays from this many words in a bitset.
_MIN_PROJECTED_WORDS = 48
# Occurrence lists pay from this many conditions for each that a row meets.
_MIN_SPARSITY = 10
# Another order of the columns must be this much cheaper, to pay for sorting the rules back.
_MIN_REORDERING_GAIN = 1.6


@dataclass(frozen=True, eq=False)
class MiningConstraints:
    """What a rule must satisfy, and the `limit` on the number of rules.

    `min_counts` (n_classes,) is each class's minimum support in rows, UNREACHABLE for a class that may have
    no rule. `class_weights` (n_classes,) is what a row counts for in a confidence.
    """

    min_counts: np.ndarray
    class_weights: np.ndarray
    minconf: float
    required_columns: tuple[int, ...]
    limit: int

    @property
    def max_itemsets(self) -> int:
        return max(_ITEMSETS_PER_RULE * self.limit, _MIN_ITEMSET_BUDGET)


class RuleMiner:
    """Mines class association rules from the conditions that are frequent on their own.

    `conditions` are those, and `positions` says where they stood among the ones given. `item_conditions` has
    the condition of each of the kernel's items. That is the identity unless `allow_reordering` is set, which
    changes which redundant rules a search leaves out. The database is kept vertically, as a bitset for each
    condition, or horizontally, as `Transactions`, where it is sparse.
    """

    def __init__(
        self,
        table: Table,
        conditions: Conditions,
        constraints: MiningConstraints,
        allow_reordering: bool = False,
    ) -> None:
        rows, self._class_edges = rows_by_class(table.y, table.class_counts)
        self._present_classes = np.flatnonzero(table.class_counts)
        if len(conditions) * len(rows) > _MAX_BITS:
            raise KimbalError(
                f"{len(conditions):,} conditions on {len(table):,} rows are too many to mine",
                "raise `minsup`, or cut the numbers into fewer bins, as `discretize auto` does",
            )
        wide = len(rows) >= 64 * _MIN_PROJECTED_WORDS or len(conditions) > 20 * _MIN_PROJECTED_WORDS
        self._database: Transactions | np.ndarray
        order = np.arange(len(conditions))
        # A search that prunes is shorter, and has less to repay the lists with.
        if wide and _is_sparse(conditions, table.X, _MIN_SPARSITY * (1 if allow_reordering else 2)):
            if allow_reordering and not constraints.required_columns:
                order = _sparse_columns_first(conditions, table.X)
            self._database = Transactions.of(conditions.take(order), table.X, rows, self._class_edges)
            counts = self._database.counts
        else:
            self._database = condition_bitsets(conditions, table.X, rows)
            counts = np.add.reduceat(
                np.bitwise_count(self._database), self._class_edges[self._present_classes], 1, np.int64
            )
        frequent = np.flatnonzero((counts >= constraints.min_counts[self._present_classes]).any(axis=1))
        if len(frequent) < len(conditions):
            if isinstance(self._database, Transactions):
                self._database = self._database.take(frequent)
            else:
                self._database = self._database[frequent]
        self.positions, self.item_conditions = np.unique(order[frequent], return_inverse=True)
        self.conditions, self.constraints = conditions.take(self.positions), constraints
        self._rows, self._class_counts = rows, table.class_counts[self._present_classes]
        self._width = -(-len(rows) // (64 * SIMD_WORDS)) * SIMD_WORDS
        self._sources = np.empty(len(self._present_classes), layout.SPAN) if wide else None
        self._item_info = _build_item_info(
            self.conditions.column, self.item_conditions, constraints.required_columns
        )
        self.n_columns = int(self._item_info["column"][-1]) + 1
        self._max_overlap = _max_overlap(self.conditions)

    def bitset_index(self) -> BitsetIndex:
        """The frequent conditions' bitsets on the training rows, for pruning and voting to reuse."""
        if isinstance(self._database, Transactions):
            blocks = self._database.to_blocks(self._width, self.item_conditions)
        else:
            blocks = to_blocks(self._database)
        return BitsetIndex(self.conditions, self._rows, self._class_edges, blocks)

    def mine(self, maxlen: int, pruning: int, budget: int | None = None) -> FoundRules | None:
        """The rules of up to `maxlen` conditions, or None if they pass the limit, or a `budget` in its place.

        `pruning` is a PRUNE_ mode. Pruned rules still count, so the same searches give None in every mode.
        Skipping branches only bounds their number, so a search that fails that way is repeated in full.
        """
        limits = (budget, _ITEMSETS_PER_RULE * budget) if budget else self._limits
        if pruning == layout.PRUNE_NONE or self.constraints.required_columns:
            return self._run(maxlen, layout.PRUNE_NONE, False, *limits)
        # A short search has few branches to skip.
        found = self._run(maxlen, pruning, True, *limits) if maxlen > _USEFUL_LENGTH else None
        return self._run(maxlen, pruning, False, *limits) if found is None else found

    def mine_general(self, maxlen: int, max_itemsets: int) -> FoundRules | None:
        """The rules without most of the redundant ones, or None if finding them takes over `max_itemsets`."""
        limits = self.constraints.limit, max_itemsets
        return self._run(maxlen, layout.PRUNE_ANY_CLASS, True, *limits, counts_skipped=False)

    def mine_useful(self, pruning: int, max_length: int) -> tuple[int | None, FoundRules | None]:
        """Every rule of up to `max_length` conditions if they are few, or else the short ones.

        Returns the length that it stopped at, None if that left out no rule, and the rules, None if even the
        shortest pass the limit. Required columns do not count towards a length's budget.
        """
        n_required, max_length = len(self.constraints.required_columns), min(max_length, self.n_columns)
        for length in range(min(_USEFUL_LENGTH + n_required, max_length), max(n_required, 1), -1):
            budget = _SHORT_BUDGETS.get(max(length - n_required, 2), _RULE_BUDGET)
            if (found := self.mine(length, pruning, budget)) is None:
                continue
            if length == _USEFUL_LENGTH + n_required < max_length:
                every = self.mine(max_length, pruning, _RULE_BUDGET)
                return (length, found) if every is None else (None, every)
            return (length if length < max_length else None), found
        length = min(max(n_required, 1), max_length)
        return (length if length < max_length else None), self.mine(length, pruning)

    def mine_longest(self, pruning: int) -> tuple[int, FoundRules | None]:
        """The greatest `maxlen` within the limit, and its rules, given that some length passes it."""
        length, found = 0, None
        while length + 1 < self.n_columns and (longer := self.mine(length + 1, pruning)) is not None:
            length, found = length + 1, longer
        return length, found

    @property
    def _limits(self) -> tuple[int, int]:
        return self.constraints.limit, self.constraints.max_itemsets

    def _run(
        self,
        maxlen: int,
        pruning: int,
        skip_branches: bool,
        max_rules: int,
        max_itemsets: int,
        counts_skipped: bool = True,
    ) -> FoundRules | None:
        """Call the kernel until it is done, or return None once it passes `max_rules` or `max_itemsets`."""
        constraints, n_items = self.constraints, len(self.conditions)
        # The subsets of one longer itemset are more than any search may visit.
        too_deep = constraints.max_itemsets.bit_length() + len(constraints.required_columns) + 1
        maxlen = min(maxlen, self.n_columns, too_deep)

        # Pooling hides which rare class is commonest. That matters if weights differ or it may have no rule.
        pool_classes = (constraints.class_weights == 1).all() and (
            constraints.minconf > 0.5 or (constraints.min_counts[self._present_classes] < UNREACHABLE).all()
        )
        min_counts = np.append(constraints.min_counts, UNREACHABLE)
        class_weights = np.append(constraints.class_weights, 1.0)
        options = (
            constraints.minconf,
            maxlen,
            len(constraints.required_columns),
            pruning,
            skip_branches,
            bool(pool_classes),
            self._max_overlap,
        )
        settings: list[Any] = [self._item_info, min_counts, class_weights, *options, int(min_counts.min())]
        settings.append(max_rules)
        settings += self._initial_state(maxlen)
        stride = maxlen + 2 + SIMD_ITEMS
        settings.append(np.full((maxlen + 2, stride), -1, np.int32))
        settings += np.zeros(_PENDING_RULES + n_items + 1, layout.STATS), np.zeros(_CACHE_SLOTS, layout.STATS)
        rules, stats, paths = np.empty(0, layout.RULE), np.empty(0, layout.STATS), np.full(1, -1, np.int32)
        state, depth, n_rules, n_stats, paths_end = np.zeros(1, layout.STATE), 0, 0, 0, 1
        state["paths_end"] = paths_end
        while depth >= 0:
            raise_if_cancelled()
            rules, stats = with_room(rules, n_rules, n_items + 1), with_room(stats, n_stats, n_items + 1)
            paths = with_room(paths, paths_end, stride)
            output = [state, rules, stats, paths]
            eclat(*settings, *output)
            depth, n_rules, n_stats, paths_end, n_found, n_visited, n_skipped = state.item()
            if counts_skipped:
                n_found, n_visited = n_found + n_skipped, n_visited + n_skipped
            if n_found > max_rules or n_visited > max_itemsets or paths_end > _MAX_PATH_ENTRIES:
                return None
        return FoundRules(rules[:n_rules], stats[:n_stats], paths)

    def _initial_state(self, maxlen: int) -> tuple[Any, ...]:
        """The kernel's search state at the root: arena, stack, nodes, counts, spans, sources and lists.

        The arena holds a mask for each depth, the items' bitsets, room for their projections, then any lists.
        """
        n_items, width, n_depths = len(self.conditions), self._width, maxlen + 2
        size = (n_depths + 1 + 2 * n_items) * width + _OVERREAD
        free, root_offset, lists = n_depths * width, (n_depths - 1) * width, None
        if isinstance(self._database, Transactions):
            (arena, lists), root_offset = allocate_lists(self._database, self._rows, maxlen, size), size
        else:
            arena = aligned_words(size, clear=False)
            arena[root_offset:free] = pack_bits(self._rows >= 0, SIMD_WORDS)
            bitsets = arena[free:][: n_items * width].reshape(n_items, width)
            bitsets[:, : self._database.shape[1]] = self._database
            free += n_items * width
        arena[layout.FULL_MASK :][:width] = ~np.uint64(0)
        classes, n_rows = self._present_classes, self._class_counts.sum()
        stack = np.zeros(n_depths, layout.FRAME)
        stack[0] = 0, n_items + 1, 0, layout.FULL_MASK, n_rows, width, free, len(classes), lists is not None
        nodes = np.empty(n_depths * (n_items + 1), layout.NODE)
        items, roots = np.arange(n_items + 1), nodes[: n_items + 1]
        roots["item"], roots["offset"] = items, (items + n_depths - 1) * width
        roots["support"] = roots["best_confidence"] = roots["best_label"] = -1
        roots[0] = root_offset, -1, -1, 0, n_rows, 0
        counts = np.empty((n_depths, len(classes), n_items + 1), np.int32)
        counts[0, :, 0] = self._class_counts
        spans = np.empty((n_depths, len(classes)), layout.SPAN)
        spans["label"][0] = classes
        spans["begin"][0], spans["end"][0] = self._class_edges[classes], self._class_edges[classes + 1]
        return arena, stack, nodes, counts, spans, self._sources, lists


def _build_item_info(
    columns: np.ndarray, conditions: np.ndarray, required_columns: tuple[int, ...]
) -> np.ndarray:
    """The kernel's `item_info` (n_items + 1,), from the conditions' columns and items' conditions."""
    item_info, column = np.zeros(len(conditions) + 1, layout.ITEM), columns[conditions]
    item_info["condition"][1:] = conditions
    rank = item_info["column"]
    rank[0], rank[2:] = -1, np.cumsum(column[1:] != column[:-1])
    item_info["next_column"] = rank.searchsorted(rank, "right")
    if required_columns:
        item_info["required_before"][1:] = np.searchsorted(required_columns, column, "left")
        item_info["required_through"][1:] = np.searchsorted(required_columns, column, "right")
    return item_info


def _max_overlap(conditions: Conditions) -> int:
    """A bound on how many conditions of one column a row meets: 1 unless thresholds are nested."""
    sides = (conditions.column[conditions.operator == side] for side in (AT_MOST, ABOVE))
    bound = sum(int(np.bincount(columns, minlength=1).max()) for columns in sides)
    return bound if bound > 2 else 1


def _is_sparse(conditions: Conditions, X: np.ndarray, min_sparsity: int) -> bool:
    """Whether the conditions are disjoint, and `min_sparsity` times as many as a row meets.

    What a row meets is estimated by the known cells of about 100 rows.
    """
    sample = X[:: len(X) // 100 + 1, np.unique(conditions.column)]
    items_per_row = np.count_nonzero(sample == sample) / len(sample)
    return len(conditions) >= max(min_sparsity * items_per_row, 1) and are_disjoint(conditions)


def _sparse_columns_first(conditions: Conditions, X: np.ndarray) -> np.ndarray:
    """The order to search the conditions in: columns of rare values first, if that is clearly cheaper.

    Occurrence deliver reads a common value's rows again for each later column. Costs come from 512 rows.
    """
    sample = np.linspace(0, len(X) - 1, 512).astype(np.int64)
    counts = Transactions.of(conditions, X, sample, np.array([0, len(sample) // 64])).counts[:, 0]
    column = np.unique(conditions.column, return_inverse=True)[1]
    cost = np.bincount(column, counts**2)
    n_later = np.arange(len(cost))[::-1]
    if cost @ n_later <= _MIN_REORDERING_GAIN * np.sort(cost) @ n_later:
        return np.arange(len(conditions))
    return np.argsort(cost[column], kind="stable")
