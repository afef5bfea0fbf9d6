"""A tree's leaves as rules to read. They are made only when shown, so folds pay nothing for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.trees.model import TreeModel
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.methods.trees.paths import Way, check_text, onward
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.table import RuleTable, starts_of
from kimbal_dsl.table import Schema


@dataclass(frozen=True, eq=False)
class _LeafConditions(Conditions):
    or_missing: np.ndarray

    def take(self, positions: np.ndarray) -> Self:
        return type(self)(
            *(own[positions] for own in (self.column, self.operator, self.value, self.upper, self.or_missing))
        )

    def text(self, i: int, schema: Schema) -> str:
        text = check_text(schema.columns[self.column[i]], self.operator[i], self.value[i], self.upper[i])
        return text + " (or missing)" * bool(self.or_missing[i])


@dataclass(frozen=True, eq=False, repr=False)
class Leaves(RuleTable):
    """Rule i is the tree's leaf `node[i]`. Match rows with `covers`: no other way heeds missing cells."""

    tree: Trees = field(kw_only=True)
    node: np.ndarray = field(kw_only=True)

    def take(self, positions: np.ndarray | Sequence[int]) -> Self:
        return replace(super().take(positions), node=self.node[np.asarray(positions, np.int64)])

    def covers(self, i: int, X: np.ndarray) -> np.ndarray:
        return self.tree.leaves(X)[0] == self.node[i]


def readable_rules(pipeline: FittedPipeline) -> RuleTable | None:
    """The model's own rules or, of a tree, its leaves from the largest down."""
    model = pipeline.model
    return _leaves(model.trees) if isinstance(model, TreeModel) else model.rule_table()


def _leaves(tree: Trees) -> Leaves:
    sizes, places, found = tree.counts.sum(1).tolist(), dict[tuple[float, ...], int](), {}
    for leaf, way in _ways(tree):
        found[leaf] = [
            places.setdefault((column, *test, or_missing), len(places))
            for column, (tests, or_missing) in way.items()
            for test in tests
        ]
    order = sorted(found, key=lambda leaf: -sizes[leaf])
    columns, operators, values, uppers, gaps = np.array(list(places), np.float64).reshape(-1, 5).T
    counts = tree.counts[order]
    count, covered = counts.max(1), counts.sum(1, np.int32)
    return Leaves(
        tree.schema,
        _LeafConditions(columns.astype(np.int32), operators.astype(np.int8), values, uppers, gaps > 0),
        starts_of(np.array([len(found[leaf]) for leaf in order], np.int64)),
        np.array([item for leaf in order for item in found[leaf]], np.int32),
        counts.argmax(1).astype(np.int32),
        count,
        covered,
        count / covered,
        counts.sum(0, np.int64),
        tree=tree,
        node=np.array(order),
    )


def _ways(tree: Trees) -> Iterator[tuple[int, Way]]:
    waiting: list[tuple[int, Way]] = [(0, {})]
    while waiting:
        node, way = waiting.pop()
        if tree.column[node] == LEAF:
            yield node, way
        else:
            waiting += [(int(tree.child[node]) + side, onward(tree, way, node, side)) for side in (1, 0)]
