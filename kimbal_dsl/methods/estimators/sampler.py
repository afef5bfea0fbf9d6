"""Runs an outside sampler on encoded rows, and maps its rows back to valid cells."""

from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.estimators.calls import estimator_call
from kimbal_dsl.methods.estimators.parameters import get_params
from kimbal_dsl.methods.preprocessing.ordinal import round_ordinal_cells
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor
from kimbal_dsl.table import SYNTHETIC, Table


def apply_sampler(sampler: Any, table: Table, context: Context) -> Table:
    """The table after `fit_resample`. A row that comes back unchanged keeps its very cells, gaps included.

    The sampler sees z-scores and indicators, as it will measure distances. One that knows categories, as
    SMOTENC does, gets their codes instead. `origin` is left for the engine to match.
    """
    name, parameters = type(sampler).__name__, get_params(sampler, deep=False)
    if table.weight is not None:
        raise KimbalError(f"`{name}` cannot carry the rows' weights", "remove `weight=`")
    preprocessor, categorical = Preprocessor.fit(table), np.flatnonzero(table.schema.categorical)
    encoded, n_numeric = preprocessor.apply(table.X), len(preprocessor.numeric)
    if takes_codes := "categorical_encoder" in parameters:
        encoded = np.hstack([encoded[:, :n_numeric], np.fmax(table.X[:, categorical], -1)])
    labels, codes = np.unique(table.y, return_inverse=True)
    with estimator_call(sampler, context):
        if takes_codes and "categorical_features" in parameters:
            sampler.set_params(categorical_features=list(range(n_numeric, encoded.shape[1])))
        rows, y = sampler.fit_resample(encoded.copy(), codes.copy())
        rows, y = np.asarray(rows, np.float64), np.asarray(y)
    _check_sample(name, rows, y, encoded.shape[1], len(labels))

    X = np.empty((len(rows), table.X.shape[1]))
    X[:, preprocessor.numeric] = rows[:, :n_numeric] * preprocessor.scale + preprocessor.center
    for position, column in enumerate(categorical):
        if takes_codes:
            cells = np.rint(rows[:, n_numeric + position])
            X[:, column] = np.where((cells >= 0) & (cells < table.schema.levels[column]), cells, np.nan)
        else:
            own = preprocessor.columns == column
            X[:, column] = _likeliest_category(rows[:, n_numeric:][:, own], preprocessor.codes[own])
    X[:, np.isnan(table.X).all(0)] = np.nan
    source = _source_rows(sampler, encoded, rows)
    X[source >= 0] = table.X[source[source >= 0]]
    origin = np.tile(np.array([SYNTHETIC, -1, -1], np.int32), (len(X), 1))
    return round_ordinal_cells(Table(X, labels[y.astype(np.intp)], table.schema, origin))


def _check_sample(name: str, rows: np.ndarray, y: np.ndarray, n_columns: int, n_classes: int) -> None:
    if rows.ndim != 2 or rows.shape[1] != n_columns or y.shape != rows.shape[:1]:
        fault = f"shapes {rows.shape} and {y.shape}"
    elif not np.isfinite(rows).all():
        fault = "cells that are not finite"
    elif not np.isin(y, np.arange(n_classes)).all():
        fault = "a class that it was not given"
    elif len(np.unique(y)) < 2:
        fault = "fewer than two classes"
    else:
        return
    fix = f"make it give rows of {n_columns} numbers, and for each a class from `y`"
    raise KimbalError(f"`{name}.fit_resample` gave {fault}", fix)


def _likeliest_category(indicators: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's greatest indicator. What they leave short of 1 stands for a missing or rare category."""
    shares = np.column_stack([indicators, 1 - indicators.sum(1)])
    return np.append(codes, np.nan)[shares.argmax(1)]


def _source_rows(sampler: Any, encoded: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, the position of the input row that it equals, or -1."""
    kept = np.asarray(getattr(sampler, "sample_indices_", ()), np.intp)
    if kept.shape == (len(rows),) and np.array_equal(encoded.take(kept, 0, mode="clip"), rows):
        return kept.clip(0, len(encoded) - 1)
    positions = {row.tobytes(): position for position, row in enumerate(encoded)}
    source = np.array([positions.get(row.tobytes(), -1) for row in rows], np.intp)
    # Encoding can make two rows equal, so one that has not moved is taken for itself.
    unmoved = np.flatnonzero((encoded[: len(rows)] == rows[: len(encoded)]).all(1))
    source[unmoved] = unmoved
    return source
