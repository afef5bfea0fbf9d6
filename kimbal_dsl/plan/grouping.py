"""Keeps one person's rows in one fold, where the data shows whose they are and the spec does not say."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.data.dataset import Dataset
from kimbal_dsl.data.roles import IDENTIFIER
from kimbal_dsl.language.verbs import Evaluation

NO_GROUPS = "none"
_LEAST_REPEATS = 0.2  # Fewer are more likely slips than visits.
_LEAST_GROUPS = 10


def repeating_identifier(dataset: Dataset) -> str | None:
    """A column that was left out as an identifier, whose values recur; of several, the most particular."""
    groups = {}
    for column in dataset.report.columns if dataset.links is None else ():
        if column.reason == IDENTIFIER:
            ranks = dataset.ranks(column.name)
            distinct, known = np.count_nonzero(np.bincount(ranks[ranks >= 0])), np.count_nonzero(ranks >= 0)
            if distinct >= _LEAST_GROUPS and known - distinct >= _LEAST_REPEATS * len(ranks):
                groups[column.name] = distinct
    return max(groups, key=groups.__getitem__, default=None)


def with_groups(evaluation: Evaluation, dataset: Dataset, label: str, notes: list[str]) -> Evaluation:
    if evaluation.group == NO_GROUPS:
        return replace(evaluation, group=None)
    if evaluation.group or evaluation.time or evaluation.test or not (name := repeating_identifier(dataset)):
        return evaluation
    notes.append(
        f"{label}: `{name}` repeats, so rows that share it stay in one fold, and the scores are those for "
        f"an unseen `{name}`. `group={NO_GROUPS}` on `eval` splits row by row."
    )
    return replace(evaluation, group=name)
