"""The run screen: a status line over four tabs, for a live or finished run."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Static

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.render.styles import MUTED, styled_error, styled_line
from kimbal_dsl.store.record import RunRecord
from kimbal_dsl.tui.background import BackgroundWorker
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.tui.job import Job, JobState, as_user_error
from kimbal_dsl.tui.panes.pane import Pane
from kimbal_dsl.tui.screens.base import LETTER_KEYS, FullScreen
from kimbal_dsl.tui.widgets.footer import KeyFooter
from kimbal_dsl.tui.widgets.status import StatusLine
from kimbal_dsl.tui.widgets.tab_bar import TabBar
from kimbal_dsl.views.results import result_name

_POLL_SECONDS = 0.1
_TABS = ("1 Progress", "2 Results", "3 Rules", "4 Data")


def _create_pane(tab: str, job: Job) -> Pane:
    """Create a tab's pane. Each is imported when first opened, so that unopened ones cost a run nothing."""
    if tab == "1 Progress":
        from kimbal_dsl.tui.panes.progress import ProgressPane

        return ProgressPane(job)
    if tab == "2 Results":
        from kimbal_dsl.tui.panes.results import ResultsPane

        return ResultsPane(job)
    if tab == "3 Rules":
        from kimbal_dsl.tui.panes.rules import RulesPane

        return RulesPane(job)
    from kimbal_dsl.tui.panes.data import DataPane

    return DataPane(job)


class RunScreen(FullScreen):
    help_section = "Run"
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(tab[0], f"tab({tab!r})", show=False) for tab in _TABS),
        Binding("left_square_bracket", "pipeline(-1)", show=False),
        Binding("right_square_bracket", "pipeline(1)", "Pipeline", key_display="[ ]"),
        Binding("c", "cancel", "Cancel"),
        Binding("r", "resume", "Resume"),
        Binding("e", "edit", "Edit"),
        Binding("escape", "back", "Back", show=False),
        *LETTER_KEYS,
    ]

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.selected = 0  # The index of the result that every tab shows.
        self._panes: dict[str, Pane] = {}
        self._drawn: dict[Pane, tuple[RunRecord, int]] = {}
        self._state = JobState()
        self._tabs = TabBar(_TABS)
        self._status = StatusLine()
        self._error_line = Static(id="error")

    def compose(self) -> ComposeResult:
        yield self.header_line(self._tabs)
        yield self._status
        yield self._error_line
        yield Static(id="selected")
        yield Container(id="panes")
        yield KeyFooter()

    async def on_mount(self) -> None:
        self.query_one("#subject", Static).update(styled_line(self.job.folder.path.absolute().name, MUTED))
        self._poll_timer = self.set_interval(_POLL_SECONDS, self._poll)
        await self._open_tab()
        self._poll()
        # The end shows at once, without waiting for the next poll.
        BackgroundWorker(self, self._show_error).submit(self.job.wait, lambda _: self._poll())

    def on_screen_resume(self) -> None:
        self.dashboard.shown_job = self.job

    def _poll(self) -> None:
        """Show any new job state; stop polling at its end, and quit if the command was refused."""
        previous, state = self._state, self.job.state
        if state is previous:
            return
        self._state = state
        self._status.show(state, self.job.stopping)
        if state.error:
            self._show_error(as_user_error(state.error, "the run"))
            if state.record is None and len(self.app.screen_stack) == 2:
                self.app.exit()  # The command was refused, and there is nothing to look at.
        if state.ended:
            self._poll_timer.stop()
        if state.ended or previous.record is None:
            self.refresh_bindings()
        self._draw_pane()

    def _show_error(self, error: KimbalError) -> None:
        self._error_line.update(styled_error(error))
        self._error_line.display = True

    def _draw_pane(self) -> None:
        """Redraw the active tab, unless it already shows this record and selection."""
        record, pane = self._state.record, self._panes.get(self._tabs.active)
        if record is None or pane is None or not record.results:
            return
        if (drawn := self._drawn.get(pane)) and drawn[0] is record and drawn[1] == self.selected:
            return
        self._drawn[pane] = (record, self.selected)
        label = self.query_one("#selected", Static)
        label.display = len(record.results) > 1 and self._tabs.active in _TABS[2:]
        if label.display:
            position = styled_line(f"pipeline {self.selected + 1} of {len(record.results):,}  ", MUTED)
            label.update(
                position + styled_line(result_name(record, record.results[self.selected]), "bold"),
                layout=False,
            )
        try:
            pane.show(record, self.selected)
        except Exception as error:
            self._show_error(as_user_error(error, "showing this run"))

    @on(TabBar.TabChanged)
    async def _open_tab(self) -> None:
        """Show the active tab's pane, creating it on first use."""
        self.minimize()
        tab = self._tabs.active
        if tab not in self._panes:
            pane = _create_pane(tab, self.job)
            await self.query_one("#panes").mount(pane)
            self._panes[tab] = pane
        for name, pane in self._panes.items():
            pane.display = name == tab
        self._drawn.pop(self._panes[tab], None)
        self._draw_pane()
        self._panes[tab].focus_content()

    @on(Pane.ResultSelected)
    def _select_result(self, event: Pane.ResultSelected) -> None:
        self.selected = event.index
        self._draw_pane()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Whether a key binding applies just now."""
        state = self._state
        stopped = state.ended and (state.error is not None or state.done < state.total)
        return {
            "pipeline": bool(state.record and len(state.record.results) > 1),
            "cancel": not state.ended,
            "resume": stopped and self.job.study is not None,
        }.get(action, True)

    def action_tab(self, name: str) -> None:
        self._tabs.activate(name)

    def action_pipeline(self, direction: int) -> None:
        """Select the next (1) or previous (-1) result."""
        if record := self._state.record:
            self.selected = (self.selected + direction) % len(record.results)
            self._draw_pane()

    def action_cancel(self) -> None:
        self.job.cancel()
        self._status.show(self._state, self.job.stopping)

    def action_resume(self) -> None:
        if self.job.study:
            self.dashboard.run_study(self.job.study, self.job.folder.path)

    def action_back(self) -> None:
        self.dashboard.back()

    def action_edit(self) -> None:
        dashboard, study = self.dashboard, self.job.study
        if dashboard.buffer:  # The editor lies just below.
            dashboard.back()
            return
        try:
            buffer = Buffer.from_plan(study.plan) if study else Buffer.new("untitled", self.job.spec)
        except KimbalError as error:
            self.dashboard.notify_error(error)
            return
        dashboard.edit(buffer)
