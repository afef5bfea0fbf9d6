"""What the engine draws from a fit on a graph: figures for each fold, and labels from the final fit."""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.engine.fitting import Fit
from kimbal_dsl.methods.graphs.graph import Labelling
from kimbal_dsl.methods.graphs.reasons import reasons
from kimbal_dsl.store.linked import NodeLabels
from kimbal_dsl.store.record import Trace


def trace_of(fit: Fit, rows: np.ndarray, truth: np.ndarray) -> Trace:
    """A fit's figures. Co-training's are scored here on `rows`, whose labels the method never saw."""
    facts = fit.facts[-1] if fit.facts else {}
    trace: Trace = {f"weight of {name}": (weight,) for name, weight in facts.get("weights", {}).items()}
    if "unreached" in facts:
        trace["unreached"] = (float(facts["unreached"]),)
    if fit.kind != "labelling" or (rounds := fit.product.rounds) is None or not len(rounds.guesses):
        return trace
    numbers = range(1, len(rounds.guesses) + 1)
    trace["labelled"] = tuple(float(np.mean(rounds.adopted <= number)) for number in numbers)
    if len(rows):
        places = np.searchsorted(fit.product.graph.unknown, rows)
        right, adopted = fit.product.labels[places] == truth, rounds.adopted[places]
        trace["right"] = tuple(float(np.mean(right & (adopted <= number))) for number in numbers)
        trace["tested"] = tuple(float(np.mean(adopted <= number)) for number in numbers)
        for at, learner in enumerate(("content", "links")):
            trace[learner] = tuple((rounds.guesses[:, at, places] == truth).mean(1).tolist())
    return trace


def mean_trace(traces: Sequence[Trace]) -> Trace:
    """The mean over folds. A fold that took fewer rounds stays where it ended."""
    means: Trace = {}
    for name in dict.fromkeys(name for trace in traces for name in trace):
        series = [trace[name] for trace in traces if name in trace]
        longest = max(map(len, series))
        means[name] = tuple(np.mean([(*one, *one[-1:] * (longest - len(one))) for one in series], 0).tolist())
    return means


def node_labels(fit: Fit) -> NodeLabels | None:
    """The final fit's class for each node that has none. A model of rules gives those as its reason."""
    graph = fit.graph
    if graph is None or not len(graph.unknown) or fit.kind not in ("model", "labelling"):
        return None
    if fit.kind == "labelling":
        return NodeLabels(fit.product.labels, fit.product.proba, tuple(reasons(fit.product)))
    prediction = fit.predict_nodes(graph.unknown)
    if fit.product.rule_table() is None:
        why = reasons(Labelling(graph, prediction.labels, prediction.proba, uses_content=True))
    else:
        pipeline, X = fit.pipeline(), graph.as_table().X
        why = [text for rows in graph.blocks(graph.unknown) for text in pipeline.explain(X.take(rows, 0))]
    return NodeLabels(prediction.labels, prediction.proba, tuple(why))
