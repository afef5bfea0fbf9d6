"""The base class of full screens, and what they may ask of the application."""

from pathlib import Path
from typing import ClassVar, Protocol, cast

from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.plan.study import Study
from kimbal_dsl.render.styles import styled_line
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.keys import key_tables
from kimbal_dsl.tui.screens.dialogs import HelpDialog

# For screens on which letters are not typed as text.
LETTER_KEYS: list[BindingType] = [
    Binding("t", "app.switch_theme", show=False),
    Binding("question_mark", "keys", "Help", key_display="?"),
    Binding("q", "app.quit", "Quit"),
]


class Navigator(Protocol):
    """The part of `Dashboard` that screens use, so that no screen imports the app or another screen."""

    job: Job | None
    shown_job: Job | None
    buffer: Buffer | None

    def back(self) -> None: ...
    def edit(self, buffer: Buffer) -> None: ...
    def close_editor(self) -> None: ...
    def open_run(self, path: Path) -> None: ...
    def run_study(self, study: Study, folder: Path | None = None) -> None: ...
    def notify_error(self, error: KimbalError) -> None: ...


class FullScreen(Screen[None]):
    """A screen with a header line and a help page. `help_section` is its section of `KEYS`."""

    HORIZONTAL_BREAKPOINTS: ClassVar = [(0, "-narrow"), (110, "-wide")]  # type: ignore[misc]
    VERTICAL_BREAKPOINTS: ClassVar = [(0, "-short"), (30, "-tall")]  # type: ignore[misc]
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f1", "keys", show=False)]
    ALLOW_IN_MAXIMIZED_VIEW: ClassVar[str | None] = "KeyFooter"
    help_section: ClassVar[str]

    @property
    def dashboard(self) -> Navigator:
        return cast(Navigator, self.app)

    @staticmethod
    def header_line(*middle: Widget) -> Horizontal:
        """The top line: the program's name, these widgets, and `#subject` for the screen to fill."""
        return Horizontal(Static(styled_line("kimbal"), id="brand"), *middle, Static(id="subject"), id="top")

    def action_keys(self) -> None:
        """Open the help page."""
        self.app.push_screen(HelpDialog("Keys", key_tables(self.help_section)))
