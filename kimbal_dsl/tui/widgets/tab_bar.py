"""A one-line tab bar, and helpers for other rows of clickable labels."""

from collections.abc import Iterable, Sequence

from rich.text import Text
from textual import events
from textual.message import Message
from textual.widget import Widget

from kimbal_dsl.render.styles import ACCENT, MUTED, styled_line


def tab_label(name: str, active: str) -> Text:
    """The label of a tab, highlighted if it is the active one."""
    return styled_line(f" {name} ", f"bold reverse {ACCENT}" if name == active else MUTED)


def label_at(labels: Iterable[tuple[str, Text]], x: int) -> str | None:
    """Hit test: the name of the label at cell `x`, for (name, label) pairs laid side by side."""
    for name, label in labels:
        if 0 <= x < label.cell_len:
            return name
        x -= label.cell_len
    return None


class TabBar(Widget):
    class TabChanged(Message):
        """Posted when `active` has changed."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self._tab_names = names
        self.active = names[0]

    def activate(self, name: str) -> None:
        if name != self.active:
            self.active = name
            self.refresh()
            self.post_message(self.TabChanged())

    def _labels(self) -> dict[str, Text]:
        return {name: tab_label(name, self.active) for name in self._tab_names}

    def render(self) -> Text:
        return Text.assemble(*self._labels().values(), no_wrap=True)

    def on_click(self, event: events.Click) -> None:
        self.activate(label_at(self._labels().items(), event.x) or self.active)
