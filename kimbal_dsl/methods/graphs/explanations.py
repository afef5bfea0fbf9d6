"""Explanations of node predictions: a node's most indicative terms, and its labeled neighbors."""

from collections.abc import Iterator, Sequence

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.methods.graphs.content import get_content_features
from kimbal_dsl.methods.graphs.graph import Labeling

# How many terms and neighbors an explanation names.
_MAX_TERMS = 3
_MAX_NEIGHBORS = 2
# A term is evidence for a class if it is at least a quarter more frequent there than in the others.
_MIN_LOG_RATIO = np.log(1.25)
_NEIGHBOR_PHRASES = {
    "direct": "labelled neighbours",
    "cocite": "labelled co-cited nodes",
    "coupling": "labelled coupled nodes",
    "two_step": "labelled nodes two steps away",
}


def explain_nodes(labeling: Labeling) -> list[str]:
    """An explanation for each unknown node. It cites given labels only, never those that a method added."""
    parts = [_content_texts(labeling)] if labeling.uses_content else []
    parts += [_neighbor_texts(labeling, kind) for kind in labeling.kinds]
    sentences = [
        "; ".join(filter(None, clauses)) or fallback
        for fallback, *clauses in zip(_fallback_texts(labeling), *parts, strict=True)
    ]
    if (rounds := labeling.rounds) is None:
        return sentences
    if rounds.by_links is None:
        learners = ["both learners"] * len(sentences)
    else:
        learners = ["links" if by_links else "content" for by_links in rounds.by_links.tolist()]
    return [
        f"labelled in round {number} by {learner}; {sentence}"
        for number, learner, sentence in zip(
            rounds.labeled_in_round.tolist(), learners, sentences, strict=True
        )
    ]


def _fallback_texts(labeling: Labeling) -> Iterator[str]:
    """For each unknown node, what to say if it has no indicative term and no labeled neighbor."""
    reached = np.zeros(len(labeling.labels), np.bool_)
    for kind in labeling.kinds:
        reached |= labeling.graph.with_link_kind(kind).reachable
    unreached_text = (
        "no telling word"
        if labeling.uses_content
        else "no labelled node can be reached, so the commonest class"
    )
    return (
        "no labelled neighbour, so from nodes further away" if has_path else unreached_text
        for has_path in reached.tolist()
    )


def _content_texts(labeling: Labeling) -> Iterator[str]:
    """For each unknown node, its terms that best indicate its predicted class, or "".

    A term scores its smoothed log ratio of document frequencies, in the class against the others, times the
    root of its frequency in the class.
    """
    graph = labeling.graph
    content, sizes = get_content_features(graph), graph.nodes.class_counts
    class_frequency = (
        content.binary_counts.matrix[graph.known].T @ np.eye(graph.n_classes)[graph.y[graph.known]]
    )
    frequency = class_frequency.sum(1, keepdims=True)
    smoothing = 2 * (frequency + 1) / (len(graph.known) + 2)
    log_ratio = np.log(
        (class_frequency + smoothing)
        / (sizes + 2)
        * (sizes.sum() - sizes + 2)
        / (frequency - class_frequency + smoothing)
    )
    scores = np.where(log_ratio > _MIN_LOG_RATIO, log_ratio * np.sqrt(class_frequency), 0)
    prefix = "telling content: " if graph.nodes.schema.columns else "telling words: "
    return (
        prefix + terms if terms else ""
        for terms in _top_names(labeling, content.counts, scores, content.terms, _MAX_TERMS)
    )


def _neighbor_texts(labeling: Labeling, kind: str) -> Iterator[str]:
    """For each unknown node, the weight of known neighbors in its class, and in any class that has more."""
    graph = labeling.graph.with_link_kind(kind)
    classes, known = graph.nodes.schema.classes, graph.label_distributions()
    tallies = graph.relation.matmul(known, graph.unknown)
    predicted_weights = tallies[np.arange(len(tallies)), labeling.labels]
    phrase = _NEIGHBOR_PHRASES.get(kind) or f"labelled rows with the same {' or '.join(graph.shared_by)}"
    n_named = _MAX_NEIGHBORS if kind == "direct" else 0
    examples = _top_names(labeling, graph.relation.adjacency, known, graph.network.ids, n_named)
    columns = (labeling.labels, predicted_weights, tallies.argmax(1), tallies.max(1), tallies.sum(1))
    for names, label, weight, top_label, top_weight, total in zip(
        examples, *(column.tolist() for column in columns), strict=True
    ):
        text = f"{phrase}: {weight:g} of {total:g} {classes[label]}" if total else ""
        if names:
            text += f" ({names})"
        if top_weight > weight:
            text += f", {top_weight:g} {classes[top_label]}"
        yield text


def _top_names(
    labeling: Labeling, entries: CSRMatrix, scores: np.ndarray, names: Sequence[str], k: int
) -> Iterator[str]:
    """For each unknown node, the names of the `k` columns in its row that score highest for its class."""
    best = np.full((len(labeling.labels), k), -1)
    _top_k_entries(entries.starts, entries.columns, scores, labeling.graph.unknown, labeling.labels, best)
    return (", ".join([names[column] for column in row if column >= 0]) for row in best.tolist())


@kernel
def _top_k_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    scores: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    best: np.ndarray,
) -> None:
    """Insertion-sort each CSR row's top columns into `best` (len(rows), k), which starts as -1.

    A column counts if its `scores` (n_columns, n_classes) for the row's label is positive.
    """
    for i in range(len(rows)):
        for entry in range(indptr[rows[i]], indptr[rows[i] + 1]):
            column = np.int64(indices[entry])
            for rank in range(best.shape[1]):
                incumbent = best[i, rank]
                if column >= 0 and scores[column, labels[i]] > (
                    scores[incumbent, labels[i]] if incumbent >= 0 else 0.0
                ):
                    best[i, rank], column = column, incumbent
