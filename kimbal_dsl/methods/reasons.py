"""Reason codes from each column's contribution to a row's score, and by occlusion for any model."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kimbal_dsl.methods.model import Prediction, Reasons
from kimbal_dsl.rules.conditions import value_text
from kimbal_dsl.table import Column, Schema

# A smaller contribution is rounding error, and no reason.
_MIN_CONTRIBUTION = 1e-9


def top_reasons(
    contributions: np.ndarray,
    X: np.ndarray,
    schema: Schema,
    columns: Sequence[int],
    count: int,
    bin_names: Mapping[int, Sequence[str]] | None = None,
) -> Reasons:
    """Name the cells with the `count` greatest positive `contributions`, of shape (rows, len(columns)).

    In a column that has `bin_names`, X holds positions in those.
    """
    texts, named = np.full((2, count, len(X)), "", object)
    for rank, best in enumerate(np.argsort(-contributions, axis=1, kind="stable").T[:count]):
        is_reason = contributions[np.arange(len(X)), best] > _MIN_CONTRIBUTION
        for i in np.unique(best[is_reason]).tolist():
            rows = np.flatnonzero(is_reason & (best == i))
            named[rank, rows] = schema.columns[columns[i]].name
            if bin_names and (names := bin_names.get(columns[i])):
                texts[rank, rows] = np.array(names, object)[X[rows, columns[i]].astype(np.intp)]
                continue
            values, inverse = np.unique(X[rows, columns[i]], return_inverse=True)
            column = schema.columns[columns[i]]
            texts[rank, rows] = np.array([_cell_text(column, v) for v in values.tolist()], object)[inverse]
    return Reasons(texts.tolist(), columns=named.tolist())


def occlusion_reasons(
    predict: Callable[[np.ndarray], Prediction],
    X: np.ndarray,
    schema: Schema,
    columns: Sequence[int],
    neutral: np.ndarray,
    labels: np.ndarray,
    count: int,
) -> Reasons:
    """A column's contribution is how far its `neutral` value would lower the label's probability."""
    rows, occluded = np.arange(len(X)), X.copy()
    actual, contributions = predict(X).proba[rows, labels], np.empty((len(X), len(columns)))
    for i, column in enumerate(columns):
        occluded[:, column] = neutral[column]
        contributions[:, i] = actual - predict(occluded).proba[rows, labels]
        occluded[:, column] = X[:, column]
    return top_reasons(contributions, X, schema, columns, count)


def _cell_text(column: Column, value: float) -> str:
    if np.isnan(value):
        return f"{column.name} is missing"
    if column.categories is not None and value < 0:
        return f"{column.name} is a new category"
    return f"{column.name} = {value_text(column, value)}"
