"""Principal component analysis, and `reduce pca`."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count, Share
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Transform
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor
from kimbal_dsl.table import Column, Schema, Table


@stored("projection", preprocessor="design")
@dataclass(frozen=True, eq=False)
class PCATransform(Transform):
    """A fitted PCA: preprocess, subtract `mean`, and project on `axes` (features × components)."""

    schema: Schema
    preprocessor: Preprocessor
    mean: np.ndarray
    axes: np.ndarray

    def apply(self, X: np.ndarray) -> np.ndarray:
        return (self.preprocessor.apply(X) - self.mean) @ self.axes

    def input_columns(self, outputs: list[int]) -> list[int]:
        return self.preprocessor.source_columns(self.axes[:, outputs])

    def check_input(self, schema: Schema) -> None:
        require(isinstance(self.schema, Schema) and not self.schema.categorical.any(), "components")
        require(isinstance(self.preprocessor, Preprocessor), "encoding")
        self.preprocessor.check_input(schema)
        require_array(self.mean, np.float64, (self.preprocessor.n_features_out,), "means")
        require_array(
            self.axes, np.float64, (self.preprocessor.n_features_out, len(self.schema.columns)), "components"
        )


def principal_axes(centered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """PCA of a centered matrix: each component's sum of squares, and the axes as features × components.

    There are min(rows, features) components, the largest first. Their signs are arbitrary.
    """
    if len(centered) >= centered.shape[1]:
        eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
        return np.maximum(eigenvalues[::-1], 0), eigenvectors[:, ::-1]
    _, singular_values, right_vectors = np.linalg.svd(centered, full_matrices=False)
    return singular_values**2, right_vectors.T


@method("reduce", example="reduce pca(variance=90%)", takes_weights=True)
def pca(
    table: Table,
    context: Context,
    *,
    variance: Annotated[
        float, Share("Keep the fewest components that hold this share of the variance", count="k")
    ] = 0.95,
    k: Annotated[int | None, Count("Keep this many components instead", excludes="variance")] = None,
) -> PCATransform:
    """Replace the columns by their principal components, `pc1`, `pc2` and so on.

    Columns are encoded as for `fit logistic`. Rules on components are hard to read; `select` keeps the
    columns as they are.
    """
    preprocessor = Preprocessor.fit(table)
    X = preprocessor.apply(table.X)
    mean = np.average(X, 0, table.weight)
    X -= mean
    if table.weight is not None:
        X *= np.sqrt(table.weight)[:, None]
    variances, axes = principal_axes(X)
    cumulative_ratio = np.cumsum(variances) / (variances.sum() or 1)
    n_components = min(
        k or int(np.searchsorted(cumulative_ratio, variance - 1e-12)) + 1, len(cumulative_ratio)
    )
    if k and n_components < k:
        context.note(f"`pca` kept every component, as there are fewer than {k}.")
    axes = axes[:, :n_components]
    # A component's sign is arbitrary, so make its largest loading positive.
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(n_components)])
    context.facts.update(components=n_components, variance=float(cumulative_ratio[n_components - 1]))
    columns = tuple(Column(f"pc{number + 1}") for number in range(n_components))
    return PCATransform(replace(table.schema, columns=columns), preprocessor, mean, axes)
