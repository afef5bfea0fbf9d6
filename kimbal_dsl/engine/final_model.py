"""Completes a final fit for use on new rows. Folds are spared this work."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.engine.fitting import FitState
from kimbal_dsl.methods.imputation import with_imputer
from kimbal_dsl.methods.model_selection import sample_rows
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.row_sketch import RowSketch
from kimbal_dsl.methods.training_summary import ScoreSummary, TrainingSummary
from kimbal_dsl.table import Schema

# Rows that are scored for the score's histogram. It bounds the cost for a slow model.
_MAX_SCORED_ROWS = 10_000
# Held-out risks come from fewer trees or another fit, and match the model's only in bands as wide as these.
_RISK_BANDS = np.array([0.15, 0.3, 0.5])


def final_pipeline(
    fit: FitState, *, is_stored: bool = True, filtered_by: tuple[str, ...] = (), filters: Schema | None = None
) -> FittedPipeline:
    """The fitted pipeline with its imputer and training summary.

    Only one that `is_stored` can meet `drift` or `fit saved`, so only that keeps the score and the sketches.
    """
    pipeline, table = fit.pipeline(), fit.input_table
    has_words = fit.graph is not None and bool(fit.graph.network.vocabulary)
    if pipeline.model.is_transductive or has_words:
        return pipeline
    if fit.output.is_prefitted:  # These are not its training rows. A new cut-off outdates its share flagged.
        if fit.decision is None or pipeline.summary is None:
            return pipeline
        return replace(pipeline, summary=replace(pipeline.summary, scores=_score_summaries(fit, pipeline)))
    pipeline = with_imputer(pipeline, table)
    tested, width = pipeline.input_columns(), len(table.schema.columns)
    summary = replace(TrainingSummary.of(table, tested), filtered_by=filtered_by, filters=filters)
    if is_stored:
        column_sets = [range(width), *([tested] if 0 < len(tested) < width else [])]
        sketches = tuple(RowSketch.of(table, np.array(columns, np.int64)) for columns in column_sets)
        summary = replace(summary, scores=_score_summaries(fit, pipeline), sketches=sketches)
    return replace(pipeline, summary=summary)


def _score_summaries(fit: FitState, pipeline: FittedPipeline) -> tuple[ScoreSummary, ...]:
    """The scores of the training rows and, where the model scores unseen rows differently, of those first."""
    table, memorizes = fit.input_table, pipeline.model.memorizes_rows
    rows, positive = sample_rows(len(table), _MAX_SCORED_ROWS), table.schema.positive
    weight = None if table.population_weight is None else table.population_weight[rows]
    predictions = [(pipeline.predict(table.X[rows]), weight)]
    if memorizes:
        if (held_out := fit.typical_prediction()) is None or not len(held_out[1]):
            return ()
        predictions.insert(0, held_out)
    edges = _RISK_BANDS if memorizes else None
    return tuple(ScoreSummary.of(prediction, positive, weight, edges) for prediction, weight in predictions)
