"""A run on a background thread, and the snapshot of its progress that screens poll."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kimbal_dsl.core.errors import KimbalError, RunFailure
from kimbal_dsl.engine.events import Compiling, Event, Finished, LongRun, Progressed, Started, Waiting
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.engine.fitting import to_user_error
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.plan.study import Study
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import RunRecord


def as_user_error(error: Exception, activity: str) -> KimbalError:
    """Convert any exception to a `KimbalError` that names the activity. KIMBAL_DEBUG raises it instead."""
    if isinstance(error, KimbalError):
        return error
    failure = to_user_error(activity, error)
    return RunFailure(failure.cause, failure.fix)


@dataclass(frozen=True)
class JobState:
    """An immutable snapshot of a run's progress. `done`, `total` and `reused` count fits.

    `record` is None until the folder is claimed. `error` is what stopped the run as a whole. `waiting` says
    that a cluster has no worker.
    """

    record: RunRecord | None = None
    done: int = 0
    total: int = 0
    reused: int = 0
    seconds_left: float | None = None
    compiling: bool = False
    waiting: bool = False
    long_run_note: str = ""
    ended: bool = False
    error: Exception | None = None

    @classmethod
    def from_final_record(cls, record: RunRecord) -> Self:
        """The state of a run that has ended. Every fit of a failed result counts as done."""
        fits = [result.folds + 1 for result in record.results]
        done = sum(
            total if result.status == "failed" else result.folds_done + (result.final is not None)
            for result, total in zip(record.results, fits, strict=True)
        )
        return cls(record, done, sum(fits), ended=True)


class Job:
    """A live or finished run. Screens poll `state`, so it never waits for drawing and outlives any screen."""

    def __init__(self, folder: RunFolder, spec: str, state: JobState, study: Study | None = None) -> None:
        self.folder = folder
        self.spec = spec
        self.state = state
        self.study = study
        self._cancel = threading.Event()
        self._thread: threading.Thread | None = None
        self._compiling = False  # Set from an executor's thread, which must not write `state`.

    @classmethod
    def from_folder(cls, path: Path) -> Self:
        """Load a past run from its folder."""
        folder = RunFolder(path)
        state = JobState.from_final_record(folder.record)
        return cls(folder, folder.spec, state)

    @classmethod
    def start(cls, study: Study, path: Path, workers: ExecutorOptions, after: "Job | None" = None) -> Self:
        """Start a study on a new thread, which first cancels the job `after` and waits for it."""
        job = cls(RunFolder(path), study.plan.source.text, JobState(total=study.fits), study)
        job._thread = threading.Thread(target=job._run, args=(study, workers, after), name="kimbal run")
        job._thread.start()
        return job

    @property
    def stopping(self) -> bool:
        return self._cancel.is_set() and not self.state.ended

    def cancel(self) -> None:
        self._cancel.set()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, study: Study, workers: ExecutorOptions, after: "Job | None") -> None:
        if after:
            after.cancel()
            after.wait()
        try:
            run_study(study, self.folder.path, self._on_event, workers, self._cancel)
        except Exception as error:
            record = self.state.record
            if record:
                results = (
                    replace(result, status="cancelled") if result.is_open else result
                    for result in record.results
                )
                record = replace(record, results=tuple(results))
            self.state = replace(self.state, record=record, ended=True, error=error)

    def _on_event(self, event: Event) -> None:
        """Fold an engine event into `state`."""
        state = self.state
        match event:
            case Started(record=record, reused=reused):
                self.state = replace(state, record=record, done=reused, reused=reused)
            case Compiling():
                self._compiling = True
            case Waiting():
                self.state = replace(state, waiting=True)
            case LongRun(note=note) if state.record:
                # Panes are drawn again only for a new record.
                self.state = replace(state, record=replace(state.record), long_run_note=note)
            case Progressed(done=done, seconds_left=seconds, changed=changed) if state.record:
                record = state.record
                if changed:
                    results = tuple(changed.get(index, result) for index, result in enumerate(record.results))
                    record = replace(record, results=results)
                compiling = self._compiling = self._compiling and seconds is None
                waiting = state.waiting and done == state.done
                self.state = replace(
                    state,
                    record=record,
                    done=done,
                    seconds_left=seconds,
                    compiling=compiling,
                    waiting=waiting,
                )
            case Finished(record=record):
                self.state = replace(JobState.from_final_record(record), reused=state.reused)
