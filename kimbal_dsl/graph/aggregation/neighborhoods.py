"""The features that need no label: a node's place, and its neighbors' columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.graph.aggregation.recipe import OF_PLACE, Feature
from kimbal_dsl.graph.aggregation.relation_ops import (
    MAX_SEARCHED_DEGREE,
    is_outside_cliques,
    neighbor_extremes,
    return_weights,
)
from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.graph.relations import Relation, shared_value_relation

# Columns aggregated in one pass over the links. It bounds the temporary arrays.
CHUNK = 8
# A weight below this share of the returning walks taken from it is rounding error.
_CANCELLATION = 1e-9
# A graph has cliques if this share of its nodes is found in one.
_CLIQUE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """Nodes with cells `X`, neighbors by `relation` and, where links have a direction, those `links`.

    After `links shared`, `shared` has each linking column's codes, as `Network.shared` does.
    """

    X: np.ndarray
    relation: Relation
    links: CSRMatrix | None = None
    shared: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.X)

    @property
    def counts(self) -> np.ndarray:
        return self.relation.neighbor_counts

    def of(self, feature: Feature) -> "Neighborhoods":
        """These or, for a feature of one linking column, the neighborhoods by that column alone."""
        return self if feature.via < 0 else self._by_column[feature.via]

    @cached_property
    def _by_column(self) -> list["Neighborhoods"]:
        return [Neighborhoods(self.X, shared_value_relation([codes])) for codes in self.shared.values()]

    @property
    def has_second_neighbors(self) -> bool:
        """False where no node is at two hubs, so that a second step finds only the neighbors again."""
        return self.relation.members is None or bool((np.diff(self.relation.adjacency.starts) > 1).any())

    @cached_property
    def is_outside_cliques(self) -> np.ndarray:
        return is_outside_cliques(self.relation)

    @property
    def has_cliques(self) -> bool:
        is_certain = self.relation.members is not None or self.counts <= MAX_SEARCHED_DEGREE
        return bool(np.mean(is_certain & ~self.is_outside_cliques) > _CLIQUE_SHARE)

    @cached_property
    def returns(self) -> np.ndarray:
        """(n_nodes, 1): the weight of the two-step walks from each node to itself."""
        return return_weights(self.relation, np.ones((len(self), 1)))

    @cached_property
    def far_weight(self) -> np.ndarray:
        """(n_nodes, 1): the weight of the two-step walks to other nodes."""
        return self._far_weights(np.ones((len(self), 1)))

    def means(self, values: np.ndarray, *, far: bool = False) -> np.ndarray:
        """Weighted means of `values` over neighbors, or if `far` over two-step walks to other nodes.

        Missing cells are left out, and a mean of none is NaN.
        """
        is_present = ~np.isnan(values)
        if is_present.all():
            weights = self.far_weight if far else self.relation.degrees[:, None]
        else:
            values = np.where(is_present, values, 0)
            weights = (self._far_weights if far else self.relation.matmul)(is_present.astype(np.float64))
        sums = self._far_sums(values) if far else self.relation.matmul(values)
        return np.divide(sums, weights, out=np.full(sums.shape, np.nan), where=weights > 0)

    def cells(self, feature: Feature) -> np.ndarray:
        """The feature's column, or 1 and 0 for whether it holds the feature's category. Gaps stay."""
        cells = self.X[:, feature.column]
        return cells if feature.category < 0 else np.where(np.isnan(cells), np.nan, cells == feature.category)

    def columns(self, features: Sequence[Feature]) -> np.ndarray:
        """The values of features that read no label, as (n_nodes, len(features))."""
        values = np.empty((len(self), len(features)))
        for statistic in dict.fromkeys(feature.statistic for feature in features):
            positions = [j for j, feature in enumerate(features) if feature.statistic == statistic]
            for start in range(0, len(positions), CHUNK):
                raise_if_cancelled()
                chunk = positions[start : start + CHUNK]
                computed = self._statistic(statistic, [features[j] for j in chunk])
                if statistic not in ("least", "greatest"):
                    scales = 10.0 ** np.array([features[j].decimals for j in chunk])
                    computed = np.rint(computed * scales) / scales + 0.0
                values[:, chunk] = computed
        return values

    def _statistic(self, statistic: str, features: list[Feature]) -> np.ndarray:
        if statistic in OF_PLACE:
            return np.column_stack([self.of(feature)._place(statistic) for feature in features])
        if all(feature.category < 0 for feature in features):
            cells = self.X.take([feature.column for feature in features], 1)
        else:
            cells = np.column_stack([self.cells(feature) for feature in features])
        if statistic in ("least", "greatest"):
            return neighbor_extremes(self.relation, cells, least=statistic == "least")
        if statistic == "same":
            return np.column_stack([same_category_share(self.relation, codes) for codes in cells.T])
        return self.means(cells, far=statistic.endswith("2"))

    def _place(self, statistic: str) -> np.ndarray:
        if statistic in ("in", "out"):
            if self.links is None:  # An undirected link runs both ways.
                return self.counts
            incoming = np.bincount(self.links.columns, minlength=len(self.links))
            return (incoming if statistic == "in" else np.diff(self.links.starts))[: len(self)]
        if statistic in ("degree", "weight"):
            return self.counts if statistic == "degree" else self.relation.degrees
        if statistic == "mean degree":
            return self.means(self.counts[:, None])
        return neighbor_extremes(self.relation, self.counts[:, None], least=statistic == "least degree")

    def _far_sums(self, values: np.ndarray) -> np.ndarray:
        return self.relation.matmul(self.relation.matmul(values)) - self.returns * values

    def _far_weights(self, is_present: np.ndarray) -> np.ndarray:
        return self.without_residue(self._far_sums(is_present))

    def without_residue(self, weights: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Weights of two-step walks, less the rounding error that taking out the returning ones leaves."""
        return np.where(weights > _CANCELLATION * abs(self.returns[rows]), weights, 0)


def same_category_share(relation: Relation, codes: np.ndarray) -> np.ndarray:
    """Of each node's neighbors that have a category, the share with its own; NaN if it has none.

    A category that training lacked is -1, and equals no other.
    """
    adjacency, has_code = relation.adjacency, codes >= 0
    nodes = np.repeat(np.arange(len(codes)), np.diff(adjacency.starts))
    weights = adjacency.values.astype(np.float64)
    if relation.members is None:
        same = weights * (codes[nodes] == codes[adjacency.columns])
    else:
        whole = np.where(has_code, codes, -1).astype(np.int64) + 1
        pairs = np.unique(adjacency.columns * (whole.max() + 1) + whole[nodes], return_inverse=True)[1]
        same = weights * (np.bincount(pairs, weights)[pairs] - weights)
    sums = np.bincount(nodes, same, len(codes))
    totals = relation.matmul(~np.isnan(codes)[:, None] * 1.0)[:, 0]
    return np.divide(sums, totals, out=np.full(len(codes), np.nan), where=has_code & (totals > 0))
