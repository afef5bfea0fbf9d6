"""A single decision tree as a fitted model."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, stored
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.paths import describe_path
from kimbal_dsl.table import Schema


@dataclass(frozen=True, eq=False)
class BaseTreeModel(Model):
    """A model made of one or more decision trees."""

    trees: Trees

    def check(self) -> None:
        require(isinstance(self.trees, Trees), "trees")

    def check_input(self, schema: Schema) -> None:
        own = self.trees.schema
        require(schema.columns == own.columns and schema.classes == own.classes, "tree columns")


@stored("tree")
@dataclass(frozen=True, eq=False)
class TreeModel(BaseTreeModel):
    """One tree. A leaf predicts its commonest class, and of equally common ones the first."""

    def predict(self, X: np.ndarray) -> Prediction:
        counts = self.trees.counts.take(self.trees.leaves(X)[0], 0)
        # One more row, of the table's class mix, ranks a large pure leaf above a small one.
        smoothed = counts + self.trees.counts[0] / self.trees.counts[0].sum()
        return Prediction(counts.argmax(1).astype(np.int32), smoothed / smoothed.sum(1, keepdims=True))

    def rule_count(self) -> int:
        return int(np.count_nonzero(self.trees.column == LEAF))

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
