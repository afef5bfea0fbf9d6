"""What the report shows of a method that learns from links."""

from kimbal_dsl.core.text import counted
from kimbal_dsl.report.blocks import Block, Plots, tables
from kimbal_dsl.runs.folder import RunFolder
from kimbal_dsl.runs.record import Result
from kimbal_dsl.views.grid import Grid
from kimbal_dsl.views.linked import NodeBrowser, rounds_grid, weights_grid
from kimbal_dsl.views.rounds import rounds_chart

_MOST_NODES = 20


def rounds_blocks(result: Result) -> list[Block]:
    grid = rounds_grid(result)
    return [Plots(lambda: [rounds_chart(result)]), *tables("links", grid)] if grid else []


def weights_blocks(result: Result) -> list[Block]:
    return tables("links", weights_grid(result))


def nodes_blocks(folder: RunFolder, result: Result) -> list[Block]:
    """The first of the nodes that the final fit labelled."""
    if not result.final or not (labelled := result.final.labelled):
        return []
    nodes = NodeBrowser(folder, result)
    rows = tuple((*cells[:2], *cells[3:]) for cells in map(nodes.cells, range(min(labelled, _MOST_NODES))))
    title = f"{counted(labelled, 'node')} labelled by the final fit"
    note = f"These are the first {_MOST_NODES}; the run folder's nodes.csv has all." * (
        labelled > _MOST_NODES
    )
    return tables(
        "links", Grid(("id", "prediction", "probability", "why"), rows, frozenset({2}), title, note)
    )
