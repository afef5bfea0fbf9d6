"""Trees after `discretize`: the bins keep their order, and only say where a column may be cut."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kimbal_dsl.methods.preprocessing.items import VALUES, Items, bin_positions
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.rules.table import starts_of
from kimbal_dsl.table import Table


def grown_on(given: Table | Items, grow: Callable[[Table], Trees]) -> Trees:
    """Trees that take rows in the user's own units, whether or not they were grown on bins."""
    if isinstance(given, Table):
        return grow(given)
    if given.style == VALUES:
        return grow(given.table)
    trees = grow(replace(given.table, X=bin_positions(given.table.X, given.points)))
    edges = [np.empty(0) if points is None else points for points in given.points]
    cuts = (trees.column != LEAF) & ~np.isnan(trees.value) & ~trees.schema.categorical[trees.column]
    firsts = starts_of(np.array([len(own) for own in edges]))[trees.column[cuts]]
    trees.value[cuts] = np.concatenate(edges)[firsts + trees.value[cuts].astype(np.int64)]
    return trees
