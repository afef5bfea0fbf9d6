"""The fitted imputer, which gives a gap that training never showed its column's neutral value."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.rules.conditions import value_text
from kimbal_dsl.sql.builder import SqlBuilder
from kimbal_dsl.table import Schema


@stored("imputer")
@dataclass(frozen=True, eq=False)
class Imputer:
    """`neutral` has each input column's neutral value, or NaN; gaps take it in the columns at `filled`."""

    neutral: np.ndarray
    filled: np.ndarray

    @classmethod
    def none(cls, schema: Schema) -> "Imputer":
        """The imputer that changes nothing."""
        return cls(np.full(len(schema.columns), np.nan), np.empty(0, np.int64))

    def gaps(self, X: np.ndarray) -> np.ndarray:
        """The mask of the cells that `apply` fills."""
        is_filled = np.zeros(X.shape[1], np.bool_)
        is_filled[self.filled] = True
        return np.isnan(X) & is_filled

    def apply(self, X: np.ndarray) -> np.ndarray:
        gaps = self.gaps(X)
        return np.where(gaps, self.neutral, X) if gaps.any() else X

    def annotate(self, explanations: list[str], X: np.ndarray, schema: Schema) -> list[str]:
        """Add to each row's explanation the values that stood in for its gaps."""
        rows, columns = np.nonzero(self.gaps(X))
        remarks = {}
        for position in np.unique(columns).tolist():
            column, value = schema.columns[position], self.neutral[position]
            text = value_text(column, value if column.is_date else float(f"{value:.6g}"))
            remarks[position] = f"[{column.name} is empty, and counts as {text}]"
        for row, position in zip(rows.tolist(), columns.tolist(), strict=True):
            explanations[row] = f"{explanations[row]} {remarks[position]}".lstrip()
        return explanations

    def to_sql(self, sql: SqlBuilder) -> None:
        for column in self.filled.tolist():
            sql.fill_missing(column, float(self.neutral[column]))

    def check_input(self, schema: Schema) -> None:
        """Validate the stored fields against the schema of the rows that it will be given."""
        require_array(self.neutral, np.float64, (len(schema.columns),), "neutral values")
        require_array(self.filled, np.int64, (None,), "filled columns")
        require(((self.filled >= 0) & (self.filled < len(self.neutral))).all(), "filled columns")
        require(np.isfinite(self.neutral[self.filled]).all(), "neutral values")
        codes, levels = self.neutral[schema.categorical], schema.levels[schema.categorical]
        require(not ((codes < 0) | (codes >= levels)).any(), "neutral values")
