"""Local case-control sampling (Fithian and Hastie 2014): boosting skips most rows that are plainly common."""

from types import ModuleType
from typing import Any

import numpy as np

from kimbal_dsl.methods.gradient_boosting.conversion import convert_trees, parse_trees
from kimbal_dsl.methods.model_selection import sample_by_class
from kimbal_dsl.table import Table

# A shorter table, or one whose commonest class has a smaller share, is used whole.
_MIN_ROWS = 50_000
_MIN_COMMON_SHARE = 0.85
# A common row is kept with this many times its risk, which adds a sixteenth to the variance of a gradient.
_CONTROLS_PER_CASE = 16
# Every row has this probability at least, in case the pilot is wrong about it.
_MIN_PROBABILITY = 0.05
_MIN_EVEN_ROWS = 10_000
_PILOT_ROWS_PER_CLASS = 8_000
_PILOT_ROUNDS = 25
_PILOT = {"objective": "binary", "num_leaves": 16, "learning_rate": 0.3, "min_data_in_leaf": 20}


def inclusion_probabilities(table: Table, lightgbm: ModuleType, parameters: dict[str, Any]) -> np.ndarray:
    """Each row's probability of being sampled. Weighted by its inverse, a sample has the table's loss.

    A quick pilot model, with these LightGBM `parameters`, tells which common rows look like rarer ones.
    """
    is_case = table.y != table.class_counts.argmax()
    if len(table) < _MIN_ROWS or 1 - is_case.mean() < _MIN_COMMON_SHARE or table.weight is not None:
        return np.ones(len(table))
    controls, cases = sample_by_class(is_case, _PILOT_ROWS_PER_CLASS)
    rows, categorical = np.append(controls, cases), np.flatnonzero(table.schema.categorical).tolist()
    data = lightgbm.Dataset(table.X[rows], is_case[rows], categorical_feature=categorical)
    pilot = lightgbm.train(parameters | _PILOT, data, _PILOT_ROUNDS)
    odds = np.exp(convert_trees(parse_trees(pilot), 1.0, table.schema).scores(table.X))
    odds *= is_case.sum() / len(cases) * len(controls) / (~is_case).sum()
    least = max(_MIN_PROBABILITY, _MIN_EVEN_ROWS / len(table))
    return np.where(is_case, 1, np.clip(_CONTROLS_PER_CASE * odds / (1 + odds), least, 1))
