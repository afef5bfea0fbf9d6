"""Reads the operating condition of `lift` and `net_benefit` from the pipelines' decisions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.evaluation.predictions import OperatingCondition
from kimbal_dsl.plan.model import Pipeline
from kimbal_dsl.table import Table

# The field of `OperatingCondition` that a parameter sets, by its verb, method and name.
_FIELDS = {
    ("decide", "cost", "ratio"): "cost",
    ("decide", "top", "share"): "top_share",
    ("mine", "boost", "cost"): "cost",
    ("mine", "scorecard", "cost"): "cost",
}


def shared_operating_condition(
    pipelines: Sequence[Pipeline], table: Table, rows: np.ndarray
) -> OperatingCondition:
    """The condition of the pipelines that name none: the first that any names, so that they compare.

    If none names a cost, it is that of a balanced decision: the negatives per positive in `rows`.
    """
    weight = None if table.population_weight is None else table.population_weight[rows]
    negatives, positives = np.bincount(table.y[rows] == table.schema.positive, weight, 2).tolist()
    condition = OperatingCondition(cost=negatives / positives if negatives and positives else 1.0)
    for pipeline in reversed(pipelines):
        condition = operating_condition(pipeline, condition)
    return condition


def operating_condition(pipeline: Pipeline, shared: OperatingCondition) -> OperatingCondition:
    """`shared`, with the cost or the share that the pipeline names; if that is tuned, its first candidate."""
    named = {
        _FIELDS[key]: float(value)
        for step in (choice.step for choice in pipeline.choices)
        for name, value in step.values
        if (key := (step.verb, step.name, name)) in _FIELDS and value is not None
    }
    return replace(shared, **named)
