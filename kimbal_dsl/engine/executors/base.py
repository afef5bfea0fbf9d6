"""The interface that every executor has."""

from concurrent.futures import Future
from typing import Protocol

from kimbal_dsl.engine.tasks import Task, TaskResult


class Executor(Protocol):
    """Runs batches of tasks on one workload. A future raises `BrokenExecutor` if its worker died."""

    # How much work makes the trip to a worker worth its cost.
    batch_seconds: float
    # Whether it has already run a batch again, several times, when it reports a worker's death.
    retries_batches: bool

    @property
    def n_workers(self) -> int:
        """How many batches it can work on at once right now; 0 while it starts."""

    def max_pending(self, task_seconds: float) -> int:
        """How many unfinished batches it should hold, if the next one starts with a task this long."""

    def submit(self, tasks: list[Task]) -> Future[list[TaskResult]]: ...

    def close(self) -> None:
        """Stop at once, dropping unfinished batches."""
