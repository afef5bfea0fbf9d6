"""A source as it was read: its encoded table, and an account of what was done to get it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from kimbal_dsl.graph.network import Network
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.profiling import duplicates, leakage
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.profiling.target import TargetGuess
from kimbal_dsl.schema.derived import Preparation
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.table import Table


class Ranks(Protocol):
    """Gives a column's dense ranks; see `Dataset`."""

    def __call__(self, name: str, in_time: bool = False) -> np.ndarray:
        """With `in_time`, text that has no order in time is an error."""

    def field(self, name: str) -> Field:
        """The column itself, with a cell for each row of the table."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """An encoded source with its profile. `files` are those that were read, in the order of `sha256=`.

    `ranks(column)` serves `group=` and `time=`. For any column of the source, used or not, it gives each
    row of `table` the position of its value among the column's sorted values, or -1 where it is missing.
    `source_rows` is each row's position among the source's data rows, where some were dropped.
    `target_guess` is set where the target is the last column by default, and that looks wrong.
    `preparation` has the spec's `where` and `derive`, which a test file goes through too.
    `reread()` gives a table's source again, unparsed, for a saved model to read in its own way.
    """

    table: Table
    report: DataReport
    ranks: Ranks = field(repr=False)
    files: tuple[Path, ...] = ()
    source_rows: np.ndarray | None = None
    links: Network | None = None
    target_guess: TargetGuess | None = None
    preparation: Preparation = field(default_factory=Preparation)
    reread: Callable[[], RawTable] | None = field(default=None, repr=False)

    @cached_property
    def leaky_columns(self) -> dict[str, str]:
        """The columns that predict the class alone, each with a phrase that says how."""
        return leakage.find_leaky_columns(self.table)

    @cached_property
    def repeated_rows(self) -> int:
        """The number of duplicate rows. It is 0 for a graph: nodes that are alike are still different."""
        return 0 if self.links else duplicates.count_duplicate_rows(self.table)
