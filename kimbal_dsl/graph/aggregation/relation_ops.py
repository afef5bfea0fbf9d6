"""What aggregation needs of a relation beside `matmul`: extremes, walks that return, and cliques.

Both forms of `Relation` provide them, and the pairs that share a hub are never built.
"""

import math

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.relations import Relation

# Fewer nodes than this are too few for a model to learn their count of a class.
_MIN_CLIQUE = 5
# A node is in a clique if it has this share of its and each neighbor's neighborhoods in common, on average.
_CLIQUE_SIMILARITY = 0.5
# A node with more neighbors is taken to be in one, which spares the search and costs it little.
MAX_SEARCHED_DEGREE = 16


def neighbor_extremes(relation: Relation, values: np.ndarray, *, least: bool = False) -> np.ndarray:
    """The greatest, or `least`, of each node's neighbors' `values` (n_nodes, k); NaN where none has one."""
    signed = np.ascontiguousarray(-values if least else values, np.float64)
    best = np.full(values.shape, -np.inf)
    if relation.members is None:
        _max_over_links(relation.adjacency.starts, relation.adjacency.columns, signed, best)
    else:
        _max_over_hubs(relation.members.starts, relation.members.columns, signed, best)
    best[np.isneginf(best)] = np.nan
    return -best if least else best


def return_weights(relation: Relation, through: np.ndarray) -> np.ndarray:
    """The weight of each node's two-step walks back to itself: the diagonal of W·diag(g)·W.

    Each column g of `through` (n_nodes, k) weighs the middle node, and gives a column of the result.
    """
    adjacency, members = relation.adjacency, relation.members
    squares = adjacency.matrix.astype(np.float64).power(2)
    if members is None:
        return squares @ through
    totals = np.zeros((through.shape[1], len(relation)))
    is_heavy = np.diff(adjacency.starts) > math.isqrt(len(adjacency.columns))
    for total, middle in zip(totals, np.ascontiguousarray(through.T), strict=True):
        _add_pairs_of_heavy_nodes(*adjacency.arrays, *members.arrays, is_heavy, middle, total)
        _add_pairs_of_light_nodes(*adjacency.arrays, *members.arrays, is_heavy, middle, total)
    return totals.T - squares.sum(1)[:, None] ** 2 * through


def is_outside_cliques(relation: Relation) -> np.ndarray:
    """The mask of the nodes that have few neighbors, and do not have most of them in common with those."""
    has_few = relation.neighbor_counts < _MIN_CLIQUE - 1
    if relation.members is not None:  # Each hub is a clique.
        return has_few
    adjacency, similarity = relation.adjacency, np.ones(len(relation))
    _mean_jaccard(adjacency.starts, adjacency.columns, MAX_SEARCHED_DEGREE, similarity)
    return has_few | (similarity < _CLIQUE_SIMILARITY)


@kernel
def _mean_jaccard(indptr: np.ndarray, indices: np.ndarray, max_degree: int, similarity: np.ndarray) -> None:
    """For nodes of up to `max_degree`: the mean Jaccard index with their neighbors.

    It compares closed neighborhoods. A neighbor of over twice that degree counts as 0.
    """
    marked_by = np.full(len(similarity), -1, np.int32)
    for node in range(len(similarity)):
        degree, total = indptr[node + 1] - indptr[node], 0.0
        if 0 < degree <= max_degree:
            for entry in range(indptr[node], indptr[node + 1]):
                marked_by[indices[entry]] = node
            for entry in range(indptr[node], indptr[node + 1]):
                start, stop, common = indptr[indices[entry]], indptr[indices[entry] + 1], 2
                if stop - start <= 2 * max_degree:
                    for other in range(start, stop):
                        common += marked_by[indices[other]] == node
                    total += common / (degree + stop - start + 2 - common)
            similarity[node] = total / degree


@kernel
def _max_over_links(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, best: np.ndarray) -> None:
    """Raise each row of `best` to its neighbors' `values`. A NaN raises nothing."""
    for node in range(len(indptr) - 1):
        own = best[node]
        for entry in range(indptr[node], indptr[node + 1]):
            row = values[indices[entry]]
            for column in range(len(row)):
                own[column] = row[column] if row[column] > own[column] else own[column]


@kernel
def _max_over_hubs(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, best: np.ndarray) -> None:
    """The same through hubs. The member that holds a hub's greatest value gets the runner-up."""
    first, second = np.empty(values.shape[1]), np.empty(values.shape[1])
    for hub in range(len(indptr) - 1):
        for column in range(len(first)):
            first[column] = second[column] = -np.inf
        for entry in range(indptr[hub], indptr[hub + 1]):
            for column in range(len(first)):
                value = values[indices[entry], column]
                if value > first[column]:
                    first[column], second[column] = value, first[column]
                elif value > second[column]:
                    second[column] = value
        for entry in range(indptr[hub], indptr[hub + 1]):
            node = indices[entry]
            for column in range(len(first)):
                value = second[column] if values[node, column] == first[column] else first[column]
                best[node, column] = max(best[node, column], value)


@kernel
def _add_pairs_of_heavy_nodes(
    node_starts: np.ndarray,
    hubs: np.ndarray,
    hub_weights: np.ndarray,
    hub_starts: np.ndarray,
    members: np.ndarray,
    member_weights: np.ndarray,
    is_heavy: np.ndarray,
    middle: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add (AAᵀ)ᵢⱼ²·gⱼ to `totals[i]` for each pair with a node of many hubs, from that node's row of AAᵀ."""
    row = np.zeros(len(totals))
    for node in range(len(totals)):
        if is_heavy[node]:
            for entry in range(node_starts[node], node_starts[node + 1]):
                for member in range(hub_starts[hubs[entry]], hub_starts[hubs[entry] + 1]):
                    row[members[member]] += np.float64(hub_weights[entry]) * member_weights[member]
            for other in range(len(totals)):
                totals[node] += row[other] ** 2 * middle[other]
                totals[other] += 0.0 if is_heavy[other] else row[other] ** 2 * middle[node]
                row[other] = 0


@kernel
def _add_pairs_of_light_nodes(
    node_starts: np.ndarray,
    hubs: np.ndarray,
    hub_weights: np.ndarray,
    hub_starts: np.ndarray,
    members: np.ndarray,
    member_weights: np.ndarray,
    is_heavy: np.ndarray,
    middle: np.ndarray,
    totals: np.ndarray,
) -> None:
    """The same for the other pairs, as aᵢ(AᵀGA)aᵢᵀ, with one row of AᵀGA in memory at a time."""
    overlap, owner = np.zeros(len(hub_starts) - 1), np.full(len(hub_starts) - 1, -1)
    for hub in range(len(overlap)):
        for is_reading in (False, True):
            for member in range(hub_starts[hub], hub_starts[hub + 1]):
                node = members[member]
                for entry in range(node_starts[node], 0 if is_heavy[node] else node_starts[node + 1]):
                    other, weight = hubs[entry], np.float64(member_weights[member]) * hub_weights[entry]
                    if is_reading:
                        totals[node] += weight * overlap[other]
                    else:
                        so_far = overlap[other] if owner[other] == hub else 0.0
                        overlap[other], owner[other] = so_far + weight * middle[node], hub
