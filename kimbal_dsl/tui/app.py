"""The application."""

from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType

from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.screens.run import RunScreen


class Dashboard(App[None]):
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", show=False)]

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def on_mount(self) -> None:
        self.push_screen(RunScreen(self.job))
