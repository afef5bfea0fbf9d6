"""The base class of the run screen's tabs."""

from dataclasses import dataclass
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.message import Message

from kimbal_dsl.store.record import RunRecord
from kimbal_dsl.tui.job import Job


class Pane(Container):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("z", "zoom", "Zoom")]

    @dataclass
    class ResultSelected(Message):
        """Posted when the user selects a result; `index` is its index in the record."""

        index: int

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def show(self, record: RunRecord, index: int) -> None:
        """Draw the result at `index`. Called on the visible tab when the record or selection changes."""
        raise NotImplementedError

    def focus_content(self) -> None:
        """Focus the tab's main widget."""
        self.query("LineTable").first().focus()

    def action_zoom(self) -> None:
        """Enlarge the box in focus, or restore the layout."""
        if self.screen.maximized:
            self.screen.minimize()
        elif box := next((box for box in self.query(".box") if box.has_focus_within), None):
            self.screen.maximize(box, container=False)
