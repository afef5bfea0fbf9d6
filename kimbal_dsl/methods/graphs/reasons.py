"""Why a node got its class, in the user's words: its telling words and its labelled neighbours."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.graphs.content import content_of
from kimbal_dsl.methods.graphs.graph import Labelling

_TERMS_SHOWN = 3
_NEIGHBOURS = {
    "direct": "labelled neighbours",
    "cocite": "labelled co-cited nodes",
    "coupling": "labelled coupled nodes",
    "two_step": "labelled nodes two steps away",
}


def reasons(labelling: Labelling) -> list[str]:
    """A sentence for each unknown node. It cites given labels only, never those that a method added."""
    parts = [_words(labelling)] if labelling.uses_content else []
    parts += [_neighbours(labelling, kind) for kind in labelling.kinds]
    sentences = (
        ["; ".join(filter(None, row)) for row in zip(*parts, strict=True)]
        if parts
        else [""] * len(labelling.labels)
    )
    graph = labelling.graph
    reached = np.zeros(len(graph.unknown), np.bool_)
    for kind in labelling.kinds:
        reached |= graph.along(kind).reached
    unsupported = (
        "no telling word"
        if labelling.uses_content
        else "no labelled node can be reached, so the commonest class"
    )
    sentences = [
        sentence or ("no labelled neighbour, so from nodes further away" if far else unsupported)
        for sentence, far in zip(sentences, reached.tolist(), strict=True)
    ]
    if (rounds := labelling.rounds) is None:
        return sentences
    by = (
        np.full(len(sentences), "both")
        if rounds.by_links is None
        else np.where(rounds.by_links, "links", "content")
    )
    return [
        f"round {n}, by {who}: {why}"
        for n, who, why in zip(rounds.adopted.tolist(), by.tolist(), sentences, strict=True)
    ]


def _words(labelling: Labelling) -> list[str]:
    """The node's terms that known nodes of its class hold most often, beside those of other classes."""
    graph = labelling.graph
    content = content_of(graph)
    inside = content.presence.matrix[graph.known].T @ np.eye(graph.classes)[graph.y[graph.known]]
    outside = inside.sum(1, keepdims=True) - inside
    sizes = graph.nodes.class_counts
    usual = (inside.sum(1, keepdims=True) + 1) / (len(graph.known) + 2)
    telling = np.log((inside + 2 * usual) / (sizes + 2)) - np.log(
        (outside + 2 * usual) / (sizes.sum() - sizes + 2)
    )
    best = np.full((len(graph.unknown), _TERMS_SHOWN), -1)
    _most_telling(
        content.counts.starts,
        content.counts.columns,
        telling * np.sqrt(inside),
        graph.unknown,
        labelling.labels,
        best,
    )
    lead = "telling words: " if not graph.nodes.schema.columns else "telling content: "
    return [
        lead + ", ".join(content.terms[at] for at in row if at >= 0) if row[0] >= 0 else ""
        for row in best.tolist()
    ]


@kernel
def _most_telling(
    starts: np.ndarray,
    terms: np.ndarray,
    telling: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    best: np.ndarray,
) -> None:
    for at in range(len(rows)):
        for entry in range(starts[rows[at]], starts[rows[at] + 1]):
            term = np.int64(terms[entry])
            for place in range(best.shape[1]):
                held = best[at, place]
                if term >= 0 and telling[term, labels[at]] > (
                    telling[held, labels[at]] if held >= 0 else 0.0
                ):
                    best[at, place], term = term, held


def _neighbours(labelling: Labelling, kind: str) -> list[str]:
    """The weight of links to known nodes of the predicted class, out of that to all known nodes."""
    graph = labelling.graph
    tallies = graph.along(kind).relation.times(graph.beliefs(), graph.unknown)
    own, classes = tallies[np.arange(len(tallies)), labelling.labels], graph.nodes.schema.classes
    return [
        f"{_NEIGHBOURS[kind]}: {part:g} of {whole:g} {classes[label]}" if whole else ""
        for part, whole, label in zip(
            own.tolist(), tallies.sum(1).tolist(), labelling.labels.tolist(), strict=True
        )
    ]
