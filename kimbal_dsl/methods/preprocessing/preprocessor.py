"""The preprocessor that turns a table into the dense numeric matrix that scikit-learn takes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.table import Schema, Table

_MAX_CATEGORIES = 64  # Indicators a column; the limit keeps the matrix near the table's size.
_MAX_Z_SCORE = 1e12  # Standardized values are clipped to this, so that an extreme one stays finite.
_MAX_MAGNITUDE = 1e100  # Past this, a sum of squares could overflow.
_BLOCK_CELLS = 1 << 16  # Indicators are made so many at a time, since each is first a float.


@stored("design", center="centre")
@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Standard scaling and mean imputation of the `numeric` columns, then one-hot encoding of the rest.

    Indicator i says that column `columns[i]` holds the category `codes[i]`. Only a column's most frequent
    categories have one; a rare, unseen or missing category gives all zeros.
    """

    numeric: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    columns: np.ndarray
    codes: np.ndarray

    @classmethod
    def fit(cls, table: Table) -> Self:
        """Fit the means, standard deviations and categories on the training rows, by their weights."""
        numeric = np.flatnonzero(~table.schema.categorical)
        values = table.X.take(numeric, 1)
        values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE, out=values)
        missing = np.flatnonzero(values != values)
        if table.weight is None:
            n_missing = np.bincount(missing % max(len(numeric), 1), minlength=len(numeric))
            n_present = np.maximum(len(values) - n_missing, 1)
            values.put(missing, 0)
            center = np.einsum("ij->j", values) / n_present
            values -= center
            values.put(missing, 0)
            scale = np.sqrt(np.einsum("ij,ij->j", values, values) / n_present)
        else:
            center, variance = weighted_moments(values, table.weight)
            scale = np.sqrt(variance)
        varies = scale > 1e-12 * np.abs(center)  # A constant's mean is off by rounding, which is no spread.
        indicators = [np.empty((2, 0), np.int64)]
        for column in np.flatnonzero(table.schema.categorical):
            counts = np.bincount(np.fmax(table.X[:, column], -1).astype(np.int64) + 1, table.weight)[1:]
            codes = np.sort(
                np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MAX_CATEGORIES)]
            )
            indicators.append(np.stack([np.full(len(codes), column), codes]))
        return cls(numeric, center, np.where(varies, scale, 1.0), *np.concatenate(indicators, axis=1))

    @property
    def n_features_out(self) -> int:
        """The number of output features."""
        return len(self.numeric) + len(self.columns)

    def source_columns(self, weights: np.ndarray) -> list[int]:
        """The rising positions of the input columns with a weight in `weights` (features × outputs)."""
        return np.unique(np.concatenate([self.numeric, self.columns])[weights.any(1)]).tolist()

    def standardize(self, X: np.ndarray, max_z_score: float = _MAX_Z_SCORE) -> np.ndarray:
        """The z-scores of the numeric columns, with missing values still NaN."""
        numbers = X.take(self.numeric, 1)
        numbers -= self.center
        numbers /= self.scale
        return numbers.clip(-max_z_score, max_z_score, out=numbers)

    def one_hot(self, X: np.ndarray) -> np.ndarray:
        """The one-hot encoding of the categorical columns, as booleans."""
        indicators = np.empty((len(X), len(self.columns)), np.bool_)
        step = 1 + _BLOCK_CELLS // max(len(self.columns), 1)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            np.equal(X[rows].take(self.columns, 1), self.codes, out=indicators[rows])
        return indicators

    def apply(self, X: np.ndarray, max_z_score: float = _MAX_Z_SCORE) -> np.ndarray:
        """The feature matrix, with no NaN: the z-scores, then the indicators."""
        numbers = self.standardize(X, max_z_score)
        numbers[np.isnan(numbers)] = 0
        return np.hstack([numbers, self.one_hot(X)]) if len(self.columns) else numbers

    def check_input(self, schema: Schema) -> None:
        """Validate the stored fields against the schema of the rows that it will be given."""
        for array in (self.numeric, self.columns):
            require_array(array, np.int64, (None,), "encoded columns")
            require(((array >= 0) & (array < len(schema.columns))).all(), "encoded columns")
        require_array(self.codes, np.int64, self.columns.shape, "encoded categories")
        for array in (self.center, self.scale):
            require_array(array, np.float64, self.numeric.shape, "column scales")


def weighted_moments(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted mean and variance over the cells that are not NaN; 0 where it has none."""
    is_known = ~np.isnan(values)
    totals = weight @ is_known
    totals[totals == 0] = 1
    means = weight @ np.where(is_known, values, 0) / totals
    return means, weight @ np.where(is_known, values - means, 0) ** 2 / totals


@contextmanager
def skip_sklearn_validation() -> Iterator[None]:
    """Turn off scikit-learn's input validation, which kimbal has already done, and its warnings."""
    from sklearn import config_context

    with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
