"""Accumulates one trial's folds and final fit into its result."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from kimbal_dsl.engine.cache_keys import CacheKeys
from kimbal_dsl.engine.graph_outputs import mean_diagnostics
from kimbal_dsl.engine.tasks import FinalFit
from kimbal_dsl.evaluation.accumulator import ScoreAccumulator
from kimbal_dsl.evaluation.fit_variance import FitVariance
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.evaluation.subgroups import SubgroupScores, score_subgroups
from kimbal_dsl.plan.model import StageChoice
from kimbal_dsl.plan.saved import saved_choice
from kimbal_dsl.plan.study import Trial
from kimbal_dsl.store.folds import FoldOutcome
from kimbal_dsl.store.record import (
    ArgumentRecord,
    Failure,
    FinalRecord,
    GraphDiagnostics,
    Note,
    Result,
    StageRecord,
    Status,
)
from kimbal_dsl.store.stored_data import StoredData
from kimbal_dsl.store.writer import RunWriter

# A result keeps this many notes from its fits.
_MAX_NOTES = 12


class TrialProgress:
    """A trial's state in a run. `finished_folds` is a (runs, folds) mask, and `result` the latest record."""

    def __init__(
        self, trial: Trial, keys: CacheKeys, dataset: int, data: StoredData, writer: RunWriter
    ) -> None:
        self.trial, self.keys, self._data, self._writer = trial, keys, data, writer
        setting, splitter = trial.setting, trial.setting.splitter
        classes = len(setting.table.schema.classes)
        # A saved model is the same in every fold, unless `decide` sets it a new cut-off in each.
        is_fixed = saved_choice(trial.pipeline) and not any(
            choice.step.verb == "decide" and choice.step.name != "cost" for choice in trial.pipeline.choices
        )
        fit_variance = FitVariance() if is_fixed else None
        self.tally = ScoreAccumulator(
            setting.metrics,
            setting.table.y,
            classes,
            splitter.n_folds,
            splitter.test_groups,
            fit_variance,
            splitter.periods(),
        )
        self.finished_folds = np.zeros((setting.runs, splitter.n_folds), np.bool_)
        self.result = _initial_result(trial, keys, dataset)
        self.guessing_p_values = (1.0, 1.0)  # Of its ranking and its classes, before any correction.
        self._note_counts: Counter[str] = Counter()
        self._fold_seconds: list[float] = []
        self._all_calibrated = True
        self._diagnostics: dict[tuple[int, int], GraphDiagnostics] = {}

    @property
    def is_open(self) -> bool:
        """Whether more outcomes are wanted."""
        return self.result.is_open

    @property
    def fits_left(self) -> int:
        return self.result.folds - self.tally.folds + (self.result.final is None) if self.is_open else 0

    def resume(self) -> None:
        """Load the final fit and the folds that an earlier run left in the folder."""
        self.result = replace(self.result, final=self._writer.cached_final(self.result))
        for outcome in self._writer.folds.outcomes(self.keys.folds, self.trial.setting.runs):
            self.add_fold(outcome)

    def add_fold(self, outcome: FoldOutcome) -> None:
        """Count a fold's predictions, notes and diagnostics. The caller stores the fold."""
        self.finished_folds[outcome.run, outcome.fold] = True
        self._note_counts.update(set(outcome.notes))
        self._all_calibrated &= outcome.is_calibrated
        if outcome.seconds is not None:
            self._fold_seconds.append(outcome.seconds)
        if outcome.diagnostics:
            self._diagnostics[outcome.run, outcome.fold] = outcome.diagnostics
        self.tally.add(outcome.run, outcome.fold, outcome.rows, self._with_truth(outcome))

    def _with_truth(self, outcome: FoldOutcome) -> HeldOutPredictions:
        table = self.trial.setting.table
        return HeldOutPredictions.of(
            table,
            outcome.rows,
            outcome.labels,
            outcome.proba,
            outcome.matched,
            outcome.rules,
            self.trial.operating_condition,
        )

    def predictions(self) -> Iterator[tuple[np.ndarray, HeldOutPredictions]]:
        """Each stored fold's test rows, and what was predicted for them."""
        for outcome in self._writer.folds.outcomes(self.keys.folds, self.trial.setting.runs):
            yield outcome.rows, self._with_truth(outcome)

    def add_final(self, fit: FinalFit) -> None:
        """Summarize the final fit, and write its files."""
        final = FinalRecord(
            has_model=fit.model is not None or fit.is_unstorable,
            resampled=fit.resampled,
            before=self._data.table.rows_by_class_name,
            after=fit.table.rows_by_class_name,
            removed=len(self._data.removed_rows(fit.table)),
            rules=fit.model.model.rule_count() if fit.model else None,
            notes=fit.notes,
            facts=fit.facts,
            labelled=len(fit.nodes.labels) if fit.nodes else 0,
            diagnostics=fit.diagnostics or GraphDiagnostics(),
            is_unstorable=fit.is_unstorable,
            is_readable=_is_readable(fit),
            seconds=fit.seconds,
            has_aggregated=fit.aggregated is not None,
        )
        self._writer.write_final(
            self.result, final, fit.model, fit.table, fit.nodes, self._data, fit.aggregated
        )
        self.result = replace(self.result, final=final)

    def fail(self, failure: Failure) -> None:
        """Mark the result as failed and drop its scores: the folds that worked would flatter it."""
        self.result = replace(
            self.result,
            status="failed",
            failure=failure,
            metrics={},
            confusion=(),
            fit_seconds=None,
            scoped_notes=(),
            diagnostics=GraphDiagnostics(),
        )

    def refresh(self, *, stopping: bool = False) -> None:
        """Bring `result` up to date, and write its files once nothing more will come."""
        if not self.is_open:
            return
        status: Status = "done" if not self.fits_left else "cancelled" if stopping else "running"
        if status == "running" and not self.tally.folds and self.result.final is None:
            return
        ended = status != "running"
        subgroups, score_notes = self._score_subgroups() if ended else ((), [])
        if ended and self.tally.folds:
            condition_notes = self.trial.operating_condition.notes(self.trial.setting.metrics)
            score_notes = [*condition_notes, *self.tally.notes(), *score_notes]
        self.result = replace(
            self.result,
            status=status,
            folds_done=self.tally.folds,
            metrics=self.tally.estimates(with_intervals=ended) if self.result.folds else {},
            confusion=tuple(map(tuple, self.tally.confusion.tolist())) if self.tally.folds else (),
            scoped_notes=(*self._fit_notes(), *map(Note, score_notes)),
            subgroups=subgroups,
            fit_seconds=self._fit_seconds(),
            diagnostics=mean_diagnostics([self._diagnostics[fold] for fold in sorted(self._diagnostics)]),
        )
        if ended and self.tally.folds:
            setting = self.trial.setting
            self._writer.write_scores(
                self.result,
                self.keys.folds,
                setting.runs,
                self.tally.scores_by_fold(),
                setting.table,
                self._data,
                self._all_calibrated,
            )

    def _fit_seconds(self) -> float | None:
        """The median, since a process's first fit also imports libraries."""
        if self._fold_seconds:
            return float(np.median(self._fold_seconds))
        return self.result.final.seconds if self.result.final else None

    def _score_subgroups(self) -> tuple[tuple[SubgroupScores, ...], list[str]]:
        """The scores of the subgroups, from the stored folds, and notes on those that they lack."""
        if not (self.trial.partitions and self.tally.folds):
            return (), []
        setting = self.trial.setting
        return score_subgroups(
            self.trial.partitions,
            self._runs(),
            setting.metrics,
            setting.table,
            setting.splitter.test_groups,
            self.tally.fit_variance,
            setting.splitter.periods(),
        )

    def _runs(self) -> Iterator[tuple[np.ndarray, HeldOutPredictions]]:
        """As `predictions`, with each run's folds together."""
        outcomes = self._writer.folds.outcomes(self.keys.folds, self.trial.setting.runs)
        for _, run in groupby(outcomes, key=lambda outcome: outcome.run):
            rows, parts = zip(*((outcome.rows, self._with_truth(outcome)) for outcome in run), strict=True)
            yield np.concatenate(rows), HeldOutPredictions.concatenate(parts)

    def _fit_notes(self) -> list[Note]:
        """Each note of the fits once: the final fit's first, then from the most folds to the fewest."""
        final_notes = self.result.final.notes if self.result.final else ()
        notes = [
            Note(sentence, sentence in final_notes, self._note_counts[sentence], self.tally.folds)
            for sentence in {*final_notes, *self._note_counts}
        ]
        notes.sort(key=lambda note: (not note.in_final_fit, -note.folds, note.sentence))
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [Note(f"{len(notes) - _MAX_NOTES} rarer notes are left out.")]
        return notes


def _is_readable(fit: FinalFit) -> bool | None:
    """Whether a person can follow the whole model; None without a model of rows."""
    if fit.is_unstorable:
        return False
    if fit.model is None or (model := fit.model.model).is_transductive:
        return None
    return model.is_readable


def _stage_record(choice: StageChoice) -> StageRecord:
    step, arguments = choice.step, tuple(map(ArgumentRecord.from_argument, choice.call.arguments))
    return StageRecord(step.verb, step.name, arguments, step.method.takes, choice.implied)


def _initial_result(trial: Trial, keys: CacheKeys, dataset: int) -> Result:
    """The trial's record before any fit."""
    pipeline, protocol, splitter = trial.pipeline, trial.protocol, trial.setting.splitter
    setting = protocol.label if protocol else ""
    swept = (*pipeline.swept, *(protocol.swept if protocol else ()))
    return Result(
        data=trial.source.label,
        pipeline=f"{pipeline.text} | eval {setting}" if setting else pipeline.text,
        label=f"{pipeline.label} | {setting}" if setting else pipeline.label,
        names=pipeline.names,
        steps=tuple(map(_stage_record, pipeline.choices)),
        sweep=tuple(map(ArgumentRecord.from_argument, swept)),
        experiment=trial.experiment,
        dataset=dataset,
        classes=trial.setting.table.schema.classes,
        eval_options=replace(splitter.evaluation, cv=splitter.n_folds) if protocol else None,
        model_key=keys.model,
        scores_key=keys.scores,
        folds=trial.setting.folds,
        is_held_out=trial.is_held_out,
    )
