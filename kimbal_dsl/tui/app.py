"""The Textual application: navigation between screens, and the one run and one spec that are open."""

import asyncio
import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from rich.console import Console
from textual.app import App
from textual.binding import Binding, BindingType
from textual.driver import Driver

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.plan.study import Study
from kimbal_dsl.store.writer import create_run_folder
from kimbal_dsl.tui import theme
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.screens.run import RunScreen


class _NullStderr(io.TextIOBase):
    """Discards what is written, but reports standard error's file descriptor."""

    def write(self, text: str) -> int:
        return len(text)

    def fileno(self) -> int:
        return 2


class Dashboard(App[None]):
    """`job` is the run that was started last, and `shown_job` the one that was on screen last.

    Screens other than the run's are imported when first opened, so that they cost a run nothing.
    """

    CSS_PATH = "dashboard.tcss"
    TITLE = "kimbal"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c,ctrl+q", "quit", show=False),
        Binding("ctrl+t", "switch_theme", show=False),
    ]

    def __init__(self, job: Job | None = None, workers: ExecutorOptions | None = None) -> None:
        # With the terminal's own colours in use, NO_COLOR leaves none at all, where it would leave greys.
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.job = self.shown_job = job
        self.buffer: Buffer | None = None
        self._run_workers = workers or ExecutorOptions()
        if not os.environ.get("KIMBAL_DEBUG"):
            # Textual prints a crash here with every local variable, and so with the user's data.
            self.error_console = Console(quiet=True)
        self.animation_level = "none"
        # Assigning these would have the styles parsed once more.
        self.set_reactive(App.ansi_theme_dark, theme.DARK_ANSI)
        self.set_reactive(App.ansi_theme_light, theme.LIGHT_ANSI)
        self.register_theme(theme.DARK)
        self.register_theme(theme.LIGHT)
        self.theme = theme.initial_theme()

    def get_driver_class(self) -> type[Driver]:
        if sys.platform == "win32":
            return super().get_driver_class()
        from kimbal_dsl.tui.driver import TolerantDriver

        return TolerantDriver

    def on_compose(self) -> None:
        # Textual has just redirected standard error to an object with no file descriptor, which process
        # pools need. It restores the real stream on exit.
        sys.stderr = _NullStderr()

    def on_mount(self) -> None:
        if self.job:
            self.push_screen(RunScreen(self.job))
        else:
            self._push_start()

    def _push_start(self) -> None:
        from kimbal_dsl.tui.screens.start import StartScreen

        self.push_screen(StartScreen())

    def back(self) -> None:
        """Close the screen on top. The start screen opens if no other is left."""
        self.pop_screen()
        if len(self.screen_stack) == 1:
            self._push_start()

    def action_switch_theme(self) -> None:
        self.theme = "light" if self.current_theme.dark else "dark"

    def notify_error(self, error: KimbalError) -> None:
        self.notify(printable(str(error)), severity="error", markup=False, timeout=10)

    def edit(self, buffer: Buffer) -> None:
        """Open the editor on this buffer."""
        from kimbal_dsl.tui.screens.editor import EditorScreen

        self.buffer = buffer
        self.push_screen(EditorScreen(buffer))

    def close_editor(self) -> None:
        self.buffer = None
        self.back()

    def open_run(self, path: Path) -> None:
        """Show the run in this folder, live if it is the current job."""
        try:
            self._show_job(self.job if self.job and self.job.folder.path == path else Job.from_folder(path))
        except KimbalError as error:
            self.notify_error(error)

    def _show_job(self, job: Job) -> None:
        self.shown_job = job
        if isinstance(self.screen, RunScreen):
            self.switch_screen(RunScreen(job))
        else:
            self.push_screen(RunScreen(job))

    def run_study(self, study: Study, folder: Path | None = None) -> None:
        """Start a study and show it. Only one runs at a time, so the user is asked before another is
        cancelled.
        """
        from kimbal_dsl.tui.screens.dialogs import ChoiceDialog

        def start_job(answer: str | None = "Cancel it") -> None:
            if answer != "Cancel it":
                return
            try:
                path = folder or create_run_folder(Path(study.plan.source.name).stem.strip("<>"))
            except KimbalError as error:
                self.notify_error(error)
                return
            self.job = Job.start(study, path, self._run_workers, after=self.job)
            self._show_job(self.job)

        if self.job and not self.job.state.ended:
            question = f"`{self.job.folder.path.name}` is still running. Cancelling keeps its finished folds."
            self.push_screen(ChoiceDialog(question, "Let it run", "Cancel it"), start_job)
        else:
            start_job()

    def quit_soon(self) -> None:
        """Schedule an exit. Safe in a signal handler, which can interrupt the event loop at any point."""
        with suppress(RuntimeError):  # There is no loop yet, or no longer.
            asyncio.get_running_loop().call_soon_threadsafe(self.exit)
