"""Corrects averaged probabilities for their pull towards common classes."""

import numpy as np

from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.graph import Labelling

_POWERS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
_MOST_JUDGES = 5_000
_CLEAR_GAIN = 3.0  # In standard errors.


def rebalanced(labelling: Labelling, context: Context) -> Labelling:
    """Known nodes are voted on as if they were unknown, and judge each power of the classes' shares."""
    graph = labelling.graph
    if not len(graph.unknown):
        return labelling
    judges = graph.known[:: len(graph.known) // _MOST_JUDGES + 1]
    votes = graph.relation.times(graph.beliefs(labelling.proba), judges)
    heard = votes.any(1)
    factors = [np.where(graph.prior > 0, graph.prior, 1) ** -power for power in _POWERS]
    right = np.array([(votes[heard] * factor).argmax(1) == graph.y[judges[heard]] for factor in factors])
    best = right.sum(1).argmax()
    if right[best].sum() - right[0].sum() <= _CLEAR_GAIN * np.sqrt((right[best] != right[0]).sum()):
        return labelling
    context.note("The vote leant towards common classes, so it was rebalanced; `rebalance=false` stops that.")
    proba = labelling.proba * np.where(graph.reached[:, None], factors[best], 1)
    return Labelling.of(graph, proba, uses_content=labelling.uses_content, kinds=labelling.kinds)
