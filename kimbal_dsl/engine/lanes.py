"""Where tasks run. Every kind of lane takes batches and gives futures."""

import ctypes
import os
import queue
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Protocol

from threadpoolctl import threadpool_limits

from kimbal_dsl.core.threads import ONE_THREAD
from kimbal_dsl.engine.work import Done, Task, Workload, perform

_MOST_FALSE_STARTS = 3


class Lane(Protocol):
    """A future that raises `BrokenExecutor` means that a worker died, and its tasks are given out again."""

    # How much work makes the trip to a worker worth its cost.
    batch_seconds: float

    @property
    def width(self) -> int:
        """How many batches it can work on at once right now; 0 while it starts."""

    def submit(self, tasks: list[Task]) -> Future[list[Done]]: ...

    def close(self) -> None:
        """Stop at once, leaving nothing running."""


class ThreadLane:
    """This process, on a thread of its own so that the caller stays free to answer Ctrl-C."""

    width = 1
    batch_seconds = 0.1

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._queue: queue.SimpleQueue[tuple[list[Task], Future[list[Done]]] | None] = queue.SimpleQueue()
        self._futures: list[Future[list[Done]]] = []
        self._limits = threadpool_limits(1)
        self._thread = threading.Thread(target=self._serve, name="kimbal lane", daemon=True)
        self._thread.start()

    def submit(self, tasks: list[Task]) -> Future[list[Done]]:
        future: Future[list[Done]] = Future()
        self._futures = [*(earlier for earlier in self._futures if not earlier.done()), future]
        self._queue.put((tasks, future))
        return future

    def _serve(self) -> None:
        with suppress(KeyboardInterrupt):
            while job := self._queue.get():
                tasks, future = job
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(perform(self._workload, tasks))
                    except (Exception, SystemExit) as error:
                        future.set_exception(error)
                del job, future

    def close(self) -> None:
        busy = [future for future in self._futures if not future.cancel() and not future.done()]
        self._queue.put(None)
        if busy and self._thread.ident:
            # As Ctrl-C does in the main thread: raise there as soon as the current kernel returns.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident), ctypes.py_object(KeyboardInterrupt)
            )
        self._thread.join(0.5)
        self._limits.restore_original_limits()


class ProcessLane:
    """One worker process, started afresh if it dies. One that keeps dying as it starts is given up."""

    batch_seconds = 0.1

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._false_starts = 0
        self._start()

    def _start(self) -> None:
        from loky import ProcessPoolExecutor
        from loky.backend.context import LokyContext

        _start_trackers()
        self._pool = ProcessPoolExecutor(
            1,
            context=LokyContext(),  # By name it would be joblib's copy, once scikit-learn is imported.
            initializer=_settle,
            initargs=(os.getpid(),),
            env=ONE_THREAD | {"PYTHONWARNINGS": "ignore"},
        )
        with _interrupts_blocked():
            self._ready = self._pool.submit(_adopt, self._workload)

    @property
    def width(self) -> int:
        if not self._ready.done():
            return 0
        if self._ready.exception() is None:
            return 1
        if self._false_starts < _MOST_FALSE_STARTS:
            self._false_starts += 1
            self.close()
            self._start()
        return 0

    def submit(self, tasks: list[Task]) -> Future[list[Done]]:
        from loky import BrokenProcessPool

        try:
            return self._pool.submit(_perform_adopted, tasks)
        except BrokenProcessPool:
            self.close()
            self._start()
            return self._pool.submit(_perform_adopted, tasks)

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _start_trackers() -> None:
    """Ahead of the worker, since starting one of these helper processes unblocks Ctrl-C."""
    from multiprocessing import resource_tracker as standard_tracker

    from loky.backend import resource_tracker

    standard_tracker.ensure_running()
    resource_tracker.ensure_running()


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A process started in here never sees Ctrl-C, which the terminal sends to all: its parent stops it."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


_adopted: list[Workload] = []


def _settle(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()


def _adopt(workload: Workload) -> None:
    _adopted.append(workload)
    perform(workload, [])


def _die_with(parent: int) -> None:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(1)


def _perform_adopted(tasks: list[Task]) -> list[Done]:
    return perform(_adopted[0], tasks)
