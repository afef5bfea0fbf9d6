"""The line that says how far a run has come."""

from datetime import timedelta

from rich.text import Text
from textual.widget import Widget

from kimbal_dsl.tui.job import State
from kimbal_dsl.tui.look import MUTED, STATUS, bar, marked


def outlook(state: State, stopping: bool) -> tuple[str, str]:
    """A status, and a few words on it."""
    if state.error:
        return "failed", "stopped by an error"
    if state.ended and state.record:
        status, seconds = state.record.status, state.record.seconds
        took = f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(min(seconds, 1e9))))
        words = {"done": f"done in {took}", "failed": "ended with failures", "cancelled": "cancelled"}
        return (status, words[status]) if status in words else ("cancelled", "unfinished")
    if stopping:
        return "cancelled", "stopping…"
    if state.waiting:
        return "waiting", "waiting for a worker"
    if state.seconds_left is None:
        return "running", "compiling, once only…" if state.compiling else "starting…"
    return "running", f"{timedelta(seconds=round(state.seconds_left) or 1)} left"


class StatusLine(Widget):
    _state = State()
    _stopping = False

    def show(self, state: State, stopping: bool) -> None:
        self._state, self._stopping = state, stopping
        self.refresh()

    def render(self) -> Text:
        state = self._state
        status, words = outlook(state, self._stopping)
        verdict = marked(status, words)
        verdict.align("right", 23)
        total = f"{state.total:,}"
        figures = Text.assemble(
            (f" {100 * state.done // max(state.total, 1):3d}%", "bold"),
            (f"  {state.done:>{len(total)},}/{total} fits ", MUTED),
            verdict,
        )
        width = max(self.size.width - figures.cell_len, 0)
        return bar(state.done / max(state.total, 1), width, STATUS[status][1]) + figures
