"""A run, live or finished."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer

from kimbal_dsl.core.text import one_line
from kimbal_dsl.tui.job import Job, State
from kimbal_dsl.tui.widgets.status import StatusLine
from kimbal_dsl.tui.widgets.table import LineTable, Rows
from kimbal_dsl.views.results import scores_grid
from kimbal_dsl.views.rules import RULE_HEADER, rule_cells, rules_title

_POLL_SECONDS = 0.1


class RunScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "cancel", "Cancel"),
        Binding("q", "app.quit", "Quit"),
    ]

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self._drawn = State()
        self._rules_of = ""

    def compose(self) -> ComposeResult:
        yield StatusLine()
        yield LineTable(id="scores")
        yield LineTable(id="rules", empty="No rules yet.")
        yield Footer()

    def on_mount(self) -> None:
        self.set_interval(_POLL_SECONDS, self._poll)
        self.query_one("#rules").focus()

    def _poll(self) -> None:
        state = self.job.state
        if state is self._drawn:
            return
        self._drawn = state
        self.query_one(StatusLine).show(state, self.job.stopping)
        if state.error:
            self.app.exit()
        if record := state.record:
            scores = self.query_one("#scores", LineTable)
            grid = scores_grid(record, range(len(record.results)))
            scores.border_title = Content(one_line(grid.title))
            scores.show(Rows.of(grid))
            result = record.results[scores.cursor]
            if result.final and result.final.rules and result.model_key != self._rules_of:
                self._rules_of = result.model_key
                rules = self.job.folder.model(result).model.rule_table()
                assert rules is not None
                table = self.query_one("#rules", LineTable)
                table.border_title = rules_title(result, rules)
                figures = frozenset({0, 3, 4, 5, 6})
                table.show(Rows(RULE_HEADER, len(rules), partial(rule_cells, rules), figures, 1), 0)

    def on_line_table_moved(self) -> None:
        self._drawn = State()

    def action_cancel(self) -> None:
        self.job.cancel()
