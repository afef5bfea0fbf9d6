"""A local worker's program. It reads a workload and then batches of tasks, and answers each in turn.

Both ways are pickles, on standard input and output. It ends when its input does, so also with its parent.
"""

import gc
import os
import pickle
import queue
import sys
import threading
import traceback
from typing import Any


def _listen(inbox: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            inbox.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(1)


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A method may print.
    gc.set_threshold(50_000)
    from kimbal_dsl.engine.tasks import perform
    from kimbal_dsl.methods.registry import registry

    registry()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    workload = inbox.get()
    tasks: Any = []
    while True:
        try:
            answer = pickle.dumps(perform(workload, tasks))
        except Exception as error:
            error.add_note(traceback.format_exc())
            answer = pickle.dumps(error)
        answers.write(answer)
        answers.flush()
        tasks = inbox.get()


if __name__ == "__main__":
    serve()
