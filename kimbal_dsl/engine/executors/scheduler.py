"""Hands tasks to lanes in batches, and gives back what they finish."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from math import inf
from typing import Self

from kimbal_dsl.engine.executors.local import Lane, ProcessLane, ThreadLane
from kimbal_dsl.engine.software import foreign_methods
from kimbal_dsl.engine.tasks import FINAL, Done, Failure, Task, Workload
from kimbal_dsl.methods.registry import provider
from kimbal_dsl.plan.model import Pipeline

_TICK_SECONDS = 0.1
_MOST_DEATHS = 3
_MOST_AUTOMATIC_JOBS = 8
# A worker takes about a second to start, so it only helps a run that has several left.
_WORTH_A_WORKER_SECONDS = 2.5
_MOST_REHEARSED, _MOST_REHEARSED_CELLS = 8, 100_000


@dataclass(frozen=True)
class Workers:
    """`jobs` counts this process too; None lets the run decide. `remote` opens a lane that replaces them."""

    jobs: int | None = None
    remote: Callable[[Workload], Lane] | None = None


def _cores() -> int:
    from loky import cpu_count  # It knows of a container's limits.

    return cpu_count()


class Scheduler:
    def __init__(self, workload: Workload, workers: Workers) -> None:
        self._workload = workload
        self._lanes: list[Lane] = [workers.remote(workload) if workers.remote else ThreadLane(workload)]
        # A method that a script or a notebook declared exists in this process alone.
        portable = all(map(provider, foreign_methods(pipeline for _, pipeline in workload)))
        self._jobs = workers.jobs if portable and not workers.remote else 1
        self._flying: dict[Future[list[Done]], tuple[Lane, list[Task]]] = {}
        self._waiting: deque[Task] = deque()
        self._deaths: Counter[Task] = Counter()
        self._seconds: dict[int, float] = {}
        self._last_heard = time.monotonic()
        self._helpers: list[Lane] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for lane in [*self._lanes, *(self._helpers or ())]:
            lane.close()

    @property
    def has_workers(self) -> bool:
        return any(lane.width for lane in self._lanes)

    def compile_ahead(self) -> None:
        """While this process compiles the first stages' kernels, have another put later ones on disk.

        It fits the last pipelines without their samplers, and its fits are dropped.
        """
        if self._helpers is not None or self._jobs == 1:
            return
        self._helpers = []
        later = tuple(
            (setting, Pipeline(choices))
            for setting, pipeline in self._workload[: -_MOST_REHEARSED - 1 : -1]
            if (choices := tuple(choice for choice in pipeline.choices if choice.step.verb != "resample"))
            and setting.table.X.size <= _MOST_REHEARSED_CELLS
            and choices != self._workload[0][1].choices
        )
        if later and _cores() > 1:
            self._helpers.append(helper := ProcessLane(later))
            helper.submit([Task((at,), FINAL, 0) for at in range(len(later))])

    def widen(self, tasks_left: int, seconds_left: float | None) -> None:
        """Start local workers, if there are none yet and they would help."""
        if len(self._lanes) > 1 or self._jobs == 1:
            return
        if self._jobs is None:
            expected = time.monotonic() - self._last_heard if seconds_left is None else seconds_left
            if expected < _WORTH_A_WORKER_SECONDS:
                return
            self._jobs = min(_cores(), _MOST_AUTOMATIC_JOBS)
        while self._helpers:
            self._helpers.pop().close()
        for _ in range(min(self._jobs, tasks_left) - 1):
            self._lanes.append(ProcessLane(self._workload))

    def run(self, tasks: Iterator[Task]) -> Iterator[list[Done]]:
        """What has finished, ten times a second or more; often that is nothing. Tasks are drawn lazily."""
        while True:
            for lane in self._lanes:
                self._fill(lane, tasks)
            if not self._flying and self._peek(tasks) is None:
                return
            if not self._flying:
                time.sleep(_TICK_SECONDS)
            landed = wait(self._flying, _TICK_SECONDS, FIRST_COMPLETED).done
            yield [done for future in landed for done in self._collect(future)]

    def _peek(self, tasks: Iterator[Task]) -> Task | None:
        if not self._waiting and (task := next(tasks, None)):
            self._waiting.append(task)
        return self._waiting[0] if self._waiting else None

    def _cost(self, task: Task) -> float:
        """A task that may be long, or may have killed a worker, travels alone."""
        return inf if task.run == FINAL or task in self._deaths else self._seconds.get(task.trials[0], inf)

    def _fill(self, lane: Lane, tasks: Iterator[Task]) -> None:
        while task := self._peek(tasks):
            # A second batch hides the trip to the worker, but a long one should wait for whoever is free.
            depth = 2 if self._cost(task) < 5 * lane.batch_seconds else 1
            if sum(owner is lane for owner, _ in self._flying.values()) >= depth * lane.width:
                return
            batch = [self._waiting.popleft()]
            seconds = self._cost(task)
            while (task := self._peek(tasks)) and (
                seconds := seconds + self._cost(task)
            ) < lane.batch_seconds:
                batch.append(self._waiting.popleft())
            self._flying[lane.submit(batch)] = (lane, batch)

    def _collect(self, future: Future[list[Done]]) -> list[Done]:
        _, batch = self._flying.pop(future)
        self._last_heard = time.monotonic()
        try:
            finished = future.result()
        except BrokenExecutor:
            return self._retry(batch)
        for done in finished:
            if done.task.run != FINAL:
                self._seconds[done.task.trials[0]] = done.seconds
        return finished

    def _retry(self, batch: list[Task]) -> list[Done]:
        self._deaths.update(batch)
        self._waiting.extend(task for task in batch if self._deaths[task] < _MOST_DEATHS)
        cause = f"its worker died {_MOST_DEATHS} times, perhaps for lack of memory"
        failure = Failure(f"{cause}\n  fix: run fewer workers at once")
        lost = (task for task in batch if self._deaths[task] >= _MOST_DEATHS)
        return [Done(task, [(trial, failure) for trial in task.trials], 0.0) for task in lost]
