"""Graph statistics: connected components, isolated nodes, and how well each kind of link tells the class."""

from typing import Any

import numpy as np

from kimbal_dsl.graph.network import LINK_KINDS, Network
from kimbal_dsl.graph.relations import Relation, get_relation, main_kind, shared_kind
from kimbal_dsl.table import Table

# An AUC is measured on at most this many nodes of the positive class, and as many of the others.
_MAX_SCORED_NODES = 5_000
# Of two classes, the positive one is rare below this share of the labeled nodes.
_RARE_SHARE = 1 / 3


def has_rare_class(shares: np.ndarray, positive: int) -> bool:
    """Whether finding the positive class matters more than accuracy does."""
    return bool(len(shares) == 2 and 0 < shares[positive] < _RARE_SHARE)


def graph_statistics(network: Network, table: Table) -> dict[str, Any]:
    """The graph's statistics, as JSON values.

    `chance` is the agreement of two labeled nodes drawn at random. `best` is the kind of link with the most
    agreement above chance, times the nodes that it links. `auc_error` is the standard error of each kind's
    AUCs where links tell nothing. `shared` lists the columns whose values link nodes.
    """
    known = np.flatnonzero(table.y >= 0)
    labels = np.zeros((len(table), len(table.schema.classes)))
    labels[known, table.y[known]] = 1
    names = {} if network.is_table else {kind: kind for kind in LINK_KINDS}
    names |= {f"shared {column}": shared_kind([column]) for column in network.shared}
    scorer = _PositiveClassScorer(table)
    relations = {name: get_relation(network, kind) for name, kind in names.items()}
    # An undirected graph has one relation under three names.
    figures = {r: _relation_statistics(r, labels, known) | scorer.aucs(r) for r in set(relations.values())}
    kinds: dict[str, dict[str, Any]] = {name: figures[relation] for name, relation in relations.items()}
    counts = table.class_counts.astype(float)
    chance = float(counts @ (counts - 1) / (len(known) * (len(known) - 1)))

    def usefulness(kind: str) -> float:
        return ((kinds[kind]["agreement"] or 0) - chance) * (len(table) - kinds[kind]["isolated"])

    sizes = np.bincount(get_relation(network, main_kind(network)).components)
    return {
        "nodes": len(table),
        "unlabelled": len(table) - len(known),
        "ignored": len(network.links) - len(table),
        "links": len(network.links.columns) // (1 if network.directed else 2),
        "directed": network.directed,
        "words": len(network.vocabulary),
        "components": int(np.count_nonzero(sizes)),
        "isolated": int(np.count_nonzero(sizes == 1)),
        "kinds": kinds,
        "chance": chance,
        "best": max(kinds, key=usefulness),
        "shared": list(network.shared),
        "positive": table.schema.classes[table.schema.positive],
        "is_rare": has_rare_class(counts / len(known), table.schema.positive),
        "auc_error": scorer.standard_error,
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


class _PositiveClassScorer:
    """Measures how well a relation alone ranks the positive class, by two-fold cross-fitting.

    Leaving out only a node's own label would not do: in a clique, that alone lowers the positives' share.
    """

    def __init__(self, table: Table) -> None:
        rng, is_positive = np.random.default_rng(0), table.y == table.schema.positive
        positives, others = (
            rng.permutation(np.flatnonzero(mask)) for mask in (is_positive, ~is_positive & (table.y >= 0))
        )
        self._prior = len(positives) / (len(positives) + len(others))
        # Ones, then the positives and the others of each half.
        self._marks = np.zeros((len(table), 5), np.float32)
        self._marks[:, 0] = 1
        for column, nodes in enumerate((positives[::2], others[::2], positives[1::2], others[1::2]), 1):
            self._marks[nodes, column] = 1
        self._scored = positives[:_MAX_SCORED_NODES], others[:_MAX_SCORED_NODES]
        m, n = map(len, self._scored)
        self.standard_error = float(np.sqrt((m + n + 1) / (12 * m * n))) if min(m, n) > 1 else None

    def aucs(self, relation: Relation) -> dict[str, float | None]:
        """The AUC of the positives' smoothed share among the labeled neighbors, and that of the degree."""
        if self.standard_error is None:
            return {"label_auc": None, "degree_auc": None}
        nodes, n_positives = np.concatenate(self._scored), len(self._scored[0])
        sums = relation.matmul(self._marks, nodes).astype(np.float64)
        in_first_half = self._marks[nodes, 1:3].any(1, keepdims=True)
        positives, others = np.where(in_first_half, sums[:, 3:], sums[:, 1:3]).T
        smoothing = float(np.median(relation.adjacency.values)) if len(relation.adjacency.values) else 1.0
        share = (positives + smoothing * self._prior) / (positives + others + smoothing)
        return {"label_auc": _auc(share, n_positives), "degree_auc": _auc(sums[:, 0], n_positives)}


def _auc(scores: np.ndarray, n_positives: int) -> float:
    """The Mann-Whitney statistic of the first `n_positives` scores against the rest. A tie counts half."""
    positives, others = scores[:n_positives], np.sort(scores[n_positives:])
    ranks = np.searchsorted(others, positives, "left") + np.searchsorted(others, positives, "right")
    return float(ranks.mean() / (2 * len(others)))
