"""The way to a leaf, in the user's names."""

from collections import defaultdict

import numpy as np

from kimbal_dsl.methods.trees.nodes import Trees


def describe_path(trees: Trees, parents: np.ndarray, leaf: int, row: np.ndarray) -> str:
    """The tests that took `row` to `leaf`, from the root down, without those that later ones imply."""
    steps = []
    while (parent := parents[leaf]) >= 0:
        steps.append((trees.column[parent], float(trees.value[parent]), leaf == trees.child[parent]))
        leaf = parent
    by_column: dict[int, dict[bool, list[float]]] = defaultdict(lambda: {False: [], True: []})
    for j, value, holds in reversed(steps):
        by_column[j][bool(holds)].append(value)
    conditions = []
    for j, values in by_column.items():
        name, categories = trees.schema.columns[j].name, trees.schema.columns[j].categories
        held, failed = values[True], values[False]
        if np.isnan(row[j]):
            conditions.append(f"{name} is missing")
        elif categories is None:
            conditions += [f"{name} > {_number(value)}" for value in failed[-1:]]
            conditions += [f"{name} <= {_number(value)}" for value in held[-1:]]
        else:
            conditions += [f"{name} {'=' if held else '!='} {categories[int(v)]}" for v in held or failed]
    return " and ".join(conditions) or "every row"


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")
