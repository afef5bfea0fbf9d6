"""The mined rules that pass from `mine` through `prune` to `vote`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kimbal_dsl.rules.matcher import BitsetIndex
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Table

# Where `ENOUGH_SHORT_RULES` have at most this many conditions, `vote logistic` looks at no longer rule.
SHORT_RULE_LENGTH = 3
ENOUGH_SHORT_RULES = 100


def class_weights(class_counts: np.ndarray, balanced: bool) -> np.ndarray:
    """What a row of each class counts for: 1, or inversely to the class's size if `balanced`.

    They are whole numbers where a float holds them, which keeps confidences exact.
    """
    if not balanced:
        return np.ones(len(class_counts))
    sizes = np.maximum(class_counts, 1)
    multiple = math.lcm(*sizes.tolist())
    return (multiple if multiple * len(sizes) < 2**53 else 1) / sizes


@dataclass(frozen=True, eq=False)
class MinedRules:
    """Mined rules in rank order, with their training rows.

    - `balanced`: the classes weigh the same.
    - `target_classes`: the classes that were mined for, or None for all.
    - `miner_index`: the bitset index that the miner built.
    - `maybe_first`: (n_rules,), false for some rules that can never be the first to match. It holds only
      until a rule is dropped.
    - `pruned`: the default class may have taken the place of its own rules.
    - `remedy`, `rare_remedy`: advice on how to get more rules, and some for a rare class.
    - `required_columns`: those that every rule must test.
    - `has_automatic_cuts`: see `Items.is_automatic`.

    Conditions are in column and value order, and so are each rule's.
    """

    rules: RuleTable
    table: Table
    balanced: bool = False
    target_classes: tuple[int, ...] | None = None
    miner_index: BitsetIndex | None = None
    maybe_first: np.ndarray | None = None
    pruned: bool = False
    remedy: str = "a lower `minsup` or `minconf`"
    rare_remedy: str = ""
    required_columns: tuple[int, ...] = ()
    has_automatic_cuts: bool = False

    def take(self, positions: np.ndarray) -> "MinedRules":
        """With only the rules at these rising positions."""
        return replace(self, rules=self.rules.take(positions))

    def first_match(self) -> np.ndarray:
        """Each training row's first matching rule, or -1."""
        if self.maybe_first is None or len(self.maybe_first) != len(self.rules) or self.maybe_first.all():
            return self.bitset_index.first_match(self.rules.starts, self.rules.items, self.table.X)
        candidates = np.flatnonzero(self.maybe_first)
        return np.append(candidates, -1)[
            self.bitset_index.first_match(*self.rules.gather_items(candidates), self.table.X)
        ]

    @cached_property
    def bitset_index(self) -> BitsetIndex:
        """The bitset index of the rules' conditions on the training rows, reusing the miner's if it can."""
        if self.miner_index is not None and self.miner_index.conditions is self.rules.conditions:
            return self.miner_index
        return BitsetIndex.of(self.rules.conditions, self.table)
