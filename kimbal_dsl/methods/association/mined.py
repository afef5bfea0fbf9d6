"""What passes from `mine` through `prune` to `vote`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kimbal_dsl.rules.matcher import Training
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Table


def class_weights(totals: np.ndarray, balanced: bool) -> np.ndarray:
    """What a row of each class counts for; whole numbers where they fit, which keeps confidences exact."""
    if not balanced:
        return np.ones(len(totals))
    sizes = np.maximum(totals, 1)
    common = math.lcm(*sizes.tolist())
    return (common if common * len(sizes) < 2**53 else 1) / sizes


@dataclass(frozen=True, eq=False)
class Mined:
    """Rules in rank order, with their training rows.

    `balanced` says that the classes weigh the same. `sought` are the classes that rules were looked for,
    where not all. Until a rule is dropped, `leads` is false for some that can never be the first to match.
    `pruned` says that the default class may have taken the place of its own rules.
    `remedy` is what would give more rules, and `rare_remedy` what would give some to a rare class.
    Conditions are in column and value order, and so are each rule's.
    """

    rules: RuleTable
    table: Table
    balanced: bool = False
    sought: tuple[int, ...] | None = None
    known: Training | None = None
    leads: np.ndarray | None = None
    pruned: bool = False
    remedy: str = "a lower `minsup` or `minconf`"
    rare_remedy: str = ""

    def take(self, positions: np.ndarray) -> "Mined":
        """With only the rules at these rising positions."""
        return replace(self, rules=self.rules.take(positions))

    def first_match(self) -> np.ndarray:
        """Each training row's first matching rule, or -1."""
        if self.leads is None or len(self.leads) != len(self.rules) or self.leads.all():
            return self.training.first_match(self.rules.starts, self.rules.items, self.table.X)
        leading = np.flatnonzero(self.leads)
        return np.append(leading, -1)[self.training.first_match(*self.rules.runs(leading), self.table.X)]

    @cached_property
    def training(self) -> Training:
        """The rules' conditions on the training rows: the miner's own `known` bits, while they still fit."""
        if self.known is not None and self.known.conditions is self.rules.conditions:
            return self.known
        return Training.of(self.rules.conditions, self.table)
