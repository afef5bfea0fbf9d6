"""The footer: the keys that work just now.

Textual's own builds a widget for each key at every change of focus, and cuts off the last keys, which matter.
"""

from rich.text import Text
from textual import events
from textual.widget import Widget

from kimbal_dsl.render.styles import ACCENT
from kimbal_dsl.tui.widgets.tab_bar import label_at

_ALWAYS_SHOWN = 2  # Help and quit, which come last.


class KeyFooter(Widget):
    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def _labels(self) -> list[tuple[str, Text]]:
        """(key, label) for each active binding, with help and quit last. Others are dropped until all fit."""
        by_action = {}
        for _, binding, enabled, _ in self.screen.active_bindings.values():
            if binding.show and enabled and binding.action not in by_action:
                key = (f" {self.app.get_key_display(binding)} ", f"bold {ACCENT}")
                by_action[binding.action] = (binding.key, Text.assemble(key, f"{binding.description} "))
        labels = [
            by_action[action]
            for action in sorted(by_action, key=lambda action: (action == "app.quit", action == "keys"))
        ]
        while labels[_ALWAYS_SHOWN:] and sum(text.cell_len for _, text in labels) > self.size.width:
            del labels[-_ALWAYS_SHOWN - 1]
        return labels

    def render(self) -> Text:
        return Text.assemble(*(text for _, text in self._labels()), no_wrap=True)

    def on_click(self, event: events.Click) -> None:
        if key := label_at(self._labels(), event.x):
            self.app.simulate_key(key)
