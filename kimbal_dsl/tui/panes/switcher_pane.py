"""The base class of tabs that hold view switchers."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from kimbal_dsl.tui.panes.pane import Pane
from kimbal_dsl.tui.widgets.view_switcher import View, ViewSwitcher


class SwitcherPane(Pane):
    """A tab with one view switcher on a narrow screen, and perhaps two on a wide one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("v", "view(1)", "View"),
        Binding("V", "view(-1)", show=False),
    ]

    _previous_focus: Widget | None = None

    def set_views(self, views: dict[str, View]) -> None:
        """Give every switcher these views, by name."""
        for switcher in self.query(ViewSwitcher):
            switcher.set_views(views)

    def action_view(self, direction: int) -> None:
        """Step the focused switcher to its next (1) or previous (-1) view."""
        switchers = self.query(ViewSwitcher)
        switcher = next((switcher for switcher in switchers if switcher.has_focus_within), switchers.first())
        if self.screen.maximized in (None, switcher):
            switcher.action_step(direction)
        else:
            self.maximize_switcher(switcher)

    def maximize_switcher(self, switcher: ViewSwitcher) -> None:
        """Maximize a switcher. The focus returns when the layout is restored."""
        self._previous_focus = self.screen.focused
        self.screen.maximize(switcher, container=False)
        switcher.focus_content()

    def on_mount(self) -> None:
        self.watch(self.screen, "maximized", self._restore_focus, init=False)

    def _restore_focus(self, maximized: Widget | None) -> None:
        if maximized is None and self._previous_focus:
            self.screen.set_focus(self._previous_focus)
            self._previous_focus = None
