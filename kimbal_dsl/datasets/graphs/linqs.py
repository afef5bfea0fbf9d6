"""Reads the LINQS format: a `.content` file of ids, word counts and labels, with a `.cites` file of links."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.graphs.edges import Edges
from kimbal_dsl.datasets.graphs.raw_graph import RawGraph
from kimbal_dsl.datasets.graphs.tables import join_tables
from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.io.text import check_unpacked_size, read_lines
from kimbal_dsl.parsing.arrow import from_numpy, text_array

LINQS_SUFFIX = re.compile(r"\.(content|cites)(?=(\.gz)?$)", re.IGNORECASE)


def linqs_files(path: Path) -> tuple[Path, Path]:
    """The `.content` and `.cites` pair that `path` is one of."""
    content, cites = (
        path.with_name(LINQS_SUFFIX.sub(ending, path.name)) for ending in (".content", ".cites")
    )
    for file in (content, cites):
        if not file.is_file():
            raise KimbalError(
                f"`{path.name}` has no `{file.name}` beside it", "put the two files in one folder"
            )
    return content, cites


def read_linqs(content: Path, cites: Path, options: DataOptions) -> RawGraph:
    """Read a pair. Its numbers are word counts if none is negative and they are sparse or whole."""
    title = f"`{content.name}`"
    ids, cells, labels = _parse_content(_numbered_lines(content, options), title)
    columns = {"id": pa.chunked_array([text_array(ids)])}
    words = None
    if (cells.data > 0).all() and (cells.nnz < np.prod(cells.shape) / 2 or not (cells.data % 1).any()):
        words = CSRMatrix.of(cells), tuple(f"word_{index + 1}" for index in range(cells.shape[1]))
    else:  # These are measurements, not counts.
        columns |= {
            f"x{index + 1}": pa.chunked_array([from_numpy(column.copy())])
            for index, column in enumerate(cells.toarray().T)
        }
    columns["class"] = pa.chunked_array([text_array(labels)])
    graph = join_tables(RawTable(title, columns, len(ids), "class"), "id", _read_cites(cites, options))
    return replace(graph, words=words)


def _numbered_lines(path: Path, options: DataOptions) -> list[tuple[int, str]]:
    """The lines that are neither blank nor comments, each after its number."""
    check_unpacked_size(path)
    lines = enumerate(map(str.strip, read_lines(path, options.encoding)), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("# ")]


def _parse_content(lines: list[tuple[int, str]], title: str) -> tuple[list[str], sparse.csr_array, list[str]]:
    """The ids, the feature matrix and the labels. A line one cell shorter than the longest has no label."""
    if not lines:
        raise KimbalError(
            f"{title} has no nodes", "give a line for each: its id, its word counts and its label"
        )
    delimiter = next((delimiter for delimiter in "\t ," if delimiter in lines[0][1]), " ")
    if delimiter == " ":
        lines = [(number, " ".join(line.split()) if "  " in line else line) for number, line in lines]
    n_features = max(max(line.count(delimiter) for _, line in lines) - 1, 0)
    ids, labels, indices, values = [], [], [], []
    for number, line in lines:
        name, _, rest = line.partition(delimiter)
        rest, _, label = rest.rpartition(delimiter) if line.count(delimiter) > n_features else (rest, "", "")
        row = _parse_numbers(rest, delimiter)
        if row is None or len(row) != n_features:
            raise KimbalError(
                f"line {number:,} of {title} is not an id, {pluralize(n_features, 'number')} and a label",
                "give every line as many cells as the longest, with tabs between them",
            )
        ids.append(name.strip())
        labels.append(label)
        indices.append(np.flatnonzero(row))
        values.append(row[indices[-1]])
    indptr = np.cumsum([0, *map(len, indices)])
    return (
        ids,
        sparse.csr_array(
            (np.concatenate(values, dtype=float), np.concatenate(indices), indptr), (len(ids), n_features)
        ),
        labels,
    )


def _parse_numbers(text: str, delimiter: str) -> np.ndarray | None:
    """A row's numbers, or None. Single digits, which are the rule, are read ten times faster than others."""
    digits = np.frombuffer(text[::2].encode(), np.uint8) - ord("0")
    if not text or (text.count(delimiter) == len(text) // 2 == len(digits) - 1 and digits.max() < 10):
        return digits
    try:
        row = np.array(text.split(delimiter), float)
    except ValueError:
        return None
    return row if (np.abs(row) < 1e30).all() else None


def _read_cites(path: Path, options: DataOptions) -> Edges:
    """A line reads "cited citing", so its link runs from the second id to the first."""
    pairs = []
    for number, line in _numbered_lines(path, options):
        pairs.append(line.split(next((delimiter for delimiter in "\t," if delimiter in line), None)))
        if len(pairs[-1]) != 2:
            raise KimbalError(
                f"line {number:,} of `{path.name}` is not two ids",
                "write the cited id, a tab and the citing id",
            )
    cited, citing = (pa.chunked_array([text_array([pair[index] for pair in pairs])]) for index in (0, 1))
    return Edges(f"`{path.name}`", citing, cited)
