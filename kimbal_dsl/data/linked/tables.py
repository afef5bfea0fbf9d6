"""Reads a table of nodes with a table of links."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kimbal_dsl.core.errors import KimbalError, listed
from kimbal_dsl.data import source
from kimbal_dsl.data.arrays import is_text, strings, to_numpy
from kimbal_dsl.data.distinct import Distinct, tidy_texts
from kimbal_dsl.data.linked.assemble import RawGraph, RawLinks, link_weights, require_distinct
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import RawTable, find_column, positions
from kimbal_dsl.data.roles import names_an_id, names_rows

_ID_NAMES = ("id", "node", "node_id", "nodeid")
_END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))
_IN_ORDER = ("source", "target", "weight")


def read_tables(path: Path, edges: Path, options: DataOptions) -> RawGraph:
    nodes = source.read(path, options)
    key = id_column(nodes, options)
    if pa.types.is_floating(nodes.columns[key].type) and options.id is None:
        nodes = source.read(path, replace(options, id=key))  # Read as a number, `1.10` has lost its zero.
    return with_edges(nodes, key, edges, options)


def id_column(nodes: RawTable, options: DataOptions) -> str:
    """The one that `id=` names, else one with a name such as `id`, else the first but for row numbers."""
    if not nodes.rows or len(nodes.columns) < 2:
        raise KimbalError(
            f"{nodes.title} has no nodes with an id and a label",
            "give a row for each node, with those two columns at least",
        )
    if options.id is not None:
        return find_column(options.id, nodes.columns, nodes.title)
    target = options.target and find_column(options.target, nodes.columns, nodes.title)
    others = [name for name in nodes.columns if name != target]
    first = others[1] if others[1:] and names_rows(others[0]) and _are_ids(nodes, others[1]) else others[0]
    return next((name for name in others if name.lower() in _ID_NAMES), first)


def _are_ids(nodes: RawTable, name: str) -> bool:
    column = nodes.columns[name]
    may_be = names_an_id(name) or name.lower() in ("name", "url")
    return may_be and len(column.unique()) == len(column)


def with_edges(nodes: RawTable, key: str, path: Path, options: DataOptions) -> RawGraph:
    """A file of links names its columns, or else its first line is a link like the rest."""
    spelled = tuple(name for pair in _END_NAMES for name in pair)
    reading = DataOptions(
        encoding=options.encoding, decimal=options.decimal, categorical=spelled, header=True
    )
    edges = source.read(path, reading)
    named = {name.lower(): name for name in edges.columns}
    for ends in _END_NAMES:
        if all(end in named for end in ends):
            return _with_named_edges(
                nodes, key, edges, [named[one] for one in (*ends, "weight") if one in named]
            )
    if (
        len(named) not in (2, 3)
        or max(positions(list(edges.columns)[:2], tidy_texts(nodes.columns[key]))) < 0
    ):
        raise KimbalError(
            f"{edges.title} has no columns `source` and `target`, and its first line, "
            f"{listed(edges.columns)}, is no link between nodes of {nodes.title}",
            "give its columns those names, and `weight` to a column of weights",
        )
    return join_tables(
        nodes, key, source.read(path, replace(reading, header=False, names=_IN_ORDER[: len(named)]))
    )


def _with_named_edges(nodes: RawTable, key: str, edges: RawTable, used: list[str]) -> RawGraph:
    """Gephi writes a column `Type`, which says whether links have a direction."""
    others = {
        name: cells for name, cells in edges.columns.items() if name not in used and not names_rows(name)
    }
    types = {
        text.lower() for name in others if name.lower() == "type" for text in Distinct.of(others[name]).texts
    }
    notes = edges.notes
    if not used[2:] and (unread := [name for name in others if name.lower() not in ("type", "id", "label")]):
        notes += (
            f"Every link weighs 1. If {listed(unread)} in {edges.title} holds weights, name it `weight`.",
        )
    columns = {new: edges.columns[old] for new, old in zip(_IN_ORDER, used, strict=False)}
    graph = join_tables(nodes, key, replace(edges, columns=columns, notes=notes))
    return replace(graph, links=replace(graph.links, directed=types - {""} != {"undirected"}))


def join_tables(nodes: RawTable, key: str, edges: RawTable) -> RawGraph:
    """`edges` has the columns `source`, `target` and perhaps `weight`."""
    nodes, edges = _without_blank_rows(nodes), _without_blank_rows(edges)
    ids = tidy_texts(nodes.columns[key])
    require_distinct(ids, nodes.title)
    (sources, lost), (targets, more) = (_places(edges.columns[end], ids) for end in ("source", "target"))
    links = RawLinks(sources, targets, link_weights(edges) if "weight" in edges.columns else None)
    joined, notes = np.count_nonzero((sources >= 0) & (targets >= 0)), edges.notes
    if ids and joined < 0.8 * edges.rows:
        cause = f"`{(lost or more or [''])[0][:60]}` is no id in `{key}`, which has such as `{ids[0][:60]}`"
        fix = "write the same ids in both files, or name the nodes' id column with `id=`"
        if not joined:
            raise KimbalError(f"no link in {edges.title} matches two nodes of {nodes.title}: {cause}", fix)
        notes += (f"Only {joined:,} of {edges.rows:,} links match two nodes: {cause}. To mend that, {fix}.",)
    target = nodes.target or [name for name in nodes.columns if name != key][-1]
    return RawGraph(replace(nodes, target=target), ids, links, {key: "the node id"}, notes=notes)


def _places(ends: pa.ChunkedArray, ids: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each end's position in `ids` or -1, and the names that are not there."""
    places = np.full(len(ends), -1, np.int32)
    if is_text(ends):
        places = to_numpy(pc.index_in(ends, value_set=strings(ids).cast(ends.type)), np.int32, -1)
    if not (rows := np.flatnonzero(places < 0)).size:
        return places, []
    others = Distinct.of(ends.take(rows))
    found = positions(others.texts, ids)
    places[rows] = np.append(found, -1)[others.codes]
    return places, [text for text, place in zip(others.texts, found, strict=True) if text and place < 0]


def _without_blank_rows(raw: RawTable) -> RawTable:
    if not all(column.null_count for column in raw.columns.values()):
        return raw
    kept = np.flatnonzero(np.any([column.is_valid().to_numpy() for column in raw.columns.values()], 0))
    return replace(
        raw, columns={name: column.take(kept) for name, column in raw.columns.items()}, rows=len(kept)
    )
