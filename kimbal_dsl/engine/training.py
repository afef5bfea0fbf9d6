"""Trains pipelines on some rows of a setting, with nested cross-validation for any tuned values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.engine.fitting import Chain, FitState, fit_chains
from kimbal_dsl.engine.inner_folds import InnerFolds
from kimbal_dsl.engine.timing import fit_clock
from kimbal_dsl.evaluation.accumulator import ScoreAccumulator
from kimbal_dsl.evaluation.metrics import DESCRIPTIVE_METRICS, METRICS, Aggregation, needs_rule_count
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.imputation import with_imputer
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.plan.model import Pipeline
from kimbal_dsl.plan.operating_conditions import shared_operating_condition
from kimbal_dsl.plan.study import TrainingSetup

# Metrics that read only the order of a fold's probabilities.
_RANK_METRICS = ("auc", "prauc")


def train(
    setting: TrainingSetup,
    pipelines: Sequence[Pipeline],
    rows: np.ndarray,
    seed: tuple[int, ...],
    inspected: bool,
) -> Iterator[tuple[int, FitState]]:
    """Fit each pipeline on `rows`, tuning first where it asks; yield its position and its fit.

    `inspected` says that the models will be shown or their rules counted, not only used to predict.
    """
    selections, tuning_seconds = [], []
    for p in pipelines:
        start = fit_clock()
        selections.append(_grid_search(setting, p, rows, seed) if p.tuned else (0,) * len(p.choices))
        tuning_seconds.append(fit_clock() - start)
    chains = [
        _select_chain(pipeline, selected) for pipeline, selected in zip(pipelines, selections, strict=True)
    ]
    for position, fit in fit_chains(_initial_state(setting, rows), chains, seed, inspected):
        tuning_notes = [
            f"`tune` chose `{choice.candidate_texts[selected]}`."
            for choice, selected in zip(pipelines[position].choices, selections[position], strict=True)
            if len(choice.candidates) > 1
        ]
        if tuning_notes:
            seconds = fit.seconds + tuning_seconds[position]
            fit = replace(fit, notes=(*tuning_notes, *fit.notes), seconds=seconds)
        yield position, fit


def _initial_state(setting: TrainingSetup, rows: np.ndarray) -> FitState:
    """The training rows or, for a graph, all nodes with the labels outside `rows` hidden.

    Rows that weigh 0 are left out here, so no method meets one.
    """
    if (weight := setting.table.weight) is not None and not len(rows := rows[weight[rows] > 0]):
        raise KimbalError("a fold's training rows all weigh 0", "leave out the rows of weight 0 with `where`")
    if setting.links is not None:
        start = FitState.from_graph(Graph(setting.table, setting.links).with_known_labels(rows))
    else:
        start = FitState.start(setting.table if len(rows) == len(setting.table) else setting.table.take(rows))
    return replace(start, folds=InnerFolds(setting.splitter, rows))


def scores_need_calibration(setting: TrainingSetup) -> bool:
    """Whether calibrating a fold's probabilities could change any of the setting's metrics."""
    counts = setting.table.class_counts
    # Calibration keeps the order of two classes within a fold, and folds of one class are ranked together.
    keeps_ranks = len(counts) == 2 and counts.min() >= setting.splitter.n_folds
    unchanged = (*DESCRIPTIVE_METRICS, *(_RANK_METRICS if keeps_ranks else ()))
    return any(
        METRICS[name].aggregation is not Aggregation.CONFUSION and name not in unchanged
        for name in setting.metrics
    )


def can_skip_calibration(setting: TrainingSetup, fit: FitState) -> bool:
    """Whether calibrating this fit would take work, and could change none of its scores."""
    takes_work = fit.calibrator is not None and not fit.calibrator.is_free
    return takes_work and fit.decision is None and not scores_need_calibration(setting)


def predict(setting: TrainingSetup, fit: FitState, rows: np.ndarray, calibrated: bool = True) -> Prediction:
    """Predict some rows of the setting's table, or nodes of its graph."""
    if fit.graph is not None:
        return fit.predict_nodes(rows, calibrated)
    pipeline = fit.pipeline() if calibrated else fit.uncalibrated_pipeline()
    X = setting.table.X.take(rows, 0)
    return with_imputer(pipeline, fit.input_table, X).predict(X)


def with_truth(
    setting: TrainingSetup, fit: FitState, rows: np.ndarray, prediction: Prediction
) -> HeldOutPredictions:
    """A prediction for `rows` joined with their true labels: the input of every metric."""
    return HeldOutPredictions.of(
        setting.table,
        rows,
        prediction.labels,
        prediction.proba,
        None if prediction.rule is None else prediction.rule >= 0,
        fit.output.rule_count() if needs_rule_count(setting.metrics) and fit.kind == "model" else None,
    )


def _select_chain(pipeline: Pipeline, selections: tuple[int, ...]) -> Chain:
    """The pipeline's steps, with the selected candidate of each stage."""
    return tuple(
        choice.candidates[selected] for choice, selected in zip(pipeline.choices, selections, strict=True)
    )


def _grid_search(
    setting: TrainingSetup, pipeline: Pipeline, rows: np.ndarray, seed: tuple[int, ...]
) -> tuple[int, ...]:
    """Grid search by inner cross-validation on the first metric; the first written wins a tie.

    Returns the position of the best candidate of each stage.
    """
    combinations = list(product(*(range(len(choice.candidates)) for choice in pipeline.choices)))
    splitter, metric = setting.splitter.inner_splitter(rows), METRICS[setting.metrics[0]]
    if not splitter.n_folds:
        return combinations[0]
    setting = replace(setting, metrics=(metric.name,))
    chains = [_select_chain(pipeline, combination) for combination in combinations]
    classes = len(setting.table.schema.classes)
    condition = shared_operating_condition([pipeline], setting.table, rows)
    tallies = {
        index: ScoreAccumulator(setting.metrics, setting.table.y, classes, splitter.n_folds)
        for index in range(len(chains))
    }
    for fold in range(splitter.n_folds):
        training, test = splitter.split(0, fold)
        for index, fit in fit_chains(
            _initial_state(setting, training), chains, (*seed, fold), metric.counts_rules
        ):
            try:
                if fit.error:
                    raise fit.error
                if index in tallies:
                    prediction = predict(setting, fit, test, not can_skip_calibration(setting, fit))
                    held_out = with_truth(setting, fit, test, prediction)
                    tallies[index].add(0, fold, test, replace(held_out, operating_condition=condition))
            except Exception:  # If no candidate works, the first is chosen, and its fit names the fault.
                tallies.pop(index, None)
    means = {
        index: tally.estimates(with_intervals=False)[metric.name].mean for index, tally in tallies.items()
    }
    utilities = {index: metric.utility(mean) for index, mean in means.items() if mean is not None}
    return combinations[max(utilities, key=utilities.__getitem__, default=0)]
