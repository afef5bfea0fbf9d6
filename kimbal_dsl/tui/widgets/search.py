"""A search box that is visible only while it has the focus or holds text."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input


class SearchBox(Input):
    """A search input. `results` is the widget that gets the focus when the user leaves it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,down", "confirm", "Keep"),
        Binding("escape", "clear_query", "Clear"),
    ]

    def __init__(self, results: Widget, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, compact=True, select_on_focus=False, classes="search")
        self.display = False
        self.cursor_blink = False
        self._results = results

    def activate(self) -> None:
        """Show the box and focus it."""
        self.screen.minimize()
        self.display = True
        self.screen.set_focus(self)

    def action_confirm(self) -> None:
        """Keep the query, and focus the results."""
        self.screen.set_focus(self._results)
        self.display = bool(self.value)

    def action_clear_query(self) -> None:
        """Clear the query, hide the box and focus the results."""
        self.value = ""
        self.action_confirm()
