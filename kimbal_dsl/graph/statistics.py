"""Graph statistics: connected components, isolated nodes, and the homophily of each kind of link."""

from typing import Any

import numpy as np

from kimbal_dsl.graph.network import Network
from kimbal_dsl.graph.relations import LINK_KINDS, Relation, get_relation
from kimbal_dsl.table import Table


def graph_statistics(network: Network, table: Table) -> dict[str, Any]:
    """The graph's statistics, as JSON values.

    `chance` is the agreement of two labeled nodes drawn at random. `best` is the kind of link with the most
    agreement above chance, times the nodes that it links.
    """
    known = np.flatnonzero(table.y >= 0)
    labels = np.zeros((len(table), len(table.schema.classes)))
    labels[known, table.y[known]] = 1
    kinds = {kind: _relation_statistics(get_relation(network, kind), labels, known) for kind in LINK_KINDS}
    counts = table.class_counts.astype(float)
    chance = float(counts @ (counts - 1) / (len(known) * (len(known) - 1)))

    def usefulness(kind: str) -> float:
        return ((kinds[kind]["agreement"] or 0) - chance) * (len(table) - kinds[kind]["isolated"])

    return {
        "nodes": len(table),
        "unlabelled": len(table) - len(known),
        "ignored": len(network.links) - len(table),
        "links": len(network.links.columns) // (1 if network.directed else 2),
        "directed": network.directed,
        "words": len(network.vocabulary),
        "components": kinds["direct"]["components"],
        "isolated": kinds["direct"]["isolated"],
        "kinds": kinds,
        "chance": chance,
        "best": max(LINK_KINDS, key=usefulness),
    }


def _relation_statistics(relation: Relation, labels: np.ndarray, known: np.ndarray) -> dict[str, Any]:
    """Component sizes, and `agreement`: edge homophily, by weight, among labeled nodes.

    `labels` is one-hot, (n_nodes, n_classes), and zero for nodes that are not `known`.
    """
    tallies = relation.matmul(labels, known)
    total = tallies.sum()
    sizes = np.bincount(relation.components)
    return {
        "components": int(np.count_nonzero(sizes)),
        "largest": int(sizes.max()),
        "isolated": int(np.count_nonzero(sizes == 1)),
        "agreement": float((tallies * labels[known]).sum() / total) if total else None,
    }
