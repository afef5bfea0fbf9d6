"""The opinions that `pool` weighs. Each is a log score for every unknown node and class."""

import numpy as np

from kimbal_dsl.graph.relations import relation_of
from kimbal_dsl.graph.sparse_ops import multiply
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.content import bayes, content_of, logistic_weights
from kimbal_dsl.methods.graphs.diffusion import diffused
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.graphs.relational import wvrn
from kimbal_dsl.methods.model import softmax

CONTENT = ("content: bayes", "content: logistic")
SPREAD = ("content along links", "content relearnt along links")
PATTERN, AFAR = "link pattern", "labels from afar"
_KINDS = ("direct", "cocite", "coupling")
# No expert can rule a class out alone.
_DOUBT = 0.02
_LOGISTIC_C = 10.0
_SPREAD_SHARE, _SPREAD_STEPS = 0.8, 10
_AFAR_SHARE = 0.9


def kinds_used(graph: Graph) -> dict[str, str]:
    """The kinds of link that get an expert, by its name."""
    kinds = (*_KINDS, graph.kind) if graph.network.directed else ("direct", "two_step")
    return {f"links: {kind}": kind for kind in kinds}


def opinions(graph: Graph, afar: bool = False) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    beliefs = graph.beliefs(graph.prior)
    if graph.has_content:
        found |= zip(CONTENT, (bayes(graph, tempered=True).proba, _logistic(graph)), strict=True)
        beliefs = graph.beliefs(sum(found.values()) / len(found))
        spread = _spread(graph, beliefs)
        relearnt = bayes(graph, tempered=True, guesses=spread).proba  # In effect, a round of co-training.
        found |= zip(SPREAD, (spread, _spread(graph, graph.beliefs(relearnt))), strict=True)
    found[PATTERN] = _pattern(graph, beliefs)
    logs = {name: np.log(proba + _DOUBT) for name, proba in found.items()}
    for name, kind in kinds_used(graph).items():
        voted = wvrn(graph.along(kind), Context(), rebalance=False).proba
        logs[name] = np.log((voted + _DOUBT) / (graph.prior + _DOUBT))
    return logs | {AFAR: _afar(graph.along("direct"))} if afar else logs


def _afar(graph: Graph) -> np.ndarray:
    """`consistency` with an equal mass for each class, scaled so that its slight differences count."""
    mass = np.maximum(diffused(graph, _AFAR_SHARE, Context()), 0)
    mass /= np.maximum(graph.relation.degrees[graph.unknown] @ mass, 1e-300)
    logs = np.log(mass / np.maximum(mass.sum(1, keepdims=True), 1e-300) + _DOUBT)
    logs -= logs.mean(1, keepdims=True)
    return logs / max(logs.std(), 1e-6)


def _logistic(graph: Graph) -> np.ndarray:
    features = content_of(graph).weighted
    weights, intercept = logistic_weights(
        features[graph.known], graph.y[graph.known], graph.classes, _LOGISTIC_C, True
    )
    return softmax((features @ weights)[graph.unknown] + intercept)


def _spread(graph: Graph, own: np.ndarray) -> np.ndarray:
    """Each node's own beliefs, mixed again and again with the mean of its direct neighbours'."""
    relation = relation_of(graph.network, "direct")
    linked = (relation.degrees > 0)[:, None]
    taken = np.divide(_SPREAD_SHARE, relation.degrees[:, None], out=np.zeros(linked.shape), where=linked)
    kept, mixed = own * (1 - _SPREAD_SHARE * linked), own
    for _ in range(_SPREAD_STEPS):
        mixed = relation.times(mixed) * taken + kept
    return mixed[graph.unknown]


def _pattern(graph: Graph, beliefs: np.ndarray) -> np.ndarray:
    """Which classes each class links to and is linked from, or that it has no such links.

    It is the one expert that gains from links which join unlike nodes.
    """
    scores, labels = (
        np.zeros((len(graph.unknown), graph.classes)),
        np.eye(graph.classes)[graph.y[graph.known]],
    )
    links = graph.network.links
    everyone = np.vstack([beliefs, np.zeros((len(links) - len(graph), graph.classes))])
    ways = [multiply(links, everyone), *([links.matrix.T @ everyone] if graph.network.directed else [])]
    for tallies in (way[: len(graph)] for way in ways):
        totals = tallies.sum(1, keepdims=True)
        shares = np.hstack([tallies / np.where(totals > 0, totals, 1), totals == 0])
        counts = shares[graph.known].T @ labels + 2 * (shares.mean(0)[:, None] + 0.01)
        scores += shares[graph.unknown] @ np.log(counts / counts.sum(0))
    return softmax(scores)
