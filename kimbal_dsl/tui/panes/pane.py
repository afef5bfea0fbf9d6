"""What the tabs have in common."""

from dataclasses import dataclass

from textual.containers import Container
from textual.message import Message

from kimbal_dsl.runs.record import RunRecord
from kimbal_dsl.tui.job import Job


class Pane(Container):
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
        next(widget for widget in self.query("*") if widget.focusable and widget.display).focus()
