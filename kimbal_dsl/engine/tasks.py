"""The unit of work, the same in this process, a local worker or a cluster."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kimbal_dsl.engine.final_model import final_pipeline
from kimbal_dsl.engine.fitting import FitState, to_user_error
from kimbal_dsl.engine.graph_outputs import graph_diagnostics, node_labels
from kimbal_dsl.engine.training import can_skip_calibration, predict, train, with_truth
from kimbal_dsl.evaluation.metrics import needs_rule_count
from kimbal_dsl.language.order import TERMINAL_OUTPUTS
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.model import Pipeline
from kimbal_dsl.plan.study import TrainingSetup
from kimbal_dsl.rules.held_out import extract_fold_rules
from kimbal_dsl.store.folds import FoldOutcome
from kimbal_dsl.store.node_labels import NodeLabels
from kimbal_dsl.store.record import Failure, GraphDiagnostics
from kimbal_dsl.table import Table

# The `run` of a task that refits on all rows.
FINAL = -1
# Runs that start past this many folds keep no rules, or memory and disk would grow with every run.
_MAX_FOLDS_WITH_RULES = 50
# What each worker is sent once: every trial's setting and pipeline, by position.
Workload = tuple[tuple[TrainingSetup, Pipeline], ...]


class Task(NamedTuple):
    """One fold of trials that share a setting or, if `run` is FINAL, their fit on all rows."""

    trials: tuple[int, ...]
    run: int
    fold: int


@dataclass(frozen=True, eq=False)
class FinalFit:
    """A refit on all rows. `model` is None if the output is `table`; `resampled` says its rows changed.

    `aggregated` has every node in the columns of `aggregate`, if views of rules or resampling will need them.
    A model that `is_unstorable` is left out.
    """

    model: FittedPipeline | None
    table: Table
    resampled: bool
    notes: tuple[str, ...]
    facts: tuple[dict[str, Any], ...]
    nodes: NodeLabels | None
    diagnostics: GraphDiagnostics | None
    aggregated: Table | None = None
    seconds: float | None = None
    is_unstorable: bool = False


Outcome = FoldOutcome | FinalFit | Failure


class TaskResult(NamedTuple):
    """A finished task: each trial's position with its outcome, and the time taken."""

    task: Task
    outcomes: list[tuple[int, Outcome]]
    seconds: float


def run_tasks(workload: Workload, tasks: list[Task]) -> list[TaskResult]:
    """Run a batch of tasks. This is what every executor calls."""
    registry()
    finished = []
    for task in tasks:
        start = time.perf_counter()
        outcomes = list(_run_task(workload, task))
        finished.append(TaskResult(task, outcomes, time.perf_counter() - start))
    return finished


def _run_task(workload: Workload, task: Task) -> Iterator[tuple[int, Outcome]]:
    """Train the task's pipelines together, and yield each trial's position with its outcome."""
    setting = workload[task.trials[0]][0]
    pipelines = [workload[trial][1] for trial in task.trials]
    is_final = task.run == FINAL
    training, test = (
        (setting.splitter.rows, None) if is_final else setting.splitter.split(task.run, task.fold)
    )
    # With a test file, the first run has the final fit's rows, and so scores that very model.
    stream = task.run + (is_final or setting.splitter.test_rows is None)
    seed = (setting.splitter.evaluation.seed, stream, task.fold)
    for position, fit in train(
        setting, pipelines, training, seed, is_final or needs_rule_count(setting.metrics)
    ):
        outcome: Outcome
        try:
            if fit.error:
                outcome = Failure(fit.error.cause, fit.error.fix, fit.failed_step)
            else:
                outcome = (
                    _final_fit(setting, fit) if test is None else _fold_outcome(setting, task, fit, test)
                )
        except Exception as error:
            explained = to_user_error("predicting", error)
            outcome = Failure(explained.cause, explained.fix)
        yield task.trials[position], outcome


def _final_fit(setting: TrainingSetup, fit: FitState) -> FinalFit:
    fit = fit.as_table()
    resampled = not np.array_equal(fit.input_table.origin, fit.table.origin)
    is_unstorable = fit.kind == "model" and not fit.output.is_storable
    has_model = fit.kind in TERMINAL_OUTPUTS and not is_unstorable
    model = (
        final_pipeline(fit, filtered_by=setting.filtered_by, filters=setting.filters) if has_model else None
    )
    diagnostics = graph_diagnostics(fit, np.arange(0), np.arange(0))
    aggregated = None
    if fit.features is not None and (resampled or (model and model.model.rule_count() is not None)):
        aggregated = fit.features.table(np.arange(len(fit.features.nodes)))
    nodes = node_labels(fit)
    return FinalFit(
        model,
        fit.table,
        resampled,
        fit.notes,
        fit.facts,
        nodes,
        diagnostics,
        aggregated,
        fit.seconds,
        is_unstorable,
    )


def _fold_outcome(setting: TrainingSetup, task: Task, fit: FitState, rows: np.ndarray) -> FoldOutcome:
    """Predict a fold's test rows, and keep what scoring and the rule views need."""
    # Where no score could change, later runs are spared the inner folds.
    is_calibrated = task.run == 0 or not can_skip_calibration(setting, fit)
    prediction = predict(setting, fit, rows, is_calibrated)
    if not is_calibrated and fit.calibrator and (shift := fit.calibrator.prior_shift):
        prediction = replace(prediction, proba=shift.apply(prediction.proba))
    held_out = with_truth(setting, fit, rows, prediction)
    top_rules = None
    keeps_rules = task.run * setting.splitter.n_folds < _MAX_FOLDS_WITH_RULES
    if keeps_rules and prediction.rule is not None and (rules := fit.output.rule_table()) is not None:
        table = setting.table if fit.graph is None else fit.features or fit.graph.as_table()
        top_rules = extract_fold_rules(rules, table.schema)
    return FoldOutcome(
        task.run,
        task.fold,
        rows.astype(np.int32),
        held_out.labels,
        held_out.proba,
        held_out.matched,
        held_out.rules,
        top_rules,
        fit.notes,
        graph_diagnostics(fit, rows, held_out.y),
        is_calibrated,
        fit.seconds,
    )
