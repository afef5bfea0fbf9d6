"""The links among some unknown nodes alone, so that each step of a propagation reads no others."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.network import Sparse
from kimbal_dsl.graph.relations import Relation
from kimbal_dsl.graph.sparse_ops import multiply, padded
from kimbal_dsl.methods.graphs.graph import Graph

U = np.uint64


def among(graph: Graph, rows: np.ndarray) -> tuple[Relation, np.ndarray]:
    """The relation among the unknown nodes at `rows`, and each one's `padded` tally of known neighbours.

    `rows` must hold all their own unknown neighbours.
    """
    whole, places = graph.relation, ~graph.y
    places[rows] = np.arange(len(rows))
    if whole.members is None:
        ties, pull = _parted(whole.ties, rows, places, graph)
        return Relation(ties), pull
    ties = Sparse.of(whole.ties.matrix[rows])
    # A hub of other unknown nodes takes them all for the first of `rows`, but none of `rows` reads it.
    members, pull = _parted(whole.members, np.arange(len(whole.members)), places, graph)
    return Relation(ties, members), multiply(ties, pull)


def _parted(links: Sparse, rows: np.ndarray, places: np.ndarray, graph: Graph) -> tuple[Sparse, np.ndarray]:
    lengths = np.diff(links.starts).take(rows)
    starts, room = np.zeros(len(rows) + 1, np.int32), int(lengths.sum())
    columns, weights = np.empty(room, np.int32), np.empty(room, np.float32)
    pull = padded(np.zeros((len(rows), graph.classes), np.bool_), graph.relation.precision)
    _part(
        *links.arrays,
        rows,
        places,
        np.empty(lengths.max(initial=0), np.int64),
        starts,
        columns,
        weights,
        pull,
    )
    return Sparse(starts, columns[: starts[-1]], weights[: starts[-1]], int(places.max()) + 1), pull


@kernel(_nrt=False)
def _part(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    known: np.ndarray,
    new_starts: np.ndarray,
    new_columns: np.ndarray,
    new_weights: np.ndarray,
    pull: np.ndarray,
) -> None:
    """`places` has each unknown node's new number, and `~label` for a known one. `known` is scratch."""
    size = 0
    for at in range(len(rows)):
        met = 0
        for entry in range(starts[rows[at]], starts[rows[at] + 1]):
            place = places[U(columns[U(entry)])]
            new_columns[U(size)], new_weights[U(size)], known[U(met)] = place, weights[U(entry)], entry
            size, met = size + (place >= 0), met + (place < 0)
        new_starts[at + 1] = size
        for k in range(met):
            pull[at, U(~places[U(columns[U(known[k])])])] += weights[U(known[k])]
