"""Trees after `discretize`: the bins keep their order, and only say where a column may be split."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kimbal_dsl.methods.preprocessing.items import VALUES, Items, bin_indices
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.rules.table import offsets_from_lengths
from kimbal_dsl.table import Table


def grow_in_original_units(data: Table | Items, grow: Callable[[Table], Trees]) -> Trees:
    """Call `grow` on the table or, if it is discretized, on its bin indices.

    Thresholds between bin indices are mapped back to bin edges, so the trees always take raw rows.
    """
    if isinstance(data, Table):
        return grow(data)
    if data.style == VALUES:
        return grow(data.table)
    trees = grow(replace(data.table, X=bin_indices(data.table.X, data.cut_points)))
    edges = [np.empty(0) if points is None else points for points in data.cut_points]
    has_threshold = (trees.column != LEAF) & ~np.isnan(trees.value) & ~trees.schema.categorical[trees.column]
    offsets = offsets_from_lengths(np.array([len(points) for points in edges]))[trees.column[has_threshold]]
    trees.value[has_threshold] = np.concatenate(edges)[offsets + trees.value[has_threshold].astype(np.int64)]
    return trees
