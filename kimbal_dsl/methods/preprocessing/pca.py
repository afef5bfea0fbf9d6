"""`reduce pca`."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count, Share
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Transform
from kimbal_dsl.methods.preprocessing.preprocessor import Design
from kimbal_dsl.table import Column, Schema, Table


@stored("projection")
@dataclass(frozen=True, eq=False)
class Projection(Transform):
    schema: Schema
    design: Design
    mean: np.ndarray
    axes: np.ndarray

    def apply(self, X: np.ndarray) -> np.ndarray:
        return (self.design.apply(X) - self.mean) @ self.axes

    def check_input(self, schema: Schema) -> None:
        require(isinstance(self.schema, Schema) and not self.schema.categorical.any(), "components")
        require(isinstance(self.design, Design), "encoding")
        self.design.check_input(schema)
        require_array(self.mean, np.float64, (self.design.width,), "means")
        require_array(self.axes, np.float64, (self.design.width, len(self.schema.columns)), "components")


@method("reduce", example="reduce pca(variance=90%)")
def pca(
    table: Table,
    context: Context,
    *,
    variance: Annotated[
        float, Share("Keep the fewest components that hold this share of the variance", count="k")
    ] = 0.95,
    k: Annotated[int | None, Count("Keep this many components instead", excludes="variance")] = None,
) -> Projection:
    """Replace the columns by their principal components, `pc1`, `pc2` and so on.

    Columns are encoded as for `fit logistic`. Rules on components are hard to read; `select` keeps the
    columns as they are.
    """
    design = Design.of(table)
    rows = design.apply(table.X)
    mean = rows.mean(0)
    rows -= mean
    if len(rows) >= design.width:
        spread, axes = np.linalg.eigh(rows.T @ rows)
        spread, axes = np.maximum(spread[::-1], 0), axes[:, ::-1]
    else:
        _, singular, directions = np.linalg.svd(rows, full_matrices=False)
        spread, axes = singular**2, directions.T
    held = np.cumsum(spread) / (spread.sum() or 1)
    kept = min(k or int(np.searchsorted(held, variance - 1e-12)) + 1, len(held))
    if k and kept < k:
        context.note(f"`pca` kept every component, as there are fewer than {k}.")
    axes = axes[:, :kept]
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(kept)])  # A component's sign is arbitrary.
    context.facts.update(components=kept, variance=float(held[kept - 1]))
    columns = tuple(Column(f"pc{number + 1}") for number in range(kept))
    return Projection(replace(table.schema, columns=columns), design, mean, axes)
