"""One line of names, of which one is chosen."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.message import Message
from textual.widget import Widget

from kimbal_dsl.tui.look import choice_label, label_at


class Switch(Widget):
    class Picked(Message):
        """`chosen` is another."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self._names, self.chosen = names, names[0]

    def pick(self, name: str) -> None:
        if name != self.chosen:
            self.chosen = name
            self.refresh()
            self.post_message(self.Picked())

    def _labels(self) -> dict[str, Text]:
        return {name: choice_label(name, self.chosen) for name in self._names}

    def render(self) -> Text:
        return Text.assemble(*self._labels().values(), no_wrap=True)

    def on_click(self, event: events.Click) -> None:
        self.pick(label_at(self._labels().items(), event.x) or self.chosen)
