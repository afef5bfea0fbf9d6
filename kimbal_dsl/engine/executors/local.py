"""Executors on this machine: a thread of this process, or a worker process."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from numba.core import event as numba_events
from threadpoolctl import threadpool_limits

from kimbal_dsl.core.cancellation import FitCancelled, cancel_scope, raise_if_cancelled
from kimbal_dsl.core.thread_limits import SINGLE_THREAD_ENV, limit_thread_pools
from kimbal_dsl.engine.tasks import Task, TaskResult, Workload, run_tasks

_BATCH_SECONDS = 0.1
# A second batch hides the trip to the worker, but a longer task than this waits for whoever is free.
_MAX_PREFETCH_SECONDS = 0.5
# How long closing waits for a cancelled fit to reach its next poll.
_JOIN_SECONDS = 0.5
_MAX_FAILED_STARTS = 3


def _queue_depth(task_seconds: float) -> int:
    return 2 if task_seconds < _MAX_PREFETCH_SECONDS else 1


class _CompilerMonitor(numba_events.Listener):
    """Polls the cancel flag before each of Numba's compiler passes, and counts those that are running."""

    running_passes = 0

    def on_start(self, event: Any) -> None:
        self.running_passes += 1
        raise_if_cancelled()

    def on_end(self, event: Any) -> None:
        self.running_passes = max(self.running_passes - 1, 0)


class ThreadExecutor:
    """Runs batches on one thread of this process, so that the caller stays free to answer Ctrl-C.

    It is a daemon thread: a `ThreadPoolExecutor` would hold up the exit until a fit that never polls ends.
    """

    n_workers = 1
    batch_seconds = _BATCH_SECONDS
    retries_batches = False

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._queue: queue.SimpleQueue[tuple[list[Task], Future[list[TaskResult]]] | None] = (
            queue.SimpleQueue()
        )
        self._closed = threading.Event()
        self._compiler = _CompilerMonitor()
        self._thread_limits = limit_thread_pools()
        self._thread = threading.Thread(target=self._serve, name="kimbal executor", daemon=True)
        self._thread.start()

    def max_pending(self, task_seconds: float) -> int:
        return _queue_depth(task_seconds)

    def submit(self, tasks: list[Task]) -> Future[list[TaskResult]]:
        future: Future[list[TaskResult]] = Future()
        self._queue.put((tasks, future))
        return future

    def _serve(self) -> None:
        """The thread's loop: run queued batches until the executor is closed."""
        openmp_limited = False
        with (
            suppress(FitCancelled),
            cancel_scope(self._closed),
            numba_events.install_listener("numba:run_pass", self._compiler),
        ):
            while job := self._queue.get():
                raise_if_cancelled()
                tasks, future = job
                if not openmp_limited and "sklearn" in sys.modules:
                    threadpool_limits(1, "openmp")  # This limit belongs to the thread that sets it.
                    openmp_limited = True
                try:
                    future.set_result(run_tasks(self._workload, tasks))
                except (Exception, SystemExit) as error:
                    future.set_exception(error)
                del job, future  # Else the results stay in memory while the thread waits.

    def close(self) -> None:
        self._closed.set()
        self._queue.put(None)
        # Wait out a compiler pass, however long: the process crashes if it exits while LLVM works.
        while self._thread.is_alive():
            was_compiling = self._compiler.running_passes
            self._thread.join(_JOIN_SECONDS)
            if not was_compiling and not self._compiler.running_passes:
                break
        self._thread_limits.restore_original_limits()


# Why not a process pool: when a worker is killed while it sends a result, as for lack of memory, the pools of
# loky 3.7 and Python 3.11 wait for the rest of it and never report the death (3 trials of 3 each).
class ProcessExecutor:
    """Runs batches in one process of `worker.py`, restarted if it dies, unless it keeps dying at start-up."""

    batch_seconds = _BATCH_SECONDS
    retries_batches = False

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._failed_starts = 0
        self._start()

    def _start(self) -> None:
        # In a group of its own it misses Ctrl-C, which the terminal sends to all: its parent stops it.
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "kimbal_dsl.engine.executors.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | SINGLE_THREAD_ENV | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._sender = ThreadPoolExecutor(1)
        self._receiver = ThreadPoolExecutor(1)
        self._ready = self._request(self._workload)

    def _request(self, message: object) -> Future[list[TaskResult]]:
        """Send a message without blocking, and give the future of the worker's reply."""
        self._sender.submit(self._send, pickle.dumps(message))
        return self._receiver.submit(self._receive)

    def _send(self, message: bytes) -> None:
        self._process.stdin.write(message)
        self._process.stdin.flush()

    def _receive(self) -> list[TaskResult]:
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.kill()
            self._process.wait()
            raise BrokenExecutor from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    @property
    def n_workers(self) -> int:
        """1 once the worker is ready, else 0. Asking restarts a worker that has died."""
        if not self._ready.done() or self._failed_starts == _MAX_FAILED_STARTS:
            return 0
        if self._process.poll() is None:
            return 1
        if self._ready.exception() is not None:
            self._failed_starts += 1
        if self._failed_starts < _MAX_FAILED_STARTS:
            self.close()
            self._start()
        return 0

    def max_pending(self, task_seconds: float) -> int:
        return self.n_workers * _queue_depth(task_seconds)

    def submit(self, tasks: list[Task]) -> Future[list[TaskResult]]:
        return self._request(tasks)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError), self._process:  # Closes the pipes, in which a message may be stuck.
            self._sender.shutdown()
            self._receiver.shutdown()
