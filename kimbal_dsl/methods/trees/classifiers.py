"""`fit tree` and `fit bagging`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count, Flag
from kimbal_dsl.core.serialization import stored
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.trees.binned import grown_on
from kimbal_dsl.methods.trees.grower import Grower
from kimbal_dsl.methods.trees.model import BaseTreeModel, TreeModel
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.paths import describe_path
from kimbal_dsl.table import Table

_CELLS_A_BLOCK = 2**20


@stored("bagging")
@dataclass(frozen=True, eq=False)
class BaggingModel(BaseTreeModel):
    """Trees whose leaves' class shares are averaged."""

    @cached_property
    def _shares(self) -> np.ndarray:
        counts = self.trees.counts.astype(np.float64)
        return counts / np.einsum("nc->n", counts)[:, None]

    def _blocks(self, X: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some rows at a time, with their leaves and those leaves' class shares."""
        step = 1 + _CELLS_A_BLOCK // (len(self.trees.roots) * len(self.trees.schema.classes))
        for start in range(0, max(len(X), 1), step):
            leaves = self.trees.leaves(rows := X[start : start + step])
            yield rows, leaves, self._shares.take(leaves, 0)

    def predict(self, X: np.ndarray) -> Prediction:
        proba = np.concatenate([shares.sum(0) for _, _, shares in self._blocks(X)]) / len(self.trees.roots)
        return Prediction(proba.argmax(1).astype(np.int32), proba)

    def explain(self, X: np.ndarray) -> list[str]:
        """The vote, and the path to the leaf that has most training rows of the winning class."""
        trees, parents = self.trees, self.trees.parents()
        reasons = []
        for rows, leaves, shares in self._blocks(X):
            labels = self.predict(rows).labels
            agree = shares.argmax(2) == labels
            strongest = (trees.counts[leaves, labels] * agree).argmax(0)
            for i, (label, votes) in enumerate(zip(labels, agree.sum(0), strict=True)):
                path = describe_path(trees, parents, leaves[strongest[i], i], rows[i])
                name = trees.schema.classes[label]
                reasons.append(f"{votes} of {len(trees.roots)} trees say {name}; the strongest: {path}")
        return reasons


@method("fit", takes=("table", "items"))
def tree(
    given: Table | Items,
    context: Context,
    *,
    prune: Annotated[bool, Flag("Prune the tree; if not, grow it until its leaves are pure")] = True,
) -> TreeModel:
    """One C4.5 decision tree.

    It splits by gain ratio and is pruned by pessimistic error, at 25% confidence. Three choices are ours, so
    that each row has one short path: a test sets one category against the rest, missing cells all go one
    way, and pruning never raises a subtree. On a rare class, resample first.

    It learns from missing cells: they go the way that fits best, or are split off alone. Where no training
    row lacked the tested cell, they follow the larger branch. After `discretize`, it cuts a number only
    between bins.
    """
    trees = grown_on(given, lambda table: Grower(table).grow([np.ones(len(table), np.int64)], pruned=prune))
    context.facts["leaves"] = int(np.count_nonzero(trees.column == LEAF))
    return TreeModel(trees)


@method("fit", takes=("table", "items"), example="fit bagging(trees=25)")
def bagging(
    given: Table | Items,
    context: Context,
    *,
    trees: Annotated[int, Count("How many trees vote", most=10_000)] = 25,
) -> BaggingModel:
    """Unpruned trees, each grown on a bootstrap sample of the rows, whose votes are averaged.

    The trees split by information gain, and treat categories, bins and missing cells as `tree` does.
    """

    def grow(table: Table) -> Trees:
        rows = len(table)
        draws = ((context.rng.random(rows) * rows).astype(np.int64) for _ in range(trees))
        return Grower(table).grow((np.bincount(drawn, None, rows) for drawn in draws), pruned=False)

    return BaggingModel(grown_on(given, grow))
