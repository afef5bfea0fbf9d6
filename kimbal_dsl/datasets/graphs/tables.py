"""Reads a table of nodes with a table of links."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.graphs.assemble import RawGraph, RawLinks, require_distinct
from kimbal_dsl.datasets.graphs.edges import Edges, read_edges, without_blank_rows
from kimbal_dsl.io.footer import without_footer
from kimbal_dsl.io.formats import read
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, find_column
from kimbal_dsl.parsing.arrow import is_text, strings, to_numpy
from kimbal_dsl.parsing.distinct import Distinct, tidy_texts
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.profiling.roles import is_id_name, is_row_index_name

_ID_NAMES = ("id", "node", "node_id", "nodeid")


def read_tables(path: Path, edges: Path, options: DataOptions) -> RawGraph:
    nodes = read(path, options, footer=False)
    key = id_column(nodes, options)
    if pa.types.is_floating(nodes.columns[key].type) and options.id is None:
        # Read as a number, `1.10` has lost its zero.
        nodes = read(path, replace(options, id=key), footer=False)
    links = read_edges(edges, options, nodes, key)
    return join_tables(_without_totals(nodes, key, links), key, links)


def _without_totals(nodes: RawTable, key: str, edges: Edges) -> RawTable:
    """A last row that looks like a total or a footnote is a node if a link names it."""
    above = without_footer(nodes)
    last = tidy_texts(nodes.columns[key][above.rows :]) if above.rows < nodes.rows else []
    names = [name for name in last if name]
    linked = names and any((_places(end, names)[0] >= 0).any() for end in (edges.sources, edges.targets))
    return nodes if linked else above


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
    first = (
        others[1] if others[1:] and is_row_index_name(others[0]) and _are_ids(nodes, others[1]) else others[0]
    )
    return next((name for name in others if name.lower() in _ID_NAMES), first)


def _are_ids(nodes: RawTable, name: str) -> bool:
    column = nodes.columns[name]
    may_be = is_id_name(name) or name.lower() in ("name", "url")
    return may_be and len(column.unique()) == len(column)


def join_tables(nodes: RawTable, key: str, edges: Edges) -> RawGraph:
    nodes = without_blank_rows(nodes)
    ids = tidy_texts(nodes.columns[key])
    require_distinct(ids, nodes.title)
    (sources, lost), (targets, more) = (_places(end, ids) for end in (edges.sources, edges.targets))
    links = RawLinks(sources, targets, edges.weights, edges.directed)
    joined, notes = np.count_nonzero((sources >= 0) & (targets >= 0)), edges.notes
    if ids and joined < 0.8 * len(sources):
        cause = f"`{(lost or more or [''])[0][:60]}` is no id in `{key}`, which has such as `{ids[0][:60]}`"
        fix = "write the same ids in both files, or name the nodes' id column with `id=`"
        if not joined:
            raise KimbalError(f"no link in {edges.title} matches two nodes of {nodes.title}: {cause}", fix)
        notes += (
            f"Only {joined:,} of {len(sources):,} links match two nodes: {cause}. To mend that, {fix}.",
        )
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
