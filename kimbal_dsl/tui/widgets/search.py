"""A line to search in, which shows only while it is in use or holds something."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input


class Search(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,down", "keep", "Keep"),
        Binding("escape", "drop", "Clear"),
    ]

    def __init__(self, results: Widget, hint: str) -> None:
        super().__init__(placeholder=hint, compact=True, select_on_focus=False, classes="search")
        self.display, self.cursor_blink, self._results = False, False, results

    def begin(self) -> None:
        self.screen.minimize()
        self.display = True
        self.screen.set_focus(self)

    def action_keep(self) -> None:
        self.screen.set_focus(self._results)
        self.display = bool(self.value)

    def action_drop(self) -> None:
        self.value = ""
        self.action_keep()
