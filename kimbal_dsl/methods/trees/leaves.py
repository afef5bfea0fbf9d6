"""A tree's leaves as a rule table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.paths import PathConditions, extend_path, path_condition_text
from kimbal_dsl.rules.bitsets import pack_bits
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.table import RuleTable, offsets_from_lengths
from kimbal_dsl.table import Schema, Table


@dataclass(frozen=True, eq=False)
class _LeafConditions(Conditions):
    """`or_missing` marks the conditions that a missing cell meets too."""

    or_missing: np.ndarray

    def take(self, positions: np.ndarray) -> Self:
        arrays = self.column, self.operator, self.value, self.upper, self.or_missing
        return type(self)(*(array[positions] for array in arrays))

    def text(self, i: int, schema: Schema) -> str:
        column = schema.columns[self.column[i]]
        text = path_condition_text(column, self.operator[i], self.value[i], self.upper[i])
        return f"{text} (or missing)" if self.or_missing[i] else text


@dataclass(frozen=True, eq=False, repr=False)
class LeafRules(RuleTable):
    """Rule i is the leaf `node[i]`. Rows are matched by the tree, which alone routes missing cells."""

    tree: Trees = field(kw_only=True)
    node: np.ndarray = field(kw_only=True)

    @classmethod
    def from_tree(cls, tree: Trees, complete: Collection[int] = ()) -> Self:
        """One rule for each leaf, from the largest down. No gap reaches the tree in a `complete` column."""
        item_of: dict[tuple[float, ...], int] = {}
        items_by_leaf = {
            leaf: [
                item_of.setdefault((column, *condition, or_missing and column not in complete), len(item_of))
                for column, (conditions, or_missing) in path.items()
                for condition in conditions
            ]
            for leaf, path in _leaf_paths(tree)
        }
        sizes = tree.counts.sum(1).tolist()
        leaves = sorted(items_by_leaf, key=lambda leaf: -sizes[leaf])
        column, operator, value, upper, or_missing = np.array(list(item_of), np.float64).reshape(-1, 5).T
        counts = tree.counts[leaves]
        count, covered = counts.max(1), counts.sum(1, np.int32)
        return cls(
            tree.schema,
            _LeafConditions(column.astype(np.int32), operator.astype(np.int8), value, upper, or_missing > 0),
            offsets_from_lengths(np.array([len(items_by_leaf[leaf]) for leaf in leaves], np.int64)),
            np.array([item for leaf in leaves for item in items_by_leaf[leaf]], np.int32),
            counts.argmax(1).astype(np.int32),
            count,
            covered,
            count / covered,
            counts.sum(0, np.int64),
            tree=tree,
            node=np.array(leaves),
        )

    def take(self, positions: np.ndarray | Sequence[int]) -> Self:
        return replace(super().take(positions), node=self.node[np.asarray(positions, np.int64)])

    def bits(self, X: np.ndarray) -> np.ndarray:
        reached = self.tree.leaf_indices(X)[0]
        return np.array([pack_bits(reached == node) for node in self.node], np.uint64)

    def class_counts(self, table: Table) -> np.ndarray:
        counts, labeled = np.zeros_like(self.tree.counts), table.y >= 0
        np.add.at(counts, (self.tree.leaf_indices(table.X)[0][labeled], table.y[labeled]), 1)
        return counts[self.node]

    def first_match(self, X: np.ndarray) -> np.ndarray:
        rule_of_node = np.full(len(self.tree.column), -1, np.int32)
        nodes, firsts = np.unique(self.node, return_index=True)
        rule_of_node[nodes] = firsts
        return rule_of_node[self.tree.leaf_indices(X)[0]]


def _leaf_paths(tree: Trees) -> Iterator[tuple[int, PathConditions]]:
    """Each leaf with the conditions that lead to it, depth first."""
    stack: list[tuple[int, PathConditions]] = [(0, {})]
    while stack:
        node, path = stack.pop()
        if tree.column[node] == LEAF:
            yield node, path
        else:
            stack += [(int(tree.child[node]) + side, extend_path(tree, path, node, side)) for side in (1, 0)]
