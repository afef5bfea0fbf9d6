"""A tab with decks of views: one on a narrow screen, and perhaps two on a wide one."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from kimbal_dsl.tui.panes.pane import Pane
from kimbal_dsl.tui.widgets.deck import Deck, View


class DeckedPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("v", "view(1)", "View"),
        Binding("V", "view(-1)", show=False),
    ]

    _came_from: Widget | None = None

    def offer(self, views: dict[str, View]) -> None:
        for deck in self.query(Deck):
            deck.offer(views)

    def action_view(self, way: int) -> None:
        decks = self.query(Deck)
        deck = next((deck for deck in decks if deck.has_focus_within), decks.first())
        if self.screen.maximized in (None, deck):
            deck.action_step(way)
        else:
            self.enlarge(deck)

    def enlarge(self, deck: Deck) -> None:
        self._came_from = self.screen.focused
        self.screen.maximize(deck, container=False)
        deck.enter()

    def on_mount(self) -> None:
        self.watch(self.screen, "maximized", self._return_focus, init=False)

    def _return_focus(self, maximized: Widget | None) -> None:
        if maximized is None and self._came_from:
            self.screen.set_focus(self._came_from)
            self._came_from = None
