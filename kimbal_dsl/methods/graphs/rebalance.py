"""Two kinds of class mass normalization, which undo the pull of propagation towards common classes."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Flag
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.graph import Graph, Labeling
from kimbal_dsl.methods.model import softmax

Rebalance = Annotated[bool, Flag("Undo the pull of averaging towards one class, where it shows")]

# The exponents of the prior to try: 0 changes nothing, and 1 divides by the prior in full.
_POWERS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
# Estimates use at most this many nodes, so that their cost does not grow with the graph.
_MAX_SAMPLE = 5_000
# A correction must beat none by this many standard errors, in McNemar's test.
_MIN_GAIN = 3.0
# A smaller component is never taken to have collapsed.
_MIN_COMPONENT_NODES = 50
# It has collapsed if the classes behind the leader get under this much of their share of its known labels.
_COLLAPSE_RATIO = 0.75
# The least excess, over chance, of known neighbors that share a node's class.
_MIN_HOMOPHILY = 0.1
# Probabilities that differ by less, as a standard deviation, have nothing to rescale.
_MIN_SPREAD = 1e-6
# The corrections to try: the standard deviation that those differences get as logits, and how far the
# biases go towards the known classes' shares, which few labels tell only roughly. Flatter logits give
# fewer nodes to a rare class.
_CORRECTIONS = ((3.0, 0.5), (3.0, 1.0), (1.5, 1.0), (0.75, 1.0))
# Steps of iterative scaling towards the class shares.
_MATCHING_STEPS = 50


def correct_for_prior(labeling: Labeling, context: Context) -> Labeling:
    """Prior correction: divide the probabilities by the power of the prior that validates best.

    Known nodes are voted on as if they were unknown. The labeling is returned as it is unless the gain is
    clear.
    """
    graph = labeling.graph
    if not len(graph.unknown):
        return labeling
    validation = _validation_nodes(graph)
    votes = graph.relation.matmul(graph.label_distributions(labeling.proba), validation)
    has_votes = votes.any(1)
    factors = [np.where(graph.prior > 0, graph.prior, 1) ** -power for power in _POWERS]
    correct = np.array(
        [(votes[has_votes] * factor).argmax(1) == graph.y[validation[has_votes]] for factor in factors]
    )
    best = correct.sum(1).argmax()
    gain = correct[best].sum() - correct[0].sum()
    standard_error = np.sqrt((correct[best] != correct[0]).sum())
    if gain <= _MIN_GAIN * standard_error or _lacks_homophily(graph):
        return labeling
    proba = labeling.proba * np.where(graph.reachable[:, None], factors[best], 1)
    return _rebalanced_labeling(labeling, proba, context)


def normalize_class_mass(labeling: Labeling, context: Context) -> Labeling | None:
    """Class mass normalization of each connected component that has collapsed to one class, or None.

    With few labels, a random walk forgets its start before it meets one, so all nodes get nearly the same
    probabilities. Their differences from the mean then serve as logits. The known labels are too few to
    validate a correction, and may overstate a rare class, so the links choose among the corrections and none.
    """
    graph = labeling.graph
    if not graph.has_few_labels or _lacks_homophily(graph):
        return None
    if not (collapsed := list(_collapsed_components(labeling))):
        return None
    best, best_score = labeling.proba, _assortativity(labeling)
    for scale, strength in _CORRECTIONS:
        proba = labeling.proba.copy()
        for rows, shares, offsets in collapsed:
            proba[rows] = 0
            proba[np.ix_(rows, shares > 0)] = _match_class_shares(
                shares[shares > 0], scale * offsets, strength
            )
        if (score := _assortativity(Labeling.of(graph, proba))) > best_score:
            best, best_score = proba, score
    return None if best is labeling.proba else _rebalanced_labeling(labeling, best, context)


def _assortativity(labeling: Labeling) -> float:
    """Newman's assortativity of each class against the rest, averaged: how far links join equal labels.

    It reads all links, and falls both where a class is starved of nodes and where it is given too many.
    """
    graph = labeling.graph
    one_hot = graph.label_distributions(np.eye(graph.n_classes)[labeling.labels])
    mixing = one_hot.T @ graph.relation.matmul(one_hot)
    mixing /= mixing.sum()
    ends = mixing.sum(0)
    return float(np.mean((mixing.diagonal() - ends**2) / np.maximum(ends * (1 - ends), 1e-12)))


def _collapsed_components(labeling: Labeling) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each: its positions among the unknown nodes, its known classes' shares, and standardized offsets.

    The offsets are the probabilities' differences from their mean, for the classes that have a share.
    """
    graph = labeling.graph
    unknown_components = graph.relation.components[graph.unknown]
    known_components = graph.relation.components[graph.known]
    order = np.argsort(unknown_components, kind="stable")
    large = np.intersect1d(
        np.flatnonzero(np.bincount(unknown_components) >= _MIN_COMPONENT_NODES), known_components
    )
    counts = np.zeros((len(large), graph.n_classes))
    inside = np.isin(known_components, large)
    np.add.at(counts, (np.searchsorted(large, known_components[inside]), graph.y[graph.known[inside]]), 1)
    starts, stops = np.searchsorted(unknown_components[order], [large, large + 1])
    for known_counts, start, stop in zip(counts, starts, stops, strict=True):
        rows = order[start:stop]
        predicted_shares = np.bincount(labeling.labels[rows]) / len(rows)
        shares = known_counts / known_counts.sum()
        if 1 - predicted_shares.max() < _COLLAPSE_RATIO * (1 - shares[predicted_shares.argmax()]):
            proba = labeling.proba[np.ix_(rows, np.flatnonzero(known_counts))]
            degrees = graph.relation.degrees[graph.unknown[rows]]
            if (offsets := proba - np.average(proba, 0, degrees)).std() > _MIN_SPREAD:
                yield rows, shares, offsets / offsets.std()


def _match_class_shares(shares: np.ndarray, scores: np.ndarray, strength: float) -> np.ndarray:
    """Softmax of `scores`, with `strength` of the biases that would give it a mean of `shares`."""
    sample, biases = scores[:: len(scores) // _MAX_SAMPLE + 1], np.zeros(len(shares))
    for _ in range(_MATCHING_STEPS):
        biases += np.log(shares / (softmax(sample + biases).mean(0) + 1e-12))
    return softmax(scores + strength * biases)


def _lacks_homophily(graph: Graph) -> bool:
    """Whether known nodes are clearly no more like their known neighbors than like any other node."""
    validation = _validation_nodes(graph)
    tallies = graph.relation.matmul(graph.label_distributions(), validation)
    tallies, y = tallies[has_votes := tallies.any(1)], graph.y[validation[has_votes]]
    if not len(y):
        return False
    homophily = np.mean(tallies[np.arange(len(y)), y] / tallies.sum(1) - graph.prior[y])
    return bool(homophily + 1 / np.sqrt(len(y)) < _MIN_HOMOPHILY)  # Two standard errors at most.


def _validation_nodes(graph: Graph) -> np.ndarray:
    """Known nodes at even steps, `_MAX_SAMPLE` at most."""
    return graph.known[:: len(graph.known) // _MAX_SAMPLE + 1]


def _rebalanced_labeling(labeling: Labeling, proba: np.ndarray, context: Context) -> Labeling:
    """The labeling with these probabilities instead, and a note that says so."""
    context.note("The vote leant towards common classes, so it was rebalanced; `rebalance=false` stops that.")
    return Labeling.of(labeling.graph, proba, uses_content=labeling.uses_content, kinds=labeling.kinds)
