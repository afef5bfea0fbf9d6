"""The four ways in which links make nodes neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kimbal_dsl.graph.network import Network, Sparse
from kimbal_dsl.graph.sparse_ops import components, multiply

if TYPE_CHECKING:
    from scipy.sparse import csr_array

KINDS = ("direct", "cocite", "coupling", "two_step")


@dataclass(frozen=True, eq=False)
class Relation:
    """A symmetric matrix of weights between nodes, with nothing on its diagonal.

    Without `members`, `ties` is that matrix. With them, nodes are neighbours through shared hubs: `ties`
    gives each node's hubs, `members` is its transpose, and the matrix is their product less the diagonal.
    That product is never built, since one hub of 50,000 members would fill it with 2.5 billion weights.
    """

    ties: Sparse
    members: Sparse | None = None

    def __len__(self) -> int:
        return len(self.ties)

    @property
    def precision(self) -> type[np.floating]:
        """Taking the diagonal out of a product cancels digits, so hubs need double precision."""
        return np.float32 if self.members is None else np.float64

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.ties.matrix.astype(np.float64).power(2).sum(1)[:, None]

    def times(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """For each node, or each of `rows`, the weighted sum of its neighbours' rows of `values`."""
        if self.members is None:
            return multiply(self.ties, values, rows)
        values = values.astype(np.float64, copy=False)
        sums = multiply(self.ties, multiply(self.members, values), rows)
        own = self._diagonal * values if rows is None else self._diagonal[rows] * values.take(rows, 0)
        sums -= own
        sums[np.abs(sums) <= 1e-13 * np.abs(own)] = 0
        return sums

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.times(np.ones((len(self), 1)))[:, 0]

    @cached_property
    def components(self) -> np.ndarray:
        """For each node, the first node of its connected component."""
        return (
            components(self.ties, len(self), star=True)
            if self.members is None
            else components(self.members, len(self), star=False)
        )

    def reached_from(self, known: np.ndarray) -> np.ndarray:
        """Whether a path leads to each node from one that the mask `known` marks."""
        seeded = np.zeros(len(self), np.bool_)
        seeded[self.components[known]] = True
        return seeded[self.components]

    def neighbours(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """One node's neighbours and their weights, heaviest first."""
        row = self.ties.matrix[[node]]
        if self.members is not None:
            row = row.astype(np.float64) @ self.members.matrix
        others = np.flatnonzero(row.indices != node)
        order = others[np.lexsort((row.indices[others], -row.data[others]))]
        return row.indices[order], row.data[order]


def relation_of(network: Network, kind: str) -> Relation:
    """Nodes of an ignored class are no one's neighbours, but they do serve as hubs."""
    if not network.directed and kind != "direct":
        kind = "two_step"
    if kind not in network.derived:
        network.derived[kind] = _build(network, kind)
    return network.derived[kind]


def _build(network: Network, kind: str) -> Relation:
    links = network.links.matrix
    if kind == "coupling":
        links = links.T.tocsr()
    elif kind != "cocite" and network.directed:
        links = links + links.T
    nodes = len(network)
    if nodes < links.shape[0]:
        links = links[:nodes, :nodes] if kind == "direct" else links[:, :nodes]
    return Relation(Sparse.of(links)) if kind == "direct" else _through_hubs(links)


def _through_hubs(members: "csr_array") -> Relation:
    members = members[np.flatnonzero(np.diff(members.indptr) > 1)]
    return Relation(Sparse.of(members.T), Sparse.of(members))
