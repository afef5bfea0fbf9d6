"""What linked data holds beside its table of nodes: ids, links and words."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.table import Column, Schema, Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The kinds of link that need no shared column; `relations.py` defines them.
LINK_KINDS = ("direct", "cocite", "coupling", "two_step")
# Bounds on the dense table of word counts that table methods get: 800 MB at most.
_MAX_WORD_COLUMNS = 4_000
_MAX_WORD_CELLS = 100_000_000


@stored("sparse")
@dataclass(frozen=True, eq=False)
class CSRMatrix:
    """A CSR matrix of positive numbers, in the one set of types that kernels take.

    `starts`, `columns` and `values` are SciPy's `indptr` (int32), `indices` (int32) and `data` (float32).
    `width` is the number of columns.
    """

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """From any SciPy sparse matrix."""
        csr = matrix.tocsr()
        return cls(
            csr.indptr.astype(np.int32, copy=False),
            csr.indices.astype(np.int32, copy=False),
            csr.data.astype(np.float32, copy=False),
            csr.shape[1],
        )

    @classmethod
    def empty(cls, n_rows: int) -> Self:
        return cls(np.zeros(n_rows + 1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32), 0)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`indptr`, `indices` and `data`, to pass to a kernel."""
        return self.starts, self.columns, self.values

    @property
    def matrix(self) -> "csr_array":
        """SciPy's view of the same arrays."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), shape=(len(self), self.width))

    @cached_property
    def median(self) -> float:
        """The median entry, or 1 if there is none. It stands for one link, in whatever unit weights have."""
        return float(np.quantile(self.values, 0.5, method="lower")) if len(self.values) else 1.0

    def check(self) -> None:
        require_array(self.starts, np.int32, (None,), "row starts")
        require_array(self.columns, np.int32, (None,), "columns")
        require_array(self.values, np.float32, self.columns.shape, "values")
        require(isinstance(self.width, int) and self.width >= 0, "width")
        require(self.starts[0] == 0 and self.starts[-1] == len(self.columns), "row starts")
        require((self.starts[1:] >= self.starts[:-1]).all(), "row starts")
        require(((self.columns >= 0) & (self.columns < self.width)).all(), "columns")
        require((self.values > 0).all() and np.isfinite(self.values).all(), "values")


@stored("network")
@dataclass(frozen=True, eq=False)
class Network:
    """The links and words of a table's nodes. Nothing here depends on a label to predict.

    - `ids`: the nodes' names, in the order of the table's rows.
    - `links`: the adjacency matrix, sources by targets, symmetric unless `directed`. Past the table's nodes
      it goes on with those of ignored classes, which only carry links.
    - `words`: the document-term matrix, (n_nodes, len(vocabulary)).
    - `attributes`: for export, each node column that the table lacks, as its cells' bytes and their offsets.
    - `shared`: for each column of `links shared`, each node's value as a code, or -1 if no other node has it.
    - `is_table`: the source is one table, so it has no links but those.
    - `id_column`, `missing`: where the ids were, if in a table, and its `missing=`; for reading new nodes.
    """

    ids: tuple[str, ...]
    links: CSRMatrix
    directed: bool
    words: CSRMatrix
    vocabulary: tuple[str, ...]
    attributes: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    shared: dict[str, np.ndarray] = field(default_factory=dict)
    is_table: bool = False
    id_column: str = ""
    missing: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def arrays(self) -> list[np.ndarray]:
        """All its content as arrays, for hashing."""
        texts = "\0".join([str(self.directed), *self.ids, *self.vocabulary, *self.attributes, *self.shared])
        texts = "\0".join([texts, self.id_column, *(self.missing or ())])
        names = np.frombuffer(texts.encode(errors="replace"), np.uint8)
        cells = (*chain(*self.attributes.values()), *self.shared.values())
        return [names, *self.links.arrays, *self.words.arrays, *cells]

    def attribute_values(self, attribute: str) -> list[str]:
        """One attribute's text for each node."""
        data, offsets = self.attributes[attribute]
        text = data.tobytes()
        return [text[start:stop].decode(errors="replace") for start, stop in pairwise(offsets.tolist())]

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """A cache of what is computed from the network, shared by folds and pipelines, and never pickled."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    @cached_property
    def word_columns(self) -> np.ndarray:
        """The words that table methods get: the commonest, as many as a dense table can hold."""
        max_columns = min(_MAX_WORD_COLUMNS, _MAX_WORD_CELLS // len(self))
        document_frequency = np.bincount(self.words.columns, minlength=self.words.width)
        return np.sort(np.argsort(-document_frequency, kind="stable")[:max_columns])

    def schema_with_words(self, schema: Schema) -> Schema:
        """The schema with a column for each of `word_columns`, renamed where its name is taken."""
        taken = {schema.target, *(column.name for column in schema.columns)}
        words = (self.vocabulary[index] for index in self.word_columns)
        added = (Column(f"{word} (word)" if word in taken else word) for word in words)
        return replace(schema, columns=(*schema.columns, *added))

    def table_with_words(self, table: Table) -> Table:
        """The table of nodes, with a column of counts for each of `word_columns`."""
        if not self.vocabulary:
            return table
        n_columns = table.X.shape[1]
        X = np.zeros((len(table), n_columns + len(self.word_columns)))
        X[:, :n_columns] = table.X
        counts = self.words.matrix[:, self.word_columns].tocoo()
        X[counts.row, counts.col + n_columns] = counts.data
        return replace(table, X=X, schema=self.schema_with_words(table.schema))

    def check(self) -> None:
        require(isinstance(self.links, CSRMatrix) and isinstance(self.words, CSRMatrix), "network")
        require(all(isinstance(texts, tuple) for texts in (self.ids, self.vocabulary)), "names")
        require(all(isinstance(text, str) for text in (*self.ids, *self.vocabulary)), "names")
        require(0 < len(self) <= len(self.links) == self.links.width, "links")
        require((len(self.words), self.words.width) == (len(self), len(self.vocabulary)), "words")
        require(isinstance(self.attributes, dict), "attributes")
        for cells in self.attributes.values():
            require(isinstance(cells, tuple) and len(cells) == 2, "attributes")
            require_array(cells[0], np.uint8, (None,), "attributes")
            require_array(cells[1], np.int64, (len(self) + 1,), "attributes")
            require((cells[1][1:] >= cells[1][:-1]).all() and cells[1][0] == 0, "attributes")
        require(
            isinstance(self.shared, dict) and self.shared.keys() <= self.attributes.keys(), "shared values"
        )
        require(isinstance(self.is_table, bool) and (bool(self.shared) or not self.is_table), "shared values")
        for codes in self.shared.values():
            require_array(codes, np.int32, (len(self),), "shared values")
            require(((codes >= -1) & (codes < len(self))).all(), "shared values")
