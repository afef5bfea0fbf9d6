"""Fits the imputer, so that a gap which training never showed is neutral.

A model has learned nothing about such a gap, and would treat it as it treats some extreme: no rule matches,
or the row follows one branch. The gap is given the value at which the column's partial dependence is nearest
its average. That is one value for each column, so SQL can do the same.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kimbal_dsl.methods.imputer import Imputer
from kimbal_dsl.methods.model_selection import sample_rows
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.table import Table

# The quantiles that are tried for a number. The median is first, as the first wins a tie.
_QUANTILES = (np.array([4, 3, 5, 2, 6, 1, 7, 0, 8]) + 0.5) / 9
# Rows from which the candidate values are found.
_MAX_SAMPLE_ROWS = 5_000
# Rows over which partial dependence is averaged. All candidates share them, so few are enough.
_BACKGROUND_ROWS = 32
# A table that would take more cells to probe gets medians and commonest categories.
_MAX_PROBE_CELLS = 4_000_000


def with_imputer(pipeline: FittedPipeline, table: Table, X: np.ndarray | None = None) -> FittedPipeline:
    """The pipeline with an imputer fitted on `table`, its real training rows.

    Given `X`, the only rows that it will predict, the work is skipped unless they have a gap to fill.
    """
    model = pipeline.model
    if pipeline.imputer is not None or model.neutralizes_gaps or model.is_transductive:
        return pipeline
    if X is not None and not (has_gap := np.isnan(X).any(0)).any():
        return pipeline
    is_complete = ~np.isnan(table.X).any(0)
    if X is not None and not (has_gap & is_complete).any():
        return pipeline
    tested = np.array(pipeline.input_columns(), np.int64)
    neutral = np.full(len(is_complete), np.nan)
    probed = tested
    if model.imputes_means and not pipeline.model_schema.categorical.all():
        is_numeric = ~table.schema.categorical[tested]
        neutral[tested[is_numeric]] = _means(table)[tested[is_numeric]]
        probed = tested[~is_numeric]
    if len(probed):
        sample = table.take(sample_rows(len(table), _MAX_SAMPLE_ROWS))
        # Before calibration, whose inner folds would make the values depend on the seed.
        neutral[probed] = _neutral_values(
            lambda rows: model.predict(pipeline.transform(rows)).proba, sample, probed
        )
    filled = np.flatnonzero(is_complete & np.isfinite(neutral)).astype(np.int64)
    return replace(pipeline, imputer=Imputer(neutral, filled))


def _means(table: Table) -> np.ndarray:
    """Each column's mean over the cells that it has; NaN if none."""
    weight = np.ones(len(table)) if table.weight is None else table.weight
    with np.errstate(all="ignore"):
        means = weight @ table.X / weight.sum()
        for column in np.flatnonzero(np.isnan(means)):
            is_present = ~np.isnan(table.X[:, column])
            means[column] = weight[is_present] @ table.X[is_present, column] / weight[is_present].sum()
    return means


def _neutral_values(
    predict_proba: Callable[[np.ndarray], np.ndarray], table: Table, columns: np.ndarray
) -> np.ndarray:
    """For each of `columns`, the candidate whose mean probabilities are nearest those of all candidates."""
    values, shares = _candidates(table, columns)
    background = table.X[sample_rows(len(table), _BACKGROUND_ROWS)]
    if values.size * background.size > _MAX_PROBE_CELLS:
        return values[:, 0]
    probes = np.tile(background, (*values.shape, 1, 1))
    probes[np.arange(len(columns)), :, :, columns] = values[:, :, None]
    proba = predict_proba(probes.reshape(-1, background.shape[1]))
    dependence = proba.reshape(*values.shape, len(background), -1).mean(2)
    average = np.einsum("cv,cvk->ck", shares, dependence)
    distance = abs(dependence - average[:, None]).sum(2).round(9)
    return values[np.arange(len(columns)), distance.argmin(1)]


def _candidates(table: Table, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values to try, the most typical first, and the share of rows that each stands for: (columns, values).

    They are quantiles of a number, or the commonest categories. A column with no value has NaN.
    """
    ordered = np.sort(table.X[:, columns].T, axis=1)
    n_present = np.count_nonzero(~np.isnan(ordered), axis=1)
    values = np.take_along_axis(ordered, (n_present[:, None] * _QUANTILES).astype(np.intp), 1)
    shares = np.full(values.shape, 1 / len(_QUANTILES))
    for i in np.flatnonzero(table.schema.categorical[columns] & (n_present > 0)):
        codes, counts = np.unique(ordered[i, : n_present[i]], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[: len(_QUANTILES)]
        values[i], shares[i] = np.resize(codes[commonest], len(_QUANTILES)), 0
        shares[i, : len(commonest)] = counts[commonest] / counts[commonest].sum()
    return values, shares
