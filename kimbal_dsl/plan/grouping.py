"""Builds the splitter for a data set: what `eval` asks for, and the guards that its structure needs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.evaluation.splits import Splitter
from kimbal_dsl.graph.sparse_ops import CSRMatrix, connected_components
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.profiling.duplicates import duplicate_ids
from kimbal_dsl.profiling.report import Role, Structure
from kimbal_dsl.profiling.subjects import MIN_SUBJECTS

# The value of `group=` or `time=` that turns its guard off.
NONE = "none"
# The share of rows that must repeat an identifier. Fewer are more likely slips than visits.
_MIN_REPEAT_SHARE = 0.2
# Folds by both time and subject must test this share of the rows that time alone would.
_MIN_NEWCOMER_SHARE = 0.2


def repeating_identifier(dataset: Dataset) -> str | None:
    """The identifier column whose values recur: the group under `guards=false`, as in release 0.1.0."""
    groups = {}
    for column in dataset.report.columns if dataset.links is None else ():
        if column.role is Role.IDENTIFIER:
            ranks = dataset.ranks(column.name)
            distinct, known = np.count_nonzero(np.bincount(ranks[ranks >= 0])), np.count_nonzero(ranks >= 0)
            if distinct >= MIN_SUBJECTS and known - distinct >= _MIN_REPEAT_SHARE * len(ranks):
                groups[column.name] = distinct
    return max(groups, key=groups.__getitem__, default=None)


def build_splitter(
    requested: EvaluationOptions | None, dataset: Dataset, tuned: bool
) -> tuple[Splitter, str | None]:
    """The splitter of the data set's rows, with each guard that the spec leaves open, and a note on them.

    `requested` is None without `eval`. Then, as with a test file, only `tune` and calibration split the rows.
    """
    asked = requested or EvaluationOptions()
    scores_folds = requested is not None and not requested.test
    found = dataset.report.structure
    if found is None:
        found = Structure(repeating_identifier(dataset) if scores_folds or tuned else None)
    group, time = (None if column == NONE else column for column in (asked.group, asked.time))
    plain = replace(asked, group=group, time=time, copies=asked.copies or None)
    # To forecast for subjects who are already known is a fair aim, so `time=` alone adds no group.
    guards = Structure(
        found.group if asked.group is None and not time else None,
        found.time if asked.time is None and asked.labelled is None else None,
        found.copies and asked.copies is None and asked.group != NONE,
    )
    positive = dataset.table.schema.positive
    for applied in _fallbacks(guards):
        evaluation = replace(
            plain,
            group=applied.group or group,
            time=applied.time or time,
            copies=applied.copies or plain.copies,
        )
        splitter = _splitter(evaluation, dataset)
        if applied == Structure() or _is_usable(splitter):
            break
        if applied.time and _is_usable(splitter := replace(splitter, quantile_class=positive)):
            break
    if not scores_folds:
        return splitter, _inner_note(applied) if tuned else None
    sentences = [_applied_note(applied), _time_note(splitter), _withheld_note(guards, applied)]
    if found.group and time and asked.group is None:
        sentences.append(
            f"`{found.group}` repeats, so a tested row may share it with earlier training rows. "
            f"For the scores on an unseen `{found.group}`, add `group={Word.of(found.group)}` on `eval`."
        )
    return splitter, " ".join(filter(None, sentences)) or None


def _fallbacks(guards: Structure) -> Iterator[Structure]:
    """The guards, then fewer and fewer of them, ending in none."""
    without_time = replace(guards, time=None)
    yield from dict.fromkeys((guards, without_time, replace(guards, group=None)))
    yield from (replace(without_time, group=None), Structure())


def _splitter(evaluation: EvaluationOptions, dataset: Dataset) -> Splitter:
    rows = np.flatnonzero(dataset.table.y >= 0)
    groups = _group_ids(dataset, evaluation.group) if evaluation.group else None
    if evaluation.copies:
        copies = duplicate_ids(dataset.table.X)
        groups = copies if groups is None else _merge_groups(groups, copies)
    times = _time_ranks(dataset, evaluation.time, rows) if evaluation.time else None
    splitter, found = Splitter(evaluation, dataset.table.y, rows, groups, times), dataset.report.structure
    if (
        found
        and found.group
        and found.time
        and (found.group, found.time) == (evaluation.group, evaluation.time)
    ):
        is_panel = splitter.n_tested < _MIN_NEWCOMER_SHARE * replace(splitter, groups=None).n_tested
        return replace(splitter, is_panel=is_panel)
    return splitter


def _is_usable(splitter: Splitter) -> bool:
    """Whether the folds give a score: one has two classes in both its training and its test rows."""
    if splitter.evaluation.test:
        splitter = splitter.inner_splitter(splitter.rows)
    if splitter.times is not None and splitter.groups is not None:
        by_time_alone = replace(splitter, groups=None)
        if splitter.n_tested < _MIN_NEWCOMER_SHARE * by_time_alone.n_tested:
            return False
    splits = (splitter.split(0, fold) for fold in reversed(range(splitter.n_folds)))
    return any(len(np.intersect1d(splitter.y[training], splitter.y[test])) > 1 for training, test in splits)


def _applied_note(applied: Structure) -> str:
    """What the guards do to the folds, and how to undo it."""
    clauses, undo = [], []
    if applied.group:
        clauses.append(
            f"`{applied.group}` repeats, so rows that share it stay in one fold, "
            f"and the scores are those for an unseen `{applied.group}`"
        )
    if applied.copies:
        clauses.append("some rows are copies of others, so each stays in one fold with its copies")
    if clauses:
        undo.append(f"`group={NONE}`")
    if applied.time:
        clauses.append(f"rows close in `{applied.time}` are alike, so each fold tests on later rows")
        undo.append(f"`time={NONE}`")
    if not clauses:
        return ""
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}. For random folds, add {' and '.join(undo)} on `eval`."


def _time_note(splitter: Splitter) -> str:
    """How folds by time depart from equal blocks of all rows."""
    sentences = []
    if splitter.quantile_class is not None:
        sentences.append("The positive rows lie close in time, so the folds are cut among them.")
    if splitter.times is not None and (n_undated := int(np.count_nonzero(splitter.times[splitter.rows] < 0))):
        sentences.append(
            f"The folds leave out {pluralize(n_undated, 'row')} with no `{splitter.evaluation.time}`."
        )
    return " ".join(sentences)


def _withheld_note(guards: Structure, applied: Structure) -> str:
    """A warning on the guards that would have left nothing to score."""
    ways = {
        f"by `{guards.group}`": guards.group != applied.group,
        f"in the order of `{guards.time}`": guards.time != applied.time,
        "that keep copied rows together": guards.copies != applied.copies,
    }
    if not (withheld := [way for way, is_withheld in ways.items() if is_withheld]):
        return ""
    return (
        f"The data needs folds {' and '.join(withheld)}, but they would leave too few rows of a class "
        "to learn from or test on, so the scores may be too good."
    )


def _inner_note(applied: Structure) -> str | None:
    """What the guards do to the folds inside `tune`."""
    clauses = {
        f"`{applied.group}` repeats, so `tune` keeps the rows that share it in one fold.": applied.group,
        "`tune` keeps copied rows in one fold.": applied.copies,
        f"Rows close in `{applied.time}` are alike, so `tune` tests on later rows.": applied.time,
    }
    return " ".join(clause for clause, holds in clauses.items() if holds) or None


def _group_ids(dataset: Dataset, column: str) -> np.ndarray:
    """Each row's group for group k-fold, as an integer."""
    ranks = dataset.ranks(column).astype(np.int64)
    missing = np.flatnonzero(ranks < 0)
    ranks[missing] = ranks.max() + 1 + np.arange(len(missing))  # Each is a group of its own.
    return ranks


def _merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The connected components of the rows that share a group in either partition."""
    members = np.column_stack([first, first.max() + 1 + second]).astype(np.int32)
    starts, size = np.arange(0, members.size + 1, 2, dtype=np.int32), int(members.max()) + 1
    pairs = CSRMatrix(starts, members.ravel(), np.ones(members.size, np.float32), size)
    return connected_components(pairs, size, rows_are_nodes=False)[first].astype(np.int64)


def _time_ranks(dataset: Dataset, column: str, rows: np.ndarray) -> np.ndarray:
    """Each row's rank in time, or -1. That is an error among `rows`, unless a guard found the column."""
    ranks, found = dataset.ranks(column, in_time=True).astype(np.int64), dataset.report.structure
    if (missing := np.count_nonzero(ranks[rows] < 0)) and not (found and found.time == column):
        raise KimbalError(
            f"`{column}` is empty in {pluralize(int(missing), 'row')}, which cannot be placed in time",
            "fill or remove them",
        )
    return ranks
