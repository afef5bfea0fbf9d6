"""Encodes a table's cells as an outside classifier takes them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kimbal_dsl.methods.estimators.parameters import get_params
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor
from kimbal_dsl.table import Schema, Table

Encoder = Callable[[np.ndarray], Any]


def pipeline_steps(estimator: Any) -> list[tuple[str, Any]]:
    """The steps of a pipeline, nested ones too, each with its parameters' prefix; else the estimator."""
    if not isinstance(steps := getattr(estimator, "steps", None), list | tuple):
        return [("", estimator)]
    return [
        (f"{name}__{prefix}", part)
        for name, step in steps
        if step is not None and not isinstance(step, str)
        for prefix, part in pipeline_steps(step)
    ]


def fit_encoder(estimator: Any, table: Table) -> Encoder:
    """From cells to the estimator's input: unscaled numbers, then an indicator for each category.

    A gap becomes the training mean unless the estimator takes NaN. One that selects or encodes columns
    itself gets a DataFrame with the user's names.
    """
    from sklearn.compose import ColumnTransformer

    first = pipeline_steps(estimator)[0][1]
    selects = any(isinstance(part, ColumnTransformer) for part in get_params(estimator).values())
    if selects or type(first).__name__.endswith("Encoder"):
        return partial(_to_frame, table.schema)
    preprocessor = Preprocessor.fit(table)
    if _allows_nan(estimator):
        preprocessor = replace(preprocessor, center=np.full(len(preprocessor.numeric), np.nan))
    return partial(_to_matrix, preprocessor)


def _to_matrix(preprocessor: Preprocessor, X: np.ndarray) -> np.ndarray:
    numbers = X.take(preprocessor.numeric, 1)
    return np.hstack([np.where(np.isnan(numbers), preprocessor.center, numbers), preprocessor.one_hot(X)])


def _to_frame(schema: Schema, X: np.ndarray) -> Any:
    """Categories are text, and one that is missing or unseen is NaN."""
    import pandas as pd

    columns = {}
    for column, cells in zip(schema.columns, X.T, strict=True):
        if (names := column.categories or column.order) is not None:
            cells = np.array([*names, np.nan], object)[np.fmax(cells, -1).astype(np.intp)]
        columns[column.name] = pd.Series(cells, dtype=cells.dtype)
    return pd.DataFrame(columns)


def _allows_nan(estimator: Any) -> bool:
    """Whether each step does, up to any imputer."""
    from sklearn.utils import get_tags

    for _, step in pipeline_steps(estimator):
        if type(step).__name__.endswith("Imputer"):
            return True
        try:
            if not get_tags(step).input_tags.allow_nan:
                return False
        except AttributeError:  # It is no subclass of BaseEstimator.
            return False
    return True
