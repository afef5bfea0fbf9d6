"""A run as the dashboard sees it: a folder, and a state that is replaced whole as work goes on."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kimbal_dsl.core.errors import KimbalError, RunFailure
from kimbal_dsl.engine.events import Compiling, Event, Finished, Progressed, Started, Waiting
from kimbal_dsl.engine.executors.scheduler import Workers
from kimbal_dsl.engine.fitting import named_failure
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.plan.study import Study
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import RunRecord


def explained(error: Exception, doing: str) -> KimbalError:
    """The error as users see it. Under KIMBAL_DEBUG, an unexpected one is raised."""
    if isinstance(error, KimbalError):
        return error
    failure = named_failure(doing, error)
    return RunFailure(failure.cause, failure.fix)


@dataclass(frozen=True)
class State:
    """`record` is None until the folder is claimed. `error` is what stopped the run as a whole.

    `waiting` says that a cluster has no worker.
    """

    record: RunRecord | None = None
    done: int = 0
    total: int = 0
    reused: int = 0
    seconds_left: float | None = None
    compiling: bool = False
    waiting: bool = False
    ended: bool = False
    error: Exception | None = None

    @classmethod
    def at_end(cls, record: RunRecord) -> Self:
        fits = [result.folds + 1 for result in record.results]
        done = sum(
            total if result.status == "failed" else result.folds_done + (result.final is not None)
            for result, total in zip(record.results, fits, strict=True)
        )
        return cls(record, done, sum(fits), ended=True)


class Job:
    """Screens poll `state`, so the run never waits for drawing and outlives any one screen."""

    def __init__(self, folder: RunFolder, spec: str, state: State, study: Study | None = None) -> None:
        self.folder, self.spec, self.state, self.study = folder, spec, state, study
        self._cancel = threading.Event()
        self._thread: threading.Thread | None = None
        self._compiling = False  # Set from the lane's thread, which must not write `state`.

    @classmethod
    def opened(cls, path: Path) -> Self:
        folder = RunFolder(path)
        state = State.at_end(folder.record)
        return cls(folder, folder.spec, state)

    @classmethod
    def started(cls, study: Study, path: Path, workers: Workers, after: "Job | None" = None) -> Self:
        """`after` is cancelled, and has ended before this one begins."""
        job = cls(RunFolder(path), study.plan.source.text, State(total=study.fits), study)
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

    def _run(self, study: Study, workers: Workers, after: "Job | None") -> None:
        if after:
            after.cancel()
            after.wait()
        try:
            run_study(study, self.folder.path, self._hear, workers, self._cancel)
        except Exception as error:
            record = self.state.record
            if record:
                results = (
                    replace(r, status="cancelled") if r.status in ("waiting", "running") else r
                    for r in record.results
                )
                record = replace(record, results=tuple(results))
            self.state = replace(self.state, record=record, ended=True, error=error)

    def _hear(self, event: Event) -> None:
        state = self.state
        match event:
            case Started(record=record, reused=reused):
                self.state = replace(state, record=record, done=reused, reused=reused)
            case Compiling():
                self._compiling = True
            case Waiting():
                self.state = replace(state, waiting=True)
            case Progressed(done=done, seconds_left=seconds, changed=changed) if state.record:
                record = state.record
                if changed:
                    results = tuple(changed.get(at, result) for at, result in enumerate(record.results))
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
                self.state = replace(State.at_end(record), reused=state.reused)
