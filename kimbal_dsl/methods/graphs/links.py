"""The `links` verb."""

from typing import Annotated

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Names
from kimbal_dsl.graph.relations import shared_kind
from kimbal_dsl.methods.declare import Context, Step, method
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.table import Schema


@method("links")
def direct(graph: Graph, context: Context) -> Graph:
    """Two nodes are neighbours if either links to the other.

    Repeated links, and links both ways, add up. This is implied when a spec has no `links` stage.
    """
    return graph.with_link_kind("direct")


@method("links")
def cocite(graph: Graph, context: Context) -> Graph:
    """Two nodes are neighbours if the same node links to both.

    It suits web pages, where an index lists pages of one kind. Nodes of a class named in `ignore=` still
    count as the node that links.
    """
    return graph.with_link_kind("cocite")


@method("links")
def coupling(graph: Graph, context: Context) -> Graph:
    """Two nodes are neighbours if both link to the same node."""
    return graph.with_link_kind("coupling")


@method("links")
def two_step(graph: Graph, context: Context) -> Graph:
    """Two nodes are neighbours if they share a direct neighbour, whichever way the links run.

    In an undirected graph, `cocite` and `coupling` are the same as this.
    """
    return graph.with_link_kind("two_step")


def _require_columns(schema: Schema | None, by: tuple[str, ...] | None) -> None:
    if not by:
        raise KimbalError(
            "`links shared` needs the columns whose values link rows",
            "name them, as in `links shared(by=[device, phone])`",
        )


@method("links", example="links shared(by=[device, phone])", verify=_require_columns)
def shared(
    graph: Graph,
    context: Context,
    *,
    by: Annotated[tuple[str, ...] | None, Names("The columns whose values link rows", "column")] = None,
) -> Graph:
    """Two rows are neighbours if they have an equal value in one of these columns. It needs no file of links.

    A link's weight is the number of columns that agree. Values are compared as text, and an empty cell links
    nothing. The pairs are never built, so a value in 100,000 rows costs 100,000 steps.

    The columns are no features unless `keep=` names them, and folds are not grouped by them unless `group=`
    does. A row with no class stays in the graph, and gets a prediction.
    """
    from kimbal_dsl.io.raw import find_column  # It loads Arrow.

    _require_columns(None, by)
    named = {find_column(name, graph.network.shared, "the graph") for name in by or ()}
    context.facts["shared_by"] = columns = [name for name in graph.network.shared if name in named]
    return graph.with_link_kind(shared_kind(columns))


def shared_by(step: Step) -> tuple[str, ...] | None:
    """The columns that a step of `links shared` names; None for any other step."""
    return (step.keywords["by"] or ()) if step.method.function is shared else None
