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

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.engine import verdicts
from kimbal_dsl.engine.cache_keys import Keys, data_key, split_key
from kimbal_dsl.engine.eta import Pace
from kimbal_dsl.engine.events import Finished, Listener, Progressed, Started, Waiting
from kimbal_dsl.engine.executors.scheduler import Scheduler, Workers
from kimbal_dsl.engine.progress import Progress
from kimbal_dsl.engine.software import foreign_methods, versions
from kimbal_dsl.engine.tasks import FINAL, Done, FinalFit, Task
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.plan.study import Study
from kimbal_dsl.reproduce.pinning import Pin
from kimbal_dsl.store.folds import FoldOutcome
from kimbal_dsl.store.record import FORMAT, DataRecord, Failure, RunRecord, Status
from kimbal_dsl.store.stored_data import StoredData
from kimbal_dsl.store.writer import RunWriter, claim

_REPORT_SECONDS = 0.25
_FINAL_FITS_AT_ONCE = 8


def run_study(
    study: Study,
    folder: Path,
    listener: Listener = lambda event: None,
    workers: Workers | None = None,
    cancel: threading.Event | None = None,
    frame: RawTable | None = None,
) -> RunRecord:
    """Setting `cancel`, or Ctrl-C, stops promptly; the `cancelled` record keeps the finished folds.

    `frame` is the study's data where that came from memory, to be saved beside the pinned spec.
    """
    with claim(folder) as writer:
        run = _Run(study, writer, listener, frame)
        with _interrupt_sets(cancel := cancel or threading.Event()):
            run.work(workers or Workers(), cancel)
        record = run.finish()
    listener(Finished(record))
    return record


@contextmanager
def _interrupt_sets(cancel: threading.Event) -> Iterator[None]:
    """Ctrl-C becomes a request, so that it never lands between storing a fold and counting it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, lambda *_: cancel.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


class _Run:
    def __init__(self, study: Study, writer: RunWriter, listener: Listener, frame: RawTable | None) -> None:
        self._study, self._writer, self._listener = study, writer, listener
        self._began = time.monotonic()
        sources = dict.fromkeys((trial.source.label, trial.dataset) for trial in study.trials)
        position = {source: at for at, source in enumerate(sources)}
        data = [StoredData.of(dataset) for _, dataset in sources]
        datasets = tuple(
            DataRecord(name, data_key(kept), d.report) for (name, d), kept in zip(sources, data, strict=True)
        )
        splits = {setting: split_key(setting) for setting in {trial.setting for trial in study.trials}}
        self._members: list[Progress] = []
        for trial in study.trials:
            at = position[trial.source.label, trial.dataset]
            self._members.append(
                Progress(trial, Keys.of(trial, datasets[at].key, splits[trial.setting]), at, data[at], writer)
            )
        started = datetime.now(UTC).isoformat(timespec="seconds")
        name = Path(study.plan.source.name).name
        software = versions(foreign_methods(trial.pipeline for trial in study.trials))
        self._record = RunRecord(FORMAT, name, started, software, datasets, (), study.notes)
        writer.begin(
            study.plan.source.text,
            self._snapshot(),
            {d.key: kept for d, kept in zip(datasets, data, strict=True)},
        )
        self._pin = Pin(study, self._record, writer.layout, frame)
        self._pin.write(self._snapshot())
        self._changed = set(range(len(self._members)))

    def _snapshot(self) -> RunRecord:
        return replace(self._record, results=tuple(member.result for member in self._members))

    def work(self, workers: Workers, cancel: threading.Event) -> None:
        for member in self._members:
            member.resume()
        left = sum(member.fits_left for member in self._members)
        self._listener(Started(self._writer.layout.path, self._snapshot(), self._study.fits - left))
        workload = tuple((trial.setting, trial.pipeline) for trial in self._study.trials)
        pace = Pace(self._listener)
        reported, had_workers = 0.0, True
        with Scheduler(workload, workers) as scheduler, pace.watching():
            for finished in scheduler.run(self._tasks()):
                self._take(finished)
                if cancel.is_set():
                    return
                if (now := time.monotonic()) - reported >= _REPORT_SECONDS:
                    reported = now
                    left = sum(member.fits_left for member in self._members)
                    seconds_left = pace.seconds_left(left)
                    self._report(left, seconds_left)
                    has_workers = scheduler.has_workers
                    if had_workers and not has_workers:
                        self._listener(Waiting())
                    had_workers = has_workers
                    if pace.compiling:  # Workers would only compile the same kernels again.
                        scheduler.compile_ahead()
                    else:
                        scheduler.widen(left, seconds_left)

    def _tasks(self) -> Iterator[Task]:
        """Final fits first, so that rules show early; then run by run, so that scores fill in together."""
        families: dict[Any, list[int]] = {}
        for at, trial in enumerate(self._study.trials):
            families.setdefault((trial.setting, trial.pipeline.choices[0].candidates), []).append(at)
        members = self._members
        for setting, group in groupby(families, key=lambda family: family[0]):
            together = [families[family] for family in group]
            for family in together:
                unfitted = [at for at in family if members[at].result.final is None]
                for start in range(0, len(unfitted), _FINAL_FITS_AT_ONCE):
                    yield Task(tuple(unfitted[start : start + _FINAL_FITS_AT_ONCE]), FINAL, 0)
            for run in range(setting.runs):
                for fold in range(setting.splitter.folds):
                    for family in together:
                        if due := tuple(
                            at for at in family if members[at].is_open and not members[at].arrived[run, fold]
                        ):
                            yield Task(due, run, fold)

    def _take(self, finished: list[Done]) -> None:
        arrivals = [(self._members[at], outcome) for done in finished for at, outcome in done.outcomes]
        self._writer.folds.add(
            (m.keys.folds, outcome) for m, outcome in arrivals if isinstance(outcome, FoldOutcome)
        )
        for member, outcome in arrivals:
            if not member.is_open:
                continue
            if isinstance(outcome, Failure):
                member.fail(outcome)
            elif isinstance(outcome, FinalFit):
                try:
                    member.add_final(outcome)
                except KimbalError as error:  # A plugin's model that cannot be saved.
                    member.fail(Failure(error.cause, error.fix))
            else:
                member.add_fold(outcome)
        self._changed.update(at for done in finished for at, _ in done.outcomes)

    def _report(self, left: int, seconds_left: float | None) -> None:
        for at in self._changed:
            self._members[at].refresh()
        changed = {at: self._members[at].result for at in sorted(self._changed)}
        self._changed.clear()
        self._listener(Progressed(self._study.fits - left, self._study.fits, seconds_left, changed))

    def finish(self) -> RunRecord:
        left = sum(member.fits_left for member in self._members)
        for member in self._members:
            member.refresh(stopping=True)
        self._changed = set(range(len(self._members)))
        self._report(left, 0.0)
        record = self._snapshot() if left else self._judged(self._snapshot())
        failed = any(r.status == "failed" for r in record.results) or not all(
            e.holds for e in record.expectations
        )
        status: Status = "cancelled" if left else "failed" if failed else "done"
        record = replace(record, status=status, seconds=round(time.monotonic() - self._began, 3))
        self._pin.write(record)
        return self._writer.write_record(record)

    def _judged(self, record: RunRecord) -> RunRecord:
        notes, first = list(record.notes), 0
        for number, experiment in enumerate(self._study.plan.experiments):
            members = self._members[first : first + experiment.size]
            record = replace(
                record,
                comparisons=(*record.comparisons, *verdicts.comparisons(number, experiment, members, notes)),
                expectations=(*record.expectations, *verdicts.expectations(experiment, members, first)),
            )
            first += experiment.size
        return replace(record, notes=tuple(dict.fromkeys(notes)))
