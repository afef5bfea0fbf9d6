"""Reads a NetworkX graph, given as an object or as a GraphML file."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np
import pandas as pd

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable
from kimbal_dsl.datasets.frames import raw_table
from kimbal_dsl.datasets.graphs.assemble import WRITTEN, RawGraph, RawLinks, require_distinct
from kimbal_dsl.datasets.graphs.weights import link_weights, weight_names


def read_graphml(path: Path) -> RawGraph:
    try:
        graph = nx.read_graphml(path)
    except (ParseError, nx.NetworkXError, ValueError, KeyError, EOFError):
        raise KimbalError(f"`{path.name}` is damaged or is not GraphML", "export it again") from None
    for kind, items in (("node", graph.nodes), ("edge", graph.edges)):  # A default value is not written.
        for attributes in items.values():
            for name, value in graph.graph.get(f"{kind}_default", {}).items():
                attributes.setdefault(name, value)
    return read_networkx(graph, f"`{path.name}`")


def read_networkx(graph: nx.Graph, title: str) -> RawGraph:
    """Nodes' attributes are the columns, and the last one to appear is the target unless another is named."""
    ids = [printable(str(node)) for node in graph]
    require_distinct(ids, title)
    attributes = [_flattened(values) for _, values in graph.nodes(data=True)]
    if not any(attributes):
        raise KimbalError(
            f"no node of {title} has an attribute to use as its label",
            'set one on the nodes whose class is known, as in `graph.nodes[node]["class"] = "spam"`',
        )
    target, roles = _as_before_labelling(attributes, graph.graph.get("target"))
    nodes = raw_table(pd.DataFrame(attributes), title)
    place = {node: at for at, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    sources, targets = (np.array([place[edge[end]] for edge in edges], np.int32) for end in (0, 1))
    names = list(dict.fromkeys(name for *_, cells in edges for name in cells if isinstance(name, str)))
    likely = {name: [cells.get(name) for *_, cells in edges] for name in weight_names(names, title)}
    weights, notes = link_weights(raw_table(pd.DataFrame(likely), title, list(likely)), names)
    if roles:
        notes += ("The classes that an earlier run predicted are not taken as labels.",)
    return RawGraph(
        replace(nodes, target=target or list(nodes.columns)[-1]),
        ids,
        RawLinks(sources, targets, weights, graph.is_directed()),
        roles,
        notes=notes,
    )


def _as_before_labelling(nodes: list[dict[str, Any]], named: object) -> tuple[str, dict[str, str]]:
    """The target of a graph that a run wrote, and the columns that it added. Its guesses are erased."""
    if not all("class" in cells and isinstance(cells.get("predicted"), bool) for cells in nodes):
        return "", {}
    added = {"class", "predicted", "prediction", "why", *(f"p_{cells['class']}" for cells in nodes)}
    for cells in nodes:
        if cells["predicted"]:
            cells["class"] = None
    present = {name for cells in nodes for name in cells}
    target = named if isinstance(named, str) and named in present else "class"
    return target, dict.fromkeys(sorted(added & present), WRITTEN)


def _flattened(attributes: dict[Any, Any]) -> dict[str, Any]:
    """A vector becomes a column for each of its cells, and a list of words becomes text."""
    cells: dict[str, Any] = {}
    for name, value in attributes.items():
        if not isinstance(value, list | tuple | np.ndarray):
            cells[str(name)] = value
        elif all(isinstance(item, str) for item in value):
            cells[str(name)] = " ".join(value)
        else:
            cells |= {f"{name}_{at + 1}": item for at, item in enumerate(value)}
    return cells
