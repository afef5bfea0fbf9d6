"""Reads a table of nodes with a table of links."""

from dataclasses import replace

import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, listed
from kimbal_dsl.data.linked.assemble import (
    RawGraph,
    RawLinks,
    id_texts,
    link_weights,
    places_of,
    require_distinct,
)
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import RawTable, require_column

_ID_NAMES = ("id", "node", "node_id", "nodeid")
_END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))
END_COLUMNS = tuple(
    spelled for pair in _END_NAMES for name in pair for spelled in (name, name.title(), name.upper())
)


def id_column(nodes: RawTable, options: DataOptions) -> str:
    """The one that `id=` names, else one with a name such as `id`, else the first."""
    if not nodes.rows or len(nodes.columns) < 2:
        raise KimbalError(
            f"{nodes.title} has no nodes with an id and a label",
            "give a row for each node, with those two columns at least",
        )
    if options.id is not None:
        require_column(options.id, nodes.columns, nodes.title)
        return options.id
    others = [name for name in nodes.columns if name != options.target]
    return next((name for name in others if name.lower() in _ID_NAMES), others[0])


def join_tables(nodes: RawTable, key: str, edges: RawTable) -> RawGraph:
    ids = id_texts(nodes.columns[key])
    names = ids.to_pylist()
    require_distinct(names, nodes.title)
    sources, targets, weights = _link_columns(edges, names)
    both = places_of(pa.chunked_array([*sources.chunks, *targets.chunks], pa.string()), ids)
    links = RawLinks(
        both[: len(sources)],
        both[len(sources) :],
        None if weights is None else link_weights(weights, edges.title),
    )
    if len(sources) and not ((links.sources >= 0) & (links.targets >= 0)).any():
        raise KimbalError(
            f"no link in {edges.title} matches two nodes of {nodes.title}: the first joins "
            f"`{str(sources[0])[:60]}` and `{str(targets[0])[:60]}`, "
            f"and the ids in `{key}` are such as `{names[0][:60]}`",
            "write the same ids in both files, or name the nodes' id column with `id=`",
        )
    target = nodes.target or [name for name in nodes.columns if name != key][-1]
    return RawGraph(replace(nodes, target=target), names, links, {key: "the node id"})


def _link_columns(
    edges: RawTable, ids: list[str]
) -> tuple[pa.ChunkedArray, pa.ChunkedArray, pa.ChunkedArray | None]:
    named = {name.lower(): column for name, column in edges.columns.items()}
    for source, target in _END_NAMES:
        if source in named and target in named:
            return id_texts(named[source]), id_texts(named[target]), named.get("weight")
    header = list(edges.columns)
    lacks_header = bool(header) and header[0] in ids
    raise KimbalError(
        f"{edges.title} has no columns `source` and `target`; its first line holds {listed(header)}",
        "add the first line `source,target`"
        if lacks_header
        else "give its columns those names, and `weight` to a column of weights",
    )
