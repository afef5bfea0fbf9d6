"""The executor for a Dask cluster. Workers get the data over the network, and touch no disk of ours."""

import operator
import pickle
import pkgutil
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future, wait
from functools import partial, reduce
from io import BytesIO
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from kimbal_dsl.core.errors import KimbalError, RunFailure
from kimbal_dsl.core.thread_limits import limit_thread_pools
from kimbal_dsl.engine.executors.dask_client import (
    CONNECT_SECONDS,
    SAME_SOFTWARE_FIX,
    check_versions,
    check_workers,
    connect,
    run_in_daemon_thread,
)
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.engine.software import (
    core_versions,
    external_methods,
    installed_versions,
    reaches_workers,
    software_versions,
)
from kimbal_dsl.engine.tasks import Task, TaskResult, Workload, run_tasks
from kimbal_dsl.methods.registry import providing_package, registry

# How often the scheduler is asked which workers it has.
_POLL_SECONDS = 0.5
# An adaptive cluster wants a worker for every 5 s of submitted work, so it grows only if each has more
# than that ahead of it. These batches are up to 12 s.
_PENDING_BATCHES_PER_WORKER = 40
_CLOSE_SECONDS = 1

# On a worker: each unpickled workload, for as long as Dask keeps its data there.
_workloads: WeakKeyDictionary[BytesIO, Workload] = WeakKeyDictionary()


def resolve_executor_options(jobs: int | None, scheduler: Any) -> ExecutorOptions:
    """Validate the `jobs` and `scheduler` options. A scheduler is an address, a file or a Dask object.

    A cluster that cannot serve is refused here, before a run folder is made.
    """
    if jobs is not None and jobs < 1:
        raise KimbalError(f"`jobs` cannot be {jobs}", "give 1 or more, or leave it out")
    if scheduler is None:
        return ExecutorOptions(jobs)
    if jobs is not None:
        raise KimbalError(
            "`jobs` and `scheduler` cannot both be given", "the cluster sets how many workers run"
        )
    with connect(scheduler) as client:
        check_workers(client, list(client.nthreads()), core_versions())
    return ExecutorOptions(remote=partial(DaskExecutor, scheduler))


def batch_runner(data: BytesIO) -> Callable[[bytes], bytes]:
    """On a worker: the function from a batch's pickled tasks to its pickled results.

    `data` is a pickle of the required versions and the pickled workload. Dask may pick a worker that has
    only just joined, so each checks its own versions before it unpickles the workload, once.
    """
    from distributed import get_worker

    if data not in _workloads:
        required, pickled_workload = pickle.loads(data.getvalue())
        registry()
        check_versions(get_worker().address, installed_versions(), required)
        limit_thread_pools()
        _workloads[data] = pickle.loads(pickled_workload)
    return lambda tasks: pickle.dumps(run_tasks(_workloads[data], pickle.loads(tasks)))


class DaskExecutor:
    """Submits batches to Dask, which places them and moves them as workers come and go."""

    batch_seconds = 0.3
    retries_batches = True

    def __init__(self, scheduler: Any, workload: Workload) -> None:
        foreign = external_methods(pipeline for _, pipeline in workload)
        if local := next((method for method in foreign if not reaches_workers(method)), None):
            reason = "cannot be pickled" if local.is_self_contained else "was declared in this process"
            raise KimbalError(
                f"`{local.verb} {local.name}` {reason}, so no worker has it",
                "run it without a cluster"
                if local.is_self_contained
                else "put it in a package with an entry point, and install that on the workers",
            )
        self._scheduler = scheduler
        self._versions = software_versions(filter(providing_package, foreign))
        self._client = connect(scheduler)
        self._executor = self._client.get_executor(pure=False)
        self._threads: dict[str, int] = {}  # Of each worker whose software has been checked.
        # As a task, unlike scattered data, it is made again if every worker that held it dies.
        data = pickle.dumps((self._versions, pickle.dumps(workload)))
        with warnings.catch_warnings(action="ignore"):  # Dask warns of large arguments.
            self._data = self._client.submit(BytesIO, data, key=f"kimbal-data-{uuid4().hex}")
        self._start_poll()
        wait([self._poll], CONNECT_SECONDS)

    @property
    def n_workers(self) -> int:
        """The workers' threads at the last poll. Raises if that found other software or no scheduler."""
        if self._poll.done():
            self._threads = self._poll.result()
            if time.monotonic() - self._poll_time > _POLL_SECONDS:
                self._start_poll()
        return sum(self._threads.values())

    def max_pending(self, task_seconds: float) -> int:
        """Never 0, since an adaptive cluster starts its first worker only once it has tasks."""
        return _PENDING_BATCHES_PER_WORKER * max(self.n_workers, 1)

    def _start_poll(self) -> None:
        """Poll in the background, so that a slow network or a worker that is starting holds nothing up."""
        self._poll_time = time.monotonic()
        self._poll = run_in_daemon_thread(self._poll_workers)

    def _poll_workers(self) -> dict[str, int]:
        """Each worker's number of threads, after checking the software of those that are new."""
        if self._client.status != "running":
            raise self._connection_lost()
        try:
            threads = self._client.nthreads()
            new = [address for address in threads if address not in self._threads]
            checked = {*self._threads, *check_workers(self._client, new, self._versions)}
        except (OSError, RuntimeError, AttributeError):  # The client drops its connection at any moment.
            raise self._connection_lost() from None
        return {address: count for address, count in threads.items() if address in checked}

    def _connection_lost(self) -> RunFailure:
        return RunFailure(
            f"the connection to the scheduler at `{self._scheduler}` was lost",
            "start it again, then rerun with this run's folder as `--out`: finished folds are kept",
        )

    def submit(self, tasks: list[Task]) -> Future[list[TaskResult]]:
        # This is `batch_runner(data)(tasks)` in the standard library's names alone. A worker that lacks
        # kimbal then fails the task, and is named; one that cannot unpickle a task dies without a word.
        arguments = [f"{__name__}:{batch_runner.__name__}", self._data, pickle.dumps(tasks)]
        try:
            remote = self._executor.submit(
                reduce, operator.call, arguments, pkgutil.resolve_name, key=f"kimbal-{uuid4().hex}"
            )
        except Exception:  # Dask has several errors for a closed connection, with no common base.
            raise self._connection_lost() from None
        future: Future[list[TaskResult]] = Future()
        remote.add_done_callback(partial(self._on_batch_done, future))
        return future

    def _on_batch_done(self, future: Future[list[TaskResult]], remote: Future[bytes]) -> None:
        """Complete `future` with the batch's results, or with Dask's error in kimbal's terms."""
        from distributed import KilledWorker

        try:
            future.set_result(pickle.loads(remote.result()))
        except KilledWorker:
            future.set_exception(BrokenExecutor())
        except CancelledError:
            future.set_exception(self._connection_lost())
        except KimbalError as error:
            future.set_exception(error)
        except BaseException as error:  # This runs on Dask's event loop, which must not wait for itself.
            run_in_daemon_thread(partial(self._diagnose, future, error))

    def _diagnose(self, future: Future[list[TaskResult]], error: BaseException) -> None:
        """Fail `future`, naming the worker if the cause is one with no kimbal or another version."""
        try:
            self._poll_workers()
        except Exception as cause:
            future.set_exception(cause)
        else:
            message = f"the cluster could not run a fold ({type(error).__name__}: {error})"
            future.set_exception(RunFailure(message, SAME_SOFTWARE_FIX))

    def close(self) -> None:
        wait([run_in_daemon_thread(self._client.close)], _CLOSE_SECONDS)
