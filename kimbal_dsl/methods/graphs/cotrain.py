"""`fit cotrain`."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Choice, Nested, Share
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.content import bayes
from kimbal_dsl.methods.graphs.graph import Graph, Labelling, Rounds, label_by, quiet
from kimbal_dsl.methods.graphs.relational import graph_method
from kimbal_dsl.table import Schema

_LEAST_STEP = 0.005
_DOUBT = 0.01


def _verify(schema: Schema, *, content: Step, step: float, **_: Any) -> None:
    if step < _LEAST_STEP:
        raise KimbalError(f"`step` is under {_LEAST_STEP:.1%}, the limit", "write, for example, `step=5%`")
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
) -> Labelling:
    """Co-training: a content learner and a link learner each label the nodes they are surest of, and retrain.

    Rounds go on until no node is left. `combine=turns` is the paper's method; where both learners pick one
    node, our rule is that the surer one labels it. `combine=product` is ours: it ranks by the product of the
    two learners' probabilities, picks from each class in proportion to its share, and tempers `nb`. A node's
    probabilities are those with which it was labelled, so they run high. Each learner must be fairly good
    alone, or its mistakes snowball; `pool` has no such need.
    """
    count = len(graph.unknown)
    quota = max(1, round(step * count))
    labels, proba = np.full(count, -1, np.int32), np.zeros((count, graph.classes))
    adopted, by_links = np.zeros(count, np.int32), np.zeros(count, np.bool_)
    guesses: list[np.ndarray] = []
    y = graph.y.copy()
    while len(left := np.flatnonzero(labels < 0)):
        current = graph.with_labels(y.copy())
        if combine == "product" and content.name == "nb":
            read = bayes(current, tempered=True, **content.keywords)
        else:
            read = label_by(content, current, quiet(context))
        linked = label_by(links, current, quiet(context))
        guesses.append(np.tile(labels.astype(np.min_scalar_type(-graph.classes)), (2, 1)))
        guesses[-1][:, left] = read.labels, linked.labels
        if combine == "product":
            picks, verdict = _by_product(graph.prior, read, linked, quota)
        else:
            picks, verdict, by_links[left] = _by_turns(read, linked, quota, context.rng)
        chosen = left[picks]
        labels[chosen], proba[chosen], adopted[chosen] = (
            verdict.labels[picks],
            verdict.proba[picks],
            len(guesses),
        )
        y[graph.unknown[chosen]] = labels[chosen]
    rounds = Rounds(
        adopted, by_links if combine == "turns" else None, np.array(guesses).reshape(len(guesses), 2, count)
    )
    return Labelling(graph, labels, proba, True, (graph.kind,), rounds)


def _doubt(labelling: Labelling) -> np.ndarray:
    """The other classes' probability, which tells nodes apart long after their own has rounded to 1."""
    others = np.arange(labelling.proba.shape[1]) != labelling.labels[:, None]
    return (labelling.proba * others).sum(1)


def _by_turns(
    read: Labelling, linked: Labelling, quota: int, rng: np.random.Generator
) -> tuple[np.ndarray, Labelling, np.ndarray]:
    """The nodes picked, each node's verdict, and whether that is the link learner's.

    A link learner picks no node that it cannot reach, and ties fall at random since files are often sorted.
    """
    doubts = np.array([_doubt(read), _doubt(linked)])
    if not linked.uses_content:
        doubts[1, ~linked.graph.reached] = np.inf
    shuffled = rng.permutation(doubts.shape[1])
    for doubt in doubts:
        doubt[shuffled[np.argsort(doubt[shuffled], kind="stable")[quota:]]] = np.inf
    by_links = doubts[1] < doubts[0]
    verdict = replace(
        read,
        labels=np.where(by_links, linked.labels, read.labels),
        proba=np.where(by_links[:, None], linked.proba, read.proba),
    )
    return np.flatnonzero(np.isfinite(doubts.min(0))), verdict, by_links


def _by_product(
    prior: np.ndarray, read: Labelling, linked: Labelling, quota: int
) -> tuple[np.ndarray, Labelling]:
    """Each class gives its share of the round's nodes. If too few come, the surest others fill in."""
    verdict = Labelling.of(read.graph, read.proba * (linked.proba + _DOUBT) / (prior + _DOUBT))
    order = np.argsort(_doubt(verdict), kind="stable")
    within_share = np.zeros(len(order), np.bool_)
    for label, share in enumerate(prior):
        within_share[np.flatnonzero(verdict.labels[order] == label)[: max(1, round(share * 2 * quota))]] = (
            True
        )
    spare = max(quota - int(within_share.sum()), 0)
    return np.concatenate([order[within_share], order[~within_share][:spare]]), verdict
