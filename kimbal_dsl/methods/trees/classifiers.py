"""`fit tree` and `fit bagging`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count, Flag
from kimbal_dsl.core.stored import require, stored
from kimbal_dsl.data.table import Schema, Table
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.discretize.items import Items
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.methods.trees.binned import grown_on
from kimbal_dsl.methods.trees.grower import Grower
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.paths import describe_path

_CELLS_A_BLOCK = 2**20


@dataclass(frozen=True, eq=False)
class _OfTrees(Model):
    trees: Trees

    def check(self) -> None:
        require(isinstance(self.trees, Trees), "trees")

    def check_input(self, schema: Schema) -> None:
        own = self.trees.schema
        require(schema.columns == own.columns and schema.classes == own.classes, "tree columns")


@stored("tree")
@dataclass(frozen=True, eq=False)
class TreeModel(_OfTrees):
    """One tree. A leaf predicts its commonest class, and of equally common ones the first."""

    def predict(self, X: np.ndarray) -> Prediction:
        counts = self.trees.counts.take(self.trees.leaves(X)[0], 0)
        # One more row, of the table's class mix, ranks a large pure leaf above a small one.
        smoothed = counts + self.trees.counts[0] / self.trees.counts[0].sum()
        return Prediction(counts.argmax(1).astype(np.int32), smoothed / smoothed.sum(1, keepdims=True))

    def explain(self, X: np.ndarray) -> list[str]:
        trees, parents = self.trees, self.trees.parents()
        known: dict[tuple[int, bytes], str] = {}
        reasons = []
        for leaf, row, gaps in zip(trees.leaves(X)[0].tolist(), X, np.isnan(X), strict=True):
            if (key := (leaf, gaps.tobytes())) not in known:
                label = trees.schema.classes[trees.counts[leaf].argmax()]
                known[key] = f"{describe_path(trees, parents, leaf, row)} → {label}"
            reasons.append(known[key])
        return reasons

    def check(self) -> None:
        super().check()
        require(len(self.trees.roots) == 1, "number of trees")


@stored("bagging")
@dataclass(frozen=True, eq=False)
class BaggingModel(_OfTrees):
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
