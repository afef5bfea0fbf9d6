"""The data tab's views of a graph."""

from functools import partial

from rich.text import Text

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.render.styles import ACCENT, styled_line, styled_prose, text_bar
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.tui.widgets.blocks import Block
from kimbal_dsl.tui.widgets.nodes import NodeList
from kimbal_dsl.tui.widgets.view_switcher import View
from kimbal_dsl.views.graphs import NodeBrowser, graph_blocks, rounds_grid, stacking_weights, weights_grid
from kimbal_dsl.views.rounds import rounds_chart

_BAR_WIDTH = 16


def graph_views(folder: RunFolder, result: Result, report: DataReport) -> dict[str, View]:
    """The views of a result on a graph: co-training rounds, stack weights, nodes and graph summary."""
    views = {}
    if rounds := rounds_grid(result):
        views["co-training"] = View(partial(rounds_chart, result), rounds)
        views["rounds"] = View(lambda: [rounds], rounds)
    if weights := weights_grid(result):
        views["weights"] = View(partial(_weight_blocks, result, weights), weights)
    if result.final:
        views["nodes"] = View(partial(NodeBrowser, folder, result), result.model_key, NodeList)
    rows = tuple((name, f"{nodes:,}") for name, nodes in report.classes.items())
    classes = Grid((report.target, "nodes"), rows, frozenset({1}))
    return views | {"graph": View(lambda: [*graph_blocks(report.graph), classes], result.dataset)}


def _weight_blocks(result: Result, grid: Grid) -> list[Block]:
    """A bar chart of the stack's weight on each base learner."""
    weights = list(stacking_weights(result).values())
    largest = max(map(abs, weights)) or 1
    rows = (
        Text.assemble(text_bar(abs(weight) / largest, _BAR_WIDTH, ACCENT), f" {text:>5}  ", styled_line(name))
        for weight, (name, text) in zip(weights, grid.rows, strict=True)
    )
    return [styled_prose(grid.title, "bold"), Text("\n").join(rows)]
