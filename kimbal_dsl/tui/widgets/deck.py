"""A box that holds several views and shows one. Their names stand in its top border."""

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
from kimbal_dsl.tui.background import Errand
from kimbal_dsl.tui.drawing import draw
from kimbal_dsl.tui.look import MUTED, fault, line
from kimbal_dsl.tui.widgets.sheet import render_blocks
from kimbal_dsl.tui.widgets.tab_bar import label_at, tab_label

_ROOM_FOR_CAPTION = 17
_TITLE_START = 3
_TITLE_MARGIN = 6


@dataclass(frozen=True)
class View:
    """`load` runs on a thread, again whenever `version` changes. It gives a Chart or blocks.

    If `body` names the class of one of the deck's own widgets, that one's `show` gets the answer instead.
    """

    load: Callable[[], Any]
    version: object
    body: type[Widget] | None = None


class Plot(Widget, can_focus=True):
    """The caption stands under the plot or, where every line counts, in the deck's border."""

    chart: Chart | None = None

    @property
    def _roomy(self) -> bool:
        return self.size.height >= _ROOM_FOR_CAPTION

    def show(self, chart: Chart) -> None:
        self.chart = chart
        self.on_resize()
        self.refresh()

    def on_resize(self) -> None:
        if self.chart and self.display and isinstance(self.parent, Deck):
            self.parent.border_subtitle = None if self._roomy else line(self.chart.caption) or None

    def render(self) -> Text:
        if self.chart is None:
            return Text()
        width, height = self.size
        caption = line(self.chart.caption, MUTED) if self._roomy else Text()
        below = list(caption.wrap(self.app.console, width))[:2] if caption else []
        lines = [*draw(self.chart, width, height - len(below)), *below]
        for text in lines:
            text.truncate(width, overflow="ellipsis")
        return Text("\n", no_wrap=True).join(lines)


class Deck(Widget):
    """Until the user chooses, it shows the first view, or the one after that of the deck it stands beside."""

    ALLOW_MAXIMIZE = True
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l", "step(1)", show=False),
        Binding("left,h", "step(-1)", show=False),
    ]

    def __init__(self, *bodies: Widget, beside: "Deck | None" = None) -> None:
        super().__init__(id="second" if beside else None, classes="box")
        self._beside = beside
        self._neighbour: Deck | None = None
        if beside:
            beside._neighbour = self
        self._words, self._plot = Static(), Plot()
        self._sheet = VerticalScroll(self._words)
        self._bodies = (self._sheet, self._plot, *bodies)
        self._views: dict[str, View] = {}
        self._wanted = ""
        self._loaded: tuple[str, object] | None = None
        self._labels: dict[str, Text] = {}
        self._errand = Errand(self, self._failed)

    def compose(self) -> ComposeResult:
        for body in self._bodies:
            body.display = body is self._sheet
            yield body

    @property
    def chosen(self) -> str:
        names, taken = list(self._views), self._beside.chosen if self._beside else ""
        if self._wanted in names and self._wanted != taken:
            return self._wanted
        return names[(names.index(taken) + 1 if taken in names else 0) % len(names)] if names else ""

    def offer(self, views: dict[str, View]) -> None:
        self._views = views
        self._update()

    def pick(self, name: str) -> None:
        self._wanted = name
        self._update()
        if self._neighbour:
            self._neighbour._update()

    def action_step(self, way: int) -> None:
        if names := [name for name in self._views if not self._beside or name != self._beside.chosen]:
            self.pick(names[(names.index(self.chosen) + way) % len(names)])

    def on_resize(self) -> None:
        self._update()

    def _update(self) -> None:
        """A deck that the layout hides computes nothing."""
        if not (name := self.chosen) or not self.outer_size.width:
            return
        labels = {other: tab_label(other, name) for other in self._views}
        names = list(labels)
        shown = names[: names.index(name) + 2]
        while (
            sum(labels[n].cell_len for n in shown) > self.outer_size.width - _TITLE_MARGIN
            and shown[0] != name
        ):
            del labels[shown.pop(0)]
        if labels != self._labels:
            self._labels, self.border_title = labels, Text.assemble(*labels.values())
        view = self._views[name]
        if self._loaded != (name, view.version):
            self._loaded = (name, view.version)
            self._errand.ask(view.load, lambda answer: self._show(answer, view.body))

    def _show(self, answer: Any, kind: type[Widget] | None = None) -> None:
        body: Any = self.query_one(kind) if kind else self._plot if isinstance(answer, Chart) else self._sheet
        self.border_subtitle = None
        if not body.display:
            had_focus = self.has_focus_within
            for other in self._bodies:
                other.display = other is body
            if had_focus:
                self.enter()
        if body is self._sheet:
            self._words.update(render_blocks(answer))
        else:
            body.show(answer)

    def enter(self) -> None:
        body = next(body for body in self._bodies if body.display)
        next(w for w in [body, *body.query("*")] if w.can_focus and w.display).focus()

    def _failed(self, error: KimbalError) -> None:
        self._show([fault(error)])

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.region.offset
        if y == 0 and (name := label_at(self._labels.items(), x - _TITLE_START)):
            self.pick(name)
            self.enter()
