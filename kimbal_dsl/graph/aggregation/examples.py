"""Names the neighbors behind a node's features, for explanations and reason codes."""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.graph.aggregation.names import class_phrase
from kimbal_dsl.graph.aggregation.neighborhoods import Neighborhoods
from kimbal_dsl.graph.aggregation.recipe import OF_FAR_LABELS, OF_NUMBERS, AggregationRecipe, Feature
from kimbal_dsl.graph.aggregation.relation_ops import neighbor_extremes


class NeighborExamples:
    """Finds up to two nodes for each node and feature, in one pass over the links for each feature.

    `y` holds the labels that the features were computed from, and -1 for the other nodes.
    """

    def __init__(
        self, aggregation: AggregationRecipe, nodes: Neighborhoods, y: np.ndarray, ids: Sequence[str]
    ) -> None:
        self._aggregation, self._nodes, self._y, self._ids = aggregation, nodes, y, ids
        added = aggregation.schema.columns[len(aggregation.nodes.columns) :]
        self._by_name = {column.name: f for column, f in zip(added, aggregation.features, strict=True)}
        self._examples: dict[Feature, np.ndarray] = {}
        self._sees_labels: dict[Neighborhoods, np.ndarray] = {}

    def annotate_explanations(self, texts: list[str], rows: np.ndarray, labels: np.ndarray) -> list[str]:
        """Name neighbors of the positive class or, among several classes, of each node's predicted one."""
        schema, annotated = self._aggregation.nodes, []
        cited = labels.tolist() if len(schema.classes) > 2 else [schema.positive] * len(rows)
        features = {label: Feature("label count", label=label) for label in set(cited)}
        for text, row, label in zip(texts, rows.tolist(), cited, strict=True):
            if names := self._names(features[label], row):
                text = f"{text} [neighbours {class_phrase(schema, label)} include {names}]".lstrip()
            annotated.append(text)
        return annotated

    def annotate_reasons(self, texts: list[str], columns: list[str], rows: np.ndarray) -> list[str]:
        """Add examples to each row's reason, which is about the column named in `columns`."""
        annotated = []
        for text, column, row in zip(texts, columns, rows.tolist(), strict=True):
            remark = self._remark(self._by_name[column], row) if column in self._by_name else ""
            annotated.append(f"{text} ({remark})" if remark else text)
        return annotated

    def _remark(self, feature: Feature, row: int) -> str:
        """The neighbors behind a feature, or why it has no value."""
        if names := self._names(feature, row):
            return f"such as {names}"
        nodes = self._nodes.of(feature)
        if feature.statistic != "degree" and not nodes.counts[row]:
            return "it has none"
        if feature.statistic == "label share":
            if nodes not in self._sees_labels:
                self._sees_labels[nodes] = nodes.relation.matmul((self._y[:, None] >= 0) * 1.0)[:, 0] > 0
            return "" if self._sees_labels[nodes][row] else "none has a known class"
        return ""

    def _names(self, feature: Feature, row: int) -> str:
        if feature not in self._examples:
            self._examples[feature] = self._find(feature)
        found = dict.fromkeys(self._examples[feature][row].tolist())
        return ", ".join([self._name(node, row) for node in found if node not in (-1, row)])

    def _name(self, node: int, row: int) -> str:
        """A node's id, with the columns whose value it shares with `row`."""
        same = [name for name, codes in self._nodes.shared.items() if codes[node] == codes[row] >= 0]
        return f"{self._ids[node]} via {' and '.join(same)}" if same else self._ids[node]

    def _find(self, feature: Feature) -> np.ndarray:
        """(n_nodes, up to 2) node numbers, or -1."""
        nodes, statistic = self._nodes.of(feature), feature.statistic
        if feature.reads_labels:
            found = _first_and_last(nodes, self._y == feature.label)
            if statistic in OF_FAR_LABELS:
                if feature.column >= 0:
                    found[nodes.cells(feature) != 1] = np.nan
                found = _step(nodes, found)
        elif statistic == "share":
            found = _first_and_last(nodes, nodes.cells(feature) == 1)
        elif statistic in OF_NUMBERS[:3] or statistic.endswith(" degree"):
            return _extreme(nodes, statistic, nodes.cells(feature) if feature.column >= 0 else nodes.counts)
        else:
            found = np.empty((len(nodes), 0))
        return np.nan_to_num(found, nan=-1).astype(np.intp)


def _first_and_last(nodes: Neighborhoods, is_wanted: np.ndarray) -> np.ndarray:
    numbers = np.where(is_wanted, np.arange(len(is_wanted)), np.nan)
    return _step(nodes, np.column_stack([numbers, numbers]))


def _step(nodes: Neighborhoods, bounds: np.ndarray) -> np.ndarray:
    """The least of the neighbors' first column, and the greatest of their second."""
    relation = nodes.relation
    least = neighbor_extremes(relation, bounds[:, :1], least=True)
    return np.hstack([least, neighbor_extremes(relation, bounds[:, 1:])])


def _extreme(nodes: Neighborhoods, statistic: str, cells: np.ndarray) -> np.ndarray:
    """The neighbor with the least or greatest cell. For a mean, the one that pulls it from the usual."""
    order, ranks = np.argsort(cells, kind="stable"), np.empty(len(cells))
    ranks[order] = np.arange(len(cells))
    ranks[np.isnan(cells)] = np.nan
    least, greatest = _step(nodes, np.column_stack([ranks, ranks])).T
    is_high: bool | np.ndarray = statistic.startswith("greatest")
    if statistic.startswith("mean"):
        means = nodes.means(cells[:, None])[:, 0]
        is_high = means > np.nanmedian(means) if np.isfinite(means).any() else True
    chosen = np.nan_to_num(np.where(is_high, greatest, least), nan=-1).astype(np.intp)
    return np.append(order, -1)[chosen][:, None]
