"""The status line: a run's progress bar, count of fits and time left."""

from datetime import timedelta

from rich.text import Text
from textual.widget import Widget

from kimbal_dsl.core.text import duration_text
from kimbal_dsl.render.styles import MUTED, STATUS_ICONS, status_label, text_bar
from kimbal_dsl.tui.job import JobState


def _status_and_message(state: JobState, stopping: bool) -> tuple[str, str]:
    """A key of `STATUS_ICONS`, and the message to show beside its icon."""
    if state.error:
        return "failed", "stopped by an error"
    if state.ended and state.record:
        status, duration = state.record.status, duration_text(state.record.seconds)
        messages = {"done": f"done in {duration}", "failed": "ended with failures", "cancelled": "cancelled"}
        return (status, messages[status]) if status in messages else ("cancelled", "unfinished")
    if stopping:
        return "cancelled", "stopping…"
    if state.waiting:
        return "waiting", "waiting for a worker"
    if state.seconds_left is None:
        return "running", "compiling, once only…" if state.compiling else "starting…"
    return "running", f"{timedelta(seconds=round(state.seconds_left) or 1)} left"


class StatusLine(Widget):
    _state = JobState()
    _stopping = False

    def show(self, state: JobState, stopping: bool) -> None:
        self._state = state
        self._stopping = stopping
        self.refresh()

    def render(self) -> Text:
        state = self._state
        status, message = _status_and_message(state, self._stopping)
        summary = status_label(status, message)
        summary.align("right", 23)
        total = f"{state.total:,}"
        suffix = Text.assemble(
            (f" {100 * state.done // max(state.total, 1):3d}%", "bold"),
            (f"  {state.done:>{len(total)},}/{total} fits ", MUTED),
            summary,
        )
        width = max(self.size.width - suffix.cell_len, 0)
        return text_bar(state.done / max(state.total, 1), width, STATUS_ICONS[status][1]) + suffix
