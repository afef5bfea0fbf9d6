"""Reads GraphML. NetworkX's own reader misreads defaults, and refuses mixed directions."""

import gzip
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx as nx

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.graphs.networkx_graphs import read_networkx
from kimbal_dsl.datasets.graphs.raw_graph import RawGraph
from kimbal_dsl.io.text import check_unpacked_size, is_gzipped

Attributes = dict[str, Any]

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# By `attr.type`. Any other type is text.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "integer": int,
    "long": int,
    "float": float,
    "double": float,
    "boolean": lambda text: _BOOLEANS[text.strip().lower()],
}


@dataclass(frozen=True)
class _Key:
    """A `<key>`, which declares an attribute for a `domain`: node, edge, graph or all."""

    name: str
    type: str
    domain: str
    default: str


def read_graphml(path: Path) -> RawGraph:
    """The file's first graph, with the nodes and edges of any graphs nested in it."""
    title = f"`{path.name}`"
    keys, element = _parse(path, title)
    nodes = [(_required(node, "id", title), _attributes(node, keys, title)) for node in element.iter("node")]
    edges, is_directed = [], []
    for subgraph in element.iter("graph"):
        by_default = subgraph.get("edgedefault") == "directed"
        for edge in subgraph.iterfind("edge"):
            source, target = _required(edge, "source", title), _required(edge, "target", title)
            edges.append((source, target, _attributes(edge, keys, title)))
            is_directed.append(_BOOLEANS.get(edge.get("directed", "").lower(), by_default))
    domains = {"node": [node[-1] for node in nodes], "edge": [edge[-1] for edge in edges]}
    for key in keys.values():
        _fill_default(key, domains, title)

    directed = any(is_directed) if edges else element.get("edgedefault") == "directed"
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.graph.update(_attributes(element, keys, title))
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    two_way = [edge for edge, one_way in zip(edges, is_directed, strict=True) if directed and not one_way]
    graph.add_edges_from((target, source, values) for source, target, values in two_way if source != target)
    raw = read_networkx(graph, title)
    if not two_way:
        return raw
    note = f"Among directed links, {pluralize(len(two_way), 'undirected link')} became one each way."
    return replace(raw, notes=(*raw.notes, note))


def _parse(path: Path, title: str) -> tuple[dict[str, _Key], Element]:
    """The keys by their ids, and the first `<graph>`. Tags lose their namespaces."""
    check_unpacked_size(path)
    damaged = KimbalError(f"{title} is damaged or is not GraphML", "export it again")
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
            root = ElementTree.parse(stream).getroot()
    except (ElementTree.ParseError, ValueError, LookupError, EOFError, zlib.error):
        raise damaged from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if (graph := root.find("graph")) is None:
        raise damaged
    if graph.find(".//hyperedge") is not None:
        raise KimbalError(f"{title} has hyperedges", "export it with edges that each join two nodes")
    keys = {
        key.get("id", ""): _Key(
            key.get("attr.name") or key.get("yfiles.type") or key.get("id", ""),
            key.get("attr.type", "string"),
            key.get("for", "all"),
            key.findtext("default", "").strip(),
        )
        for key in root.iterfind("key")
    }
    return keys, graph


def _required(element: Element, name: str, title: str) -> str:
    """An XML attribute that GraphML demands."""
    if (value := element.get(name)) is None:
        raise KimbalError(f"{title} has a `<{element.tag}>` without its `{name}`", "export it again")
    return value


def _attributes(element: Element, keys: dict[str, _Key], title: str) -> Attributes:
    """The values in an element's `<data>`, by name."""
    attributes: Attributes = {}
    for data in element.findall("data"):
        if (key := keys.get(key_id := _required(data, "key", title))) is None:
            raise KimbalError(f"{title} uses the undeclared key `{key_id[:60]}`", "export it again")
        if len(data):
            attributes |= _yed_attributes(data)
        else:
            attributes[key.name] = _value(data.text or "", key, title)
    return attributes


def _value(text: str, key: _Key, title: str) -> Any:
    """Text as the key's type; None if it is blank."""
    try:
        return _PARSERS.get(key.type, str)(text) if text.strip() else None
    except (ValueError, KeyError):
        raise KimbalError(
            f"`{key.name}` in {title} is declared `{key.type}`, but has the value `{text[:60]}`",
            "mend the value, or the key's `attr.type`",
        ) from None


def _yed_attributes(data: Element) -> Attributes:
    """What yEd draws: the position, the shape and the label, under the names that NetworkX gives them."""
    attributes: Attributes = {}
    if (generic := data.find("GenericNode")) is not None:
        attributes["shape_type"] = generic.get("configuration")
    if (geometry := data.find("*/Geometry")) is not None:
        attributes |= {"x": geometry.get("x"), "y": geometry.get("y")}
    if (shape := data.find("*/Shape")) is not None:
        attributes["shape_type"] = shape.get("type")
    for label in (*data.findall("*/NodeLabel"), *data.findall("*/EdgeLabel"))[:1]:
        attributes["label"] = label.text
    return attributes


def _fill_default(key: _Key, domains: dict[str, list[Attributes]], title: str) -> None:
    """Give a key's default to the nodes and edges that lack a value. An empty default is none.

    A key for all applies only where it is used: a weight that edges set is no column of the nodes.
    """
    groups = [items for domain, items in domains.items() if key.default and key.domain in (domain, "all")]
    users = [items for items in groups if any(key.name in attributes for attributes in items)]
    for items in users or groups:
        default = _value(key.default, key, title)
        for attributes in items:
            if users:
                attributes.setdefault(key.name, default)
            else:  # A constant comes first, since the last attribute is the default target.
                ordered = {key.name: default, **attributes}
                attributes.clear()
                attributes.update(ordered)
