"""Reads GraphML. The document is first rewritten into the subset that NetworkX's reader gets right."""

import gzip
import warnings
import zlib
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx as nx

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.graphs.assemble import RawGraph
from kimbal_dsl.datasets.graphs.networkx_graphs import read_networkx
from kimbal_dsl.io.text import check_unpacked_size, is_packed

_NAMESPACE = "{http://graphml.graphdrawing.org/xmlns}"
_XML_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def read_graphml(path: Path) -> RawGraph:
    """The file's first graph, with the nodes and edges of any graphs nested in it."""
    title = f"`{path.name}`"
    root, graph = _parse(path, title)
    if graph.find(f".//{_NAMESPACE}hyperedge") is not None:
        raise KimbalError(f"{title} has hyperedges", "export it with edges that each join two nodes")
    _flatten(graph)
    required = {f"{_NAMESPACE}node": {"id"}, f"{_NAMESPACE}edge": {"source", "target"}}
    if any(required.get(item.tag, set()) - item.attrib.keys() for item in graph):
        raise KimbalError(
            f"{title} has a node or an edge without its id, source or target", "export it again"
        )
    _apply_keys(root, graph)
    notes = _unify_directions(graph)
    try:
        with warnings.catch_warnings(action="ignore"):  # On ports, which only say where an edge is drawn.
            parsed = nx.parse_graphml(ElementTree.tostring(root, encoding="unicode"))
    except (nx.NetworkXError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise KimbalError(
            f"{title} has a value that does not fit its `<key>`: {str(error)[:100]}",
            "mend the value or the key's `attr.type`, or export the file again",
        ) from None
    raw = read_networkx(parsed, title)
    return replace(raw, notes=(*raw.notes, *notes))


def _parse(path: Path, title: str) -> tuple[Element, Element]:
    """The root and its first graph. Tags without a namespace get GraphML's."""
    check_unpacked_size(path)
    damaged = KimbalError(f"{title} is damaged or is not GraphML", "export it again")
    try:
        with gzip.open(path) if is_packed(path) else path.open("rb") as stream:
            root = ElementTree.parse(stream).getroot()
    except (ElementTree.ParseError, ValueError, LookupError, EOFError, zlib.error):
        raise damaged from None
    for element in root.iter():
        if not element.tag.startswith("{"):
            element.tag = _NAMESPACE + element.tag
    if (graph := root.find(f"{_NAMESPACE}graph")) is None:
        raise damaged
    return root, graph


def _flatten(graph: Element) -> None:
    """Move nested graphs' nodes and edges up into `graph`. Each edge keeps its own graph's direction."""
    for subgraph in graph.iter(f"{_NAMESPACE}graph"):
        default = "true" if subgraph.get("edgedefault") == "directed" else "false"
        for edge in subgraph.iterfind(f"{_NAMESPACE}edge"):
            edge.attrib.setdefault("directed", default)
    nodes, edges = list(graph.iter(f"{_NAMESPACE}node")), list(graph.iter(f"{_NAMESPACE}edge"))
    for node in nodes:
        node.attrib.pop("yfiles.foldertype", None)
        node[:] = node.findall(f"{_NAMESPACE}data")
    graph[:] = [*graph.findall(f"{_NAMESPACE}data"), *nodes, *edges]


def _apply_keys(root: Element, graph: Element) -> None:
    """Write each key's default into the nodes and edges that lack it. An empty default is none."""
    for data in graph.iter(f"{_NAMESPACE}data"):
        if data.text and data.text.isspace():
            data.text = None
    for key in root.findall(f"{_NAMESPACE}key"):
        key_id, domain = key.get("id", ""), key.get("for", "all")
        key.attrib.setdefault("attr.name", key_id)
        default = key.findtext(f"{_NAMESPACE}default", "").strip()
        key[:] = []
        if not default:
            continue
        groups = [graph.findall(_NAMESPACE + tag) for tag in ("node", "edge") if domain in (tag, "all")]
        lacking = [[item for item in group if not _has_data(item, key_id)] for group in groups]
        is_used = [len(some) < len(group) for some, group in zip(lacking, groups, strict=True)]
        for items, used in zip(lacking, is_used, strict=True):
            # A weight that only edges set would be a constant column of the nodes, and their last.
            for item in items if used or not any(is_used) else ():
                data = Element(f"{_NAMESPACE}data", key=key_id)
                data.text = default
                item.insert(len(item) if used else 0, data)


def _has_data(item: Element, key_id: str) -> bool:
    return any(data.get("key") == key_id for data in item)


def _unify_directions(graph: Element) -> list[str]:
    """Give all edges one kind: in a mixed graph, an undirected edge becomes one each way. Returns notes."""
    edges = graph.findall(f"{_NAMESPACE}edge")
    undirected = [edge for edge in edges if not _XML_BOOLEANS.get(edge.attrib.pop("directed").lower(), True)]
    if edges:
        graph.set("edgedefault", "undirected" if len(undirected) == len(edges) else "directed")
    if len(undirected) in (0, len(edges)):
        return []
    for edge in undirected:
        source, target = edge.get("source", ""), edge.get("target", "")
        if source != target:
            ElementTree.SubElement(graph, edge.tag, source=target, target=source).extend(edge)
    return [f"Among directed links, {pluralize(len(undirected), 'undirected link')} became one each way."]
