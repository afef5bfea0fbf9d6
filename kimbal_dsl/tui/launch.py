"""The dashboard's entry points.

Each returns, with the terminal restored and no work left running, the folder of the run that was on screen
last. If something stopped that run as a whole, it is raised instead.
"""

import gc
import signal
import sys
from pathlib import Path

from kimbal_dsl.core.errors import RunFailure
from kimbal_dsl.core.text import printable
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.plan.study import Study
from kimbal_dsl.tui.editing.buffer import Buffer, draft_path
from kimbal_dsl.tui.job import Job, as_user_error

_EXIT_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def open_start_screen() -> Path | None:
    """Open the start screen. Returns None if no run was viewed."""
    return _run_app(None, ExecutorOptions())


def watch_run(study: Study, folder: Path, workers: ExecutorOptions) -> Path:
    """Run a study into `folder`, and show it live."""
    return _run_app(Job.start(study, folder, workers), workers) or folder


def open_run(folder: Path) -> Path:
    """Open a past run."""
    return _run_app(Job.from_folder(folder), ExecutorOptions()) or folder


def _run_app(job: Job | None, workers: ExecutorOptions) -> Path | None:
    """Run the app until it quits or is signalled, then cancel the job and keep any unsaved text."""
    # Each full collection would walk all that the libraries made, with the screen and the run standing still.
    gc.freeze()
    app = None
    handlers = {signum: signal.getsignal(signum) for signum in _EXIT_SIGNALS}
    try:
        from kimbal_dsl.tui.app import Dashboard  # The run is already under way while Textual loads.

        app = dashboard = Dashboard(job, workers)
        for signum in _EXIT_SIGNALS:
            signal.signal(signum, lambda *_: dashboard.quit_soon())
        app.run()
    finally:
        job = app.job if app else job
        background_job = job if app and job and job is not app.shown_job and not job.state.ended else None
        if job:
            job.cancel()
        try:
            if app and app.buffer:
                _keep_unsaved_text(app.buffer)
        finally:
            if job:
                job.wait()
            for signum, handler in handlers.items():
                signal.signal(signum, handler)
    if background_job:
        print(
            printable(f"Cancelled {background_job.folder.path}; its finished folds are kept."),
            file=sys.stderr,
        )
    if app.shown_job and app.shown_job.state.error:
        raise as_user_error(app.shown_job.state.error, "the run")
    if app.return_code:
        raise RunFailure(
            "the dashboard failed unexpectedly",
            "please report it, with the traceback that KIMBAL_DEBUG=1 shows; remove any of your data from it",
        )
    return app.shown_job.folder.path if app.shown_job else None


def _keep_unsaved_text(buffer: Buffer) -> None:
    """Write unsaved text to its draft file or, if that fails, print it."""
    if not buffer.save_draft():
        print(printable(f"`{buffer.path}` could not be written. Its text:\n\n{buffer.text}"), file=sys.stderr)
    elif buffer.unsaved:
        kept = f"Your unsaved text is in {draft_path(buffer.path)}; `kimbal` opens it again."
        print(printable(kept), file=sys.stderr)
