"""Reads a new graph as the rows that a model with `aggregate` scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.graphs.raw_graph import RawGraph, adjacency_matrix
from kimbal_dsl.datasets.graphs.shared import shared_codes
from kimbal_dsl.datasets.graphs.tables import read_tables, unlinked_rows
from kimbal_dsl.graph.aggregation.examples import NeighborExamples
from kimbal_dsl.graph.aggregation.labels import LabelFeatures
from kimbal_dsl.graph.aggregation.neighborhoods import Neighborhoods
from kimbal_dsl.graph.aggregation.recipe import AggregationRecipe
from kimbal_dsl.graph.aggregation.selection import link_unit
from kimbal_dsl.graph.network import CSRMatrix, Network
from kimbal_dsl.graph.relations import get_relation, shared_value_relation
from kimbal_dsl.io.formats import read
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import locate
from kimbal_dsl.io.raw import RawTable, find_column
from kimbal_dsl.schema.conform import encode_batches, read_known_classes

# A share of labeled nodes that is this many times less or greater than in training gets a warning.
_LABELED_SHARE_RATIO = 1.5


def read_new_nodes(
    path: Path,
    options: DataOptions,
    aggregation: AggregationRecipe,
    notes: list[str],
    needed: list[int],
    kept: Sequence[str] = (),
) -> tuple[np.ndarray, RawTable, NeighborExamples]:
    """The nodes as rows of `aggregation.schema`, as they were written, and with their neighbors' names.

    Added columns that are not `needed` are left missing. The file must have the `kept` columns. Its labels,
    if any, count for the nodes' neighbors.
    """
    schema, n_own = aggregation.nodes, len(aggregation.nodes.columns)
    inputs = aggregation.input_columns(needed)
    wanted = schema.select(inputs)
    names = (*(column.name for column in wanted.source_columns()), *kept)
    missing = aggregation.missing if options.missing is None else options.missing
    graph = _read_graph(path, replace(options, missing=missing, keep=names), aggregation)
    raw = graph.nodes
    for name in kept:
        find_column(name, raw.columns, raw.title)
    X = np.full((raw.rows, len(aggregation.schema.columns)), np.nan)
    X[:, inputs] = np.vstack(list(encode_batches([raw], wanted, options.missing, notes)))
    nodes = _neighborhoods(graph, X[:, :n_own], aggregation, missing, notes)

    added = [j for j in needed if j >= n_own]
    label_columns = [j for j in added if j in aggregation.label_columns]
    label_free = [j for j in added if j not in label_columns]
    X[:, label_free] = nodes.columns(aggregation.features_at(label_free))
    y = np.full(raw.rows, -1, np.int32)
    if label_columns:
        y = read_known_classes(raw, schema, missing)
        notes.append(_labels_note(raw.title, y, aggregation))
    if (y >= 0).any():
        encoder = LabelFeatures(aggregation, nodes, aggregation.features_at(label_columns))
        X[:, label_columns] = encoder.values(y, np.arange(raw.rows))
    return X, raw, NeighborExamples(aggregation, nodes, y, graph.ids)


def _read_graph(path: Path, options: DataOptions, aggregation: AggregationRecipe) -> RawGraph:
    if aggregation.shared_by and options.edges is not None:
        raise KimbalError(
            f"this model links rows by {format_names(aggregation.shared_by)}, and takes no file of links",
            "leave out `--edges`",
        )
    if not aggregation.shared_by and options.edges is None:
        raise KimbalError(
            "this model reads each node's neighbours through `aggregate`, so it needs their links",
            "name their file, as in `--edges links.csv`",
        )
    try:
        if options.edges is not None:
            edges = locate(options.edges, Path(), quoted=True)
            return read_tables(path, edges, replace(options, id=options.id or aggregation.id_column or None))
        raw = read(path, options)
        return unlinked_rows(replace(raw, target=aggregation.nodes.target), options)
    except KimbalError as error:
        raise KimbalError(error.cause, error.fix.replace("`id=`", "`--id`")) from None


def _neighborhoods(
    graph: RawGraph,
    X: np.ndarray,
    aggregation: AggregationRecipe,
    missing: Sequence[str] | None,
    notes: list[str],
) -> Neighborhoods:
    """The nodes with the kind of link that the model was trained on."""
    if aggregation.shared_by:
        shared = shared_codes(graph.nodes, aggregation.shared_by, missing)
        nodes = Neighborhoods(X, shared_value_relation([*shared.values()]), shared=shared)
        if not nodes.counts.any():
            notes.append(f"No two rows share a value of {format_names(aggregation.shared_by)}.")
        return nodes
    links, link_notes = adjacency_matrix(graph.links, np.arange(len(X)))
    network = Network(tuple(graph.ids), links, graph.links.directed, CSRMatrix.empty(len(X)), ())
    nodes = Neighborhoods(X, get_relation(network, aggregation.kind), links if network.directed else None)
    notes += [*graph.notes, *link_notes]
    if not 0.5 < (unit := link_unit(nodes)[0]) / aggregation.unit < 2 and nodes.counts.any():
        notes.append(
            f"The median link weight is {unit:g}, against {aggregation.unit:g} in training. "
            "Check that weights have the same unit, and that links are listed in the same way."
        )
    return nodes


def _labels_note(title: str, y: np.ndarray, aggregation: AggregationRecipe) -> str:
    n_known, trained = int(np.count_nonzero(y >= 0)), aggregation.labeled_share
    if not n_known:
        return (
            f"{title} has no known `{aggregation.nodes.target}`, so what the model reads from neighbours' "
            "labels counts as average. Add the labelled nodes to the file, or train with "
            "`aggregate neighbours(labels=false)`."
        )
    note = f"Used the {pluralize(n_known, 'known label')} in {title}; no node's own label counts for itself."
    if not 1 / _LABELED_SHARE_RATIO < n_known / len(y) / max(trained, 1e-12) < _LABELED_SHARE_RATIO:
        note += (
            f" They cover {n_known / len(y):.0%} of the nodes, against {trained:.0%} in training, so counts "
            "of labelled neighbours are on another scale and the risks may be off."
        )
    return note
