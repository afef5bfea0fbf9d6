"""A graph in figures: components, isolated nodes, and how far each kind of link follows the labels."""

from typing import Any

import numpy as np

from kimbal_dsl.graph.network import Network
from kimbal_dsl.graph.relations import KINDS, Relation, relation_of
from kimbal_dsl.table import Table


def describe(network: Network, table: Table) -> dict[str, Any]:
    """JSON values. `chance` is the agreement of two labelled nodes drawn at random."""
    known = np.flatnonzero(table.y >= 0)
    labels = np.zeros((len(table), len(table.schema.classes)))
    labels[known, table.y[known]] = 1
    kinds = {kind: _figures(relation_of(network, kind), labels, known) for kind in KINDS}
    counts = table.class_counts.astype(float)
    chance = float(counts @ (counts - 1) / (len(known) * (len(known) - 1)))

    def promise(kind: str) -> float:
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
        "best": max(KINDS, key=promise),
    }


def _figures(relation: Relation, labels: np.ndarray, known: np.ndarray) -> dict[str, Any]:
    """`agreement` is the share of the weight between labelled nodes that joins equal labels."""
    around = relation.times(labels, known)
    total = around.sum()
    sizes = np.bincount(relation.components)
    return {
        "components": int(np.count_nonzero(sizes)),
        "largest": int(sizes.max()),
        "isolated": int(np.count_nonzero(sizes == 1)),
        "agreement": float((around * labels[known]).sum() / total) if total else None,
    }
