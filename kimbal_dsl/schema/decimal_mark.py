"""Which decimal mark a column of new rows has. It matters only for cells such as `1,125`."""

import numpy as np

from kimbal_dsl.parsing.cells import Cells
from kimbal_dsl.parsing.spelling import DecimalMark
from kimbal_dsl.table import ColumnFormat

# To overturn cells that are written as in training, there must be a contrary cell for every so many.
_AMBIGUOUS_PER_CONTRARY = 10


class DecimalEvidence:
    """What a text column's cells show: `lead` is the rows that need a point, less those that need a comma."""

    def __init__(self, cells: Cells, unit: str) -> None:
        numerals, self._counts = cells.numerals, cells.distinct.counts
        self._point, self._comma = np.abs(numerals.point), np.abs(numerals.comma)
        is_number, self.is_ambiguous = numerals.is_number(unit), numerals.is_ambiguous(unit)
        needs_point, needs_comma = is_number & np.isnan(self._comma), is_number & np.isnan(self._point)
        self.lead = int(self._counts[needs_point].sum() - self._counts[needs_comma].sum())

    def choose(self, trained: ColumnFormat, dialect: DecimalMark | None, is_sure: bool) -> DecimalMark | None:
        """The column's own mark, else the file's `dialect`, else training's. None if they leave a doubt.

        Cells that look as training's did are never read another way on thin evidence, or on other columns'.
        `is_sure` says that the file's delimiter bears `dialect` out.
        """
        is_familiar = self._is_written_as(trained)
        n_familiar = int(self._counts[is_familiar].sum())
        if self.lead:
            shown: DecimalMark = "." if self.lead > 0 else ","
            is_thin = abs(self.lead) == 1 or abs(self.lead) * _AMBIGUOUS_PER_CONTRARY < n_familiar
            is_contrary = shown != trained.decimal and not (is_sure and shown == dialect)
            return None if n_familiar and is_thin and is_contrary else shown
        if is_sure or dialect == trained.decimal or not n_familiar:
            return dialect
        return trained.decimal if dialect is None and (is_familiar == self.is_ambiguous).all() else None

    def _is_written_as(self, trained: ColumnFormat) -> np.ndarray:
        """The mask of the ambiguous values whose separator training had too, as a mark or in thousands."""
        if trained.decimal is None:
            return np.zeros_like(self.is_ambiguous)
        is_fraction = self._point < self._comma if trained.decimal == "." else self._comma < self._point
        return self.is_ambiguous & (is_fraction | ("thousands" in dict(trained.notations)))
