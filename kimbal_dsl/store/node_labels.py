"""Predictions for a graph's unlabelled nodes, and their export as columns, NetworkX and GraphML."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import atomic_write
from kimbal_dsl.core.serialization import require, require_array
from kimbal_dsl.core.text import printable
from kimbal_dsl.graph.network import Network
from kimbal_dsl.rules.conditions import value_text
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.store.stored_data import StoredData

NODES_FILE = "nodes.csv"
GRAPH_FILE = "graph.graphml"
LABELS_FILE = "nodes.kimbal"
# Nodes and links in a GraphML file that nobody asked for. NetworkX holds about a kilobyte for each.
MAX_GRAPHML_ELEMENTS = 200_000
# This many attributes of a node count as one more element.
_ATTRIBUTES_PER_ELEMENT = 5
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[-+]?[0-9]+)?")


@serialization.stored("node labels")
@dataclass(frozen=True, eq=False)
class NodeLabels:
    """A class, its probabilities and a reason for each node that had no label, in the data's order."""

    labels: np.ndarray
    proba: np.ndarray
    reasons: tuple[str, ...]

    def check(self) -> None:
        require(
            isinstance(self.reasons, tuple) and all(isinstance(text, str) for text in self.reasons), "reasons"
        )
        require_array(self.labels, np.int32, (len(self.reasons),), "labels")
        require_array(self.proba, np.float64, (len(self.reasons), None), "probabilities")
        require(((self.labels >= 0) & (self.labels < self.proba.shape[1])).all(), "labels")


def require_network(data: StoredData) -> Network:
    """The data's graph; a KimbalError for a plain table."""
    if data.links is None:
        raise KimbalError(
            "this run is on a plain table, which has no nodes or links", "use a run on linked data"
        )
    return data.links


def is_small_graph(data: StoredData) -> bool:
    """Whether the graph is small enough for every run to write it as GraphML."""
    network = require_network(data)
    per_node = 1 + (len(data.table.schema.columns) + len(network.attributes)) // _ATTRIBUTES_PER_ELEMENT
    per_node += len(network.shared)
    return per_node * len(network) + len(network.links.columns) <= MAX_GRAPHML_ELEMENTS


def read_labels(folder: RunFolder, result: Result, data: StoredData) -> NodeLabels:
    """Load the final fit's node predictions. Empty if it had no node to label, or is not done yet."""
    classes = len(data.table.schema.classes)
    if result.final is None or not result.final.labelled:
        return NodeLabels(np.zeros(0, np.int32), np.zeros((0, classes)), ())
    path = folder.model_folder(result) / LABELS_FILE
    labels = serialization.load(path, NodeLabels)
    if labels.proba.shape != (np.count_nonzero(data.table.y < 0), classes):
        raise KimbalError(f"`{path}` does not belong to this run's data", "run the spec again")
    return labels


def predicted_rows(data: StoredData, labels: NodeLabels) -> np.ndarray:
    """The row of each node that `labels` has a prediction for."""
    return np.flatnonzero(data.table.y < 0)[: len(labels.labels)]


def label_columns(data: StoredData, labels: NodeLabels) -> dict[str, list[Any]]:
    """The predictions as columns: `id`, `prediction`, a `p_` column for each class, and `why`."""
    ids, classes = require_network(data).ids, data.table.schema.classes
    return {
        "id": [ids[row] for row in predicted_rows(data, labels).tolist()],
        "prediction": [classes[label] for label in labels.labels.tolist()],
        **{f"p_{name}": labels.proba[:, index].tolist() for index, name in enumerate(classes)},
        "why": list(labels.reasons),
    }


def to_networkx(data: StoredData, labels: NodeLabels) -> Any:
    """The graph in NetworkX. A node has its attributes, `class`, `predicted` and any `label_columns`."""
    import networkx as nx

    network = require_network(data)
    graph = nx.DiGraph() if network.directed else nx.Graph()
    graph.add_nodes_from(network.ids)
    schema = data.table.schema
    reserved = {"class", "predicted", "prediction", "why", *(f"p_{name}" for name in schema.classes)}
    for column, texts in _node_columns(data).items():
        attribute = f"{column} (given)" if column in reserved else column
        nx.set_node_attributes(graph, _infer_types(dict(zip(network.ids, texts, strict=True))), attribute)
        if column == schema.target:
            graph.graph["target"] = attribute
    graph.add_nodes_from(zip(network.ids, _class_attributes(data, labels), strict=True))
    links, name = network.links.matrix[: len(network), : len(network)].tocoo(), network.ids.__getitem__
    graph.add_weighted_edges_from(
        zip(map(name, links.row.tolist()), map(name, links.col.tolist()), links.data.tolist(), strict=True)
    )
    for column, codes in network.shared.items():  # Each value is a node, as the pairs could be billions.
        texts = network.attribute_values(column)
        hubs: dict[int, str] = {}
        for row in np.flatnonzero(codes >= 0).tolist():
            hub = hubs.setdefault(int(codes[row]), f"{column} = {texts[row]}")
            graph.add_node(hub, **{"class": "", "predicted": False, "shared": column})
            graph.add_edge(network.ids[row], hub, weight=1.0)
    return graph


def _node_columns(data: StoredData) -> dict[str, list[str]]:
    """Each column of the nodes as text, with "" for a missing cell."""
    table, network = data.table, require_network(data)
    columns = {name: network.attribute_values(name) for name in network.attributes}
    for column, cells in zip(table.schema.columns, table.X.T, strict=True):
        columns.setdefault(column.name, [value_text(column, cell) for cell in cells.tolist()])
    if table.schema.target != "class":
        columns[table.schema.target] = [(*table.schema.classes, "")[label] for label in table.y.tolist()]
    return columns


def _infer_types(cells: dict[str, str]) -> dict[str, Any]:
    """The filled cells by node, as integers, floats or booleans if all of them parse as such."""
    cells = {node: text for node, text in cells.items() if text}
    for matches, convert in (
        (_INTEGER.fullmatch, int),
        (_DECIMAL.fullmatch, float),
        (("True", "False").__contains__, "True".__eq__),
    ):
        if all(map(matches, cells.values())):
            return {node: convert(text) for node, text in cells.items()}
    return cells


def _class_attributes(data: StoredData, labels: NodeLabels) -> Iterator[dict[str, Any]]:
    """For each node, the attributes that give its known or predicted class."""
    columns = label_columns(data, labels)
    del columns["id"]
    predicted = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    for label in data.table.y.tolist():
        if label >= 0:
            yield {"class": data.table.schema.classes[label], "predicted": False}
        elif cells := next(predicted, None):
            yield {"class": cells["prediction"], "predicted": True, **cells}
        else:
            yield {}


def write_graphml(path: Path, data: StoredData, labels: NodeLabels) -> None:
    """Write the labelled graph as GraphML, atomically."""
    import networkx as nx

    # XML has no way to write a control character.
    text = "".join(f"{line}\n" for line in nx.generate_graphml(to_networkx(data, labels), prettyprint=False))
    with atomic_write(path) as partial:
        partial.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{printable(text)}', encoding="utf-8")
