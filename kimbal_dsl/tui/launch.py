"""The ways into the dashboard.

Each returns, with the terminal restored and no work left running, the folder of the run that was on screen
last. If something stopped that run as a whole, it is raised instead.
"""

import gc
import signal
import sys
from pathlib import Path

from kimbal_dsl.core.errors import RunFailure
from kimbal_dsl.core.text import printable
from kimbal_dsl.engine.executors.scheduler import Workers
from kimbal_dsl.plan.study import Study
from kimbal_dsl.tui.editing.buffer import Buffer, draft_of
from kimbal_dsl.tui.job import Job, explained

_ENDINGS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def start() -> Path | None:
    """The start screen. Gives None if no run was looked at."""
    return _session(None, Workers())


def watch(study: Study, folder: Path, workers: Workers) -> Path:
    return _session(Job.started(study, folder, workers), workers) or folder


def show(folder: Path) -> Path:
    return _session(Job.opened(folder), Workers()) or folder


def _session(job: Job | None, workers: Workers) -> Path | None:
    # Each full collection would walk all that the libraries made, with the screen and the run standing still.
    gc.freeze()
    app = None
    handlers = {number: signal.getsignal(number) for number in _ENDINGS}
    try:
        from kimbal_dsl.tui.app import Dashboard  # The run is already under way while Textual loads.

        app = dashboard = Dashboard(job, workers)
        for number in _ENDINGS:
            signal.signal(number, lambda *_: dashboard.quit_soon())
        app.run()
    finally:
        job = app.job if app else job
        unseen = job if app and job and job is not app.shown_job and not job.state.ended else None
        if job:
            job.cancel()
        try:
            if app and app.buffer:
                _rescue(app.buffer)
        finally:
            if job:
                job.wait()
            for number, handler in handlers.items():
                signal.signal(number, handler)
    if unseen:
        print(printable(f"Cancelled {unseen.folder.path}; its finished folds are kept."), file=sys.stderr)
    if app.shown_job and app.shown_job.state.error:
        raise explained(app.shown_job.state.error, "the run")
    if app.return_code:
        raise RunFailure(
            "the dashboard failed unexpectedly",
            "please report it, with the traceback that KIMBAL_DEBUG=1 shows; remove any of your data from it",
        )
    return app.shown_job.folder.path if app.shown_job else None


def _rescue(buffer: Buffer) -> None:
    if not buffer.keep_draft():
        print(printable(f"`{buffer.path}` could not be written. Its text:\n\n{buffer.text}"), file=sys.stderr)
    elif buffer.unsaved:
        kept = f"Your unsaved text is in {draft_of(buffer.path)}; `kimbal` opens it again."
        print(printable(kept), file=sys.stderr)
