"""A worker process's program. It reads a workload and then batches of tasks, and replies to each in turn.

Both ways are pickles, on standard input and output. It ends when its input does, so also with its parent.
"""

import gc
import os
import pickle
import queue
import threading
import traceback
from typing import Any, BinaryIO

# Far above Python's default, so that collections do not walk the libraries' objects as they load.
_GC_THRESHOLD = 50_000


def _detach_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the parent's pipes to descriptors of their own, and lead standard input and output to nowhere.

    A method may print. And on Windows, loading SciPy hangs while a thread is blocked reading standard input
    (NumPy issue 24290).
    """
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    return requests, replies


def _read_requests(requests: BinaryIO, inbox: queue.SimpleQueue[Any]) -> None:
    """Queue each request, and end the process, even in mid-fit, as soon as the pipe closes."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(1)


def main() -> None:
    requests, replies = _detach_pipes()
    gc.set_threshold(_GC_THRESHOLD)
    from kimbal_dsl.engine.tasks import run_tasks
    from kimbal_dsl.methods.registry import registry

    registry()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, inbox), daemon=True).start()
    workload = inbox.get()
    tasks: Any = []  # The reply to no tasks tells the parent that the worker is ready.
    while True:
        try:
            reply = pickle.dumps(run_tasks(workload, tasks))
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = pickle.dumps(error)
        replies.write(reply)
        replies.flush()
        tasks = inbox.get()


if __name__ == "__main__":
    main()
