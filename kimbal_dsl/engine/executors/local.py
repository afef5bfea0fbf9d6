"""Where tasks run. Every kind of lane takes batches and gives futures."""

import ctypes
import os
import pickle
import queue
import subprocess
import sys
import threading
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

from kimbal_dsl.core.thread_limits import ONE_THREAD, one_thread
from kimbal_dsl.engine.tasks import Done, Task, Workload, perform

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
        self._limits = one_thread()
        self._thread = threading.Thread(target=self._serve, name="kimbal lane", daemon=True)
        self._thread.start()

    def submit(self, tasks: list[Task]) -> Future[list[Done]]:
        future: Future[list[Done]] = Future()
        self._futures = [*(earlier for earlier in self._futures if not earlier.done()), future]
        self._queue.put((tasks, future))
        return future

    def _serve(self) -> None:
        has_openmp = False
        with suppress(KeyboardInterrupt):
            while job := self._queue.get():
                tasks, future = job
                if not has_openmp and (has_openmp := "sklearn" in sys.modules):
                    threadpool_limits(1, "openmp")  # This limit belongs to the thread that sets it.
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
    """One worker process, started afresh if it dies. One that keeps dying as it starts is given up.

    The pools of `concurrent.futures` and loky wait for ever on a worker that is killed halfway through an
    answer, and loky replaces any that grows by 300 MB.
    """

    batch_seconds = 0.1

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._false_starts = 0
        self._start()

    def _start(self) -> None:
        # In a group of its own it misses Ctrl-C, which the terminal sends to all: its parent stops it.
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "kimbal_dsl.engine.executors.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._sender, self._receiver = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._ready = self._ask(self._workload)

    def _ask(self, question: object) -> Future[list[Done]]:
        self._sender.submit(self._send, pickle.dumps(question))
        return self._receiver.submit(self._receive)

    def _send(self, message: bytes) -> None:
        self._process.stdin.write(message)
        self._process.stdin.flush()

    def _receive(self) -> list[Done]:
        try:
            answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.kill()
            self._process.wait()
            raise BrokenExecutor from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    @property
    def width(self) -> int:
        if not self._ready.done() or self._false_starts == _MOST_FALSE_STARTS:
            return 0
        if self._process.poll() is None:
            return 1
        self._false_starts += self._ready.exception() is not None
        if self._false_starts < _MOST_FALSE_STARTS:
            self.close()
            self._start()
        return 0

    def submit(self, tasks: list[Task]) -> Future[list[Done]]:
        return self._ask(tasks)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError), self._process:  # Closes the pipes, in which a message may be stuck.
            self._sender.shutdown()
            self._receiver.shutdown()
