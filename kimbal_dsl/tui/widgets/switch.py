"""One line of names, of which one is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text
from textual import events
from textual.message import Message
from textual.widget import Widget

from kimbal_dsl.tui.look import ACCENT, MUTED, line


class Switch(Widget):
    @dataclass
    class Picked(Message):
        switch: "Switch"

        @property
        def control(self) -> "Switch":
            return self.switch

    def __init__(self, names: Sequence[str] = (), *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.names, self.chosen = tuple(names), names[0] if names else ""

    def offer(self, names: Sequence[str]) -> None:
        """Change the names, keeping the choice where it is among them."""
        if tuple(names) != self.names:
            self.names = tuple(names)
            self.chosen = self.chosen if self.chosen in names else next(iter(names), "")
            self.refresh(layout=True)

    def pick(self, name: str) -> None:
        if name != self.chosen:
            self.chosen = name
            self.refresh()
            self.post_message(self.Picked(self))

    def step(self, way: int = 1) -> None:
        if self.names:
            self.pick(self.names[(self.names.index(self.chosen) + way) % len(self.names)])

    def _labels(self) -> list[Text]:
        return [line(f" {n} ", f"bold reverse {ACCENT}" if n == self.chosen else MUTED) for n in self.names]

    def render(self) -> Text:
        return Text.assemble(*self._labels(), no_wrap=True)

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for name, label in zip(self.names, self._labels(), strict=True):
            if (x := x - label.cell_len) < 0:
                self.pick(name)
                break
