"""The base learner of `pool` that is `aggregate neighbours | fit gbm`.

It is fitted once, not in each of the stack's folds: its columns are cross-fitted, and its members keep
rows back, so its scores for the known nodes are out of fold already.
"""

from dataclasses import replace

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.aggregate import aggregate_nodes
from kimbal_dsl.methods.graphs.graph import Graph, child_context

BOOSTED_LEARNER = "neighbours' columns"
# Trees need this many known nodes outside the commonest class to find more than the other learners do.
_MIN_RARE_NODES = 20
# The known nodes that it learns from, for two classes. More classes have a tree each, and so fewer nodes.
_MAX_TRAINING_NODES = 20_000
# With more classes and more columns or words than this, it took twice as long and added nothing.
_MAX_MULTICLASS_COLUMNS = 100
# Added to probabilities before the log. It is small, since a rare class is ranked among low risks.
_PROBA_FLOOR = 1e-4


def boosted_scores(graph: Graph, context: Context) -> np.ndarray | None:
    """Log scores, (n_nodes, n_classes), out of fold for the known nodes; None where it does not suit."""
    counts, width = graph.nodes.class_counts, len(graph.nodes.schema.columns) + len(graph.network.vocabulary)
    is_wide = graph.n_classes > 2 and width > _MAX_MULTICLASS_COLUMNS
    if is_wide or counts.sum() - counts.max() < _MIN_RARE_NODES:
        return None
    own = replace(child_context(context), groups=context.groups, times=context.times)
    rows = _training_nodes(graph, own.rng)
    try:
        features = aggregate_nodes(_without_words(graph), own)
        model = Step.of("fit", "gbm")(features.table(rows), own)
    except KimbalError as error:
        context.note(f"`pool` went without its expert on {BOOSTED_LEARNER}, as {error.cause}.")
        return None
    assert own.out_of_bag is not None
    proba = np.empty((len(graph), graph.n_classes))
    proba[rows] = own.out_of_bag(np.arange(len(rows))).proba
    for chunk in features.row_chunks(np.setdiff1d(np.arange(len(graph)), rows)):
        proba[chunk] = model.predict(features.cells(chunk)).proba
    # As a ratio to the shares that it learnt from, which the stack's intercepts need then not undo.
    shares = np.bincount(graph.y[rows], minlength=graph.n_classes) / len(rows)
    return np.nan_to_num(np.log((proba + _PROBA_FLOOR) / (shares + _PROBA_FLOOR)))


def _training_nodes(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """The known nodes or, of too many, a sample in which the rare classes stay whole."""
    budget = _MAX_TRAINING_NODES // (1 if graph.n_classes == 2 else graph.n_classes)
    if len(graph.known) <= budget:
        return graph.known
    per_class = max(budget // graph.n_classes, _MIN_RARE_NODES)
    by_class = (rng.permutation(np.flatnonzero(graph.y == label)) for label in range(graph.n_classes))
    return np.sort(np.concatenate([nodes[:per_class] for nodes in by_class]))


def _without_words(graph: Graph) -> Graph:
    """The graph less its words, which the content learners read better and faster than trees do."""
    network = graph.network
    if not network.vocabulary:
        return graph
    if "without words" not in network.cache:
        network.cache["without words"] = replace(network, words=CSRMatrix.empty(len(network)), vocabulary=())
    return replace(graph, network=network.cache["without words"])
