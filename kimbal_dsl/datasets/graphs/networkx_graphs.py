"""Reads a NetworkX graph."""

from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable
from kimbal_dsl.datasets.frames import raw_table
from kimbal_dsl.datasets.graphs.raw_graph import ADDED_BY_RUN, RawGraph, RawLinks, require_unique_ids
from kimbal_dsl.datasets.graphs.weights import link_weights, weight_candidates


def read_networkx(graph: nx.Graph, title: str) -> RawGraph:
    """Nodes' attributes are the columns, and the last one to appear is the target unless another is named."""
    ids = [printable(str(node)) for node in graph]
    require_unique_ids(ids, title)
    attributes = [_flatten_attributes(values) for _, values in graph.nodes(data=True)]
    if not any(attributes):
        raise KimbalError(
            f"no node of {title} has an attribute to use as its label",
            'set one on the nodes whose class is known, as in `graph.nodes[node]["class"] = "spam"`',
        )
    target, metadata = _erase_predictions(attributes, graph.graph.get("target"))
    nodes = raw_table(pd.DataFrame(attributes), title)
    position = {node: index for index, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    sources, targets = (np.array([position[edge[end]] for edge in edges], np.int32) for end in (0, 1))
    names = list(dict.fromkeys(name for *_, cells in edges for name in cells if isinstance(name, str)))
    candidates = {name: [cells.get(name) for *_, cells in edges] for name in weight_candidates(names, title)}
    weights, notes = link_weights(raw_table(pd.DataFrame(candidates), title, list(candidates)), names)
    if metadata:
        notes += ("The classes that an earlier run predicted are not taken as labels.",)
    return RawGraph(
        replace(nodes, target=target or list(nodes.columns)[-1]),
        ids,
        RawLinks(sources, targets, weights, graph.is_directed()),
        metadata,
        notes=notes,
    )


def _erase_predictions(nodes: list[dict[str, Any]], declared_target: object) -> tuple[str, dict[str, str]]:
    """Erase a run's predictions from a graph that it wrote. Returns its target and the columns it added."""
    if not all("class" in cells and isinstance(cells.get("predicted"), bool) for cells in nodes):
        return "", {}
    added = {"class", "predicted", "prediction", "why", *(f"p_{cells['class']}" for cells in nodes)}
    for cells in nodes:
        if cells["predicted"]:
            cells["class"] = None
    present = {name for cells in nodes for name in cells}
    target = declared_target if isinstance(declared_target, str) and declared_target in present else "class"
    return target, dict.fromkeys(sorted(added & present), ADDED_BY_RUN)


def _flatten_attributes(attributes: dict[Any, Any]) -> dict[str, Any]:
    """A vector becomes a column for each of its cells, and a list of words becomes text."""
    cells: dict[str, Any] = {}
    for name, value in attributes.items():
        if not isinstance(value, list | tuple | np.ndarray):
            cells[str(name)] = value
        elif all(isinstance(item, str) for item in value):
            cells[str(name)] = " ".join(value)
        else:
            cells |= {f"{name}_{index + 1}": item for index, item in enumerate(value)}
    return cells
