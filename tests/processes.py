"""Looking at processes that may end at any moment."""

import time
from contextlib import suppress

import psutil


def workers_of(pid):
    """The worker processes under this process."""
    found = []
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                if "kimbal_dsl.engine.executors.worker" in child.cmdline():
                    found.append(child)
    return found


def survivors(processes):
    """Those that still run after ample time to end. Without an init to reap them, dead ones stay listed."""

    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + 60
    while (alive := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive
