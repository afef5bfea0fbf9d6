"""The features that read neighbors' labels. No node's own label is among those that it sees."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kimbal_dsl.core.arithmetic import safe_divide
from kimbal_dsl.graph.aggregation.neighborhoods import Neighborhoods
from kimbal_dsl.graph.aggregation.recipe import OF_FAR_LABELS, AggregationRecipe, Feature
from kimbal_dsl.graph.aggregation.relation_ops import return_weights


class LabelFeatures:
    """Computes some of an aggregation's label `features` on one graph, from any choice of its labels.

    Each is a function of sums, over walks of one or two steps, of a label's signal: column 0 is 1 for any
    known label, and column c + 1 is 1 for the c-th of the classes that the features name.
    """

    def __init__(
        self, aggregation: AggregationRecipe, nodes: Neighborhoods, features: Sequence[Feature]
    ) -> None:
        self._nodes, self._features = nodes, features
        self._labels = sorted({feature.label for feature in features})
        self._prior = aggregation.prior[self._labels]
        self._weighted = [f for f in features if f.statistic in ("label walk 2", "label surplus 2")]
        self._is_far = any(feature.statistic in OF_FAR_LABELS for feature in features)

    def values(self, y: np.ndarray, rows: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """(len(rows), n_features), from the labels `y`, which are -1 where hidden. Each counts `scale` times.

        The walks that bring a node's own label back to it are taken out.
        """
        relation, n_signals = self._nodes.relation, len(self._labels) + 1
        signal = np.column_stack([y >= 0, y[:, None] == self._labels]).astype(np.float64)
        everywhere = relation.matmul(signal)
        far = scale * everywhere[rows]
        near = {self._nodes: far}
        for nodes in {*map(self._nodes.of, self._features)} - {self._nodes}:
            near[nodes] = scale * nodes.relation.matmul(signal, rows)
        if self._is_far:
            far = relation.matmul(np.hstack([everywhere, self._middles * self._surplus(everywhere)]), rows)
            if signal[rows, 0].any():
                others = far[:, :n_signals] - self._nodes.returns[rows] * signal[rows]
                far[:, :n_signals] = self._nodes.without_residue(others, rows)
                far[:, n_signals:] -= self._returns[rows] * self._surplus(signal[rows])
            far = scale * far
        values = np.empty((len(rows), len(self._features)))
        for j, feature in enumerate(self._features):
            c = self._labels.index(feature.label)
            sums = far if feature.statistic in OF_FAR_LABELS else near[self._nodes.of(feature)]
            if feature in self._weighted:
                column = far[:, n_signals + self._weighted.index(feature)]
                if feature.statistic == "label walk 2":
                    column = self._prior[c] + safe_divide(column, relation.degrees[rows])
            elif feature.statistic.startswith("label count"):
                column = sums[:, c + 1]
            else:
                column = sums[:, c + 1] / np.where(sums[:, 0] > 0, sums[:, 0], np.nan)
            # Rounding also wipes out the trace of a label that was added and taken away again.
            values[:, j] = column.round(feature.decimals + 6).round(feature.decimals) + 0.0
        return values

    def _surplus(self, sums: np.ndarray) -> np.ndarray:
        """For each feature with a weighted middle node: labels of its class, less those to be expected."""
        classes = np.array([self._labels.index(feature.label) for feature in self._weighted], np.intp)
        return sums[:, classes + 1] - sums[:, :1] * self._prior[classes]

    @cached_property
    def _middles(self) -> np.ndarray:
        """The weight of each node as the middle of a walk: one over its degree, or 1 in a category."""
        degrees = self._nodes.relation.degrees
        middles = np.empty((len(degrees), len(self._weighted)))
        for j, feature in enumerate(self._weighted):
            is_walk = feature.statistic == "label walk 2"
            middles[:, j] = (
                1 / np.where(degrees > 0, degrees, 1) if is_walk else self._nodes.cells(feature) == 1
            )
        return middles

    @cached_property
    def _returns(self) -> np.ndarray:
        return return_weights(self._nodes.relation, self._middles)
