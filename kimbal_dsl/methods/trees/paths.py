"""The decision path to a node, as conditions in the user's names."""

import math
from itertools import pairwise

import numpy as np

from kimbal_dsl.methods.trees.nodes import Trees
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, IN, MISSING, NOT_EQUAL, condition_text
from kimbal_dsl.table import Column

# An operator that only trees have. It is never stored.
PRESENT = IN + 1
# Operator, value and upper.
PathCondition = tuple[int, float, float]
# For each column on the path to a node: its conditions, and whether a missing cell meets them too.
PathConditions = dict[int, tuple[tuple[PathCondition, ...], bool]]


def extend_path(trees: Trees, path: PathConditions, node: int, side: int) -> PathConditions:
    """The path to a node's child on `side` (0 or 1), from the path to the node."""
    column, value = int(trees.column[node]), float(trees.value[node])
    conditions, or_missing = path.get(column, ((), True))
    or_missing &= bool(trees.missing[node] == side)
    if not math.isnan(value):
        earlier = tuple(condition for condition in conditions if condition[0] != PRESENT)
        conditions = _add_condition(earlier, value, not side, trees.schema.categorical[column])
    elif side:
        conditions, or_missing = ((MISSING, 0, 0),), False
    else:
        conditions = conditions or ((PRESENT, 0, 0),)
    return path | {column: (conditions, or_missing)}


def _add_condition(
    conditions: tuple[PathCondition, ...], value: float, holds: bool, categorical: bool
) -> tuple[PathCondition, ...]:
    """A column's conditions after one more, without those that it implies."""
    if categorical:
        return ((EQUAL, value, 0),) if holds else (*conditions, (NOT_EQUAL, value, 0))
    if not conditions or conditions[0][0] == (AT_MOST if holds else ABOVE):
        return ((AT_MOST if holds else ABOVE, value, 0),)
    operator, bound, upper = conditions[0]
    return ((BETWEEN, bound, value) if holds else (BETWEEN, value, bound if operator == AT_MOST else upper),)


def path_condition_text(column: Column, operator: int, value: float, upper: float) -> str:
    """As `condition_text`, with PRESENT too."""
    return (
        f"{column.name} is present" if operator == PRESENT else condition_text(column, operator, value, upper)
    )


def describe_path(trees: Trees, parents: np.ndarray, leaf: int, row: np.ndarray) -> str:
    """The conditions that took `row` to `leaf`, from the root down, as text."""
    nodes = [leaf]
    while parents[nodes[-1]] >= 0:
        nodes.append(parents[nodes[-1]])
    path: PathConditions = {}
    for node, child in pairwise(reversed(nodes)):
        path = extend_path(trees, path, node, child - trees.child[node])
    texts = (
        path_condition_text(trees.schema.columns[column], *condition)
        for column, (conditions, _) in path.items()
        for condition in (((MISSING, 0, 0),) if math.isnan(row[column]) else conditions)
    )
    return " and ".join(texts) or "every row"
