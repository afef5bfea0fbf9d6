"""What passes from `mine` through `prune` to `vote`."""

from dataclasses import dataclass

from kimbal_dsl.data.table import Table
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
