"""What the engine takes from a fit on a graph: diagnostics, and the final fit's node predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.engine.fitting import FitState
from kimbal_dsl.graph.aggregation.examples import NeighborExamples
from kimbal_dsl.methods.graphs.explanations import explain_nodes
from kimbal_dsl.methods.graphs.graph import Labeling
from kimbal_dsl.store.node_labels import NodeLabels
from kimbal_dsl.store.record import CotrainingCurves, GraphDiagnostics


def graph_diagnostics(fit: FitState, test_rows: np.ndarray, y_true: np.ndarray) -> GraphDiagnostics | None:
    """A fit's stacking weights, unreached nodes and learning curves; None for a fit on a plain table."""
    if fit.graph is None:
        return None
    facts = {name: value for of_step in fit.facts for name, value in of_step.items()}
    unreached = float(facts["unreached"]) if "unreached" in facts else None
    return GraphDiagnostics(facts.get("weights", {}), unreached, _cotraining_curves(fit, test_rows, y_true))


def _cotraining_curves(fit: FitState, test_rows: np.ndarray, y_true: np.ndarray) -> CotrainingCurves:
    """The curves are scored here, because the method must never see the labels of `test_rows`."""
    if fit.kind != "labelling" or (rounds := fit.output.rounds) is None or not len(rounds.view_predictions):
        return CotrainingCurves()
    numbers = range(1, len(rounds.view_predictions) + 1)
    labelled = tuple(float(np.mean(rounds.labeled_in_round <= number)) for number in numbers)
    if not len(test_rows):
        return CotrainingCurves(labelled)
    positions = np.searchsorted(fit.output.graph.unknown, test_rows)
    is_correct, adopted = fit.output.labels[positions] == y_true, rounds.labeled_in_round[positions]
    return CotrainingCurves(
        labelled,
        right=tuple(float(np.mean(is_correct & (adopted <= number))) for number in numbers),
        tested=tuple(float(np.mean(adopted <= number)) for number in numbers),
        content=tuple((rounds.view_predictions[:, 0, positions] == y_true).mean(1).tolist()),
        links=tuple((rounds.view_predictions[:, 1, positions] == y_true).mean(1).tolist()),
    )


def mean_diagnostics(folds: Sequence[GraphDiagnostics]) -> GraphDiagnostics:
    """The mean of each figure over the folds that have it."""
    names = dict.fromkeys(name for fold in folds for name in fold.weights)
    weights = {name: float(np.mean([f.weights[name] for f in folds if name in f.weights])) for name in names}
    unreached = [fold.unreached for fold in folds if fold.unreached is not None]
    curves = zip(*(vars(fold.curves).values() for fold in folds), strict=True)
    return GraphDiagnostics(
        weights, float(np.mean(unreached)) if unreached else None, CotrainingCurves(*map(_mean_curve, curves))
    )


def _mean_curve(curves: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    """The mean by round. A fold that took fewer rounds stays at its last value."""
    rounds = max(map(len, curves))
    padded = [curve + curve[-1:] * (rounds - len(curve)) for curve in curves if curve]
    return tuple(np.mean(padded, 0).tolist()) if padded else ()


def node_labels(fit: FitState) -> NodeLabels | None:
    """The final fit's class for each node that has none. A model of rules gives those as its reason."""
    graph = fit.graph
    if graph is None or not len(graph.unknown) or fit.kind not in ("model", "labelling"):
        return None
    prediction = fit.predict_nodes(graph.unknown)
    if fit.kind == "labelling" or (fit.features is None and fit.output.rule_table() is None):
        labeling = (
            replace(fit.output, labels=prediction.labels)
            if fit.kind == "labelling"
            else Labeling(graph, prediction.labels, prediction.proba, uses_content=True)
        )
        explanations = explain_nodes(labeling)
        if fit.decision:
            explanations = fit.decision.explain(prediction.proba, explanations, graph.nodes.schema)
    else:
        explanations = [text for X in fit.node_blocks(graph.unknown) for text in fit.pipeline().explain(X)]
        if (features := fit.features) and features.from_labels.size:
            examples = NeighborExamples(
                features.aggregation, features.neighborhoods, graph.y, graph.network.ids
            )
            explanations = examples.annotate_explanations(explanations, graph.unknown, prediction.labels)
    return NodeLabels(prediction.labels, prediction.proba, tuple(explanations))
