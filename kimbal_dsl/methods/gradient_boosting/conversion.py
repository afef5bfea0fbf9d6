"""Converts LightGBM's trees to arrays, so that a model is stored, and predicts, without LightGBM."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from kimbal_dsl.methods.gradient_boosting.predictor import NUMERIC, RegressionTrees
from kimbal_dsl.methods.trees.nodes import LEAF
from kimbal_dsl.table import Schema

# One tree of LightGBM's model file: its arrays, which have an entry for each split or for each leaf.
ParsedTree = dict[str, np.ndarray]

_SPLIT_FIELDS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_FIELDS = (*_SPLIT_FIELDS, "leaf_value", "leaf_count", "cat_boundaries", "cat_threshold")
_LINE = re.compile(rf"\n({'|'.join(_FIELDS)})=(.*)")
# The bits of `decision_type`.
_IS_CATEGORY = 1
_GAPS_GO_LEFT = 2
_HAD_GAPS = 8
# Stands for the infinite threshold of a split that sets gaps against all values.
_MAX_THRESHOLD = 1e300


def parse_trees(booster: Any, rounds: int | None = None) -> list[ParsedTree]:
    """The trees of the first rounds. The model file takes a fifth of the time of `dump_model`."""
    return [
        {name: np.fromstring(numbers, sep=" ") for name, numbers in _LINE.findall(text)}
        for text in booster.model_to_string(rounds).split("\nTree=")[1:]
    ]


def convert_trees(trees: Sequence[ParsedTree], scale: float, schema: Schema) -> RegressionTrees:
    """The trees with every leaf times `scale`. The roots lead, and each split's children follow in turn."""

    def joined(name: str) -> np.ndarray:
        return np.concatenate([tree[name] for tree in trees])

    feature, kind = joined("split_feature").astype(np.int32), joined("decision_type").astype(np.int32)
    n_splits = np.array([len(tree["split_feature"]) for tree in trees])
    # Until the last step, a node's number counts all the splits and then all the leaves.
    first_split = n_splits.cumsum() - n_splits
    first_leaf = len(feature) + first_split + np.arange(len(trees))
    # The file numbers a tree's leaves -1, -2 and so on.
    own = np.column_stack([joined("left_child"), joined("right_child")]).astype(np.int64)
    children = np.where(
        own < 0, first_leaf.repeat(n_splits)[:, None] + ~own, first_split.repeat(n_splits)[:, None] + own
    )

    leaf_counts = np.concatenate(
        [tree["leaf_count"] if tree["split_feature"].size else [1] for tree in trees]
    )
    counts = np.append(np.zeros(len(feature)), np.where(leaf_counts, leaf_counts, 1))
    value = np.append(np.zeros(len(feature)), scale * joined("leaf_value"))
    for rank in reversed(range(n_splits.max())):  # A split comes before its children.
        splits = first_split[n_splits > rank] + rank
        below = children[splits]
        counts[splits] = counts[below].sum(1)
        value[splits] = (counts[below] * value[below]).sum(1) / counts[splits]

    is_category = kind & _IS_CATEGORY > 0
    # Where training had no gap, LightGBM would read one as 0. It goes with most rows instead.
    is_right_larger = counts[children[:, 1]] > counts[children[:, 0]]
    missing = np.where(kind & _HAD_GAPS, kind & _GAPS_GO_LEFT == 0, is_right_larger) | is_category
    threshold = np.where(is_category, 0, joined("threshold").clip(-_MAX_THRESHOLD, _MAX_THRESHOLD))
    n_flags = schema.levels[feature] * is_category
    members_start = np.where(is_category, n_flags.cumsum() - n_flags, NUMERIC)
    members = [flags for tree in trees for flags in _category_sets(tree, schema)]
    order = np.append(np.where(n_splits, first_split, first_leaf), children)

    def by_node(of_splits: np.ndarray, of_leaves: float, dtype: type) -> np.ndarray:
        return np.append(of_splits, np.full(len(leaf_counts), of_leaves)).astype(dtype)[order]

    return RegressionTrees(
        np.arange(len(trees)),
        by_node(feature, LEAF, np.int32),
        by_node(threshold, 0, np.float64),
        by_node(members_start, NUMERIC, np.int64),
        np.concatenate([np.zeros(0, np.bool_), *members]),
        by_node(len(trees) + 2 * np.arange(len(feature)), 0, np.int32),
        by_node(missing, 0, np.int32),
        value[order],
    )


def _category_sets(tree: ParsedTree, schema: Schema) -> list[np.ndarray]:
    """For each split on a categorical column, a flag for each category that goes left."""
    if "cat_boundaries" not in tree:
        return []
    bits = np.unpackbits(tree["cat_threshold"].astype("<u4").view(np.uint8), bitorder="little")
    bounds, sets = 32 * tree["cat_boundaries"].astype(np.int64), []
    for split in np.flatnonzero(tree["decision_type"].astype(np.int64) & _IS_CATEGORY):
        index, flags = (
            int(tree["threshold"][split]),
            np.zeros(schema.levels[int(tree["split_feature"][split])], np.bool_),
        )
        flags[np.flatnonzero(bits[bounds[index] : bounds[index + 1]])] = True
        sets.append(flags)
    return sets
