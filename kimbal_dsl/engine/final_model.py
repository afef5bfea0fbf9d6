"""Completes a final fit for use on new rows. Folds are spared this work."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.engine.fitting import FitState
from kimbal_dsl.methods.imputation import with_imputer
from kimbal_dsl.methods.model_selection import sample_rows
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.row_sketch import RowSketch
from kimbal_dsl.methods.training_summary import ScoreSummary, TrainingSummary
from kimbal_dsl.table import Table

# Rows that are scored for the score's histogram. It bounds the cost for a slow model.
_MAX_SCORED_ROWS = 10_000


def final_pipeline(fit: FitState, *, is_stored: bool = True) -> FittedPipeline:
    """The fitted pipeline with its imputer and training summary.

    Only one that `is_stored` can meet `drift` or `fit saved`, so only that keeps the score and the sketches.
    """
    pipeline, table = fit.pipeline(), fit.input_table
    has_words = fit.graph is not None and bool(fit.graph.network.vocabulary)
    # A saved model has an imputer already, and these are not its training rows.
    if pipeline.model.is_transductive or has_words or pipeline.imputer is not None:
        return pipeline
    pipeline = with_imputer(pipeline, table)
    tested, width = pipeline.input_columns(), len(table.schema.columns)
    summary = TrainingSummary.of(table, tested)
    if is_stored:
        column_sets = [range(width), *([tested] if 0 < len(tested) < width else [])]
        sketches = tuple(RowSketch.of(table, np.array(columns, np.int64)) for columns in column_sets)
        summary = replace(summary, score=_score_summary(pipeline, table), sketches=sketches)
    return replace(pipeline, summary=summary)


def _score_summary(pipeline: FittedPipeline, table: Table) -> ScoreSummary:
    rows = sample_rows(len(table), _MAX_SCORED_ROWS)
    weight = None if table.population_weight is None else table.population_weight[rows]
    prediction = pipeline.predict(table.X[rows])
    return ScoreSummary.of(prediction, table.schema.positive, weight, not pipeline.model.memorizes_rows)
