"""The base learners that `pool` stacks. Each gives an array of unknown nodes × classes.

Their names are shown to users. The constants were tuned on the graphs of docs/linked-data.md.
"""

import numpy as np

from kimbal_dsl.core.arithmetic import safe_divide
from kimbal_dsl.graph.relations import kind_name
from kimbal_dsl.graph.sparse_ops import csr_matmul
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.content import content_naive_bayes, get_content_features
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.graphs.label_propagation import label_spreading_scores
from kimbal_dsl.methods.graphs.relational import wvrn
from kimbal_dsl.methods.logistic_regression import fit_logistic_regression
from kimbal_dsl.methods.model import softmax

CONTENT_LEARNERS = ("content: bayes", "content: logistic")
PROPAGATION_LEARNERS = ("content along links", "content relearnt along links")
PATTERN_LEARNER = "link pattern"
DIFFUSION_LEARNER = "labels from afar"
_DIRECTED_KINDS = ("direct", "cocite", "coupling")
_UNDIRECTED_KINDS = ("direct", "two_step")
# Halving or doubling the floor, the penalty or the steps moved accuracy on Cora by under 0.002.

# Added to probabilities before the log, so that no learner can rule a class out alone.
_PROBA_FLOOR = 0.02
# The inverse penalty of logistic regression on TF-IDF rows.
_LOGISTIC_C = 10.0
# In each step of propagation, a node takes this share from its neighbours and the rest from its content.
_PROPAGATION_ALPHA = 0.8
_PROPAGATION_STEPS = 10
# The `alpha` of `consistency`: near 1, so that labels carry over many links.
_DIFFUSION_ALPHA = 0.9


def link_learners(graph: Graph) -> dict[str, str]:
    """The name of each `wvrn` learner, and the kind of link that it follows."""
    kinds = [*_DIRECTED_KINDS, graph.kind] if graph.network.directed else [*_UNDIRECTED_KINDS]
    if graph.shared_by:
        kinds = [graph.kind] if graph.network.is_table else [*kinds, graph.kind]
    return {f"links: {kind_name(kind)}": kind for kind in kinds}


def with_main_links(graph: Graph) -> Graph:
    """The graph with the links that beliefs spread along: those of `links shared`, or else direct ones."""
    return graph if graph.shared_by else graph.with_link_kind("direct")


def base_learner_scores(graph: Graph, with_diffusion: bool = False) -> dict[str, np.ndarray]:
    """Fit every base learner to the known nodes: its log scores for the unknown ones, by its name."""
    probas: dict[str, np.ndarray] = {}
    beliefs = graph.label_distributions(graph.prior)
    if graph.has_content:
        content = content_naive_bayes(graph, tempered=True).proba, _logistic_proba(graph)
        beliefs = graph.label_distributions(sum(content) / len(content))
        propagated = _propagate(graph, beliefs)
        # In effect, a round of co-training.
        refitted = content_naive_bayes(graph, tempered=True, soft_labels=propagated).proba
        probas |= zip(CONTENT_LEARNERS, content, strict=True)
        probas |= zip(
            PROPAGATION_LEARNERS,
            (propagated, _propagate(graph, graph.label_distributions(refitted))),
            strict=True,
        )
    probas[PATTERN_LEARNER] = _link_pattern_proba(graph, beliefs)
    scores = {name: np.log(proba + _PROBA_FLOOR) for name, proba in probas.items()}
    for name, kind in link_learners(graph).items():
        proba = wvrn(graph.with_link_kind(kind), Context(), rebalance=False).proba
        scores[name] = np.log((proba + _PROBA_FLOOR) / (graph.prior + _PROBA_FLOOR))
    if with_diffusion:
        scores[DIFFUSION_LEARNER] = _diffusion_scores(with_main_links(graph))
    return scores


def _diffusion_scores(graph: Graph) -> np.ndarray:
    """Label spreading with class mass normalisation, as log scores scaled so that slight gaps count."""
    mass = np.maximum(label_spreading_scores(graph, _DIFFUSION_ALPHA, Context()), 0)
    mass /= np.maximum(graph.relation.degrees[graph.unknown] @ mass, 1e-300)
    scores = np.log(mass / np.maximum(mass.sum(1, keepdims=True), 1e-300) + _PROBA_FLOOR)
    scores -= scores.mean(1, keepdims=True)
    return scores / max(scores.std(), 1e-6)


def _logistic_proba(graph: Graph) -> np.ndarray:
    """Logistic regression on TF-IDF content, with the classes weighed equally."""
    features = get_content_features(graph).tfidf
    fit = fit_logistic_regression(features[graph.known], graph.y[graph.known], c=_LOGISTIC_C, balance=True)
    coef, intercept = fit.for_all_classes(graph.n_classes)
    return softmax((features @ coef)[graph.unknown] + intercept)


def _propagate(graph: Graph, beliefs: np.ndarray) -> np.ndarray:
    """Personalised PageRank: all nodes' `beliefs`, mixed repeatedly with their direct neighbours' mean."""
    relation = with_main_links(graph).relation
    degrees = relation.degrees[:, None]
    linked = degrees > 0
    neighbor_weight = np.divide(_PROPAGATION_ALPHA, degrees, out=np.zeros(linked.shape), where=linked)
    restart, propagated = beliefs * (1 - _PROPAGATION_ALPHA * linked), beliefs
    for _ in range(_PROPAGATION_STEPS):
        propagated = relation.matmul(propagated) * neighbor_weight + restart
    return propagated[graph.unknown]


def _link_pattern_proba(graph: Graph, beliefs: np.ndarray) -> np.ndarray:
    """Naive Bayes on the classes that a node links to and is linked from, or on its having no such links.

    It is the one base learner that gains from heterophily: links that join unlike nodes.
    """
    scores = np.zeros((len(graph.unknown), graph.n_classes))
    one_hot = np.eye(graph.n_classes)[graph.y[graph.known]]
    links = graph.network.links
    # Links may name nodes that are outside the table, and nothing is believed of those.
    padded = np.vstack([beliefs, np.zeros((len(links) - len(graph), graph.n_classes))])
    directions = [csr_matmul(links, padded)]
    if graph.shared_by:
        directions.append(graph.relation.matmul(beliefs))
    if graph.network.directed:
        directions.append(links.matrix.T @ padded)
    for neighbor_counts in (direction[: len(graph)] for direction in directions):
        totals = neighbor_counts.sum(1, keepdims=True)
        shares = np.hstack([safe_divide(neighbor_counts, totals), totals == 0])
        smoothing = 2 * (shares.mean(0)[:, None] + 0.01)  # Two average nodes in each class.
        counts = shares[graph.known].T @ one_hot + smoothing
        scores += shares[graph.unknown] @ np.log(counts / counts.sum(0))
    return softmax(scores)
