"""Keeps one person's rows in one fold, where the data shows whose they are and the spec does not say."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.evaluation.options import Evaluation
from kimbal_dsl.language.tree import Word
from kimbal_dsl.profiling.report import Role

NO_GROUPS = "none"
_LEAST_REPEATS = 0.2  # Fewer are more likely slips than visits.
_LEAST_GROUPS = 10


def repeating_identifier(dataset: Dataset) -> str | None:
    """A column that was left out as an identifier, whose values recur; of several, the most particular."""
    groups = {}
    for column in dataset.report.columns if dataset.links is None else ():
        if column.role is Role.IDENTIFIER:
            ranks = dataset.ranks(column.name)
            distinct, known = np.count_nonzero(np.bincount(ranks[ranks >= 0])), np.count_nonzero(ranks >= 0)
            if distinct >= _LEAST_GROUPS and known - distinct >= _LEAST_REPEATS * len(ranks):
                groups[column.name] = distinct
    return max(groups, key=groups.__getitem__, default=None)


def with_groups(
    given: Evaluation | None, tuned: bool, dataset: Dataset, label: str, notes: list[str]
) -> Evaluation:
    """`given` is None without `eval`. Then, as with a test file, only `tune` splits the rows."""
    evaluation = given or Evaluation()
    if evaluation.group == NO_GROUPS:
        return replace(evaluation, group=None)
    scores_folds = given is not None and not given.test
    if evaluation.group or not (scores_folds or tuned) or not (name := repeating_identifier(dataset)):
        return evaluation
    repeats = f"{label}: `{name}` repeats, so"
    if evaluation.time:  # To forecast for people who are already known is a fair aim.
        notes.append(
            f"{repeats} a tested row may share it with earlier training rows. "
            f"For the scores on an unseen `{name}`, add `group={Word.of(name)}` on `eval`."
        )
        return evaluation
    notes.append(
        f"{repeats} rows that share it stay in one fold, and the scores are those for "
        f"an unseen `{name}`. `group={NO_GROUPS}` on `eval` splits row by row."
        if scores_folds
        else f"{repeats} `tune` keeps the rows that share it in one fold."
    )
    return replace(evaluation, group=name)
