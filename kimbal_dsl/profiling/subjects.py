"""Finds the column that identifies repeated subjects, from how alike the rows that share its value are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.profiling.duplicates import hash_rows
from kimbal_dsl.profiling.similarity import (
    SAMPLE_ROWS,
    class_indicators,
    intraclass_correlation,
    midranks,
    rows_in_windows,
    systematic_sample,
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
# A feature stays one unless the class's reaches this.
_MIN_CLASS_ICC = 0.1
# Both must reach this for a column of few values or of fractions, which is rarely an id.
_STRICT_LIMIT = 0.7
# In a cohort, the sizes' variance is at most this many times their mean, and their mean at most this.
_COHORT_DISPERSION = 2.0
_COHORT_ROWS = 30
# There it is enough that both correlations reach the first of these, and add up to the second.
_COHORT_LIMIT = 0.2
_COHORT_SUM_LIMIT = 0.6
# A panel has this many subjects or more, each with nearly the same number of rows, and with few.
_PANEL_SUBJECTS = 100
_PANEL_DISPERSION = 0.3
_PANEL_ROWS = 10
# A grade or a product has fewer values than this, and the features' correlation stays below the second.
_CATEGORY_VALUES = 100
_CATEGORY_LIMIT = 0.15
# Standard errors: for the class as the only evidence, and as support for the features.
_STRONG_Z = 6.0
_WEAK_Z = 2.5
# Columns whose similarity is within this of the best one's are taken to mark the same subjects.
_TIE = 0.15
# Those with at most this many times the least rows for each value tell as many subjects apart.
_SIZE_TIE = 1.05
# Bounds the work on a very wide table.
_MAX_CANDIDATES = 200
# Ranges of values that are sampled from a long table; several, as ids may be given out class by class.
_WINDOWS = 3
# A trial on about this many repeats, of this many values or more, shows a correlation to within 0.06.
_TRIAL_REPEATS = 500
_TRIAL_VALUES = 100


@dataclass(frozen=True)
class _Candidate:
    """The evidence on a column. `is_code` says that its values are text or count up, as ids do.

    `sizes` are the sampled rows of each value, and `rows_each` their mean in the whole table. The intraclass
    correlations of a number leave out what it shares with its neighbours; the `overall` ones do not.
    The `local` ones always do, and so take the neighbours of text in the order of its names.
    """

    field: Field
    is_feature: bool
    is_code: bool
    is_whole: bool
    sizes: np.ndarray
    rows_each: float
    class_z: float
    local_class_z: float
    class_icc: float
    feature_icc: float
    overall_class_icc: float
    overall_feature_icc: float
    local_class_icc: float
    local_feature_iccs: np.ndarray

    @property
    def similarity(self) -> float:
        return self.overall_class_icc + self.overall_feature_icc

    def marks_subjects(self) -> bool:
        """Whether the rows that share a value are more alike than a real category or quantity makes them."""
        if self._is_category():
            return False
        if not self.is_feature and self.is_code and self.rows_each <= _SIZES[1]:
            # No feature is lost by grouping, so any similarity is reason enough, but for the mere trend of a
            # measurement that was left out. Ids that are sorted by class have a far stronger one.
            is_sorted = self.overall_class_icc >= _CLASS_LIMITS[1]
            class_z = self.class_z if is_sorted else self.local_class_z
            return class_z >= _WEAK_Z or self.feature_icc >= _FEATURE_LIMITS[0]
        is_clear = self.class_z >= _STRONG_Z
        if not self.is_whole or len(self.sizes) < _MANY_SUBJECTS:
            return is_clear and min(self.class_icc, self.feature_icc) >= _STRICT_LIMIT
        # Scattered numbers may be prices, each of a few like goods.
        class_limit = self._limit(_CLASS_LIMITS) if self.is_code else _CLASS_LIMITS[1]
        by_class = is_clear and self.class_icc >= class_limit
        by_features = self.feature_icc >= self._limit(_FEATURE_LIMITS)
        return by_class or by_features or (is_clear and self._is_cohort())

    def _is_category(self) -> bool:
        """Whether it is a grade or a product, which may all but fix the class and still be a fair feature.

        Its few values are large, uneven or in order of risk, and the other features do not tell them apart.
        """
        mean, variance = self.sizes.mean(), self.sizes.var()
        if len(self.sizes) >= _CATEGORY_VALUES or variance <= _PANEL_DISPERSION * mean:
            return False
        is_graded = self.local_class_icc < self.overall_class_icc / 2
        is_shaped_so = is_graded or self.rows_each > _SIZES[1] or variance > _COHORT_DISPERSION * mean
        # Where the column is left out, one feature that stands in for it is enough to leak.
        feature_icc = self.local_feature_iccs.mean() if self.is_feature else self.local_feature_iccs.max()
        return bool(is_shaped_so and feature_icc < _CATEGORY_LIMIT)

    def _limit(self, limits: tuple[float, float]) -> float:
        return float(np.interp(np.log(self.rows_each), np.log(_SIZES), limits))

    def _is_cohort(self) -> bool:
        """Whether even sizes make up for moderate similarity: real categories' sizes vary widely."""
        mean, variance = self.sizes.mean(), self.sizes.var()
        is_panel = len(self.sizes) >= _PANEL_SUBJECTS and variance <= _PANEL_DISPERSION * mean
        # A panel's ids may be sorted by outcome, so that neighbours are alike too.
        if is_panel and self.is_code and self.rows_each <= _PANEL_ROWS:
            return self.overall_class_icc >= _COHORT_LIMIT
        return bool(
            variance <= _COHORT_DISPERSION * mean
            and self.rows_each <= _COHORT_ROWS
            and min(self.class_icc, self.feature_icc) >= _COHORT_LIMIT
            and self.class_icc + self.feature_icc >= _COHORT_SUM_LIMIT
        )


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
    evaluate, candidates = _CandidateEvaluator(systematic_sample(features), y, rows, is_copy), []
    for field in sorted(fields, key=lambda field: field.name in names)[:_MAX_CANDIDATES]:
        if candidate := evaluate(field, field.name in names):
            candidates.append(candidate)
    if not candidates:
        return None
    # A subject's age or income marks it nearly as well as its id does.
    best = max(candidate.similarity for candidate in candidates)
    tied = [candidate for candidate in candidates if candidate.similarity >= best - _TIE]
    most_rows = _SIZE_TIE * min(candidate.rows_each for candidate in tied)
    return max(tied, key=lambda c: (not c.is_feature, c.rows_each <= most_rows, c.is_code, c.is_whole)).field


def is_whole(field: Field, rows: np.ndarray) -> bool:
    """Whether these rows hold only categories or whole numbers."""
    cells = field.cells[rows]
    return not (np.floor(cells) < cells).any()


class _CandidateEvaluator:
    """Evaluates one column at a time against the same features and classes."""

    def __init__(self, features: list[Field], y: np.ndarray, rows: np.ndarray, is_copy: np.ndarray | None):
        self._features, self._y, self._rows, self._is_copy = features, y, rows, is_copy

    def __call__(self, field: Field, is_feature: bool) -> _Candidate | None:
        rows, rows_each = self._clustered_rows(field, is_feature)
        if not len(rows):
            return None
        values, sizes = np.unique(field.cells[rows], return_counts=True)
        if not _repeats(sizes) or not len(classes := class_indicators(self._y[rows])):
            return None
        by_class = intraclass_correlation(classes, sizes)
        if is_feature and (by_class.z.max() < _WEAK_Z or by_class.icc.max() < _MIN_CLASS_ICC):
            return None
        others = [feature for feature in self._features if feature is not field]
        if by_class.z.max() < _WEAK_Z and _are_plainly_unlike(others, rows, sizes):
            return None
        scores = midranks(others, rows)
        if is_feature and len(sizes) < _FINE_VALUES and len(np.unique(hash_rows(scores.T))) < len(sizes):
            return None
        by_feature = intraclass_correlation(scores if len(scores) else np.zeros((1, len(rows))), sizes)
        # A quantity's neighbouring values mark like rows too; an id's do not.
        is_quantity = field.kind == NUMERIC or field.ordered
        candidate = _Candidate(
            field=field,
            is_feature=is_feature,
            is_code=_is_code(field, values),
            is_whole=is_whole(field, rows),
            sizes=sizes,
            rows_each=rows_each,
            class_z=float(by_class.z.max()),
            local_class_z=float((by_class.local_z if is_quantity else by_class.z).max()),
            class_icc=float(np.median(by_class.local_icc if is_quantity else by_class.icc)),
            feature_icc=float(np.mean(by_feature.local_icc if is_quantity else by_feature.icc)),
            overall_class_icc=float(np.median(by_class.icc)),
            overall_feature_icc=float(by_feature.icc.mean()),
            local_class_icc=float(np.median(by_class.local_icc)),
            local_feature_iccs=by_feature.local_icc,
        )
        return candidate if candidate.marks_subjects() else None

    def _clustered_rows(self, field: Field, is_feature: bool) -> tuple[np.ndarray, float]:
        """Rows sorted by their value, and the table's rows for each value. No rows if it cannot be an id."""
        scale = len(self._y) / len(self._rows)
        # Fractions are not worth a pass over a long table.
        if scale > 1 and not is_whole(field, self._rows[:_FINE_VALUES]):
            return self._rows[:0], 0
        cells = field.cells[self._rows]
        is_known = ~np.isnan(cells)
        rows, cells = self._rows[is_known], np.sort(cells[is_known])
        if (n_values := _count_runs(cells)) < MIN_SUBJECTS:
            return rows[:0], 0
        # The sample splits subjects up. But windows hold few large ones, so pairs of their rows are better.
        needed = 2 if scale * len(rows) > 2 * _SIZES[1] * n_values else _SIZES[0]
        if scale > 1 and len(rows) < needed * n_values:
            rows, scale = rows_in_windows(field.cells, cells, _WINDOWS)[: 4 * SAMPLE_ROWS], 1
        if is_feature and self._is_copy is not None:
            originals = rows[~self._is_copy[rows]]
            values = np.unique(field.cells[originals])
            # An id that tells each original from all others marks its copies rightly.
            rows = rows if len(values) == len(originals) and _is_code(field, values) else originals
        cells = field.cells[rows]
        order = cells.argsort()
        return rows[order], scale * len(rows) / _count_runs(cells[order])


def _are_plainly_unlike(features: list[Field], rows: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether a trial on some of many values leaves the features' correlation far below any limit."""
    step = min((len(rows) - len(sizes)) // _TRIAL_REPEATS, len(sizes) // _TRIAL_VALUES)
    if step < 2 or not features:
        return False
    is_tried = np.arange(len(sizes)) % step == 0
    tried = rows[np.repeat(is_tried, sizes)]
    if len(tried) - np.count_nonzero(is_tried) < _TRIAL_REPEATS / 2:
        return False
    similarity = intraclass_correlation(midranks(features, tried), sizes[is_tried])
    return bool(similarity.icc.mean() < _FEATURE_LIMITS[0] / 3)


def _count_runs(cells: np.ndarray) -> int:
    """The number of distinct values among sorted cells."""
    return int(np.count_nonzero(cells[1:] != cells[:-1])) + 1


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
