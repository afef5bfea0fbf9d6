"""Corrects averaged probabilities for their pull towards common classes."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Flag
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.graph import Graph, Labelling
from kimbal_dsl.methods.model import softmax

Rebalance = Annotated[bool, Flag("Undo the pull of averaging towards one class, where it shows")]

_POWERS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
_MOST_JUDGES = 5_000
_CLEAR_GAIN = 3.0  # In standard errors.
_LEAST_NODES = 50
_SWAMPED = 0.75  # Of the share that the known labels give to the classes other than the leader.
_LEAST_LIKENESS = 0.1
_SHARPNESS, _MATCHING_STEPS = 3.0, 50


def rebalanced(labelling: Labelling, context: Context) -> Labelling:
    """Known nodes are voted on as if they were unknown, and judge each power of the classes' shares."""
    graph = labelling.graph
    if not len(graph.unknown):
        return labelling
    judges = _judges(graph)
    votes = graph.relation.times(graph.beliefs(labelling.proba), judges)
    heard = votes.any(1)
    factors = [np.where(graph.prior > 0, graph.prior, 1) ** -power for power in _POWERS]
    right = np.array([(votes[heard] * factor).argmax(1) == graph.y[judges[heard]] for factor in factors])
    best = right.sum(1).argmax()
    gain, error = right[best].sum() - right[0].sum(), np.sqrt((right[best] != right[0]).sum())
    if gain <= _CLEAR_GAIN * error or _links_mislead(graph):
        return labelling
    return _with(labelling, labelling.proba * np.where(graph.reached[:, None], factors[best], 1), context)


def unswamped(labelling: Labelling, context: Context) -> Labelling | None:
    """None unless labels are few and one class has swamped a component.

    A walk then forgets its start before it meets a label, so all nodes get nearly the same probabilities.
    """
    graph = labelling.graph
    if not graph.is_thinly_labelled or _links_mislead(graph):
        return None
    proba, swamped = labelling.proba.copy(), False
    homes, seeded = (graph.relation.components[rows] for rows in (graph.unknown, graph.known))
    order = np.argsort(homes, kind="stable")
    large = np.intersect1d(np.flatnonzero(np.bincount(homes) >= _LEAST_NODES), seeded)
    counts = np.zeros((len(large), graph.classes))
    inside = np.isin(seeded, large)
    np.add.at(counts, (np.searchsorted(large, seeded[inside]), graph.y[graph.known[inside]]), 1)
    for known, start, stop in zip(counts, *np.searchsorted(homes[order], [large, large + 1]), strict=True):
        rows = order[start:stop]
        given, shares = np.bincount(labelling.labels[rows]) / len(rows), known / known.sum()
        if 1 - given.max() < _SWAMPED * (1 - shares[given.argmax()]):
            cells = np.ix_(rows, np.flatnonzero(known))
            degrees = graph.relation.degrees[graph.unknown[rows]]
            if (offsets := proba[cells] - np.average(proba[cells], 0, degrees)).std() > 1e-6:
                proba[rows], swamped = 0, True
                proba[cells] = _towards(shares[known > 0], offsets * (_SHARPNESS / offsets.std()))
    return _with(labelling, proba, context) if swamped else None


def _towards(shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Probabilities biased half-way to giving these shares, which few labels tell only roughly."""
    sample, biases = scores[:: len(scores) // _MOST_JUDGES + 1], np.zeros(len(shares))
    for _ in range(_MATCHING_STEPS):
        biases += np.log(shares / (softmax(sample + biases).mean(0) + 1e-12))
    return softmax(scores + biases / 2)


def _links_mislead(graph: Graph) -> bool:
    """Whether known nodes are clearly no more like their known neighbours than like any other."""
    judges = _judges(graph)
    tallies = graph.relation.times(graph.beliefs(), judges)
    tallies, y = tallies[heard := tallies.any(1)], graph.y[judges[heard]]
    if not len(y):
        return False
    likeness = np.mean(tallies[np.arange(len(y)), y] / tallies.sum(1) - graph.prior[y])
    return bool(likeness + 1 / np.sqrt(len(y)) < _LEAST_LIKENESS)  # Two standard errors at most.


def _judges(graph: Graph) -> np.ndarray:
    return graph.known[:: len(graph.known) // _MOST_JUDGES + 1]


def _with(labelling: Labelling, proba: np.ndarray, context: Context) -> Labelling:
    context.note("The vote leant towards common classes, so it was rebalanced; `rebalance=false` stops that.")
    return Labelling.of(labelling.graph, proba, uses_content=labelling.uses_content, kinds=labelling.kinds)
