"""A table as the plain numbers that scikit-learn takes, by an encoding fitted on the training rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.table import Schema, Table

MOST_CATEGORIES = 64
_MOST_DEVIATIONS = 1e12
_LARGEST = 1e100  # Past this, a sum of squares could overflow.


@stored("design")
@dataclass(frozen=True, eq=False)
class Design:
    """Standardised `numeric` columns, with the mean in empty cells, then an indicator for each category.

    Indicator i says that column `columns[i]` holds `codes[i]`. A column's rarest categories past
    MOST_CATEGORIES have none, which keeps the matrix near the table's size.
    """

    numeric: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    columns: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, table: Table) -> Self:
        numeric = np.flatnonzero(~table.schema.categorical)
        cells = table.X.take(numeric, 1)
        cells.clip(-_LARGEST, _LARGEST, out=cells)
        gaps = np.flatnonzero(cells != cells)
        rows = np.maximum(len(cells) - np.bincount(gaps % max(len(numeric), 1), minlength=len(numeric)), 1)
        cells.put(gaps, 0)
        centre = np.einsum("ij->j", cells) / rows
        cells -= centre
        cells.put(gaps, 0)
        scale = np.sqrt(np.einsum("ij,ij->j", cells, cells) / rows)
        varies = scale > 1e-12 * np.abs(centre)  # A constant's mean is off by rounding, which is no spread.
        pairs = [np.empty((2, 0), np.int64)]
        for column in np.flatnonzero(table.schema.categorical):
            counts = np.bincount(np.fmax(table.X[:, column], -1).astype(np.int64) + 1)[1:]
            codes = np.sort(
                np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_CATEGORIES)]
            )
            pairs.append(np.stack([np.full(len(codes), column), codes]))
        return cls(numeric, centre, np.where(varies, scale, 1.0), *np.concatenate(pairs, axis=1))

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.columns)

    def standardised(self, X: np.ndarray) -> np.ndarray:
        """The numeric columns, with empty cells still empty."""
        numbers = X.take(self.numeric, 1)
        numbers -= self.centre
        numbers /= self.scale
        return numbers.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=numbers)

    def indicators(self, X: np.ndarray) -> np.ndarray:
        return X.take(self.columns, 1) == self.codes

    def apply(self, X: np.ndarray) -> np.ndarray:
        numbers = self.standardised(X)
        numbers[np.isnan(numbers)] = 0
        return np.hstack([numbers, self.indicators(X)]) if len(self.columns) else numbers

    def check_input(self, schema: Schema) -> None:
        for array in (self.numeric, self.columns):
            require_array(array, np.int64, (None,), "encoded columns")
            require(((array >= 0) & (array < len(schema.columns))).all(), "encoded columns")
        require_array(self.codes, np.int64, self.columns.shape, "encoded categories")
        for array in (self.centre, self.scale):
            require_array(array, np.float64, self.numeric.shape, "column scales")


@contextmanager
def trusting_sklearn() -> Iterator[None]:
    """Inside, scikit-learn skips the checks that kimbal has made, and its warnings stay off the screen."""
    from sklearn import config_context

    with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
