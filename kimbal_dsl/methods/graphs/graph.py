"""The input and output of node classification: a partly labeled graph, and a labeling of the rest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.serialization import stored
from kimbal_dsl.graph.network import Network
from kimbal_dsl.graph.relations import Relation, get_relation, shared_columns
from kimbal_dsl.methods.declare import Context, Step, method
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.methods.pipeline import Constant
from kimbal_dsl.table import Table

# Cells copied from the dense table at once: 32 MB.
_CELLS_PER_BLOCK = 4_000_000
# With a smaller share of labels known, propagation may give nearly every node one class.
_FEW_LABELS_SHARE = 0.15
# The prior's weight in breaking ties. It is above the solvers' own error, which would otherwise decide.
_TIE_BREAK = 1e-5


@dataclass(frozen=True, eq=False)
class Graph:
    """A partly labeled graph. `nodes.y` is -1 for each label that a method may not know.

    `known` and `unknown` are rising node numbers. `kind` says which nodes are neighbors: see `relations.py`.
    """

    nodes: Table
    network: Network
    kind: str = "direct"

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def y(self) -> np.ndarray:
        return self.nodes.y

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.nodes.schema.classes)

    @cached_property
    def known(self) -> np.ndarray:
        return np.flatnonzero(self.y >= 0)

    @cached_property
    def unknown(self) -> np.ndarray:
        return np.flatnonzero(self.y < 0)

    @cached_property
    def prior(self) -> np.ndarray:
        """The class shares among the known nodes."""
        return self.nodes.class_counts / len(self.known)

    @property
    def relation(self) -> Relation:
        return get_relation(self.network, self.kind)

    @property
    def shared_by(self) -> tuple[str, ...]:
        """After `links shared`, its columns as the source names them."""
        return shared_columns(self.kind)

    @cached_property
    def reachable(self) -> np.ndarray:
        """For each unknown node, whether a path leads to it from a known one."""
        return self.relation.reachable_from(self.y >= 0)[self.unknown]

    def with_link_kind(self, kind: str) -> Self:
        """The same graph with another kind of link."""
        return replace(self, kind=kind)

    @property
    def has_few_labels(self) -> bool:
        return len(self.known) < _FEW_LABELS_SHARE * len(self)

    @property
    def has_content(self) -> bool:
        return bool(self.network.vocabulary or self.nodes.schema.columns)

    def with_labels(self, y: np.ndarray) -> Self:
        return replace(self, nodes=replace(self.nodes, y=y))

    def with_known_labels(self, rows: np.ndarray) -> Self:
        """The same graph with only the labels at `rows` known."""
        y = np.full(len(self), -1, np.int32)
        y[rows] = self.y[rows]
        return self.with_labels(y)

    def label_distributions(self, unknown: np.ndarray | float = 0.0) -> np.ndarray:
        """Class probabilities, (n_nodes, n_classes): one-hot for known nodes, and `unknown` for the rest."""
        proba = np.zeros((len(self), self.n_classes))
        proba[self.known, self.y[self.known]] = 1
        proba[self.unknown] = unknown
        return proba

    def as_table(self) -> Table:
        """Every node, as table methods see it: its columns, then counts of its words."""
        if "cells" not in self.network.cache:
            wide = self.network.table_with_words(self.nodes)
            self.network.cache["cells"] = wide.X, wide.schema
        X, schema = self.network.cache["cells"]
        return replace(self.nodes, X=X, schema=schema)

    def row_chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Split `rows` into chunks, so that few are copied from `as_table` at once."""
        width = len(self.nodes.schema.columns) + len(self.network.word_columns)
        return split_rows(rows, width)


def split_rows(rows: np.ndarray, width: int) -> list[np.ndarray]:
    """Split `rows` of a table this wide into chunks of at most about `_CELLS_PER_BLOCK` cells."""
    return np.array_split(rows, len(rows) * width // _CELLS_PER_BLOCK + 1)


@dataclass(frozen=True, eq=False)
class CoTrainingHistory:
    """The history of co-training, for each unknown node.

    - `labeled_in_round`: (n_unknown,), the round, from 1, that labeled it.
    - `by_links`: (n_unknown,), whether the link learner did; None where the two decided together.
    - `view_predictions`: (n_rounds, 2, n_unknown), its label had the content or the link learner been left
      to label all the rest in that round.
    """

    labeled_in_round: np.ndarray
    by_links: np.ndarray | None
    view_predictions: np.ndarray


@dataclass(frozen=True, eq=False)
class Labeling:
    """Predicted `labels` (n_unknown,) and `proba` (n_unknown, n_classes), in the order of `graph.unknown`.

    `uses_content` and `kinds` (of link) say what it drew on, so that explanations cite nothing else.
    """

    graph: Graph
    labels: np.ndarray
    proba: np.ndarray
    uses_content: bool = False
    kinds: tuple[str, ...] = ()
    rounds: CoTrainingHistory | None = None

    @classmethod
    def of(
        cls, graph: Graph, proba: np.ndarray, *, uses_content: bool = False, kinds: tuple[str, ...] = ()
    ) -> Self:
        """Normalize `proba`, and give each node its likeliest class; a tie goes to the commoner one."""
        proba = proba / (proba @ np.ones((graph.n_classes, 1)))
        return cls(
            graph, (proba + _TIE_BREAK * graph.prior).argmax(1).astype(np.int32), proba, uses_content, kinds
        )

    def prediction_for(self, rows: np.ndarray) -> Prediction:
        """The prediction for these node numbers, which must be unknown nodes."""
        positions = np.searchsorted(self.graph.unknown, rows)
        return Prediction(self.labels[positions], self.proba[positions])


def graph_method(
    example: str = "", **options: Any
) -> Callable[[Callable[..., Labeling]], Callable[..., Labeling]]:
    """`@method` for a `fit` that takes a graph and labels its unknown nodes."""
    return method("fit", takes=("graph",), gives="labelling", example=example, **options)


def fit_predict_nodes(step: Step, graph: Graph, context: Context) -> Labeling:
    """Run any `fit` method on a graph. One for tables learns from the known nodes' content."""
    present = np.flatnonzero(graph.prior)
    if "graph" in step.method.takes and len(present) > 1:
        return step(graph, context)
    if not len(graph.unknown):
        return Labeling.of(graph, np.zeros((0, graph.n_classes)), uses_content=True)
    model: Model
    if len(present) > 1:
        table = graph.as_table()
        model = step(table.take(graph.known), context)
    else:
        table, model = graph.nodes, Constant(present[0], graph.n_classes)
    prediction = concatenate_predictions(
        model.predict(table.X.take(rows, 0)) for rows in graph.row_chunks(graph.unknown)
    )
    return Labeling(graph, prediction.labels, prediction.proba, uses_content=True)


def concatenate_predictions(predictions: Iterable[Prediction]) -> Prediction:
    """Concatenate the predictions for consecutive chunks of rows."""
    parts = list(predictions)
    labels = np.concatenate([part.labels for part in parts])
    proba = np.concatenate([part.proba for part in parts])
    rules = [part.rule for part in parts if part.rule is not None]
    return Prediction(
        labels.astype(np.int32), proba.astype(np.float64), np.concatenate(rules) if rules else None
    )


def child_context(context: Context) -> Context:
    """A child context with its own seed, whose notes are dropped: they would not hold for the result."""
    return Context((*context.seed, int(context.rng.integers(2**31))), inspected=False)


def note_unreachable(context: Context, reached: np.ndarray, fallback: str) -> None:
    """Record how many unknown nodes have no path to a known one, and note that they got `fallback`."""
    context.facts["unreached"] = int(np.count_nonzero(~reached))
    if not reached.all():
        context.note(f"Nodes that no known label can reach through the links got {fallback}.")


@stored("transductive")
@dataclass(frozen=True)
class TransductiveModel(Model):
    """Stands for the model of a graph method, which labels the nodes that it was shown and no others."""

    is_transductive = True

    def predict(self, X: np.ndarray) -> Prediction:
        raise KimbalError(
            "this pipeline labels the nodes of its own graph, and cannot predict rows apart from it",
            "add the new nodes and their links to the data, leave their labels empty, and run the spec again",
        )
