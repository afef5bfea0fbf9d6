"""The data tab's views of a graph."""

from functools import partial

from rich.text import Text

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.tui.look import ACCENT, bar, line, prose
from kimbal_dsl.tui.widgets.deck import View
from kimbal_dsl.tui.widgets.nodes import Nodes
from kimbal_dsl.tui.widgets.sheet import Block
from kimbal_dsl.views.linked import (
    NodeBrowser,
    graph_blocks,
    rounds_grid,
    weights_grid,
    weights_of,
)
from kimbal_dsl.views.rounds import rounds_chart

_BAR_WIDTH = 16


def linked_views(folder: RunFolder, result: Result, report: DataReport) -> dict[str, View]:
    """The views of a result on a graph: co-training rounds, stack weights, nodes and graph summary."""
    views = {}
    if rounds := rounds_grid(result):
        views["co-training"] = View(partial(rounds_chart, result), rounds)
        views["rounds"] = View(lambda: [rounds], rounds)
    if weights := weights_grid(result):
        views["weights"] = View(partial(_weight_blocks, result, weights), weights)
    if result.final:
        views["nodes"] = View(partial(NodeBrowser, folder, result), result.model_key, Nodes)
    rows = tuple((name, f"{nodes:,}") for name, nodes in report.classes.items())
    classes = Grid((report.target, "nodes"), rows, frozenset({1}))
    return views | {"graph": View(lambda: [*graph_blocks(report.graph), classes], result.dataset)}


def _weight_blocks(result: Result, grid: Grid) -> list[Block]:
    """A bar chart of the stack's weight on each base learner."""
    weights = list(weights_of(result).values())
    largest = max(map(abs, weights)) or 1
    rows = (
        Text.assemble(bar(abs(weight) / largest, _BAR_WIDTH, ACCENT), f" {text:>5}  ", line(name))
        for weight, (name, text) in zip(weights, grid.rows, strict=True)
    )
    return [prose(grid.title, "bold"), Text("\n").join(rows)]
