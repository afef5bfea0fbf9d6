"""Hands linked data to the reader for its form."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.graphs.assemble import assemble
from kimbal_dsl.datasets.graphs.edges import read_edges
from kimbal_dsl.datasets.graphs.linqs import LINQS_SUFFIX, linqs_files, read_linqs
from kimbal_dsl.datasets.graphs.raw_graph import RawGraph
from kimbal_dsl.datasets.graphs.tables import id_column, join_tables, read_tables, unlinked_rows
from kimbal_dsl.io.checksums import check_hashes
from kimbal_dsl.io.formats import read
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import ending, locate
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.io.text import unreadable


def load_linked(path: Path, options: DataOptions, base: Path) -> Dataset:
    """A folder of pages, a LINQS pair, GraphML, or a table of nodes whose `edges=` starts from `base`."""
    try:
        files, graph = _read(path, options, base)
    except OSError as error:
        raise unreadable(Path(error.filename or path), error) from None
    return replace(assemble(graph, options), files=files)


def from_networkx(graph: Any, options: DataOptions) -> Dataset:
    """A NetworkX graph, whose nodes' attributes are the columns."""
    from kimbal_dsl.datasets.graphs.networkx_graphs import read_networkx

    _reject_options(options, "a NetworkX graph", "id", "edges", "site")
    return assemble(read_networkx(graph, "the graph"), options)


def from_nodes(nodes: RawTable, options: DataOptions, base: Path) -> Dataset:
    """A table of nodes that is already in memory."""
    if options.shared_by and options.edges is None:
        return assemble(unlinked_rows(nodes, options), options)
    path, id_name = _edges_file(nodes.title, options, base), id_column(nodes, options)
    try:
        edges = read_edges(path, options, nodes, id_name)
    except OSError as error:
        raise unreadable(path, error) from None
    return assemble(join_tables(nodes, id_name, edges), options)


def _read(path: Path, options: DataOptions, base: Path) -> tuple[tuple[Path, ...], RawGraph]:
    """The files that were read, and the graph in them."""
    title = f"`{path.name}`"
    if path.is_dir() and (graphs := [file for file in sorted(path.iterdir()) if ending(file) == ".content"]):
        if graphs[1:]:
            raise KimbalError(f"{title} holds {len(graphs)} graphs", f'name one, such as `"{graphs[0]}"`')
        path = graphs[0]
    if path.is_dir():
        from kimbal_dsl.datasets.graphs.pages import read_pages

        _reject_options(options, "a folder of pages", "id", "edges")
        check_hashes((path,), options.sha256)
        return (path,), read_pages(path, options)
    _reject_options(options, title, "site")
    if ending(path) == ".graphml":
        from kimbal_dsl.datasets.graphs.graphml import read_graphml

        _reject_options(options, title, "id", "edges")
        check_hashes((path,), options.sha256)
        return (path,), read_graphml(path)
    if LINQS_SUFFIX.search(path.name):
        _reject_options(options, title, "id", "edges")
        check_hashes(files := linqs_files(path), options.sha256)
        return files, read_linqs(*files, options)
    if options.shared_by and options.edges is None:
        check_hashes((path,), options.sha256)
        return (path,), unlinked_rows(read(path, options), options)
    check_hashes(files := (path, _edges_file(title, options, base)), options.sha256)
    return files, read_tables(*files, options)


def _edges_file(title: str, options: DataOptions, base: Path) -> Path:
    """The file that `edges=` names. Without it, the other options for linked data are an error."""
    if options.edges is None:
        given = next(name for name in ("id", "text", "site", "ignore") if getattr(options, name))
        raise KimbalError(
            f"`{given}=` is for linked data, and {title} has no links",
            f'name their file, as in `edges="links.csv"`, or remove `{given}=`',
        )
    return locate(options.edges, base, quoted=True)


def _reject_options(options: DataOptions, source: str, *names: str) -> None:
    """Raise if any of these options is set, as they mean nothing for this kind of source."""
    for name in names:
        if getattr(options, name):
            raise KimbalError(f"`{name}=` does not apply to {source}", f"remove `{name}=`")
