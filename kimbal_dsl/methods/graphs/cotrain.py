"""`fit cotrain`: co-training, with a node's content and its links as the two views."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Choice, Nested, Share
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.content import content_naive_bayes
from kimbal_dsl.methods.graphs.graph import (
    CoTrainingHistory,
    Graph,
    Labeling,
    child_context,
    fit_predict_nodes,
    graph_method,
)
from kimbal_dsl.table import Schema

# Each round retrains both learners, so this bounds the rounds at about 200.
_MIN_STEP = 0.005
# Added to the link learner's probabilities and the prior, so that a zero in either decides nothing.
_SMOOTHING = 0.01


def _verify(schema: Schema, *, content: Step, step: float, **_: Any) -> None:
    if step < _MIN_STEP:
        raise KimbalError(f"`step` is under {_MIN_STEP:.1%}, the limit", "write, for example, `step=5%`")
    content.verify(schema)


@graph_method("fit cotrain(content=nb, links=wvrn, step=10%)", verify=_verify)
def cotrain(
    graph: Graph,
    context: Context,
    *,
    content: Annotated[Step, Nested("The learner of nodes' content", takes="table")] = "nb",  # type: ignore[assignment]
    links: Annotated[Step, Nested("The learner of their links", takes="graph")] = "wvrn",  # type: ignore[assignment]
    step: Annotated[float, Share("The share of the unknown nodes that each learner labels in a round")] = 0.1,
    combine: Annotated[str, Choice("How a round's nodes are chosen", choices=("turns", "product"))] = "turns",
) -> Labeling:
    """Co-training: a content learner and a link learner each label the nodes they are surest of, and retrain.

    Rounds go on until no node is left. `combine=turns` is the paper's method; where both learners pick one
    node, our rule is that the surer one labels it. `combine=product` is ours: it ranks by the product of the
    two learners' probabilities, picks from each class in proportion to its share, and tempers `nb`. A node's
    probabilities are those with which it was labelled, so they run high. Each learner must be fairly good
    alone, or its mistakes snowball; `pool` has no such need.
    """
    n_unknown = len(graph.unknown)
    quota = max(1, round(step * n_unknown))
    labels, proba = np.full(n_unknown, -1, np.int32), np.zeros((n_unknown, graph.n_classes))
    labeled_in_round, by_links = np.zeros(n_unknown, np.int32), np.zeros(n_unknown, np.bool_)
    view_predictions: list[np.ndarray] = []
    y = graph.y.copy()
    while len(remaining := np.flatnonzero(labels < 0)):
        raise_if_cancelled()
        current = graph.with_labels(y.copy())
        if combine == "product" and content.name == "nb":
            content_view = content_naive_bayes(current, tempered=True, **content.keywords)
        else:
            content_view = fit_predict_nodes(content, current, child_context(context))
        link_view = fit_predict_nodes(links, current, child_context(context))
        view_predictions.append(np.tile(labels.astype(np.min_scalar_type(-graph.n_classes)), (2, 1)))
        view_predictions[-1][:, remaining] = content_view.labels, link_view.labels
        if combine == "product":
            picks, combined = _select_by_product(graph.prior, content_view, link_view, quota)
        else:
            picks, combined, by_links[remaining] = _select_by_turns(
                content_view, link_view, quota, context.rng
            )
        chosen = remaining[picks]
        labels[chosen], proba[chosen] = combined.labels[picks], combined.proba[picks]
        labeled_in_round[chosen] = len(view_predictions)
        y[graph.unknown[chosen]] = labels[chosen]
    rounds = CoTrainingHistory(
        labeled_in_round,
        by_links if combine == "turns" else None,
        np.array(view_predictions).reshape(len(view_predictions), 2, n_unknown),
    )
    return Labeling(graph, labels, proba, True, (graph.kind,), rounds)


def _uncertainty(labeling: Labeling) -> np.ndarray:
    """Each node's probability of the other classes, which still ranks nodes after its own rounds to 1."""
    others = np.arange(labeling.proba.shape[1]) != labeling.labels[:, None]
    return (labeling.proba * others).sum(1)


def _select_by_turns(
    content_view: Labeling, link_view: Labeling, quota: int, rng: np.random.Generator
) -> tuple[np.ndarray, Labeling, np.ndarray]:
    """Each view selects its `quota` most confident nodes, and the more confident view labels them.

    Returns their positions among the unknown nodes, the combined labeling, and whether each node's label is
    the link view's. That view selects no node that it cannot reach. Ties fall at random, since files are
    often sorted.
    """
    uncertainties = np.array([_uncertainty(content_view), _uncertainty(link_view)])
    if not link_view.uses_content:
        uncertainties[1, ~link_view.graph.reachable] = np.inf
    shuffled = rng.permutation(uncertainties.shape[1])
    for uncertainty in uncertainties:
        uncertainty[shuffled[np.argsort(uncertainty[shuffled], kind="stable")[quota:]]] = np.inf
    by_links = uncertainties[1] < uncertainties[0]
    combined = replace(
        content_view,
        labels=np.where(by_links, link_view.labels, content_view.labels),
        proba=np.where(by_links[:, None], link_view.proba, content_view.proba),
    )
    return np.flatnonzero(np.isfinite(uncertainties.min(0))), combined, by_links


def _select_by_product(
    prior: np.ndarray, content_view: Labeling, link_view: Labeling, quota: int
) -> tuple[np.ndarray, Labeling]:
    """Select the most confident nodes by the product of the views, stratified by class, `2 * quota` in all.

    If that gives fewer than `quota`, the most confident others fill in. Returns their positions among the
    unknown nodes, and the combined labeling.
    """
    combined = Labeling.of(
        content_view.graph, content_view.proba * (link_view.proba + _SMOOTHING) / (prior + _SMOOTHING)
    )
    order = np.argsort(_uncertainty(combined), kind="stable")
    within_share = np.zeros(len(order), np.bool_)
    for label, share in enumerate(prior):
        class_quota = max(1, round(share * 2 * quota))
        within_share[np.flatnonzero(combined.labels[order] == label)[:class_quota]] = True
    shortfall = max(quota - int(within_share.sum()), 0)
    return np.concatenate([order[within_share], order[~within_share][:shortfall]]), combined
