"""`reduce select`."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Transform
from kimbal_dsl.table import Schema, Table

_BINS = 10


@stored("selection")
@dataclass(frozen=True, eq=False)
class Selection(Transform):
    """`kept` holds positions among the input's columns, in rising order."""

    schema: Schema
    kept: np.ndarray

    def apply(self, X: np.ndarray) -> np.ndarray:
        return X.take(self.kept, 1)

    def check_input(self, schema: Schema) -> None:
        require_array(self.kept, np.int64, (None,), "kept columns")
        require(isinstance(self.schema, Schema), "schema")
        require(self.schema.columns == tuple(schema.columns[at] for at in self.kept), "kept columns")


@method("reduce", example="reduce select(k=5)")
def select(
    table: Table,
    context: Context,
    *,
    k: Annotated[int | str, Count("How many columns to keep; `auto` keeps half", words=("auto",))] = "auto",
) -> Selection:
    """Keep the columns that say most about the class, each judged alone.

    The score is mutual information, less what chance would give a column with as many values. Numbers are
    cut at their deciles, and an empty cell is a value of its own.
    """
    columns = table.schema.columns
    wanted = (len(columns) + 1) // 2 if isinstance(k, str) else k
    scores = [
        information(_values(table, at), table.y, len(table.schema.classes)) for at in range(len(columns))
    ]
    kept = np.sort(np.argsort(-np.array(scores), kind="stable")[:wanted])
    context.facts["kept"] = [columns[at].name for at in kept]
    return Selection(replace(table.schema, columns=tuple(columns[at] for at in kept)), kept)


def _values(table: Table, column: int) -> np.ndarray:
    """Each cell's category or decile from 1, and 0 where it is empty."""
    cells = np.ascontiguousarray(table.X[:, column])
    known = ~np.isnan(cells)
    if not table.schema.categorical[column] and known.any():
        ordered = np.sort(cells[known])
        cuts = np.unique(ordered[np.arange(1, _BINS) * len(ordered) // _BINS])
        # A cut at the top would leave a two-valued column in one bin.
        cells = np.searchsorted(cuts, cells) + ((cells == cuts[-1]) & (cuts[-1] == ordered[-1]))
    return np.where(known, cells + 1, 0).astype(np.int64)


def information(values: np.ndarray, y: np.ndarray, classes: int) -> float:
    """Mutual information in nats, with Miller and Madow's correction for its bias."""
    joint = np.bincount(values * classes + y, minlength=(values.max() + 1) * classes).reshape(-1, classes)
    by_value, by_class = joint.sum(1), joint.sum(0)
    seen = joint > 0
    raw = (joint[seen] * np.log(joint[seen] * len(y) / np.outer(by_value, by_class)[seen])).sum()
    freedom = (np.count_nonzero(by_value) - 1) * (np.count_nonzero(by_class) - 1)
    return float(raw - freedom / 2) / len(y)
