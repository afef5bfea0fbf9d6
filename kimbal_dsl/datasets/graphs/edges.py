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
from kimbal_dsl.io.text import check_unpacked_size, lines_of
from kimbal_dsl.parsing.arrow import strings
from kimbal_dsl.parsing.distinct import Distinct, tidy_texts
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.profiling.roles import is_row_index_name

_END_NAMES = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("source_id", "target_id"),
    ("from_id", "to_id"),
    ("FromNodeId", "ToNodeId"),
    ("node1", "node2"),
)
# `#ai` may be a node.
_COMMENT = re.compile(r"[#%]+(\s|$|(?=source\W|src\W|FromNodeId))|\s*$", re.IGNORECASE)
_UNDIRECTED = re.compile(r"undirected graph|sym\b", re.IGNORECASE)
_WITH_DICT = re.compile(r"([^{]+?)[ \t,;]\{('.*)?\}\s*")
_ENTRY = re.compile(r"'([^']+)': (?:np\.\w+\()?('[^']*'|[^,)]*)")
_MOST_COMMENTS = 1000


@dataclass(frozen=True, eq=False)
class Edges:
    """The ids at each link's ends, as they were written."""

    title: str
    sources: pa.ChunkedArray
    targets: pa.ChunkedArray
    weights: np.ndarray | None = None
    directed: bool = True
    notes: tuple[str, ...] = ()


def read_edges(path: Path, options: DataOptions, nodes: RawTable, key: str) -> Edges:
    """A file names its columns, in a header or its last comment, or else its first line is a link."""
    comments, first = _opening(path, options.encoding)
    directed = not any(map(_UNDIRECTED.match, comments))
    if comments and not first:
        return _edges(_table(path, {"source": [], "target": []}), ["source", "target"], directed)
    if _WITH_DICT.fullmatch(first):
        return _edges(_with_dicts(path, options.encoding), ["source", "target"], directed)
    reading = DataOptions(
        encoding=options.encoding,
        decimal=options.decimal,
        categorical=tuple(chain(*_END_NAMES)),
        header=True,
        skip=len(comments) or None,
    )
    table = read(path, reading, footer=False)
    if ends := _ends(list(table.columns), table.title):
        return _edges(table, ends, directed)
    written = list(table.columns)
    if len(written) < 2 or max(positions(written[:2], tidy_texts(nodes.columns[key]))) < 0:
        raise KimbalError(
            f"{table.title} has no columns `source` and `target`, and its first line, "
            f"{format_names(written)}, is no link between nodes of {nodes.title}",
            "give its columns those names, and `weight` to a column of weights",
        )
    names = re.split(r"[\s,;]+", next(filter(None, reversed(comments)), ""))
    if len(names) != len(written) or not (ends := _ends(names, table.title)):
        ends = ["source", "target"]
        names = [*ends, *(f"column_{at + 1}" for at in range(2, len(written)))]
    return _edges(
        read(path, replace(reading, header=False, names=tuple(names)), footer=False), ends, directed
    )


def _opening(path: Path, encoding: str | None) -> tuple[list[str], str]:
    """What a text file's first comments say, and the line after them."""
    comments: list[str] = []
    is_text = ending(path) in (*TEXT_ENDINGS, *COMPANION_ENDINGS) and path.is_file()
    for line in islice(lines_of(path, encoding), _MOST_COMMENTS) if is_text else ():
        if not (mark := _COMMENT.match(line)):
            return comments if any(comments) else [], line
        comments.append(line[mark.end() :].strip())
    return comments if any(comments) and len(comments) < _MOST_COMMENTS else [], ""


def _ends(names: list[str], title: str) -> list[str]:
    found = (list(match_columns(pair, names, title).values()) for pair in _END_NAMES)
    return next((pair for pair in found if len(pair) == 2), [])


def _edges(table: RawTable, ends: list[str], directed: bool) -> Edges:
    """Gephi writes a column `Type`, which says whether links have a direction."""
    table = without_blank_rows(table)
    others = [name for name in table.columns if name not in ends and not is_row_index_name(name)]
    typed = (Distinct.of(table.columns[name]).texts for name in others if name.lower() == "type")
    directed &= {text.lower() for text in chain(*typed)} - {""} != {"undirected"}
    weights, notes = link_weights(table, others)
    sources, targets = (table.columns[end] for end in ends)
    return Edges(table.title, sources, targets, weights, directed, (*table.notes, *notes))


def without_blank_rows(raw: RawTable) -> RawTable:
    if not all(column.null_count for column in raw.columns.values()):
        return raw
    kept = np.flatnonzero(np.any([column.is_valid().to_numpy() for column in raw.columns.values()], 0))
    return replace(
        raw, columns={name: column.take(kept) for name, column in raw.columns.items()}, rows=len(kept)
    )


def _with_dicts(path: Path, encoding: str | None) -> RawTable:
    """NetworkX's lines, such as `1 2 {'weight': 3}`. Their Python is matched, never run."""
    columns = defaultdict[str, list[str]](list)
    for row, cells in enumerate(_dict_rows(path, encoding)):
        for name, cell in cells.items():
            columns[name] += [""] * (row - len(columns[name])) + [cell]
    return _table(path, columns)


def _dict_rows(path: Path, encoding: str | None) -> Iterator[dict[str, str]]:
    check_unpacked_size(path)
    for number, line in enumerate(lines_of(path, encoding), 1):
        if _COMMENT.match(line):
            continue
        parts = _WITH_DICT.fullmatch(line)
        if not parts or len(ends := parts[1].split(line[parts.end(1)])) != 2:
            raise KimbalError(
                f"line {number:,} of `{path.name}` is not two ids and their link's attributes",
                'write it with `write_edgelist(graph, path, delimiter="\\t")` if ids have spaces',
            )
        yield dict(_ENTRY.findall(parts[2] or ""), source=ends[0], target=ends[1])


def _table(path: Path, columns: dict[str, list[str]]) -> RawTable:
    rows = len(columns["source"])
    filled = {name: strings(cells + [""] * (rows - len(cells))) for name, cells in columns.items()}
    return RawTable(f"`{path.name}`", {name: pa.chunked_array([one]) for name, one in filled.items()}, rows)
