"""The view in which keys move a result's cut-off."""

from dataclasses import replace

from rich.console import Group, RenderableType
from rich.text import Text
from textual.widget import Widget

from kimbal_dsl.render.styles import ACCENT, MUTED, styled_line, styled_prose
from kimbal_dsl.render.text_chart import draw_chart
from kimbal_dsl.tui.widgets.blocks import render_blocks
from kimbal_dsl.views.cutoffs import CutoffView

_KEYS = "+ - flag more, fewer · > < leap · $ set cost · b best for it · 0 back"
# The lines that the table and the sentences keep for themselves, and the fewest that a plot needs.
_TEXT_HEIGHT = 8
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
        parts: list[RenderableType] = [
            render_blocks([self.view.grid()]),
            *([Text()] if self.view.chosen is None else []),  # The cut-off's line, so that nothing jumps.
            styled_prose(self.view.cost_sentence(), MUTED),
            *(styled_prose(sentence, ACCENT) for sentence in self.view.stage_sentences()),
        ]
        if height - _TEXT_HEIGHT >= _MIN_PLOT_HEIGHT:
            lines = draw_chart(self.view.chart(), width, height - _TEXT_HEIGHT)
            parts += [Text(), Text("\n", no_wrap=True).join(lines)]
        return Group(*parts)
