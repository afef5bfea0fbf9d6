"""A single decision tree as a fitted model."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, stored
from kimbal_dsl.methods.display import Calibrate, Display
from kimbal_dsl.methods.model import Decider, Model, Prediction
from kimbal_dsl.methods.trees.leaves import LeafRules
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.paths import describe_path
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, EQUAL, NOT_EQUAL
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Schema


@dataclass(frozen=True, eq=False)
class BaseTreeModel(Model):
    """A model made of one or more decision trees."""

    trees: Trees

    def input_columns(self) -> list[int]:
        return np.unique(self.trees.column[self.trees.column != LEAF]).tolist()

    def check(self) -> None:
        require(isinstance(self.trees, Trees), "trees")

    def check_input(self, schema: Schema) -> None:
        """Validate the stored fields against the schema of the rows that it will be given."""
        fitted = self.trees.schema
        require(schema.columns == fitted.columns and schema.classes == fitted.classes, "tree columns")


@stored("tree")
@dataclass(frozen=True, eq=False)
class TreeModel(BaseTreeModel):
    """One tree. A leaf predicts its commonest class, and of equally common ones the first.

    `complete` lists the columns that had no gap in training, whose new gaps the pipeline's imputer fills.
    """

    complete: tuple[int, ...] = ()

    def predict(self, X: np.ndarray) -> Prediction:
        counts = self.trees.counts.take(self.trees.leaf_indices(X)[0], 0)
        return Prediction(counts.argmax(1).astype(np.int32), self._proba(counts))

    def _proba(self, counts: np.ndarray) -> np.ndarray:
        # One more row, of the table's class mix, ranks a large pure leaf above a small one.
        smoothed = counts + self.trees.counts[0] / self.trees.counts[0].sum()
        return smoothed / smoothed.sum(1, keepdims=True)

    def rule_proba(self) -> np.ndarray:
        return self._proba(self.trees.counts[self.rule_table().node])

    def rule_table(self) -> LeafRules:
        return LeafRules.from_tree(self.trees, frozenset(self.complete))

    def rule_count(self) -> int:
        return int(np.count_nonzero(self.trees.column == LEAF))

    def display(self, schema: Schema, calibrate: Calibrate) -> Display:
        sentences, tested = ["Each row matches one rule."], set(self.input_columns())
        if tested.difference(self.complete):
            sentences.append("A missing cell meets only the conditions marked `(or missing)`.")
        if tested.intersection(self.complete):
            sentences.append("A gap in a column that had none in training counts as average.")
        return Display(rules_subtitle="one for each leaf of the tree", unmatched=" ".join(sentences))

    def explain(self, X: np.ndarray) -> list[str]:
        schema, labels = self.trees.schema, self.predict(X).labels
        paths = zip(self.evidence(X, schema, labels), labels.tolist(), strict=True)
        return [f"{path} → {schema.classes[label]}" for path, label in paths]

    def evidence(self, X: np.ndarray, schema: Schema, labels: np.ndarray) -> list[str]:
        """Each row's path."""
        trees, parents = self.trees, self.trees.parents()
        cache: dict[tuple[int, bytes], str] = {}
        paths = []
        for leaf, row, is_missing in zip(trees.leaf_indices(X)[0].tolist(), X, np.isnan(X), strict=True):
            if (key := (leaf, is_missing.tobytes())) not in cache:
                cache[key] = describe_path(trees, parents, leaf, row)
            paths.append(cache[key])
        return paths

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        return self._labels_sql(sql, self.trees.counts.argmax(1))

    def decision_sql(self, sql: SqlBuilder, decider: Decider) -> SqlExpression:
        return self._labels_sql(sql, decider.labels(self._proba(self.trees.counts)))

    def _labels_sql(self, sql: SqlBuilder, node_labels: np.ndarray) -> SqlExpression:
        """The larger side of each node carries on the same CASE, so that even a deep tree nests little."""
        trees = self.trees
        sizes = np.ones(len(trees.column), np.int64)
        for inner in np.flatnonzero(trees.column != LEAF)[::-1].tolist():
            sizes[inner] += sizes[trees.child[inner]] + sizes[trees.child[inner] + 1]

        def subtree_sql(node: int) -> SqlExpression:
            branches = []
            while trees.column[node] != LEAF:
                child = int(trees.child[node])
                smaller = int(sizes[child + 1] < sizes[child])
                branches.append((self._branch_test(sql, node, smaller), subtree_sql(child + smaller)))
                node = child + 1 - smaller
            return sql.case(branches, sql.label(node_labels[node]))

        return subtree_sql(int(trees.roots[0]))

    def _branch_test(self, sql: SqlBuilder, node: int, side: int) -> SqlExpression:
        """The test that a row goes from `node` to its child on `side`."""
        column, value = self.trees.column[node], self.trees.value[node]
        if np.isnan(value):
            return sql.is_missing(column) if side else sql.is_present(column)
        operators = (EQUAL, NOT_EQUAL) if self.trees.schema.categorical[column] else (AT_MOST, ABOVE)
        test = sql.condition(column, operators[side], value)
        return sql.any_of([test, sql.is_missing(column)]) if self.trees.missing[node] == side else test

    def check(self) -> None:
        super().check()
        require(len(self.trees.roots) == 1, "number of trees")
        require(isinstance(self.complete, tuple) and all(isinstance(j, int) for j in self.complete), "tree")
