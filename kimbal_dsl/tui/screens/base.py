"""What every full screen has: a top line, the keys below, and the way back."""

from typing import TYPE_CHECKING, ClassVar, cast

from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.tui.keys import key_blocks
from kimbal_dsl.tui.look import line
from kimbal_dsl.tui.screens.dialogs import Page

if TYPE_CHECKING:
    from kimbal_dsl.tui.app import Dashboard

LETTER_KEYS: list[BindingType] = [
    Binding("t", "app.switch_theme", show=False),
    Binding("question_mark", "keys", "Help", key_display="?"),
    Binding("q", "app.quit", "Quit"),
]


class FullScreen(Screen[None]):
    HORIZONTAL_BREAKPOINTS: ClassVar = [(0, "-narrow"), (110, "-wide")]  # type: ignore[misc]
    VERTICAL_BREAKPOINTS: ClassVar = [(0, "-short"), (30, "-tall")]  # type: ignore[misc]
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f1", "keys", show=False)]
    ALLOW_IN_MAXIMIZED_VIEW: ClassVar[str | None] = "KeyLine"
    topic: ClassVar[str]

    @property
    def dashboard(self) -> "Dashboard":
        return cast("Dashboard", self.app)

    @staticmethod
    def top_line(*middle: Widget) -> Horizontal:
        return Horizontal(Static(line("kimbal"), id="brand"), *middle, Static(id="subject"), id="top")

    def complain(self, error: KimbalError) -> None:
        self.dashboard.complain(error)

    def action_keys(self) -> None:
        self.app.push_screen(Page("Keys", key_blocks(self.topic)))
