"""Reads a table of nodes with a table of links."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, listed
from kimbal_dsl.data import source
from kimbal_dsl.data.linked.assemble import (
    RawGraph,
    RawLinks,
    id_texts,
    link_weights,
    places_of,
    require_distinct,
)
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import RawTable, find_column

_ID_NAMES = ("id", "node", "node_id", "nodeid")
_END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))
_IN_ORDER = ("source", "target", "weight")


def read_tables(path: Path, edges: Path, options: DataOptions) -> RawGraph:
    nodes = source.read(path, options)
    key = id_column(nodes, options)
    ids = nodes.columns[key]
    if ids.null_count or not (pa.types.is_string(ids.type) or pa.types.is_dictionary(ids.type)):
        # Read as any other column, `1.10` would have lost its zero and Namibia's `NA` would be missing.
        spelled = source.read(path, replace(options, id=key, missing=()))
        if spelled.rows == nodes.rows and key in spelled.columns:
            nodes.columns[key] = spelled.columns[key]
    return with_edges(nodes, key, edges, options)


def id_column(nodes: RawTable, options: DataOptions) -> str:
    """The one that `id=` names, else one with a name such as `id`, else the first."""
    if not nodes.rows or len(nodes.columns) < 2:
        raise KimbalError(
            f"{nodes.title} has no nodes with an id and a label",
            "give a row for each node, with those two columns at least",
        )
    if options.id is not None:
        return find_column(options.id, nodes.columns, nodes.title)
    target = options.target and find_column(options.target, nodes.columns, nodes.title)
    others = [name for name in nodes.columns if name != target]
    return next((name for name in others if name.lower() in _ID_NAMES), others[0])


def with_edges(nodes: RawTable, key: str, path: Path, options: DataOptions) -> RawGraph:
    """A file of links names its columns, or else its first line is a link like the rest."""
    spelled = tuple(name for pair in _END_NAMES for name in pair)
    reading = DataOptions(encoding=options.encoding, categorical=spelled, missing=(), header=True)
    edges = source.read(path, reading)
    named = {name.lower(): column for name, column in edges.columns.items()}
    for ends in _END_NAMES:
        if all(end in named for end in ends):
            columns = {
                new: named[old] for new, old in zip(_IN_ORDER, (*ends, "weight"), strict=True) if old in named
            }
            return join_tables(nodes, key, replace(edges, columns=columns))
    first = pa.chunked_array([list(edges.columns)[:2]], pa.string())
    if len(named) not in (2, 3) or (places_of(first, id_texts(nodes.columns[key])) < 0).all():
        raise KimbalError(
            f"{edges.title} has no columns `source` and `target`, and its first line, "
            f"{listed(edges.columns)}, is no link between nodes of {nodes.title}",
            "give its columns those names, and `weight` to a column of weights",
        )
    return join_tables(
        nodes, key, source.read(path, replace(reading, header=False, names=_IN_ORDER[: len(named)]))
    )


def join_tables(nodes: RawTable, key: str, edges: RawTable) -> RawGraph:
    """`edges` has the columns `source`, `target` and perhaps `weight`."""
    nodes, edges = _without_blank_rows(nodes), _without_blank_rows(edges)
    ids = id_texts(nodes.columns[key])
    names = ids.to_pylist()
    require_distinct(names, nodes.title)
    sources, targets = (id_texts(edges.columns[end]) for end in ("source", "target"))
    both = places_of(pa.chunked_array([*sources.chunks, *targets.chunks], pa.string()), ids)
    links = RawLinks(
        both[: edges.rows], both[edges.rows :], link_weights(edges) if "weight" in edges.columns else None
    )
    if names and edges.rows and not ((links.sources >= 0) & (links.targets >= 0)).any():
        raise KimbalError(
            f"no link in {edges.title} matches two nodes of {nodes.title}: the first joins "
            f"`{str(sources[0])[:60]}` and `{str(targets[0])[:60]}`, "
            f"and the ids in `{key}` are such as `{names[0][:60]}`",
            "write the same ids in both files, or name the nodes' id column with `id=`",
        )
    target = nodes.target or [name for name in nodes.columns if name != key][-1]
    return RawGraph(replace(nodes, target=target), names, links, {key: "the node id"}, notes=edges.notes)


def _without_blank_rows(raw: RawTable) -> RawTable:
    if not all(column.null_count for column in raw.columns.values()):
        return raw
    kept = np.flatnonzero(np.any([column.is_valid().to_numpy() for column in raw.columns.values()], 0))
    return replace(
        raw, columns={name: column.take(kept) for name, column in raw.columns.items()}, rows=len(kept)
    )
