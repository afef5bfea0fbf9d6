"""Runs a study into its folder, doing only what the folder lacks."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.engine import verdicts
from kimbal_dsl.engine.assessment import assess
from kimbal_dsl.engine.cache_keys import CacheKeys, data_key, split_key
from kimbal_dsl.engine.eta import EtaEstimator
from kimbal_dsl.engine.events import Finished, Listener, Progressed, Started, Waiting
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions, Scheduler
from kimbal_dsl.engine.forecast import Forecast
from kimbal_dsl.engine.progress import TrialProgress
from kimbal_dsl.engine.software import external_methods, software_versions
from kimbal_dsl.engine.tasks import FINAL, FinalFit, Task, TaskResult
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.plan.saved import saved_file
from kimbal_dsl.plan.study import Study
from kimbal_dsl.reproduce.pinning import PinnedSpec
from kimbal_dsl.store.class_summaries import write_class_summary
from kimbal_dsl.store.folds import FoldOutcome
from kimbal_dsl.store.record import FORMAT, DataRecord, Failure, RunRecord, Status
from kimbal_dsl.store.stored_data import StoredData
from kimbal_dsl.store.writer import RunWriter, claim

_PROGRESS_INTERVAL_SECONDS = 0.25
# A task returns its models all at once, so this bounds how many are in memory together.
_MAX_FINAL_FITS_PER_TASK = 8


def run_study(
    study: Study,
    folder: Path,
    listener: Listener = lambda event: None,
    workers: ExecutorOptions | None = None,
    cancel: threading.Event | None = None,
    frame: RawTable | None = None,
) -> RunRecord:
    """Run every fit that the folder lacks, and return the record.

    Setting `cancel`, or Ctrl-C, stops promptly; the `cancelled` record keeps the finished folds.

    `frame` is the study's data where that came from memory, to be saved beside the pinned spec.
    """
    with claim(folder) as writer:
        run = _StudyRunner(study, writer, listener, frame)
        with _cancel_on_interrupt(cancel := cancel or threading.Event()):
            run.execute(workers or ExecutorOptions(), cancel)
        record = run.finish()
    listener(Finished(record))
    return record


@contextmanager
def _cancel_on_interrupt(cancel: threading.Event) -> Iterator[None]:
    """Make Ctrl-C set `cancel`, so that it never lands between storing a fold and counting it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, lambda *_: cancel.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


class _StudyRunner:
    """One run of a study: it hands out tasks, stores their outcomes and tells the listener."""

    def __init__(self, study: Study, writer: RunWriter, listener: Listener, frame: RawTable | None) -> None:
        self._study, self._writer, self._listener = study, writer, listener
        self._start_time = time.monotonic()
        sources = dict.fromkeys((trial.source.label, trial.dataset) for trial in study.trials)
        position = {source: index for index, source in enumerate(sources)}
        data = [StoredData.of(dataset) for _, dataset in sources]
        datasets = tuple(
            DataRecord(name, data_key(stored), dataset.report)
            for (name, dataset), stored in zip(sources, data, strict=True)
        )
        splits = {setting: split_key(setting) for setting in {trial.setting for trial in study.trials}}
        self._trials: list[TrialProgress] = []
        by_key = {dataset.key: stored for dataset, stored in zip(datasets, data, strict=True)}
        for trial in study.trials:
            index = position[trial.source.label, trial.dataset]
            key, stored = datasets[index].key, data[index]
            if saved_file(trial.pipeline):
                stored = replace(stored, table=trial.setting.table.take(np.arange(len(stored.table))))
                by_key[key := data_key(stored)] = stored
            progress = TrialProgress(
                trial, CacheKeys.of(trial, key, splits[trial.setting]), index, stored, writer
            )
            if key != datasets[index].key:
                progress.result = replace(progress.result, own_data_key=key)
            self._trials.append(progress)
        started = datetime.now(UTC).isoformat(timespec="seconds")
        name = Path(study.plan.source.name).name
        software = software_versions(external_methods(trial.pipeline for trial in study.trials))
        self._record = RunRecord(FORMAT, name, started, software, datasets, (), study.notes)
        writer.begin(study.plan.source.text, self._snapshot(), by_key)
        for key in dict.fromkeys(dataset.key for dataset in datasets):
            write_class_summary(writer.layout, key, by_key[key].table)
        self._pin = PinnedSpec(study, self._record, writer.layout, frame)
        self._pin.write(self._snapshot())
        self._changed = set(range(len(self._trials)))

    def _snapshot(self) -> RunRecord:
        """The record with each trial's latest result."""
        return replace(self._record, results=tuple(progress.result for progress in self._trials))

    def execute(self, workers: ExecutorOptions, cancel: threading.Event) -> None:
        """Resume from the folder, then run tasks until none is left or `cancel` is set."""
        for progress in self._trials:
            progress.resume()
        fits_left = sum(progress.fits_left for progress in self._trials)
        self._listener(Started(self._writer.layout.path, self._snapshot(), self._study.fits - fits_left))
        workload = tuple((trial.setting, trial.pipeline) for trial in self._study.trials)
        pace = EtaEstimator(self._listener)
        forecast = Forecast(self._study.trials, list(self._task_groups().values()))
        last_sent, had_workers, is_warned = 0.0, True, False
        with Scheduler(workload, workers) as scheduler, pace.listen_to_numba():
            for finished in scheduler.run(self._pending_tasks()):
                self._collect(finished)
                for done in finished:
                    forecast.add(done)
                if cancel.is_set():
                    return
                if (now := time.monotonic()) - last_sent >= _PROGRESS_INTERVAL_SECONDS:
                    last_sent = now
                    fits_left = sum(progress.fits_left for progress in self._trials)
                    seconds_left = pace.seconds_left(fits_left)
                    self._send_progress(fits_left, seconds_left)
                    has_workers = scheduler.n_workers > 0
                    if had_workers and not has_workers:
                        self._listener(Waiting())
                    had_workers = has_workers
                    if pace.compiling:  # Workers would only compile the same kernels again.
                        scheduler.compile_ahead()
                    else:
                        scheduler.scale_up(fits_left, seconds_left)
                    if pace.compiling or not has_workers:
                        forecast.restart()
                    elif not is_warned:
                        is_warned = self._warn_if_long(forecast, scheduler, fits_left)

    def _warn_if_long(self, forecast: Forecast, scheduler: Scheduler, fits_left: int) -> bool:
        share_left = fits_left / self._study.fits
        if warning := forecast.long_run(scheduler.running_seconds(), share_left, scheduler.n_workers):
            self._listener(warning)
        return warning is not None

    def _task_groups(self) -> dict[Any, list[int]]:
        """The positions of the trials that share a task, by their setting and first stage."""
        groups: dict[Any, list[int]] = {}
        for index, trial in enumerate(self._study.trials):
            groups.setdefault((trial.setting, trial.pipeline.choices[0].candidates), []).append(index)
        return groups

    def _pending_tasks(self) -> Iterator[Task]:
        """The tasks still to do.

        Final fits first, so that rules show early; then run by run, so that scores fill in together.
        """
        by_first_stage, trials = self._task_groups(), self._trials
        for setting, keys in groupby(by_first_stage, key=lambda key: key[0]):
            batches = [by_first_stage[key] for key in keys]
            for indices in batches:
                unfitted = [index for index in indices if trials[index].result.final is None]
                for start in range(0, len(unfitted), _MAX_FINAL_FITS_PER_TASK):
                    yield Task(tuple(unfitted[start : start + _MAX_FINAL_FITS_PER_TASK]), FINAL, 0)
            for run in range(setting.runs):
                for fold in range(setting.splitter.n_folds):
                    for indices in batches:
                        if pending := tuple(
                            index
                            for index in indices
                            if trials[index].is_open and not trials[index].finished_folds[run, fold]
                        ):
                            yield Task(pending, run, fold)

    def _collect(self, finished: list[TaskResult]) -> None:
        """Store the folds of finished tasks, and pass each outcome to its trial."""
        arrivals = [(self._trials[index], outcome) for done in finished for index, outcome in done.outcomes]
        self._writer.folds.add(
            (progress.keys.folds, outcome)
            for progress, outcome in arrivals
            if isinstance(outcome, FoldOutcome)
        )
        for progress, outcome in arrivals:
            if not progress.is_open:
                continue
            if isinstance(outcome, Failure):
                progress.fail(outcome)
            elif isinstance(outcome, FinalFit):
                try:
                    progress.add_final(outcome)
                except KimbalError as error:  # A plugin's model that cannot be saved.
                    progress.fail(Failure(error.cause, error.fix))
            else:
                progress.add_fold(outcome)
        self._changed.update(index for done in finished for index, _ in done.outcomes)

    def _send_progress(self, fits_left: int, seconds_left: float | None) -> None:
        for index in self._changed:
            self._trials[index].refresh()
        changed = {index: self._trials[index].result for index in sorted(self._changed)}
        self._changed.clear()
        self._listener(Progressed(self._study.fits - fits_left, self._study.fits, seconds_left, changed))

    def finish(self) -> RunRecord:
        """Close every result, run `compare` and `expect`, and write the record and the pinned spec."""
        fits_left = sum(progress.fits_left for progress in self._trials)
        for progress in self._trials:
            progress.refresh(stopping=True)
        if not fits_left:
            assess(self._trials)
        self._changed = set(range(len(self._trials)))
        self._send_progress(fits_left, 0.0)
        record = self._snapshot() if fits_left else self._with_verdicts(self._snapshot())
        failed = any(r.status == "failed" for r in record.results) or not all(
            e.holds for e in record.expectations
        )
        status: Status = "cancelled" if fits_left else "failed" if failed else "done"
        record = replace(record, status=status, seconds=round(time.monotonic() - self._start_time, 3))
        self._pin.write(record)
        return self._writer.write_record(record)

    def _with_verdicts(self, record: RunRecord) -> RunRecord:
        """The record with the outcomes of `compare` and `expect`."""
        notes, first = list(record.notes), 0
        for number, experiment in enumerate(self._study.plan.experiments):
            trials = self._trials[first : first + experiment.size]
            record = replace(
                record,
                comparisons=(*record.comparisons, *verdicts.comparisons(number, experiment, trials, notes)),
                expectations=(*record.expectations, *verdicts.expectations(experiment, trials, first)),
            )
            first += experiment.size
        return replace(record, notes=tuple(dict.fromkeys(notes)))
