"""What the tabs have in common."""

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
    class Picked(Message):
        """The user chose the result at this position, for every tab."""

        at: int

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def show(self, record: RunRecord, at: int) -> None:
        """Called while the tab is in view, whenever the record or the chosen result changes."""
        raise NotImplementedError

    def enter(self) -> None:
        """Put the focus where work in this tab begins."""
        self.query("LineTable").first().focus()

    def action_zoom(self) -> None:
        """Enlarge the box in focus, or restore the layout."""
        if self.screen.maximized:
            self.screen.minimize()
        elif box := next((box for box in self.query(".box") if box.has_focus_within), None):
            self.screen.maximize(box, container=False)
