"""The view in which keys move a result's cut-off."""

from dataclasses import replace

from rich.console import Group, RenderableType
from rich.text import Text
from textual.widget import Widget

from kimbal_dsl.render.styles import ACCENT, MUTED, styled_line, styled_prose
from kimbal_dsl.render.text_chart import draw_chart
from kimbal_dsl.tui.widgets.blocks import render_blocks
from kimbal_dsl.views.cutoffs import CutoffView

_KEYS = "+ - move · > < leap · $ cost · b best · 0 back"
# The fewest lines that a plot needs.
_MIN_PLOT_HEIGHT = 7


class CutoffPanel(Widget, can_focus=True):
    """The figures of a cut-off, over a plot of the cost where there is room.

    A `cost_ratio` that the user has set holds for every result, so that their costs compare.
    """

    view: CutoffView | None = None
    cost_ratio: float | None = None
    _reason = ""

    def show(self, view: CutoffView | str) -> None:
        """Show a cut-off, or the reason why there is none."""
        if isinstance(view, str):
            self.view, self._reason = None, view
        else:
            self.view = replace(view, cost_ratio=self.cost_ratio or view.cost_ratio)
            if self.display and isinstance(self.parent, Widget):
                self.parent.border_subtitle = styled_line(_KEYS)
        self.refresh()

    def set_cost_ratio(self, ratio: float) -> None:
        self.cost_ratio = ratio
        if self.view:
            self.show(self.view)

    def render(self) -> RenderableType:
        if self.view is None:
            return styled_line(self._reason, MUTED)
        width, height = self.size
        sentences = [
            styled_prose(self.view.cost_sentence(), MUTED),
            *(styled_prose(sentence, ACCENT) for sentence in self.view.stage_sentences()),
        ]
        if self.view.chosen is None:  # In place of the cut-off's line, so that nothing jumps.
            sentences.insert(0, Text())
        figures = Group(render_blocks([self.view.grid()]), *sentences)
        console = self.app.console
        used = len(console.render_lines(figures, console.options.update(width=width, height=None))) + 1
        if height - used < _MIN_PLOT_HEIGHT:
            return figures
        lines = draw_chart(self.view.chart(), width, height - used)
        return Group(figures, Text(), Text("\n", no_wrap=True).join(lines))
