"""A parsed column: its record, its cells as floats, and what could not be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.parsing.arrow import take_or_nan
from kimbal_dsl.table import Column

NUMERIC = "numeric"
CATEGORICAL = "categorical"
DATE = "date"
# The categories of a text column with no values, so that it accepts any text at prediction.
NO_CATEGORIES = ("",)
# This many rows show all the categories of most columns, which spares a count of the rest.
_HEAD_ROWS = 10_000


@dataclass(frozen=True)
class UnreadCells:
    """`count` cells that are no number, date or known category. The first is `text`, in `row`."""

    row: int
    text: str
    count: int


@dataclass(frozen=True, eq=False)
class Field:
    """One column's `cells`: numbers, days since 1970, or positions in `categories`, and NaN if missing.

    `unparseable` cells were read as missing, and `unseen` ones are categories that training lacked.
    `error` is the cause and the fix where cells have no one reading, which matters only if the column is
    used. `notes` tell of choices that were made. `declared` says that the source declared the categories.
    """

    column: Column
    cells: np.ndarray
    unparseable: UnreadCells | None = None
    unseen: UnreadCells | None = None
    error: tuple[str, str] | None = None
    notes: tuple[str, ...] = ()
    declared: bool = False

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def ordered(self) -> bool:
        return self.column.order is not None

    @property
    def categories(self) -> tuple[str, ...] | None:
        """The categories of a nominal column, or those of an ordinal one in their order."""
        categories = self.column.order or self.column.categories
        return () if categories == NO_CATEGORIES else categories

    @property
    def kind(self) -> str:
        return CATEGORICAL if self.categories is not None else DATE if self.column.is_date else NUMERIC

    @cached_property
    def missing(self) -> int:
        """The number of missing cells."""
        return int(np.count_nonzero(np.isnan(self.cells)))

    def require_one_reading(self) -> None:
        if self.error:
            raise KimbalError(*self.error)

    def take(self, rows: np.ndarray) -> Self:
        """These rows. A nominal column keeps only the categories that they hold."""
        field = replace(self, cells=self.cells.take(rows))
        if self.ordered or not self.categories:
            return field
        for cells in (field.cells[:_HEAD_ROWS], field.cells):
            codes = np.flatnonzero(np.bincount(np.fmax(cells, -1).astype(np.intp) + 1, minlength=1)[1:])
            if len(codes) == len(self.categories):
                return field
        return field.map_categories({self.categories[code]: self.categories[code] for code in codes})

    def map_categories(self, new_names: dict[str, str]) -> Self:
        """A nominal column with its categories renamed or merged. One that is not named becomes missing."""
        positions = {name: code for code, name in enumerate(dict.fromkeys(new_names.values()))}
        codes = [
            positions[new_names[name]] if name in new_names else np.nan for name in self.categories or ()
        ]
        column = replace(self.column, categories=tuple(positions) or NO_CATEGORIES)
        if column.format:
            spellings = tuple(
                (text, new_names[name]) for text, name in column.format.spellings if name in new_names
            )
            column = replace(column, format=replace(column.format, spellings=spellings))
        return replace(self, column=column, cells=recode(self.cells, codes))


def recode(cells: np.ndarray, values: Sequence[float] | np.ndarray) -> np.ndarray:
    """The value for each category code, with NaN left as it is."""
    return take_or_nan(values, np.fmax(cells, -1).astype(np.intp))


def find_empty_rows(fields: Sequence[Field]) -> np.ndarray:
    """The positions of the rows that are missing in every field."""
    rows = np.flatnonzero(np.isnan(fields[0].cells) if fields else [])
    for field in fields[1:]:
        rows = rows[np.isnan(field.cells[rows])]
    return rows
