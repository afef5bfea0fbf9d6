"""Hands tasks to executors in batches, and collects the results."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from math import inf
from typing import Self

from kimbal_dsl.engine.executors.base import Executor
from kimbal_dsl.engine.executors.local import ProcessExecutor, ThreadExecutor
from kimbal_dsl.engine.software import external_methods, reaches_workers
from kimbal_dsl.engine.tasks import FINAL, Task, TaskResult, Workload
from kimbal_dsl.plan.model import Pipeline
from kimbal_dsl.store.record import Failure

# The longest that the caller waits between chances to report progress or to cancel.
_POLL_SECONDS = 0.1
# A task fails once this many workers have died while they held it.
_MAX_DEATHS = 3
_MAX_AUTO_JOBS = 8
# A worker takes about a second to start, so it only helps a run that has several left.
_MIN_SECONDS_FOR_WORKERS = 2.5
# Warm-up fits are thrown away, so they are few and on small tables.
_MAX_WARMUP_PIPELINES = 8
_MAX_WARMUP_CELLS = 100_000


@dataclass(frozen=True)
class ExecutorOptions:
    """Where a run's tasks go.

    `jobs` counts local processes, this one included; None lets the run decide. `remote` makes an executor
    that replaces them.
    """

    jobs: int | None = None
    remote: Callable[[Workload], Executor] | None = None


def _cpu_count() -> int:
    from loky import cpu_count  # It knows of a container's limits.

    return cpu_count()


class Scheduler:
    """Batches tasks by their measured duration, and runs again those whose worker died."""

    def __init__(self, workload: Workload, workers: ExecutorOptions) -> None:
        self._workload = workload
        self._executors: list[Executor] = [
            workers.remote(workload) if workers.remote else ThreadExecutor(workload)
        ]
        # A function that a script or a notebook declared exists in this process alone.
        importable = all(map(reaches_workers, external_methods(pipeline for _, pipeline in workload)))
        self._n_jobs = workers.jobs if importable and not workers.remote else 1
        self._pending: dict[Future[list[TaskResult]], tuple[Executor, list[Task], float]] = {}
        self._n_pending: Counter[Executor] = Counter()
        self._queue: deque[Task] = deque()
        self._deaths: Counter[Task] = Counter()
        self._fold_seconds: dict[int, float] = {}  # Of each trial's latest fold.
        self._last_result_time = time.monotonic()
        self._warmup_tried = False
        self._warmup: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for executor in self._executors:
            executor.close()
        self._stop_warmup()

    @property
    def n_workers(self) -> int:
        return sum(executor.n_workers for executor in self._executors)

    def running_seconds(self) -> dict[int, float]:
        """How long each executor has held its oldest batch, by the first trial in it."""
        oldest = {executor: (batch, start) for executor, batch, start in reversed(self._pending.values())}
        now = time.monotonic()
        return {batch[0].trials[0]: now - start for batch, start in reversed(oldest.values())}

    def compile_ahead(self) -> None:
        """Warm the kernel cache: while this process compiles the first stages, another compiles later ones.

        It fits the last pipelines without their samplers, and its fits are dropped.
        """
        if self._warmup_tried or self._n_jobs == 1:
            return
        self._warmup_tried = True
        workload = []
        for setting, pipeline in reversed(self._workload[-_MAX_WARMUP_PIPELINES:]):
            choices = tuple(choice for choice in pipeline.choices if choice.step.verb != "resample")
            is_small = setting.table.X.size <= _MAX_WARMUP_CELLS
            if choices and is_small and choices != self._workload[0][1].choices:
                workload.append((setting, Pipeline(choices)))
        if workload and _cpu_count() > 1:
            self._warmup = ProcessExecutor(tuple(workload))
            self._warmup.submit([Task((index,), FINAL, 0) for index in range(len(workload))])

    def _stop_warmup(self) -> None:
        if self._warmup is not None:
            self._warmup.close()
            self._warmup = None

    def scale_up(self, tasks_left: int, seconds_left: float | None) -> None:
        """Scale up: start worker processes, if there are none yet and they would help."""
        if len(self._executors) > 1 or self._n_jobs == 1:
            return
        if self._n_jobs is None:
            if seconds_left is None:
                seconds_left = time.monotonic() - self._last_result_time
            if seconds_left < _MIN_SECONDS_FOR_WORKERS:
                return
            self._n_jobs = min(_cpu_count(), _MAX_AUTO_JOBS)
        self._stop_warmup()
        for _ in range(min(self._n_jobs, tasks_left) - 1):
            self._executors.append(ProcessExecutor(self._workload))

    def run(self, tasks: Iterator[Task]) -> Iterator[list[TaskResult]]:
        """Yield the newly finished tasks, often none, about ten times a second. Tasks are drawn lazily."""
        while True:
            for executor in self._executors:
                self._submit_batches(executor, tasks)
            if not self._pending:
                if self._peek(tasks) is None:
                    return
                time.sleep(_POLL_SECONDS)
            completed = wait(self._pending, _POLL_SECONDS, FIRST_COMPLETED).done
            yield [done for future in completed for done in self._collect(future)]

    def _peek(self, tasks: Iterator[Task]) -> Task | None:
        """The next task to submit, which stays at the head of the queue."""
        if not self._queue and (task := next(tasks, None)):
            self._queue.append(task)
        return self._queue[0] if self._queue else None

    def _expected_seconds(self, task: Task) -> float:
        """Infinite for a task that may be long or may have killed a worker, so that it is batched alone."""
        if task.run == FINAL or task in self._deaths:
            return inf
        return self._fold_seconds.get(task.trials[0], inf)

    def _submit_batches(self, executor: Executor, tasks: Iterator[Task]) -> None:
        """Submit until the executor holds all that it wants, or it is time to report to the caller."""
        deadline = time.monotonic() + _POLL_SECONDS
        while task := self._peek(tasks):
            seconds = self._expected_seconds(task)
            if self._n_pending[executor] >= executor.max_pending(seconds):
                return
            batch = [self._queue.popleft()]
            while task := self._peek(tasks):
                seconds += self._expected_seconds(task)
                if seconds >= executor.batch_seconds:
                    break
                batch.append(self._queue.popleft())
            self._pending[executor.submit(batch)] = (executor, batch, time.monotonic())
            self._n_pending[executor] += 1
            if time.monotonic() > deadline:
                return

    def _collect(self, future: Future[list[TaskResult]]) -> list[TaskResult]:
        """The results of a completed batch, whose durations are noted for later batches."""
        executor, batch, _ = self._pending.pop(future)
        self._n_pending[executor] -= 1
        self._last_result_time = time.monotonic()
        try:
            results = future.result()
        except BrokenExecutor:
            is_proven_fatal = executor.retries_batches and len(batch) == 1
            return self._retry(batch, _MAX_DEATHS if is_proven_fatal else 1)
        for done in results:
            if done.task.run != FINAL:
                self._fold_seconds[done.task.trials[0]] = done.seconds
        return results

    def _retry(self, batch: list[Task], deaths: int) -> list[TaskResult]:
        """Add `deaths` to each task's count, and queue it again or, at the limit, return its failure."""
        cause = f"its worker died {_MAX_DEATHS} times, perhaps for lack of memory"
        failure = Failure(cause, "run fewer workers at once")
        failed = []
        for task in batch:
            self._deaths[task] += deaths
            if self._deaths[task] < _MAX_DEATHS:
                self._queue.append(task)
            else:
                failed.append(TaskResult(task, [(trial, failure) for trial in task.trials], 0.0))
        return failed
