"""Relational classifiers, which read a node's class from its neighbours': `wvrn`, `cdrn`, `nbc` and `nlb`."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Choice, Nested
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.collective import (
    COSINE,
    LOG_COUNTS,
    LOG_SHARES,
    MEAN,
    RelationalClassifier,
    collective_inference,
)
from kimbal_dsl.methods.graphs.content import log_prior
from kimbal_dsl.methods.graphs.graph import (
    Graph,
    Labeling,
    child_context,
    fit_predict_nodes,
    graph_method,
    note_unreachable,
)
from kimbal_dsl.methods.graphs.rebalance import Rebalance, correct_for_prior, normalize_class_mass
from kimbal_dsl.methods.logistic_regression import fit_logistic_regression

Inference = Annotated[
    str, Choice("How unknown nodes settle together", choices=("relax", "iterative", "gibbs"))
]
Start = Annotated[
    Step | str,
    Nested("The content learner whose estimates unknown nodes begin with", words=("prior",), takes="table"),
]
# The inverse penalty of `nlb`'s logistic regression: a weak one, as its features are shares, at most 1.
_NLB_C = 10.0


@graph_method("fit wvrn(inference=relax, start=nb)")
def wvrn(
    graph: Graph,
    context: Context,
    *,
    inference: Inference = "relax",
    start: Start = "prior",
    rebalance: Rebalance = True,
) -> Labeling:
    """The weighted-vote relational neighbour: a node's probabilities are the mean of its neighbours'.

    It assumes that linked nodes share a class, and uses no content unless `start` names a learner.
    `relax` updates all nodes at once, with steps that shrink by 1% each time, until none moves by 0.0001 or
    for 99 steps; with direct links, "at once" means 16,384 at a time.
    `iterative` gives hard labels one node at a time until none changes, or for 100 sweeps.
    `gibbs` draws labels for 200 sweeps, then averages 2,000 more, and is far slower. A node that no known
    label can reach keeps its `start`.

    Where nodes have many neighbours, averaging draws all of them towards the commonest class. `rebalance`,
    which is ours, then divides by a power of the classes' shares, but only if that is clearly better for the
    known nodes. With under 15% of the labels known, it also frees a component that one class has swamped,
    as `harmonic` can. It says when it acts, and `rebalance=false` is the paper's method exactly.
    """
    labeling = _classify_collectively(graph, context, _fit_wvrn, inference, start)
    if not rebalance or inference != "relax":
        return labeling
    return normalize_class_mass(labeling, context) or correct_for_prior(labeling, context)


@graph_method()
def cdrn(
    graph: Graph, context: Context, *, inference: Inference = "relax", start: Start = "prior"
) -> Labeling:
    """The class-distribution relational neighbour: a node takes the class with a neighbourhood like its own.

    Likeness is the cosine with each class's mean shares of neighbours' classes. As with `nbc` and `nlb`,
    those are learnt from links between known nodes, so it can follow links that join unlike nodes, but needs
    enough labels; with no such link it votes as `wvrn` does. `inference` and `start` are as for `wvrn`.
    """
    return _classify_collectively(graph, context, _fit_cdrn, inference, start)


@graph_method()
def nbc(
    graph: Graph, context: Context, *, inference: Inference = "relax", start: Start = "prior"
) -> Labeling:
    """Network-only Bayes: naive Bayes on the classes of a node's neighbours.

    A link of the median weight counts as one, and counts are smoothed by adding one. With few labels or many
    neighbours, the commonest class can take over. `inference` and `start` are as for `wvrn`.
    """
    return _classify_collectively(graph, context, _fit_nbc, inference, start)


@graph_method()
def nlb(
    graph: Graph, context: Context, *, inference: Inference = "relax", start: Start = "prior"
) -> Labeling:
    """The network-only link-based classifier: logistic regression on the shares of neighbours' classes.

    With few labels, relaxation drifts towards the commonest class, and `inference=iterative` does better.
    `inference` and `start` are as for `wvrn`.
    """
    return _classify_collectively(graph, context, _fit_nlb, inference, start)


def _classify_collectively(
    graph: Graph,
    context: Context,
    fit_classifier: Callable[[Graph], RelationalClassifier],
    inference: str,
    start: Step | str,
) -> Labeling:
    """Collective classification: fit a relational classifier, then infer all reachable nodes together."""
    uses_content = isinstance(start, Step)
    proba = (
        fit_predict_nodes(start, graph, child_context(context)).proba
        if isinstance(start, Step)
        else np.tile(graph.prior, (len(graph.unknown), 1))
    )
    reached = graph.reachable
    note_unreachable(
        context, reached, "their content's prediction" if uses_content else "the classes' shares"
    )
    if reached.any():
        initial = proba[reached] if uses_content else graph.prior
        proba[reached] = collective_inference(
            graph,
            fit_classifier(graph),
            inference,
            graph.unknown[reached],
            initial,
            uses_content,
            context.rng,
        )
    return Labeling.of(graph, proba, uses_content=uses_content, kinds=(graph.kind,))


def _fit_wvrn(graph: Graph) -> RelationalClassifier:
    """wvRN: the weighted mean of the neighbours' probabilities."""
    return RelationalClassifier(MEAN, np.eye(graph.n_classes), np.zeros(graph.n_classes))


def _training_set(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """For known nodes with a known neighbour: the weight of their links to each class, and their labels."""
    neighbor_counts = graph.relation.matmul(graph.label_distributions(), graph.known)
    has_known_neighbor = neighbor_counts.sum(1) > 0
    return neighbor_counts[has_known_neighbor], graph.y[graph.known][has_known_neighbor]


def _fit_cdrn(graph: Graph) -> RelationalClassifier:
    """cdRN: the cosine with each class's mean distribution of neighbours' classes."""
    neighbor_counts, y = _training_set(graph)
    centroids = (neighbor_counts / neighbor_counts.sum(1, keepdims=True)).T @ np.eye(graph.n_classes)[y]
    unseen = np.flatnonzero(~centroids.any(0) & (graph.prior > 0))
    centroids[unseen, unseen] = 1  # Failing any evidence, a class links to its own kind.
    return RelationalClassifier(
        COSINE, centroids / np.maximum(np.linalg.norm(centroids, axis=0), 1e-300), np.zeros(graph.n_classes)
    )


def _fit_nbc(graph: Graph) -> RelationalClassifier:
    """nBC: multinomial naive Bayes on neighbours' classes, smoothed by one link of the median weight."""
    neighbor_counts, y = _training_set(graph)
    if not len(y):
        return _fit_wvrn(graph)
    unit_weight = graph.network.links.median ** (1 if graph.relation.members is None else 2)
    unit_weight = 1.0 if graph.shared_by else unit_weight
    counts = neighbor_counts.T @ np.eye(graph.n_classes)[y] + unit_weight
    return RelationalClassifier(LOG_COUNTS, np.log(counts / counts.sum(0)) / unit_weight, log_prior(graph))


def _fit_nlb(graph: Graph) -> RelationalClassifier:
    """nLB: logistic regression on the distribution of neighbours' classes."""
    neighbor_counts, y = _training_set(graph)
    if len(np.unique(y)) < 2:
        return _fit_wvrn(graph)
    fit = fit_logistic_regression(neighbor_counts / neighbor_counts.sum(1, keepdims=True), y, c=_NLB_C)
    return RelationalClassifier(LOG_SHARES, *fit.for_all_classes(graph.n_classes))
