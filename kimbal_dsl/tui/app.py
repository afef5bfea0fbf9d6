"""The application: which screen leads to which, and the one run and the one spec that are open."""

import asyncio
import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.driver import Driver

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable
from kimbal_dsl.engine.executors.scheduler import Workers
from kimbal_dsl.plan.study import Study
from kimbal_dsl.store.writer import fresh_folder
from kimbal_dsl.tui import look
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.screens.run import RunScreen


class _Nowhere(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)

    def fileno(self) -> int:
        return 2


class Dashboard(App[None]):
    """`job` is the run that was started last, and `shown` the one that was on screen last.

    The other screens are imported when first wanted, so that they cost a run nothing.
    """

    CSS_PATH = "dashboard.tcss"
    TITLE = "kimbal"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c,ctrl+q", "quit", show=False),
        Binding("ctrl+t", "switch_theme", show=False),
    ]

    def __init__(self, job: Job | None = None, workers: Workers | None = None) -> None:
        # With the terminal's own colours in use, NO_COLOR leaves none at all, where it would leave greys.
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.job = self.shown = job
        self.buffer: Buffer | None = None
        self.crash: Exception | None = None
        self._workers_wanted = workers or Workers()
        # Textual's stand-in for standard error has no descriptor, which a plugin's process pool would need.
        self._capture_stderr = _Nowhere()  # type: ignore[assignment]
        self.animation_level = "none"
        # Assigning these would have the styles parsed once more.
        self.set_reactive(App.ansi_theme_dark, look.DARK_INKS)
        self.set_reactive(App.ansi_theme_light, look.LIGHT_INKS)
        self.register_theme(look.DARK)
        self.register_theme(look.LIGHT)
        self.theme = look.first_theme()

    def get_driver_class(self) -> type[Driver]:
        if sys.platform == "win32":
            return super().get_driver_class()
        from kimbal_dsl.tui.terminal import Terminal

        return Terminal

    def on_mount(self) -> None:
        if self.job:
            self.push_screen(RunScreen(self.job))
        else:
            self._push_start()

    def _push_start(self) -> None:
        from kimbal_dsl.tui.screens.start import StartScreen

        self.push_screen(StartScreen())

    def back(self) -> None:
        self.pop_screen()
        if len(self.screen_stack) == 1:
            self._push_start()

    def action_switch_theme(self) -> None:
        self.theme = "light" if self.current_theme.dark else "dark"

    def complain(self, error: KimbalError) -> None:
        self.notify(printable(str(error)), severity="error", markup=False, timeout=10)

    def edit(self, buffer: Buffer) -> None:
        from kimbal_dsl.tui.screens.editor import EditorScreen

        self.buffer = buffer
        self.push_screen(EditorScreen(buffer))

    def close_editor(self) -> None:
        self.buffer = None
        self.back()

    def open_run(self, path: Path) -> None:
        try:
            self._show(self.job if self.job and self.job.folder.path == path else Job.opened(path))
        except KimbalError as error:
            self.complain(error)

    def _show(self, job: Job) -> None:
        self.shown = job
        if isinstance(self.screen, RunScreen):
            self.switch_screen(RunScreen(job))
        else:
            self.push_screen(RunScreen(job))

    def run_study(self, study: Study, folder: Path | None = None) -> None:
        """Only one run goes on at a time, so one that has not ended must give way."""
        from kimbal_dsl.tui.screens.dialogs import Question

        def begin(answer: str | None = "Cancel it") -> None:
            if answer != "Cancel it":
                return
            try:
                path = folder or fresh_folder(Path(study.plan.source.name).stem.strip("<>"))
            except KimbalError as error:
                self.complain(error)
                return
            self.job = Job.started(study, path, self._workers_wanted, after=self.job)
            self._show(self.job)

        if self.job and not self.job.state.ended:
            question = f"`{self.job.folder.path.name}` is still running. Cancelling keeps its finished folds."
            self.push_screen(Question(question, "Let it run", "Cancel it"), begin)
        else:
            begin()

    def _fatal_error(self) -> None:
        """In place of Textual's traceback, whose local variables would print the user's data."""
        self.crash = self._exception
        self._close_messages_no_wait()

    def quit_soon(self) -> None:
        """For a signal handler, which interrupts the event loop at any point."""
        with suppress(RuntimeError):  # There is no loop yet, or no longer.
            asyncio.get_running_loop().call_soon_threadsafe(self.exit)
