"""The subgraph induced by the unknown nodes, so that each step of a propagation reads no known ones."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.graph.relations import Relation
from kimbal_dsl.graph.sparse_ops import csr_matmul, pad_columns
from kimbal_dsl.methods.graphs.graph import Graph

U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


def unlabeled_subgraph(graph: Graph, rows: np.ndarray) -> tuple[Relation, np.ndarray]:
    """The relation among the unknown nodes at `rows`, and each one's class weights of known neighbors.

    These are W_uu and W_ul Y_l, the latter (len(rows), padded classes). `rows` must hold all their own
    unknown neighbors.
    """
    relation, new_ids = graph.relation, ~graph.y
    new_ids[rows] = np.arange(len(rows))
    if relation.members is None:
        adjacency, known_tallies = _split_links(relation.adjacency, rows, new_ids, graph)
        return Relation(adjacency), known_tallies
    adjacency = CSRMatrix.of(relation.adjacency.matrix[rows])
    # A hub of other unknown nodes takes them all for the first of `rows`, but none of `rows` reads it.
    members, known_tallies = _split_links(relation.members, np.arange(len(relation.members)), new_ids, graph)
    return Relation(adjacency, members), csr_matmul(adjacency, known_tallies)


def _split_links(
    links: CSRMatrix, rows: np.ndarray, new_ids: np.ndarray, graph: Graph
) -> tuple[CSRMatrix, np.ndarray]:
    """Split `links[rows]` into a CSR matrix of the unknown columns and class tallies of the known ones."""
    lengths = np.diff(links.starts).take(rows)
    indptr, max_entries = np.zeros(len(rows) + 1, np.int32), int(lengths.sum())
    indices, weights = np.empty(max_entries, np.int32), np.empty(max_entries, np.float32)
    known_tallies = pad_columns(np.zeros((len(rows), graph.n_classes), np.bool_), graph.relation.precision)
    scratch = np.empty(lengths.max(initial=0), np.int64)
    _split_entries(*links.arrays, rows, new_ids, scratch, indptr, indices, weights, known_tallies)
    return CSRMatrix(
        indptr, indices[: indptr[-1]], weights[: indptr[-1]], int(new_ids.max()) + 1
    ), known_tallies


@kernel(allocates=False)
def _split_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    new_ids: np.ndarray,
    known_entries: np.ndarray,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_weights: np.ndarray,
    known_tallies: np.ndarray,
) -> None:
    """Fill the new CSR arrays and `known_tallies` from `rows` of the old, without a branch for each entry.

    `new_ids` has each unknown node's new number, and `~label`, which is negative, for a known one.
    `known_entries` is scratch space as long as the longest row.
    """
    size = 0
    for i in range(len(rows)):
        n_known = 0
        for entry in range(indptr[rows[i]], indptr[rows[i] + 1]):
            new_id = new_ids[U(indices[U(entry)])]
            new_indices[U(size)] = new_id
            new_weights[U(size)] = weights[U(entry)]
            known_entries[U(n_known)] = entry
            size, n_known = size + (new_id >= 0), n_known + (new_id < 0)
        new_indptr[i + 1] = size
        for k in range(n_known):
            known_tallies[i, U(~new_ids[U(indices[U(known_entries[k])])])] += weights[U(known_entries[k])]
