"""Reads a file of links: a table, or an edge list as SNAP, KONECT and NetworkX write it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.datasets.graphs.weights import link_weights
from kimbal_dsl.io.formats import read
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import COMPANION_ENDINGS, TEXT_ENDINGS, ending
from kimbal_dsl.io.raw import RawTable, match_columns
from kimbal_dsl.io.text import check_unpacked_size, read_lines
from kimbal_dsl.parsing.arrow import text_array
from kimbal_dsl.parsing.distinct import Distinct, tidy_texts
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.profiling.roles import is_row_index_name

# The usual names of the source and target columns.
_ENDPOINT_NAMES = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("source_id", "target_id"),
    ("from_id", "to_id"),
    ("FromNodeId", "ToNodeId"),
    ("node1", "node2"),
)
# A comment mark needs a space or a column name after it, since `#ai` may be a node.
_COMMENT = re.compile(r"[#%]+(\s|$|(?=source\W|src\W|FromNodeId))|\s*$", re.IGNORECASE)
# How SNAP's and KONECT's comments call a graph undirected.
_UNDIRECTED = re.compile(r"undirected graph|sym\b", re.IGNORECASE)
# A line of NetworkX's `write_edgelist`, and one entry of its dict.
_NETWORKX_LINE = re.compile(r"([^{]+?)[ \t,;]\{('.*)?\}\s*")
_DICT_ENTRY = re.compile(r"'([^']+)': (?:np\.\w+\()?('[^']*'|[^,)]*)")
_MAX_COMMENT_LINES = 1000


@dataclass(frozen=True, eq=False)
class Edges:
    """An edge list: the ids of each link's endpoints, as they were written."""

    title: str
    sources: pa.ChunkedArray
    targets: pa.ChunkedArray
    weights: np.ndarray | None = None
    directed: bool = True
    notes: tuple[str, ...] = ()


def read_edges(path: Path, options: DataOptions, nodes: RawTable, id_name: str) -> Edges:
    """Read the links between `nodes`, whose ids are in the column `id_name`.

    A header or the last leading comment names the columns; otherwise the first line must be a link.
    """
    comments, first_line = _leading_comments(path, options.encoding)
    directed = not any(map(_UNDIRECTED.match, comments))
    if comments and not first_line:
        return _edge_list(_text_table(path, {"source": [], "target": []}), ["source", "target"], directed)
    if _NETWORKX_LINE.fullmatch(first_line):
        return _edge_list(_read_networkx_edgelist(path, options.encoding), ["source", "target"], directed)
    file_options = DataOptions(
        encoding=options.encoding,
        decimal=options.decimal,
        categorical=tuple(chain(*_ENDPOINT_NAMES)),
        header=True,
        skip=len(comments) or None,
    )
    table = read(path, file_options, footer=False)
    if endpoints := _endpoint_columns(list(table.columns), table.title):
        return _edge_list(table, endpoints, directed)
    first_row = list(table.columns)
    if len(first_row) < 2 or max(match_categories(first_row[:2], tidy_texts(nodes.columns[id_name]))) < 0:
        raise KimbalError(
            f"{table.title} has no columns `source` and `target`, and its first line, "
            f"{format_names(first_row)}, is no link between nodes of {nodes.title}",
            "give its columns those names, and `weight` to a column of weights",
        )
    names = re.split(r"[\s,;]+", next(filter(None, reversed(comments)), ""))
    if len(names) != len(first_row) or not (endpoints := _endpoint_columns(names, table.title)):
        endpoints = ["source", "target"]
        names = [*endpoints, *(f"column_{index + 1}" for index in range(2, len(first_row)))]
    return _edge_list(
        read(path, replace(file_options, header=False, names=tuple(names)), footer=False), endpoints, directed
    )


def _leading_comments(path: Path, encoding: str | None) -> tuple[list[str], str]:
    """A text file's leading comments without their marks, and the line after them."""
    comments: list[str] = []
    is_text = ending(path) in (*TEXT_ENDINGS, *COMPANION_ENDINGS) and path.is_file()
    for line in islice(read_lines(path, encoding), _MAX_COMMENT_LINES) if is_text else ():
        if not (mark := _COMMENT.match(line)):
            return comments if any(comments) else [], line
        comments.append(line[mark.end() :].strip())
    return comments if any(comments) and len(comments) < _MAX_COMMENT_LINES else [], ""


def _endpoint_columns(names: list[str], title: str) -> list[str]:
    """The names of the source and target columns; empty if there is no usual pair."""
    found = (list(match_columns(pair, names, title).values()) for pair in _ENDPOINT_NAMES)
    return next((pair for pair in found if len(pair) == 2), [])


def _edge_list(table: RawTable, endpoints: list[str], directed: bool) -> Edges:
    """A table of links as an edge list. Gephi's column `Type` can call them undirected."""
    table = drop_blank_rows(table)
    others = [name for name in table.columns if name not in endpoints and not is_row_index_name(name)]
    link_types = (Distinct.of(table.columns[name]).texts for name in others if name.lower() == "type")
    directed &= {text.lower() for text in chain(*link_types)} - {""} != {"undirected"}
    weights, notes = link_weights(table, others)
    sources, targets = (table.columns[end] for end in endpoints)
    return Edges(table.title, sources, targets, weights, directed, (*table.notes, *notes))


def drop_blank_rows(raw: RawTable) -> RawTable:
    """Drop the rows in which every cell is null."""
    if not all(column.null_count for column in raw.columns.values()):
        return raw
    is_filled = np.any([column.is_valid().to_numpy() for column in raw.columns.values()], 0)
    return raw.take(np.flatnonzero(is_filled))


def _read_networkx_edgelist(path: Path, encoding: str | None) -> RawTable:
    """Read NetworkX's lines, such as `1 2 {'weight': 3}`. Their Python is matched, never run."""
    columns = defaultdict[str, list[str]](list)
    for row, cells in enumerate(_networkx_rows(path, encoding)):
        for name, cell in cells.items():
            columns[name] += [""] * (row - len(columns[name])) + [cell]
    return _text_table(path, columns)


def _networkx_rows(path: Path, encoding: str | None) -> Iterator[dict[str, str]]:
    check_unpacked_size(path)
    for number, line in enumerate(read_lines(path, encoding), 1):
        if _COMMENT.match(line):
            continue
        parts = _NETWORKX_LINE.fullmatch(line)
        if not parts or len(endpoints := parts[1].split(line[parts.end(1)])) != 2:
            raise KimbalError(
                f"line {number:,} of `{path.name}` is not two ids and their link's attributes",
                'write it with `write_edgelist(graph, path, delimiter="\\t")` if ids have spaces',
            )
        yield dict(_DICT_ENTRY.findall(parts[2] or ""), source=endpoints[0], target=endpoints[1])


def _text_table(path: Path, columns: dict[str, list[str]]) -> RawTable:
    """Columns of text as a table. Short ones are padded with empty cells."""
    rows = len(columns["source"])
    padded = {name: text_array(cells + [""] * (rows - len(cells))) for name, cells in columns.items()}
    return RawTable(
        f"`{path.name}`", {name: pa.chunked_array([cells]) for name, cells in padded.items()}, rows
    )
