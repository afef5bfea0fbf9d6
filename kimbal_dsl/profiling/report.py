"""The profile of a data set: its size, classes and columns, and notes on how it was read."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any


class Role(Enum):
    """What a column is to the run: a feature, or else why it is left out. The values are stored."""

    FEATURE = "feature"
    EMPTY = "empty"
    CONSTANT = "constant"
    DATE = "date"
    IDENTIFIER = "identifier"
    ROW_NUMBER = "row_number"
    FREE_TEXT = "free_text"
    LEAK = "leak"
    DROPPED = "dropped"
    NOT_IN_USE = "not_in_use"
    WEIGHT = "weight"
    TARGET_SOURCE = "target_source"
    FROM_TARGET = "from_target"
    NOT_AN_INPUT = "not_an_input"
    GRAPH_METADATA = "graph_metadata"


@dataclass(frozen=True)
class ColumnReport:
    """The profile of one column. `kind` is numeric, categorical, ordered, date, text or identifier.

    `reason` tells the user why a column is unused. It is only shown: code asks `role`.
    `order` has an ordered column's categories, least first. `notations` maps each way of writing a number
    that is not plain, such as `thousands`, to an example. `formula` is a derived column's expression.
    """

    name: str
    kind: str
    missing: int
    used: bool
    reason: str
    role: Role
    order: tuple[str, ...] | None = None
    unit: str = ""
    notations: dict[str, str] = field(default_factory=dict)
    formula: str = ""


@dataclass(frozen=True)
class Structure:
    """What would let random folds flatter a model.

    `group` names the column of repeated subjects, and `time` the date in whose order rows are alike.
    `copies` says that rows are equal beyond chance. `leaks` are the columns that vary in one class only.
    `drops_group` says that `group` would otherwise have been a feature, and is left out.
    """

    group: str | None = None
    time: str | None = None
    copies: bool = False
    leaks: tuple[str, ...] = ()
    drops_group: bool = False

    @property
    def left_out(self) -> tuple[str, ...]:
        """The columns that are no features because of it."""
        return (*self.leaks, self.group) if self.group and self.drops_group else self.leaks


@dataclass(frozen=True)
class DataReport:
    """The profile of a data set, which `kimbal inspect` shows and a run folder keeps.

    `classes` counts the rows of each. `graph` holds the statistics of linked data.
    `structure` is None where none was looked for, as under `guards=false`.
    """

    rows: int
    target: str
    classes: dict[str, int]
    columns: tuple[ColumnReport, ...]
    positive: str = ""
    rows_without_target: int = 0
    notes: tuple[str, ...] = ()
    graph: dict[str, Any] | None = None
    structure: Structure | None = field(default=None, compare=False)
