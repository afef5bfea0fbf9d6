"""The way to a node, as conditions in the user's names."""

import math
from itertools import pairwise

import numpy as np

from kimbal_dsl.methods.trees.nodes import Trees
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING, NOT_EQUAL, condition_text
from kimbal_dsl.table import Column

# An operator that only trees have.
PRESENT = MISSING + 1
# Operator, value and upper.
Check = tuple[int, float, float]
# For each column on the way to a node: its checks, and whether a missing cell passes them too.
Way = dict[int, tuple[tuple[Check, ...], bool]]


def onward(trees: Trees, way: Way, node: int, side: int) -> Way:
    """The way to one of a node's children, from the way to the node."""
    column, value = int(trees.column[node]), float(trees.value[node])
    checks, or_missing = way.get(column, ((), True))
    or_missing &= bool(trees.missing[node] == side)
    if not math.isnan(value):
        earlier = tuple(check for check in checks if check[0] != PRESENT)
        checks = _narrowed(earlier, value, not side, trees.schema.categorical[column])
    elif side:
        checks, or_missing = ((MISSING, 0, 0),), False
    else:
        checks = checks or ((PRESENT, 0, 0),)
    return way | {column: (checks, or_missing)}


def _narrowed(checks: tuple[Check, ...], value: float, holds: bool, categorical: bool) -> tuple[Check, ...]:
    """A column's checks after one more, without those that it implies."""
    if categorical:
        return ((EQUAL, value, 0),) if holds else (*checks, (NOT_EQUAL, value, 0))
    if not checks or checks[0][0] == (AT_MOST if holds else ABOVE):
        return ((AT_MOST if holds else ABOVE, value, 0),)
    operator, bound, upper = checks[0]
    return ((BETWEEN, bound, value) if holds else (BETWEEN, value, bound if operator == AT_MOST else upper),)


def check_text(column: Column, operator: int, value: float, upper: float) -> str:
    return (
        f"{column.name} is present" if operator == PRESENT else condition_text(column, operator, value, upper)
    )


def describe_path(trees: Trees, parents: np.ndarray, leaf: int, row: np.ndarray) -> str:
    """What took `row` to `leaf`, from the root down."""
    nodes = [leaf]
    while parents[nodes[-1]] >= 0:
        nodes.append(parents[nodes[-1]])
    way: Way = {}
    for node, child in pairwise(reversed(nodes)):
        way = onward(trees, way, node, child - trees.child[node])
    texts = (
        check_text(trees.schema.columns[column], *check)
        for column, (checks, _) in way.items()
        for check in (((MISSING, 0, 0),) if math.isnan(row[column]) else checks)
    )
    return " and ".join(texts) or "every row"
