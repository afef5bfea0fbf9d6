"""The kinds of link, which say what nodes are neighbors.

With A the adjacency matrix and S = A + Aᵀ, `direct` is S, `cocite` AᵀA (co-citation), `coupling` AAᵀ
(bibliographic coupling) and `two_step` S². With B the nodes' one-hot values in some columns, `shared` is BBᵀ.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kimbal_dsl.graph.network import CSRMatrix, Network
from kimbal_dsl.graph.sparse_ops import connected_components, csr_matmul

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Parts the columns in a kind of `shared`. A column's name is tidied, and so never holds it.
_SEPARATOR = "\n"
# What is left of a sum, as a share of the diagonal term taken out, is rounding error below this.
_CANCELLATION = 1e-13


@dataclass(frozen=True, eq=False)
class Relation:
    """A symmetric weight matrix W between nodes, with a zero diagonal.

    Without `members`, `adjacency` is W. With them, nodes are neighbors through shared hubs: `adjacency` is
    (n_nodes, n_hubs), `members` is its transpose, and W is their product less the diagonal. That product is
    never built, since one hub of 50,000 members would fill it with 2.5 billion weights.
    """

    adjacency: CSRMatrix
    members: CSRMatrix | None = None

    def __len__(self) -> int:
        return len(self.adjacency)

    @property
    def precision(self) -> type[np.floating]:
        """The dtype to compute in. Subtracting the diagonal cancels digits, so hubs need float64."""
        return np.float32 if self.members is None else np.float64

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.adjacency.matrix.astype(np.float64).power(2).sum(1)[:, None]

    def matmul(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """`W[rows] @ values`: each node's weighted sum of its neighbors' rows of `values` (n_nodes, k)."""
        if self.members is None:
            return csr_matmul(self.adjacency, values, rows)
        values = values.astype(np.float64, copy=False)
        sums = csr_matmul(self.adjacency, csr_matmul(self.members, values), rows)
        self_terms = self._diagonal * values if rows is None else self._diagonal[rows] * values.take(rows, 0)
        sums -= self_terms
        sums[np.abs(sums) <= _CANCELLATION * np.abs(self_terms)] = 0
        return sums

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.matmul(np.ones((len(self), 1)))[:, 0]

    @cached_property
    def neighbor_counts(self) -> np.ndarray:
        """Each node's number of neighbors. Through hubs, one counts once for each hub that they share."""
        if self.members is None:
            return np.diff(self.adjacency.starts).astype(np.float64)
        return (self.adjacency.matrix > 0) @ (np.diff(self.members.starts) - 1.0)

    @cached_property
    def components(self) -> np.ndarray:
        """For each node, the first node of its connected component."""
        if self.members is None:
            return connected_components(self.adjacency, len(self), rows_are_nodes=True)
        return connected_components(self.members, len(self), rows_are_nodes=False)

    def reachable_from(self, known: np.ndarray) -> np.ndarray:
        """Whether a path leads to each node from one that the mask `known` marks."""
        seeded = np.zeros(len(self), np.bool_)
        seeded[self.components[known]] = True
        return seeded[self.components]

    def neighbors(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """One node's neighbors and their weights, heaviest first."""
        row = self.adjacency.matrix[[node]]
        if self.members is not None:
            row = row.astype(np.float64) @ self.members.matrix
        others = np.flatnonzero(row.indices != node)
        order = others[np.lexsort((row.indices[others], -row.data[others]))]
        return row.indices[order], row.data[order]


def shared_kind(columns: Iterable[str]) -> str:
    """The kind of link between nodes that have an equal value in one of these columns of `Network.shared`."""
    return _SEPARATOR.join(["shared", *columns])


def shared_columns(kind: str) -> tuple[str, ...]:
    """The columns of a `shared_kind`; none for any other kind."""
    return tuple(kind.split(_SEPARATOR)[1:])


def kind_name(kind: str) -> str:
    """The method of `links` that gives this kind."""
    return kind.partition(_SEPARATOR)[0]


def main_kind(network: Network) -> str:
    """The kind that stands for the network's links where none is chosen."""
    return shared_kind(network.shared) if network.is_table else "direct"


def shared_value_relation(columns: Sequence[np.ndarray]) -> Relation:
    """Each value of each column of codes is a hub, and -1 is none. A weight counts the columns shared."""
    from scipy import sparse

    blocks = []
    for codes in columns:
        nodes = np.flatnonzero(codes >= 0)
        entries = np.ones(len(nodes), np.float32), (codes[nodes], nodes)
        blocks.append(sparse.csr_array(entries, (int(codes.max(initial=-1)) + 1, len(codes))))
    return _hub_relation(sparse.vstack(blocks, "csr"))


def get_relation(network: Network, kind: str) -> Relation:
    """The cached relation of this kind. Nodes of an ignored class serve as hubs, but not as neighbors."""
    if not network.directed and kind in ("cocite", "coupling"):
        kind = "two_step"
    if kind not in network.cache:
        network.cache[kind] = _build_relation(network, kind)
    return network.cache[kind]


def _build_relation(network: Network, kind: str) -> Relation:
    if columns := shared_columns(kind):
        return shared_value_relation([network.shared[column] for column in columns])
    links = network.links.matrix
    if kind == "coupling":
        links = links.T.tocsr()
    elif kind != "cocite" and network.directed:
        links = links + links.T
    n_nodes = len(network)
    if n_nodes < links.shape[0]:
        links = links[:n_nodes, :n_nodes] if kind == "direct" else links[:, :n_nodes]
    return Relation(CSRMatrix.of(links)) if kind == "direct" else _hub_relation(links)


def _hub_relation(members: "csr_array") -> Relation:
    """The relation of sharing a hub, from (n_hubs, n_nodes). Hubs that join no two nodes are dropped."""
    members = members[np.flatnonzero(np.diff(members.indptr) > 1)]
    return Relation(CSRMatrix.of(members.T), CSRMatrix.of(members))
