"""Automatic group k-fold: keeps one person's rows in one fold, where the data shows whose they are."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.profiling.report import Role

NO_GROUPS = "none"
# The share of rows that must repeat an identifier. Fewer are more likely slips than visits.
_MIN_REPEAT_SHARE = 0.2
# With fewer distinct identifiers than this, the rows are not grouped.
_MIN_GROUPS = 10


def repeating_identifier(dataset: Dataset) -> str | None:
    """The identifier column whose values recur, if any; of several, the one with the most values."""
    groups = {}
    for column in dataset.report.columns if dataset.links is None else ():
        if column.role is Role.IDENTIFIER:
            ranks = dataset.ranks(column.name)
            distinct, known = np.count_nonzero(np.bincount(ranks[ranks >= 0])), np.count_nonzero(ranks >= 0)
            if distinct >= _MIN_GROUPS and known - distinct >= _MIN_REPEAT_SHARE * len(ranks):
                groups[column.name] = distinct
    return max(groups, key=groups.__getitem__, default=None)


def with_groups(
    requested: EvaluationOptions | None, tuned: bool, dataset: Dataset, label: str, notes: list[str]
) -> EvaluationOptions:
    """The evaluation with `group` set to a repeating identifier, if the spec names none; adds to `notes`.

    `requested` is None without `eval`. Then, as with a test file, only `tune` splits the rows.
    """
    evaluation = requested or EvaluationOptions()
    if evaluation.group == NO_GROUPS:
        return replace(evaluation, group=None)
    scores_folds = requested is not None and not requested.test
    if evaluation.group or not (scores_folds or tuned) or not (name := repeating_identifier(dataset)):
        return evaluation
    prefix = f"{label}: `{name}` repeats, so"
    if evaluation.time:  # To forecast for people who are already known is a fair aim.
        notes.append(
            f"{prefix} a tested row may share it with earlier training rows. "
            f"For the scores on an unseen `{name}`, add `group={Word.of(name)}` on `eval`."
        )
        return evaluation
    notes.append(
        f"{prefix} rows that share it stay in one fold, and the scores are those for "
        f"an unseen `{name}`. `group={NO_GROUPS}` on `eval` splits row by row."
        if scores_folds
        else f"{prefix} `tune` keeps the rows that share it in one fold."
    )
    return replace(evaluation, group=name)
