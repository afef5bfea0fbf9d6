"""`fit wvrn`, `cdrn`, `nbc` and `nlb`: four ways to read a node's class from its neighbours' classes."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.params import Choice, Nested
from kimbal_dsl.methods.declare import Context, Step, method
from kimbal_dsl.methods.graphs.collective import COSINE, LOG_COUNTS, LOG_SHARES, MEAN, Vote, infer
from kimbal_dsl.methods.graphs.content import log_prior, logistic_weights
from kimbal_dsl.methods.graphs.graph import Graph, Labelling, label_by, note_unreached, quiet
from kimbal_dsl.methods.graphs.rebalance import Rebalance, rebalanced, unswamped

Inference = Annotated[
    str, Choice("How unknown nodes settle together", choices=("relax", "iterative", "gibbs"))
]
Start = Annotated[
    Step | str,
    Nested("The content learner whose estimates unknown nodes begin with", words=("prior",), takes="table"),
]


def graph_method(
    example: str = "", **more: Any
) -> Callable[[Callable[..., Labelling]], Callable[..., Labelling]]:
    return method("fit", takes=("graph",), gives="labelling", example=example, **more)


@graph_method("fit wvrn(inference=relax, start=nb)")
def wvrn(
    graph: Graph,
    context: Context,
    *,
    inference: Inference = "relax",
    start: Start = "prior",
    rebalance: Rebalance = True,
) -> Labelling:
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
    labelling = _collective(graph, context, _mean_vote, inference, start)
    if not rebalance or inference != "relax":
        return labelling
    return unswamped(labelling, context) or rebalanced(labelling, context)


@graph_method()
def cdrn(
    graph: Graph, context: Context, *, inference: Inference = "relax", start: Start = "prior"
) -> Labelling:
    """The class-distribution relational neighbour: a node takes the class with a neighbourhood like its own.

    Likeness is the cosine with each class's mean shares of neighbours' classes. As with `nbc` and `nlb`,
    those are learnt from links between known nodes, so it can follow links that join unlike nodes, but needs
    enough labels; with no such link it votes as `wvrn` does. `inference` and `start` are as for `wvrn`.
    """
    return _collective(graph, context, _cosine_vote, inference, start)


@graph_method()
def nbc(
    graph: Graph, context: Context, *, inference: Inference = "relax", start: Start = "prior"
) -> Labelling:
    """Network-only Bayes: naive Bayes on the classes of a node's neighbours.

    A link of the median weight counts as one, and counts are smoothed by adding one. With few labels or many
    neighbours, the commonest class can take over. `inference` and `start` are as for `wvrn`.
    """
    return _collective(graph, context, _bayes_vote, inference, start)


@graph_method()
def nlb(
    graph: Graph, context: Context, *, inference: Inference = "relax", start: Start = "prior"
) -> Labelling:
    """The network-only link-based classifier: logistic regression on the shares of neighbours' classes.

    With few labels, relaxation drifts towards the commonest class, and `inference=iterative` does better.
    `inference` and `start` are as for `wvrn`.
    """
    return _collective(graph, context, _logistic_vote, inference, start)


def _collective(
    graph: Graph, context: Context, learn: Callable[[Graph], Vote], inference: str, start: Step | str
) -> Labelling:
    informed = isinstance(start, Step)
    proba = (
        label_by(start, graph, quiet(context)).proba
        if isinstance(start, Step)
        else np.tile(graph.prior, (len(graph.unknown), 1))
    )
    reached = graph.reached
    note_unreached(context, reached, "their content's prediction" if informed else "the classes' shares")
    if reached.any():
        begin = proba[reached] if informed else graph.prior
        proba[reached] = infer(
            graph, learn(graph), inference, graph.unknown[reached], begin, informed, context.rng
        )
    return Labelling.of(graph, proba, uses_content=informed, kinds=(graph.kind,))


def _mean_vote(graph: Graph) -> Vote:
    return Vote(MEAN, np.eye(graph.classes), np.zeros(graph.classes))


def _examples(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The tallies of the known nodes that have a known neighbour, and their labels."""
    tallies = graph.relation.times(graph.beliefs(), graph.known)
    informative = tallies.sum(1) > 0
    return tallies[informative], graph.y[graph.known][informative]


def _cosine_vote(graph: Graph) -> Vote:
    tallies, y = _examples(graph)
    profiles = (tallies / tallies.sum(1, keepdims=True)).T @ np.eye(graph.classes)[y]
    unseen = np.flatnonzero(~profiles.any(0) & (graph.prior > 0))
    profiles[unseen, unseen] = 1  # Failing any evidence, a class links to its own kind.
    return Vote(
        COSINE, profiles / np.maximum(np.linalg.norm(profiles, axis=0), 1e-300), np.zeros(graph.classes)
    )


def _bayes_vote(graph: Graph) -> Vote:
    tallies, y = _examples(graph)
    if not len(y):
        return _mean_vote(graph)
    link = graph.network.usual_weight ** (1 if graph.relation.members is None else 2)
    counts = tallies.T @ np.eye(graph.classes)[y] + link
    return Vote(LOG_COUNTS, np.log(counts / counts.sum(0)) / link, log_prior(graph))


def _logistic_vote(graph: Graph) -> Vote:
    tallies, y = _examples(graph)
    if len(np.unique(y)) < 2:
        return _mean_vote(graph)
    return Vote(
        LOG_SHARES, *logistic_weights(tallies / tallies.sum(1, keepdims=True), y, graph.classes, 10.0, False)
    )
