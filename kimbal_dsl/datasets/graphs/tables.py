"""Reads a table of nodes, with a table of links or for `links shared`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.graphs.edges import Edges, drop_blank_rows, read_edges
from kimbal_dsl.datasets.graphs.raw_graph import NODE_ID, RawGraph, RawLinks, require_unique_ids
from kimbal_dsl.datasets.preparation import column_names_with_derived
from kimbal_dsl.io.footer import without_footer
from kimbal_dsl.io.formats import read
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, find_column, no_rows
from kimbal_dsl.parsing.arrow import is_text, text_array, to_numpy
from kimbal_dsl.parsing.distinct import Distinct, tidy_texts
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.profiling.roles import is_id_name, is_row_index_name

_ID_NAMES = ("id", "node", "node_id", "nodeid")


def read_tables(path: Path, edges: Path, options: DataOptions) -> RawGraph:
    """Read a file of nodes, and the file of their links."""
    nodes = read(path, options, footer=False)
    id_name = id_column(nodes, options)
    links = read_edges(edges, options, nodes, id_name)
    return join_tables(_drop_footer(nodes, id_name, links), id_name, links)


def unlinked_rows(raw: RawTable, options: DataOptions) -> RawGraph:
    """A table's rows as nodes with no links yet.

    Their ids are in the column of `id=`, else in one that looks like ids, or else are the rows' numbers.
    """
    raw = drop_blank_rows(raw)
    if not raw.rows or not raw.columns:
        raise no_rows(raw.title)
    last = next(name for name in reversed(raw.columns) if name != options.weight)
    raw = replace(raw, target=raw.target or last)
    if options.id is None:
        names = (name for name, cells in raw.columns.items() if not cells.null_count and name != raw.target)
        id_name = next((name for name in names if _holds_ids(raw, name)), None)
    else:
        id_name = find_column(options.id, raw.columns, raw.title)
    ids = tidy_texts(raw.columns[id_name]) if id_name else []
    if options.id is not None:
        require_unique_ids(ids, raw.title)
    elif len(set(ids) - {""}) < raw.rows:
        id_name, ids = None, [f"row {number}" for number in range(1, raw.rows + 1)]
    no_links = RawLinks(np.zeros(0, np.int32), np.zeros(0, np.int32), directed=False)
    return RawGraph(raw, ids, no_links, {id_name: NODE_ID} if id_name else {}, is_table=True)


def _drop_footer(nodes: RawTable, id_name: str, edges: Edges) -> RawTable:
    """A last row that looks like a total or a footnote is a node if a link names it."""
    body = without_footer(nodes)
    last = tidy_texts(nodes.columns[id_name][body.rows :]) if body.rows < nodes.rows else []
    names = [name for name in last if name]
    linked = names and any(
        (_node_positions(endpoints, names)[0] >= 0).any() for endpoints in (edges.sources, edges.targets)
    )
    return nodes if linked else body


def id_column(nodes: RawTable, options: DataOptions) -> str:
    """The id column: that of `id=`, else one named like `id`, else the first that is no row index."""
    if not nodes.rows or len(nodes.columns) < 2:
        raise KimbalError(
            f"{nodes.title} has no nodes with an id and a label",
            "give a row for each node, with those two columns at least",
        )
    if options.id is not None:
        return find_column(options.id, nodes.columns, nodes.title)
    target = options.target and find_column(
        options.target, column_names_with_derived(nodes, options), nodes.title
    )
    others = [name for name in nodes.columns if name != target]
    first = (
        others[1]
        if others[1:] and is_row_index_name(others[0]) and _holds_ids(nodes, others[1])
        else others[0]
    )
    return next((name for name in others if name.lower() in _ID_NAMES), first)


def _holds_ids(nodes: RawTable, name: str) -> bool:
    """Whether a column is named like an id and has no repeats."""
    column = nodes.columns[name]
    is_named_so = is_id_name(name) or name.lower() in ("name", "url")
    return is_named_so and len(column.unique()) == len(column)


def join_tables(nodes: RawTable, id_name: str, edges: Edges) -> RawGraph:
    """Match the links' endpoints to the ids in `id_name`. Few matches get a note, and none an error."""
    nodes = drop_blank_rows(nodes)
    ids = tidy_texts(nodes.columns[id_name])
    require_unique_ids(ids, nodes.title)
    (sources, unknown_sources), (targets, unknown_targets) = (
        _node_positions(endpoints, ids) for endpoints in (edges.sources, edges.targets)
    )
    links = RawLinks(sources, targets, edges.weights, edges.directed)
    n_matched, notes = np.count_nonzero((sources >= 0) & (targets >= 0)), edges.notes
    if ids and n_matched < 0.8 * len(sources):
        example = (unknown_sources or unknown_targets or [""])[0]
        cause = f"`{example[:60]}` is no id in `{id_name}`, which has such as `{ids[0][:60]}`"
        fix = "write the same ids in both files, or name the nodes' id column with `id=`"
        if not n_matched:
            raise KimbalError(f"no link in {edges.title} matches two nodes of {nodes.title}: {cause}", fix)
        notes += (
            f"Only {n_matched:,} of {len(sources):,} links match two nodes: {cause}. To mend that, {fix}.",
        )
    target = nodes.target or [name for name in nodes.columns if name != id_name][-1]
    return RawGraph(replace(nodes, target=target), ids, links, {id_name: NODE_ID}, notes=notes)


def _node_positions(endpoints: pa.ChunkedArray, ids: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each endpoint's position in `ids` or -1, and the names that are not there."""
    node_rows = np.full(len(endpoints), -1, np.int32)
    if is_text(endpoints):
        node_rows = to_numpy(
            pc.index_in(endpoints, value_set=text_array(ids).cast(endpoints.type)), np.int32, -1
        )
    if not (rows := np.flatnonzero(node_rows < 0)).size:
        return node_rows, []
    others = Distinct.of(endpoints.take(rows))
    found = match_categories(others.texts, ids)
    node_rows[rows] = np.append(found, -1)[others.codes]
    return node_rows, [
        text for text, position in zip(others.texts, found, strict=True) if text and position < 0
    ]
