"""The line that says how far a run has come."""

from datetime import timedelta

from textual.content import Content
from textual.widget import Widget

from kimbal_dsl.tui.job import State

TONES = {
    "waiting": "$text-muted",
    "running": "$text-primary",
    "done": "$text-success",
    "failed": "$text-error",
    "cancelled": "$text-warning",
}
MARKS = {"waiting": "○", "running": "●", "done": "✓", "failed": "✗", "cancelled": "■"}


def duration_text(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(min(seconds, 1e9))))


def bar(share: float, width: int, tone: str) -> Content:
    """The filled part differs in shape too, for terminals without colour."""
    filled = max(min(int(share * width), width), 0)
    return Content.assemble(("━" * filled, tone), ("─" * (width - filled), "$foreground 25%"))


def outlook(state: State, stopping: bool) -> tuple[str, str]:
    """A status, and a few words on it."""
    if state.error:
        return "failed", "stopped by an error"
    if state.ended and state.record:
        status, took = state.record.status, duration_text(state.record.seconds)
        words = {"done": f"done in {took}", "failed": f"failed in part, {took}", "cancelled": "cancelled"}
        return (status, words[status]) if status in words else ("cancelled", "unfinished")
    if stopping:
        return "cancelled", "stopping…"
    if state.seconds_left is None:
        return "running", "compiling, once only…" if state.compiling else "starting…"
    return "running", f"{timedelta(seconds=round(state.seconds_left) or 1)} left"


class StatusLine(Widget):
    _state = State()
    _stopping = False

    def show(self, state: State, stopping: bool) -> None:
        self._state, self._stopping = state, stopping
        self.refresh()

    def render(self) -> Content:
        state = self._state
        status, words = outlook(state, self._stopping)
        share, total = state.done / max(state.total, 1), f"{state.total:,}"
        figures = Content.assemble(
            (f" {100 * state.done // max(state.total, 1):3d}%", "bold"),
            (f"  {state.done:>{len(total)},}/{total} fits  ", "$text-muted"),
            (f"{MARKS[status]} {words}".rjust(24), TONES[status]),
        )
        return bar(share, max(self.size.width - figures.cell_length, 0), TONES[status]) + figures
