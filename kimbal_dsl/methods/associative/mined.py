"""What passes from `mine` through `prune` to `vote`."""

from dataclasses import dataclass
from functools import cached_property

from kimbal_dsl.data.table import Table
from kimbal_dsl.rules.matcher import Training
from kimbal_dsl.rules.table import RuleTable


@dataclass(frozen=True, eq=False)
class Mined:
    """Rules in rank order, with their training rows.

    `balanced` says that the classes weigh the same. `sought` are the classes that rules were looked for,
    where not all.
    """

    rules: RuleTable
    table: Table
    balanced: bool = False
    sought: tuple[int, ...] | None = None
    known: Training | None = None

    @cached_property
    def training(self) -> Training:
        """The rules' conditions on the training rows: the miner's own `known` bits, while they still fit."""
        if self.known is not None and self.known.conditions is self.rules.conditions:
            return self.known
        return Training.of(self.rules.conditions, self.table)
