"""Stacking of content and link classifiers: `fit pool`.

The constants were tuned on the graphs of docs/linked-data.md.
"""

from collections.abc import Iterable

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.graph.relations import kind_name
from kimbal_dsl.graph.statistics import has_rare_class
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.base_learners import (
    CONTENT_LEARNERS,
    DIFFUSION_LEARNER,
    PATTERN_LEARNER,
    PROPAGATION_LEARNERS,
    base_learner_scores,
    link_learners,
    with_main_links,
)
from kimbal_dsl.methods.graphs.boosted_learner import BOOSTED_LEARNER, boosted_scores
from kimbal_dsl.methods.graphs.graph import Graph, Labeling, graph_method, note_unreachable
from kimbal_dsl.methods.model import Prediction, softmax
from kimbal_dsl.methods.model_selection import grouped_fold_ids, stratified_folds

# Inner folds, for the stack's out-of-fold predictions. On Cora, ten gained 0.003 for twice the fits.
_N_FOLDS = 5
# So many out-of-fold predictions fix a dozen weights well enough, and more folds would only take time.
_ENOUGH_OUT_OF_FOLD_NODES = 5_000
# The prior weight of each of the two content learners, which averages them.
_CONTENT_PRIOR_WEIGHT = 0.5
# L2 penalties, which draw the weights towards their prior and the intercepts towards 0.
# Halving or doubling either moved accuracy on Cora by under 0.003.
_WEIGHT_PENALTY = 1.0
_INTERCEPT_PENALTY = 0.05
# Fewer labels than this cannot show that links mislead, so the prior then trusts links.
_FEW_LABELS = 40
# With this many labels, that `scarcity` is a half. It is 1 with none.
_HALF_SCARCITY_LABELS = 12
# Added to both penalties at a scarcity of 1.
_SCARCITY_PENALTY = 3.0
# A node's reasons cite a kind of link only if a learner on it has this weight.
_MIN_CITED_WEIGHT = 0.1
# With this many out-of-fold nodes outside the commonest class for each weight, which is penalised and
# never negative, the stack hardly overfits them.
_EVENTS_PER_WEIGHT = 3
_BALANCED_NOTE = (
    "One class is rare, so `pool` predicts it where its risk is above its share of the known nodes. "
    "For the likeliest class, add `decide cost(1)`."
)


@graph_method()
def pool(graph: Graph, context: Context) -> Labeling:
    """Learns how far to trust content and each kind of link, and shows those weights. Start with this one.

    Its experts are naive Bayes and logistic regression on content; `wvrn` on direct, co-cited and coupled
    nodes; the content's prediction spread along direct links, before and after relearning from it; the
    pattern of classes that link to each other; and `aggregate neighbours | fit gbm`, where it has the labels
    for that. Their log probabilities are added up with weights of 0 or more, fitted by hiding each fifth of
    the known labels in turn, so links that mislead get no weight. It works without content too. A stage of
    `links two_step` or `links shared` adds that kind. The method is ours.

    Of two classes, a positive one with under a third of the labels is predicted as `decide balanced` would.

    With under 40 labels, on under 15% of the nodes, those tell little of whom to trust. It then adds
    `consistency` as an expert, and leans towards trusting direct links, the more so the fewer the labels.
    """
    link_kinds, main_kind = link_learners(graph), with_main_links(graph).kind
    few_labels = graph.has_few_labels and len(graph.known) < _FEW_LABELS
    names = [*link_kinds, PATTERN_LEARNER]
    if graph.has_content:
        names = [*CONTENT_LEARNERS, *PROPAGATION_LEARNERS, *names]
    if few_labels:
        names.append(DIFFUSION_LEARNER)

    out_of_fold, held_out = _cross_val_predict(graph, names, context)
    y, boosted = graph.y[held_out], boosted_scores(graph, context)
    if boosted is not None:
        names, out_of_fold = [*names, BOOSTED_LEARNER], np.concatenate([out_of_fold, [boosted[held_out]]])
    scarcity = 1 / (1 + (len(y) / _HALF_SCARCITY_LABELS) ** 2) if few_labels else 0.0
    prior = dict.fromkeys(CONTENT_LEARNERS, _CONTENT_PRIOR_WEIGHT) | dict.fromkeys(
        PROPAGATION_LEARNERS, scarcity
    )
    if few_labels:
        prior[DIFFUSION_LEARNER] = scarcity / 2 if graph.has_content else 1
    elif not graph.has_content or not len(y):
        prior[f"links: {kind_name(main_kind)}"] = 1
    weights, intercepts = np.array([prior.get(name, 0) for name in names], float), np.zeros(graph.n_classes)
    if len(y):
        weights, intercepts = _fit_meta_learner(out_of_fold, y, weights, scarcity)
    else:
        context.note("Too few labels are known to learn `pool`'s weights, so it used fixed ones.")
    context.facts["weights"] = dict(zip(names, weights.tolist(), strict=True))

    intercepts = np.where(graph.prior > 0, intercepts, -np.inf)
    if len(y) - np.bincount(y, minlength=1).max() >= _EVENTS_PER_WEIGHT * len(weights):
        _offer_out_of_fold(
            graph, held_out, softmax(np.tensordot(weights, out_of_fold, 1) + intercepts), context
        )
    if not few_labels and has_rare_class(graph.prior, graph.nodes.schema.positive):
        context.decision = Step.of("decide", "balanced")
        if not context.followers:
            context.note(_BALANCED_NOTE)

    scores = np.zeros((len(graph.unknown), graph.n_classes)) + intercepts
    if boosted is not None:
        scores += weights[-1] * boosted[graph.unknown]
    if len(graph.unknown):
        for name, learner_scores in base_learner_scores(graph, few_labels).items():
            scores += weights[names.index(name)] * learner_scores
    proba = softmax(scores)
    if not graph.has_content and boosted is None:
        reached = np.any([graph.with_link_kind(kind).reachable for kind in link_kinds.values()], 0)
        proba[~reached] = graph.prior
        note_unreachable(context, reached, "the classes' shares")
    cited = {
        link_kinds.get(name, main_kind)
        for name, weight in zip(names, weights, strict=True)
        if weight >= _MIN_CITED_WEIGHT and name not in CONTENT_LEARNERS
    }
    return Labeling.of(
        graph,
        proba,
        uses_content=graph.has_content,
        kinds=tuple(kind for kind in link_kinds.values() if kind in cited),
    )


def _offer_out_of_fold(graph: Graph, held_out: np.ndarray, proba: np.ndarray, context: Context) -> None:
    """Give the stack's probabilities for the `held_out` nodes to the calibrator, to spare it refits."""
    known = np.full((len(graph.known), graph.n_classes), np.nan)
    known[np.searchsorted(graph.known, held_out)] = proba
    context.out_of_bag = lambda rows: Prediction(known[rows].argmax(1).astype(np.int32), known[rows])


def _inner_folds(graph: Graph, nodes: np.ndarray, context: Context) -> Iterable[np.ndarray]:
    """Stratified folds, as positions in `nodes`. A group stays in one, as it does in the outer folds."""
    if context.groups is not None and len(np.unique(context.groups[nodes])) >= 2 * _N_FOLDS:
        folds = grouped_fold_ids(graph.y[nodes], context.groups[nodes], _N_FOLDS, context.rng)
        return (np.flatnonzero(folds == fold) for fold in np.unique(folds))
    return stratified_folds(graph.y[nodes], min(_N_FOLDS, len(nodes)), context.rng)


def _cross_val_predict(graph: Graph, names: list[str], context: Context) -> tuple[np.ndarray, np.ndarray]:
    """The base learners' out-of-fold scores for known nodes (learners × nodes × classes), and those nodes.

    A class's only known node is never held out, since no learner could then name that class.
    """
    has_spare_nodes = graph.nodes.class_counts > 1
    if has_spare_nodes.sum() < 2:
        return np.zeros((len(names), 0, graph.n_classes)), np.zeros(0, np.int32)
    nodes = graph.known[has_spare_nodes[graph.y[graph.known]]]
    fold_scores, held_out = [], []
    for test in _inner_folds(graph, nodes, context):
        raise_if_cancelled()
        held_out.append(nodes[test])
        masked = graph.with_known_labels(np.setdiff1d(graph.known, nodes[test]))
        scores = base_learner_scores(masked, DIFFUSION_LEARNER in names)
        positions = np.searchsorted(masked.unknown, nodes[test])
        fold_scores.append([scores[name][positions] for name in names])
        if sum(map(len, held_out)) >= _ENOUGH_OUT_OF_FOLD_NODES:
            break
    return np.concatenate(fold_scores, 1), np.concatenate(held_out)


def _fit_meta_learner(
    scores: np.ndarray, y: np.ndarray, prior_weights: np.ndarray, scarcity: float
) -> tuple[np.ndarray, np.ndarray]:
    """A logarithmic opinion pool: the learners' weights and class intercepts of least penalised log loss.

    `fit_logistic_regression` cannot fit it: all classes share a learner's weight, which is 0 or more.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    n_learners, _, n_classes = scores.shape
    one_hot, prior = np.eye(n_classes)[y], np.append(prior_weights, np.zeros(n_classes))
    penalty = np.repeat([_WEIGHT_PENALTY, _INTERCEPT_PENALTY], [n_learners, n_classes])
    penalty += _SCARCITY_PENALTY * scarcity

    def loss_and_gradient(params: np.ndarray) -> tuple[float, np.ndarray]:
        log_proba = log_softmax(np.tensordot(params[:n_learners], scores, 1) + params[n_learners:], 1)
        residual, from_prior = np.exp(log_proba) - one_hot, params - prior
        gradient = np.append(np.tensordot(scores, residual, 2), residual.sum(0))
        loss = (penalty * from_prior) @ from_prior / 2 - (log_proba * one_hot).sum()
        return loss, gradient + penalty * from_prior

    bounds = [(0, None)] * n_learners + [(None, None)] * n_classes
    params = minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    return params[:n_learners], params[n_learners:]
