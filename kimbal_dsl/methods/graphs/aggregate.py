"""The `aggregate` verb, which turns a graph into a table."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Count, Flag
from kimbal_dsl.graph.aggregation.labels import LabelFeatures
from kimbal_dsl.graph.aggregation.neighborhoods import Neighborhoods
from kimbal_dsl.graph.aggregation.recipe import OF_NEAR_LABELS, AggregationRecipe, Feature
from kimbal_dsl.graph.aggregation.selection import (
    MAX_DESCRIBED,
    label_features,
    label_free_features,
    link_unit,
)
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.graphs.cross_fitting import FOLDS, FOLDS_IN_CLIQUES, label_views
from kimbal_dsl.methods.graphs.graph import Graph, split_rows
from kimbal_dsl.table import Schema, Table

# New cells that are held in memory: 2 GB.
_MAX_CELLS = 250_000_000


@dataclass(frozen=True, eq=False)
class NodeFeatures:
    """Every node as a row of `aggregation.schema`. Its parts stay apart, as folds share the first two."""

    aggregation: AggregationRecipe
    nodes: Table
    label_free: np.ndarray
    from_labels: np.ndarray
    neighborhoods: Neighborhoods

    @property
    def schema(self) -> Schema:
        return self.aggregation.schema

    def cells(self, rows: np.ndarray) -> np.ndarray:
        cells, done = np.empty((len(rows), len(self.schema.columns))), 0
        for chunk in self.row_chunks(rows):
            parts = [part.take(chunk, 0) for part in (self.nodes.X, self.label_free, self.from_labels)]
            np.concatenate(parts, axis=1, out=cells[done : done + len(chunk)])
            done += len(chunk)
        return cells

    def table(self, rows: np.ndarray) -> Table:
        narrow = replace(self.nodes, X=self.nodes.X[:, :0]).take(rows)
        return replace(narrow, X=self.cells(rows), schema=self.schema)

    def row_chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Split `rows` into chunks, so that few cells are copied at once."""
        return split_rows(rows, len(self.schema.columns))


@method("aggregate", example="aggregate neighbours(hops=2)", takes_weights=True)
def neighbours(
    graph: Graph,
    context: Context,
    *,
    hops: Annotated[int, Count("1 for neighbours alone; 2 adds their neighbours", 1, 2)] = 2,
    labels: Annotated[
        bool, Flag("Use neighbours' known labels; `false` suits new graphs that have none")
    ] = True,
) -> NodeFeatures:
    """Turns linked data into a table, with columns that describe each node's neighbours.

    They give its number of neighbours, their mean, least and greatest numbers, the shares of their
    categories, and the count and share of their known labels. A node never sees its own label, and with
    `time=` it sees only earlier ones. Any stage for tables may follow, and the model can score a new graph.
    """
    if not graph.relation.degrees.any():
        context.note("No node has a neighbour, so `aggregate` added nothing to learn from.")
    return aggregate_nodes(graph, context, hops, labels)


def aggregate_nodes(graph: Graph, context: Context, hops: int = 2, labels: bool = True) -> NodeFeatures:
    """All nodes' features. Those that read labels are cross-fitted for the known nodes."""
    table = graph.as_table()
    nodes, label_free, cells = _label_free_part(graph, hops)
    from_labels = label_features(nodes, table.schema, label_free, hops) if labels else []
    unit, is_weighted = link_unit(nodes)
    aggregation = AggregationRecipe(
        table.schema,
        (*label_free, *from_labels),
        graph.kind,
        graph.shared_by,
        is_weighted,
        unit,
        graph.prior,
        len(graph.known) / len(graph),
        graph.network.id_column,
        graph.network.missing,
    )
    _check_size(len(graph), aggregation.features)
    if len(table.schema.columns) > MAX_DESCRIBED:
        context.note(
            f"Of {len(table.schema.columns):,} columns and words, `aggregate` described the {MAX_DESCRIBED} "
            "in which neighbours are most alike."
        )
    values = np.empty((len(graph), 0))
    if from_labels:
        values = _cross_fitted(graph, context, aggregation, nodes, from_labels)
    return NodeFeatures(aggregation, table, cells, values, nodes)


def _cross_fitted(
    graph: Graph,
    context: Context,
    aggregation: AggregationRecipe,
    nodes: Neighborhoods,
    features: list[Feature],
) -> np.ndarray:
    """The values of label features, as (n_nodes, len(features))."""
    values, encoder = np.empty((len(graph), len(features))), LabelFeatures(aggregation, nodes, features)
    n_folds = FOLDS_IN_CLIQUES if nodes.has_cliques else FOLDS
    for rows, y, scale in label_views(graph.y, context.groups, context.times, n_folds, context.rng):
        raise_if_cancelled()
        values[rows] = encoder.values(y, rows, scale)
    if context.groups is None and context.times is None:
        # Each label of a few neighbors matters, and outside a clique their count cannot leak in reverse.
        near = [j for j, feature in enumerate(features) if feature.statistic in OF_NEAR_LABELS]
        for via in {features[j].via for j in near}:
            columns = [j for j in near if features[j].via == via]
            rows = graph.known[nodes.of(features[columns[0]]).is_outside_cliques[graph.known]]
            encoder = LabelFeatures(aggregation, nodes, [features[j] for j in columns])
            values[np.ix_(rows, columns)] = encoder.values(graph.y, rows)
    return values


def _label_free_part(graph: Graph, hops: int) -> tuple[Neighborhoods, list[Feature], np.ndarray]:
    """The features that need no label, with their values. They are computed once for all folds."""
    network, key = graph.network, ("aggregate", graph.kind, hops)
    if key not in network.cache:
        table, has_direction = graph.as_table(), network.directed and graph.kind == "direct"
        shared = {name: network.shared[name] for name in graph.shared_by}
        nodes = Neighborhoods(table.X, graph.relation, network.links if has_direction else None, shared)
        n_words = len(table.schema.columns) - len(graph.nodes.schema.columns)
        features = label_free_features(nodes, table.schema, n_words, hops)
        _check_size(len(graph), tuple(features))
        network.cache[key] = nodes, features, nodes.columns(features)
    return network.cache[key]


def _check_size(n_nodes: int, features: tuple[Feature, ...]) -> None:
    if n_nodes * len(features) > _MAX_CELLS:
        raise KimbalError(
            f"{n_nodes:,} nodes with {len(features):,} new columns pass the limit of {_MAX_CELLS:,} cells",
            "name fewer columns with `use=`, or write `hops=1`",
        )
