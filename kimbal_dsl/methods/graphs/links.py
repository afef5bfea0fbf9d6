"""The `links` verb."""

from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.graphs.graph import Graph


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
