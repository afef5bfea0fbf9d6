"""A view switcher: a box that shows one of several views, with their names as tabs in its top border."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.render.chart import Chart
from kimbal_dsl.render.styles import MUTED, styled_error, styled_line
from kimbal_dsl.render.text_chart import draw_chart
from kimbal_dsl.tui.background import BackgroundWorker
from kimbal_dsl.tui.widgets.blocks import render_blocks
from kimbal_dsl.tui.widgets.tab_bar import label_at, tab_label

# In a lower plot, the caption moves to the border.
_MIN_HEIGHT_FOR_CAPTION = 17
_MAX_CAPTION_LINES = 2
# The cells of the top border before its title, and on both sides together.
_TITLE_START = 3
_TITLE_MARGIN = 6


@dataclass(frozen=True)
class View:
    """A lazily loaded view. `load` runs on a thread, and again whenever `version` changes.

    It returns a Chart or a list of blocks. If `body` is the class of one of the switcher's own widgets, the
    result goes to that widget's `show` instead.
    """

    load: Callable[[], Any]
    version: object
    body: type[Widget] | None = None


class Plot(Widget, can_focus=True):
    """A chart widget. The caption goes under the plot or, where lines are few, in the parent's border."""

    chart: Chart | None = None

    @property
    def _caption_fits(self) -> bool:
        return self.size.height >= _MIN_HEIGHT_FOR_CAPTION

    def show(self, chart: Chart) -> None:
        self.chart = chart
        self.on_resize()
        self.refresh()

    def on_resize(self) -> None:
        if self.chart and self.display and isinstance(self.parent, ViewSwitcher):
            self.parent.border_subtitle = (
                None if self._caption_fits else styled_line(self.chart.caption) or None
            )

    def render(self) -> Text:
        if self.chart is None:
            return Text()
        width, height = self.size
        caption = styled_line(self.chart.caption, MUTED) if self._caption_fits else Text()
        below = list(caption.wrap(self.app.console, width)) if caption else []
        if below[_MAX_CAPTION_LINES:]:  # The last line runs over, and so ends in an ellipsis.
            below[_MAX_CAPTION_LINES - 1 :] = [Text(" ").join(below[_MAX_CAPTION_LINES - 1 :])]
        lines = [*draw_chart(self.chart, width, height - len(below)), *below]
        for text in lines:
            text.truncate(width, overflow="ellipsis")
        return Text("\n", no_wrap=True).join(lines)


class ViewSwitcher(Widget):
    """A view switcher. `bodies` are extra widgets that a `View` can name.

    It shows the first view until the user chooses. One that stands `beside` another avoids that one's view.
    """

    ALLOW_MAXIMIZE = True
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l", "step(1)", show=False),
        Binding("left,h", "step(-1)", show=False),
    ]

    def __init__(self, *bodies: Widget, beside: "ViewSwitcher | None" = None) -> None:
        super().__init__(id="second" if beside else None, classes="box switcher")
        self._left = beside
        self._right: ViewSwitcher | None = None
        if beside:
            beside._right = self
        self._text = Static()
        self._plot = Plot()
        self._text_scroll = VerticalScroll(self._text)
        self._bodies = (self._text_scroll, self._plot, *bodies)
        self._views: dict[str, View] = {}
        self._requested = ""
        self._loaded: tuple[str, object] | None = None
        self._labels: dict[str, Text] = {}
        self._worker = BackgroundWorker(self, self._show_error)

    def compose(self) -> ComposeResult:
        for body in self._bodies:
            body.display = body is self._text_scroll
            yield body

    @property
    def active(self) -> str:
        """The name of the view on show, or "" if there are no views."""
        names, taken = list(self._views), self._left.active if self._left else ""
        if self._requested in names and self._requested != taken:
            return self._requested
        if taken in names:
            return names[(names.index(taken) + 1) % len(names)]
        return names[0] if names else ""

    def set_views(self, views: dict[str, View]) -> None:
        """Replace the views, by name."""
        self._views = views
        self._update_view()

    def activate(self, name: str) -> None:
        """Switch to this view; "" returns to the default."""
        self._requested = name
        self._update_view()
        if self._right:
            self._right._update_view()

    def action_step(self, direction: int) -> None:
        """Switch to the next (1) or previous (-1) view."""
        if names := [name for name in self._views if not self._left or name != self._left.active]:
            self.activate(names[(names.index(self.active) + direction) % len(names)])

    def on_resize(self) -> None:
        self._update_view()

    def _update_view(self) -> None:
        """Load the active view if it has changed. A switcher that the layout hides computes nothing."""
        if not (name := self.active) or not self.outer_size.width:
            return
        self._update_tabs(name)
        view = self._views[name]
        if self._loaded != (name, view.version):
            self._loaded = (name, view.version)
            self._worker.submit(view.load, lambda content: self._show_content(content, view.body))

    def _update_tabs(self, name: str) -> None:
        """Put the tabs in the border, dropping the first ones until this one and the next are in view."""
        labels = {other: tab_label(other, name) for other in self._views}
        names = list(labels)
        shown = names[: names.index(name) + 2]
        while (
            sum(labels[other].cell_len for other in shown) > self.outer_size.width - _TITLE_MARGIN
            and shown[0] != name
        ):
            del labels[shown.pop(0)]
        if labels != self._labels:
            self._labels, self.border_title = labels, Text.assemble(*labels.values())

    def _show_content(self, content: Any, body_type: type[Widget] | None = None) -> None:
        """Put a loaded view in the widget that suits it, and hide the others."""
        body: Any
        if body_type:
            body = self.query_one(body_type)
        else:
            body = self._plot if isinstance(content, Chart) else self._text_scroll
        self.border_subtitle = None
        if not body.display:
            had_focus = self.has_focus_within
            for other in self._bodies:
                other.display = other is body
            if had_focus:
                self.focus_content()
        if body is self._text_scroll:
            self._text.update(render_blocks(content))
        else:
            body.show(content)

    def focus_content(self) -> None:
        """Focus the widget on show."""
        body = next(body for body in self._bodies if body.display)
        next(widget for widget in [body, *body.query("*")] if widget.can_focus and widget.display).focus()

    def _show_error(self, error: KimbalError) -> None:
        self._show_content([styled_error(error)])

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.region.offset
        if y == 0 and (name := label_at(self._labels.items(), x - _TITLE_START)):
            self.activate(name)
            self.focus_content()
