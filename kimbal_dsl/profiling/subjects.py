"""Finds the column that identifies repeated subjects, from how alike the rows that share its value are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.profiling.duplicates import hash_rows
from kimbal_dsl.profiling.similarity import (
    SAMPLE_ROWS,
    class_scores,
    intraclass_correlation,
    rank_scores,
    rows_in_windows,
    spread,
)
from kimbal_dsl.schema.fields import NUMERIC, Field

# Fewer values than this cannot fill the folds.
MIN_SUBJECTS = 10
# With fewer values than this, a column is a category unless its rows are alike in class and features both.
_MANY_SUBJECTS = 20
# With fewer than this, it is a feature too if all the others together have fewer values: the table is coarse.
_FINE_VALUES = 50
# The share of rows that must repeat an earlier row's value.
_MIN_REPEAT_SHARE = 0.1
# A value in a larger share of the rows is no subject.
_MAX_SUBJECT_SHARE = 0.2
# Rows for each value. A model can learn a category's real effect from many rows but not from few,
# so the limits below rise from their first figure to their second between these sizes.
_SIZES = (4, 40)
# The intraclass correlation of the class that marks subjects by itself.
_CLASS_LIMITS = (0.35, 0.7)
# That of the features, on average, which marks them where the class is alike beyond chance.
_FEATURE_LIMITS = (0.25, 0.7)
_MIN_CLASS_ICC = 0.1
# Both must reach this for a column of fractions: equal measurements often mark like cases of no one subject.
_FRACTION_LIMIT = 0.7
# Standard errors: for the class as the only evidence, and as support for the features.
_STRONG_Z = 6.0
_WEAK_Z = 2.5
# Columns whose similarity is within this of the best one's are taken to mark the same subjects.
_TIE = 0.15
# Bounds the work on a very wide table.
_MAX_CANDIDATES = 200
# Ranges of values that are sampled from a long table; several, as ids may be given out class by class.
_WINDOWS = 3


@dataclass(frozen=True)
class _Candidate:
    """A column that marks subjects. `is_code` says that its values are text or count up, as ids do."""

    field: Field
    similarity: float
    n_values: float
    is_feature: bool
    is_code: bool


def find_subjects(
    fields: Sequence[Field],
    features: Sequence[Field],
    y: np.ndarray,
    rows: np.ndarray,
    is_copy: np.ndarray | None,
) -> Field | None:
    """The one of `fields` whose repeated values mark rows that are far more alike than others, if any.

    `rows` is a sample. Rows that are marked in `is_copy` are no evidence against a feature, since copies
    are alike whichever of their values they share.
    """
    names = {field.name for field in features}
    judge, candidates = _Judge(spread(features), y, rows, is_copy), []
    for field in sorted(fields, key=lambda field: field.name in names)[:_MAX_CANDIDATES]:
        if candidate := judge(field, field.name in names):
            candidates.append(candidate)
    if not candidates:
        return None
    # A subject's age or income marks it nearly as well as its id does.
    best = max(candidate.similarity for candidate in candidates)
    tied = [candidate for candidate in candidates if candidate.similarity >= best - _TIE]
    most = max(candidate.n_values for candidate in tied)
    return max(
        tied, key=lambda c: (not c.is_feature, c.n_values >= 0.95 * most, c.is_code, is_whole(c.field, rows))
    ).field


def is_whole(field: Field, rows: np.ndarray) -> bool:
    """Whether these rows hold only categories or whole numbers."""
    cells = field.cells[rows]
    return not (np.floor(cells) < cells).any()


class _Judge:
    """Judges one column at a time against the same features and classes."""

    def __init__(self, features: list[Field], y: np.ndarray, rows: np.ndarray, is_copy: np.ndarray | None):
        self._features, self._y, self._rows, self._is_copy = features, y, rows, is_copy

    def __call__(self, field: Field, is_feature: bool) -> _Candidate | None:
        rows, rows_each = self._clustered_rows(field, is_feature)
        if not len(rows):
            return None
        values, sizes = np.unique(field.cells[rows], return_counts=True)
        if not _repeats(sizes) or not len(classes := class_scores(self._y[rows])):
            return None
        by_class = intraclass_correlation(classes, sizes)
        if by_class.z.max() < _WEAK_Z and is_feature:
            return None
        others = [feature for feature in self._features if feature is not field]
        scores = rank_scores(others, rows)
        if is_feature and len(sizes) < _FINE_VALUES and len(np.unique(hash_rows(scores.T))) < len(sizes):
            return None
        by_feature = intraclass_correlation(scores, sizes)
        # A quantity's neighbouring values mark like rows too; an id's do not.
        is_quantity = field.kind == NUMERIC or field.ordered
        class_icc = float(np.median(by_class.local_icc if is_quantity else by_class.icc))
        feature_icc = float(np.mean(by_feature.local_icc if is_quantity else by_feature.icc)) if others else 0
        class_limit, feature_limit = (
            np.interp(np.log(rows_each), np.log(_SIZES), limits)
            for limits in (_CLASS_LIMITS, _FEATURE_LIMITS)
        )
        by_class_alone = class_icc >= class_limit and by_class.z.max() >= _STRONG_Z
        by_features = feature_icc >= feature_limit and by_class.icc.max() >= _MIN_CLASS_ICC
        if not is_feature and (not is_quantity or _is_code(field, values)) and rows_each <= _SIZES[1]:
            # No feature is lost by grouping, so any similarity is reason enough.
            is_alike = by_class.z.max() >= _WEAK_Z or feature_icc >= _FEATURE_LIMITS[0]
        elif not is_whole(field, rows):
            is_alike = min(class_icc, feature_icc) >= _FRACTION_LIMIT and by_class_alone
        elif len(sizes) < _MANY_SUBJECTS:
            is_alike = by_class_alone and by_features
        else:
            is_alike = by_class_alone or by_features
        if not is_alike:
            return None
        similarity = (by_feature.icc.mean() if others else 0) + np.median(by_class.icc)
        return _Candidate(
            field, float(similarity), len(self._y) / rows_each, is_feature, _is_code(field, values)
        )

    def _clustered_rows(self, field: Field, is_feature: bool) -> tuple[np.ndarray, float]:
        """Rows sorted by their value, and the table's rows for each value. No rows if it cannot be an id."""
        rows, n_sampled = self._rows[~np.isnan(field.cells[self._rows])], len(self._rows)
        cells = np.sort(field.cells[rows])
        n_values = np.count_nonzero(cells[1:] != cells[:-1]) + 1
        scale = len(self._y) / n_sampled
        if n_values < MIN_SUBJECTS or (scale > 1 and not is_whole(field, rows)):
            return rows[:0], 0
        if scale > 1 and len(rows) < _SIZES[0] * n_values:  # The sample has split the subjects up.
            rows, scale = rows_in_windows(field.cells, cells, _WINDOWS)[: 4 * SAMPLE_ROWS], 1
        if is_feature and self._is_copy is not None:
            originals = rows[~self._is_copy[rows]]
            values = np.unique(field.cells[originals])
            # An id that tells each original from all others marks its copies rightly.
            rows = rows if len(values) == len(originals) and _is_code(field, values) else originals
        rows = rows[field.cells[rows].argsort()]
        cells = field.cells[rows]
        return rows, scale * len(rows) / (np.count_nonzero(cells[1:] != cells[:-1]) + 1)


def _is_code(field: Field, values: np.ndarray) -> bool:
    """Whether these sorted values are text or count up, as ids do."""
    return field.kind != NUMERIC or 2 * int(np.count_nonzero(np.diff(values) == 1)) > len(values)


def _repeats(sizes: np.ndarray) -> bool:
    """Whether many values repeat, given the rows of each, and none holds much of the table."""
    n = sizes.sum()
    return bool(
        np.count_nonzero(sizes > 1) >= MIN_SUBJECTS
        and n - len(sizes) >= _MIN_REPEAT_SHARE * n
        and sizes.max() <= _MAX_SUBJECT_SHARE * n
    )
