"""Converts LightGBM's trees to arrays, so that a model is stored, and predicts, without LightGBM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kimbal_dsl.methods.gradient_boosting.predictor import NUMERIC, RegressionTrees
from kimbal_dsl.methods.trees.nodes import LEAF
from kimbal_dsl.table import Schema

# A node of `Booster.dump_model`.
DumpedNode = dict[str, Any]
_OWN_COUNT_WEIGHT = 1e-6


def recount(node: DumpedNode, leaf_counts: np.ndarray) -> float:
    """Make a tree's counts those of other rows, given by leaf, and return the node's.

    Its own counts still decide among leaves that none of those rows reaches.
    """
    if "split_feature" in node:
        count = recount(node["left_child"], leaf_counts) + recount(node["right_child"], leaf_counts)
        node["internal_count"] = count
    else:
        count = leaf_counts[node.get("leaf_index", 0)] + _OWN_COUNT_WEIGHT * node.get("leaf_count", 1)
        node["leaf_count"] = count
    return count


def convert_trees(roots: Sequence[DumpedNode], scale: float, schema: Schema) -> RegressionTrees:
    """The trees with every leaf times `scale`. Nodes are numbered breadth first, the roots leading."""
    nodes = list(roots)
    for node in nodes:  # The list grows as it is read.
        if "split_feature" in node:
            nodes += node["left_child"], node["right_child"]
    column = np.array([node.get("split_feature", LEAF) for node in nodes], np.int32)
    counts = [node.get("internal_count") or node.get("leaf_count") or 1 for node in nodes]
    value = [scale * node.get("leaf_value", 0.0) for node in nodes]
    splits = np.flatnonzero(column != LEAF)
    child, missing = np.zeros((2, len(nodes)), np.int32)
    child[splits] = len(roots) + 2 * np.arange(len(splits))
    threshold, members_start = np.zeros(len(nodes)), np.full(len(nodes), NUMERIC)
    members, n_flags = [np.zeros(0, np.bool_)], 0
    for index, left in zip(splits[::-1].tolist(), child[splits[::-1]].tolist(), strict=True):
        node, n_left, n_right = nodes[index], counts[left], counts[left + 1]
        value[index] = (n_left * value[left] + n_right * value[left + 1]) / (n_left + n_right)
        if node["decision_type"] == "==":
            flags = np.zeros(schema.levels[node["split_feature"]], np.bool_)
            flags[[int(code) for code in str(node["threshold"]).split("||")]] = True
            members.append(flags)
            members_start[index], missing[index] = n_flags, 1
            n_flags += len(flags)
        else:
            threshold[index] = node["threshold"]
            # Where training had no gap, LightGBM would read one as 0. It goes with most rows instead.
            missing[index] = not node["default_left"] if node["missing_type"] == "NaN" else n_right > n_left
    return RegressionTrees(
        np.arange(len(roots)),
        column,
        threshold,
        members_start,
        np.concatenate(members),
        child,
        missing,
        np.array(value),
    )
