"""`reduce select`: univariate feature selection by mutual information."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Transform
from kimbal_dsl.methods.preprocessing.cut_points import quantile_positions
from kimbal_dsl.methods.weighting import integer_weights
from kimbal_dsl.sql.builder import SqlBuilder
from kimbal_dsl.table import Schema, Table

_N_BINS = 10  # A number is cut into deciles for its mutual information.


@stored("selection")
@dataclass(frozen=True, eq=False)
class FeatureSelector(Transform):
    """`kept` holds positions among the input's columns, in rising order."""

    schema: Schema
    kept: np.ndarray

    def apply(self, X: np.ndarray) -> np.ndarray:
        return X.take(self.kept, 1)

    def input_columns(self, outputs: list[int]) -> list[int]:
        return self.kept[outputs].tolist()

    def to_sql(self, sql: SqlBuilder) -> None:
        sql.keep_columns(self.kept.tolist(), self.schema)

    def check_input(self, schema: Schema) -> None:
        require_array(self.kept, np.int64, (None,), "kept columns")
        require(isinstance(self.schema, Schema), "schema")
        require(self.schema.columns == tuple(schema.columns[i] for i in self.kept), "kept columns")


@method("reduce", example="reduce select(k=5)", takes_weights=True)
def select(
    table: Table,
    context: Context,
    *,
    k: Annotated[int | str, Count("How many columns to keep; `auto` keeps half", words=("auto",))] = "auto",
) -> FeatureSelector:
    """Keep the columns that say most about the class, each judged alone.

    The score is mutual information, less what chance would give a column with as many values. Numbers are
    cut at their deciles, and an empty cell is a value of its own.
    """
    columns = table.schema.columns
    n_kept = (len(columns) + 1) // 2 if isinstance(k, str) else k
    weight = integer_weights(table)
    rows = slice(None) if weight is None else np.arange(len(table)).repeat(weight)
    y, n_classes = table.y[rows], len(table.schema.classes)
    scores = [
        mutual_information(_bin_codes(table.X[rows, i], table.schema.categorical[i]), y, n_classes)
        for i in range(len(columns))
    ]
    kept = np.sort(np.argsort(-np.array(scores), kind="stable")[:n_kept])
    context.facts["kept"] = [columns[i].name for i in kept]
    return FeatureSelector(table.schema.select(kept), kept)


def _bin_codes(cells: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Each cell's category or decile from 1, and 0 where it is empty."""
    cells = np.ascontiguousarray(cells)
    known = ~np.isnan(cells)
    if not is_categorical and known.any():
        ordered = np.sort(cells[known])
        bin_starts = ordered[quantile_positions(ordered, _N_BINS, "higher")]
        cells = bin_starts.searchsorted(cells, "right")
    return np.where(known, cells + 1, 0).astype(np.int64)


def mutual_information(values: np.ndarray, y: np.ndarray, n_classes: int) -> float:
    """Mutual information in nats, with Miller and Madow's correction for its bias."""
    joint = np.bincount(values * n_classes + y, minlength=(values.max() + 1) * n_classes).reshape(
        -1, n_classes
    )
    by_value, by_class = joint.sum(1), joint.sum(0)
    nonzero = joint > 0
    plug_in = (joint[nonzero] * np.log(joint[nonzero] * len(y) / np.outer(by_value, by_class)[nonzero])).sum()
    degrees_of_freedom = (np.count_nonzero(by_value) - 1) * (np.count_nonzero(by_class) - 1)
    return float(plug_in - degrees_of_freedom / 2) / len(y)
