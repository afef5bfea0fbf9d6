"""Why a node got its class, in the user's words: its telling words and its labelled neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.network import Sparse
from kimbal_dsl.methods.graphs.content import content_of
from kimbal_dsl.methods.graphs.graph import Labelling

_TERMS_NAMED, _NEIGHBOURS_NAMED = 3, 2
_LEAST_TELLING = np.log(1.25)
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
    sentences = [
        "; ".join(filter(None, said)) or otherwise
        for otherwise, *said in zip(_without_evidence(labelling), *parts, strict=True)
    ]
    if (rounds := labelling.rounds) is None:
        return sentences
    by = (
        ["both learners"] * len(sentences)
        if rounds.by_links is None
        else [("content", "links")[one] for one in rounds.by_links.tolist()]
    )
    return [
        f"labelled in round {n} by {who}; {why}"
        for n, who, why in zip(rounds.adopted.tolist(), by, sentences, strict=True)
    ]


def _without_evidence(labelling: Labelling) -> Iterator[str]:
    reached = np.zeros(len(labelling.labels), np.bool_)
    for kind in labelling.kinds:
        reached |= labelling.graph.along(kind).reached
    alone = (
        "no telling word"
        if labelling.uses_content
        else "no labelled node can be reached, so the commonest class"
    )
    return ("no labelled neighbour, so from nodes further away" if far else alone for far in reached.tolist())


def _words(labelling: Labelling) -> Iterator[str]:
    """The node's terms that known nodes of its class hold most often, beside those of other classes."""
    graph = labelling.graph
    content, sizes = content_of(graph), graph.nodes.class_counts
    inside = content.presence.matrix[graph.known].T @ np.eye(graph.classes)[graph.y[graph.known]]
    everywhere = inside.sum(1, keepdims=True)
    smoothing = 2 * (everywhere + 1) / (len(graph.known) + 2)
    ratio = np.log(
        (inside + smoothing) / (sizes + 2) * (sizes.sum() - sizes + 2) / (everywhere - inside + smoothing)
    )
    merit = np.where(ratio > _LEAST_TELLING, ratio * np.sqrt(inside), 0)
    lead = "telling content: " if graph.nodes.schema.columns else "telling words: "
    return (
        terms and lead + terms
        for terms in _named(labelling, content.counts, merit, content.terms, _TERMS_NAMED)
    )


def _neighbours(labelling: Labelling, kind: str) -> Iterator[str]:
    """How much of the weight of a node's links to known nodes goes to its class, and to any that has more."""
    graph = labelling.graph.along(kind)
    classes, known = graph.nodes.schema.classes, graph.beliefs()
    tallies = graph.relation.times(known, graph.unknown)
    own = tallies[np.arange(len(tallies)), labelling.labels]
    examples = _named(
        labelling, graph.relation.ties, known, graph.network.ids, _NEIGHBOURS_NAMED * (kind == "direct")
    )
    columns = (labelling.labels, own, tallies.argmax(1), tallies.max(1), tallies.sum(1))
    for names, label, part, leader, most, whole in zip(
        examples, *(one.tolist() for one in columns), strict=True
    ):
        text = f"{_NEIGHBOURS[kind]}: {part:g} of {whole:g} {classes[label]}" if whole else ""
        yield text + (names and f" ({names})") + (f", {most:g} {classes[leader]}" if most > part else "")


def _named(
    labelling: Labelling, entries: Sparse, merit: np.ndarray, names: Sequence[str], most: int
) -> Iterator[str]:
    """For each unknown node, the names of its entries that have the most merit for its class."""
    best = np.full((len(labelling.labels), most), -1)
    _best_entries(entries.starts, entries.columns, merit, labelling.graph.unknown, labelling.labels, best)
    return (", ".join([names[at] for at in row if at >= 0]) for row in best.tolist())


@kernel
def _best_entries(
    starts: np.ndarray,
    columns: np.ndarray,
    merit: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    best: np.ndarray,
) -> None:
    for at in range(len(rows)):
        for entry in range(starts[rows[at]], starts[rows[at] + 1]):
            column = np.int64(columns[entry])
            for place in range(best.shape[1]):
                held = best[at, place]
                if column >= 0 and merit[column, labels[at]] > (
                    merit[held, labels[at]] if held >= 0 else 0.0
                ):
                    best[at, place], column = column, held
