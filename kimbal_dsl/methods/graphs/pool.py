"""`fit pool`."""

import numpy as np

from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.experts import AFAR, CONTENT, PATTERN, SPREAD, kinds_used, opinions
from kimbal_dsl.methods.graphs.graph import Graph, Labelling, note_unreached
from kimbal_dsl.methods.graphs.relational import graph_method
from kimbal_dsl.methods.model import softmax

_FOLDS = 5
# So many out-of-fold opinions fix a dozen weights well enough, and more folds would only take time.
_ENOUGH_HELD_OUT = 5_000
_CONTENT_WEIGHT = 0.5
_WEIGHT_PULL, _BIAS_PULL = 1.0, 0.05
_FEW_LABELS, _HALF_SURE, _UNSURE_PULL = 40, 12, 3.0
_WORTH_CITING = 0.1


@graph_method()
def pool(graph: Graph, context: Context) -> Labelling:
    """Learns how far to trust content and each kind of link, and shows those weights. Start with this one.

    Its experts are naive Bayes and logistic regression on content; `wvrn` on direct, co-cited and coupled
    nodes; the content's prediction spread along direct links, before and after relearning from it; and the
    pattern of classes that link to each other. Their log probabilities are added up with weights of 0 or
    more, fitted by hiding each fifth of the known labels in turn, so links that mislead get no weight. It
    works without content too. A `links two_step` stage adds that kind; no other changes it. The method is
    ours.

    With under 40 labels, on under 15% of the nodes, those tell little of whom to trust. It then adds
    `consistency` as an expert, and leans towards trusting direct links, the more so the fewer the labels.
    """
    kinds = kinds_used(graph)
    few = graph.is_thinly_labelled and len(graph.known) < _FEW_LABELS
    names = [*(CONTENT + SPREAD if graph.has_content else ()), *kinds, PATTERN, *[AFAR] * few]
    held_out, y = _out_of_fold(graph, names, context.rng)
    unsure = few / (1 + (len(y) / _HALF_SURE) ** 2)
    trusted = dict.fromkeys(CONTENT, _CONTENT_WEIGHT) | dict.fromkeys(SPREAD, unsure)
    if few:
        trusted[AFAR] = unsure / 2 if graph.has_content else 1
    elif not graph.has_content or not len(y):
        trusted["links: direct"] = 1
    usual = np.array([trusted.get(name, 0) for name in names], float)
    weights, biases = _fit_weights(held_out, y, usual, unsure) if len(y) else (usual, np.zeros(graph.classes))
    if not len(y):
        context.note("Too few labels are known to learn `pool`'s weights, so it used fixed ones.")
    context.facts["weights"] = dict(zip(names, weights.tolist(), strict=True))

    scores = np.zeros((len(graph.unknown), graph.classes)) + np.where(graph.prior > 0, biases, -np.inf)
    for name, opinion in opinions(graph, few).items() if len(graph.unknown) else ():
        scores += weights[names.index(name)] * opinion
    proba = softmax(scores)
    if not graph.has_content:
        reached = np.any([graph.along(kind).reached for kind in kinds.values()], 0)
        proba[~reached] = graph.prior
        note_unreached(context, reached, "the classes' shares")
    cited = {
        kinds.get(name, "direct")
        for name, weight in zip(names, weights, strict=True)
        if weight >= _WORTH_CITING and name not in CONTENT
    }
    return Labelling.of(
        graph,
        proba,
        uses_content=graph.has_content,
        kinds=tuple(kind for kind in kinds.values() if kind in cited),
    )


def _out_of_fold(graph: Graph, names: list[str], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The experts' opinions of known nodes while their labels were hidden, and those labels.

    A class's only known node is never hidden, since no expert could then name that class.
    """
    spared = graph.nodes.class_counts > 1
    if spared.sum() < 2:
        return np.zeros((len(names), 0, graph.classes)), np.zeros(0, np.int32)
    shuffled = rng.permutation(graph.known[spared[graph.y[graph.known]]])
    dealt = shuffled[np.argsort(graph.y[shuffled], kind="stable")]
    parts, hidden = [], []
    for fold in range(min(_FOLDS, len(dealt))):
        hidden.append(dealt[fold::_FOLDS])
        blind = graph.knowing(np.setdiff1d(graph.known, hidden[-1]))
        found, places = opinions(blind, AFAR in names), np.searchsorted(blind.unknown, hidden[-1])
        parts.append([found[name][places] for name in names])
        if sum(map(len, hidden)) >= _ENOUGH_HELD_OUT:
            break
    return np.concatenate(parts, 1), graph.y[np.concatenate(hidden)]


def _fit_weights(
    held_out: np.ndarray, y: np.ndarray, usual: np.ndarray, unsure: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and class biases of least log loss, with a pull towards the `usual` weights."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    experts, _, classes = held_out.shape
    truth, centre = np.eye(classes)[y], np.append(usual, np.zeros(classes))
    pull = np.repeat([_WEIGHT_PULL, _BIAS_PULL], [experts, classes]) + _UNSURE_PULL * unsure

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(point[:experts], held_out, 1) + point[experts:], 1)
        error, offset = np.exp(logs) - truth, point - centre
        slope = np.append(np.tensordot(held_out, error, 2), error.sum(0))
        return (pull * offset) @ offset / 2 - (logs * truth).sum(), slope + pull * offset

    bounds = [(0, None)] * experts + [(None, None)] * classes
    best = minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[:experts], best[experts:]
