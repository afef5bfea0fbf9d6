"""Finds the date in whose order nearby rows are alike, so that random folds would flatter a model."""

from collections.abc import Iterator, Sequence

import numpy as np

from kimbal_dsl.profiling.similarity import (
    SAMPLE_ROWS,
    class_indicators,
    intraclass_correlation,
    midranks,
    rows_in_windows,
    systematic_sample,
)
from kimbal_dsl.schema.fields import DATE, NUMERIC, Field

# Rows in a block of time. Short blocks show bursts, and long ones slow drift.
_BLOCK_ROWS = (3, 12, 50, 200)
_MIN_BLOCKS = 6
# Fewer distinct dates than this are a category.
_MIN_DATES = 4
# The intraclass correlations, within blocks, of the class and of some feature that let a model
# tell a row's class from its neighbours in time.
_MIN_CLASS_ICC = 0.01
_MIN_FEATURE_ICC = 0.1
# Standard errors by which both must exceed chance.
_MIN_Z = 4.0
# A feature whose ranks fall this closely as the date rises is an age, and the date a birth or a start.
_AGE_CORRELATION = -0.98
# Dates that span more days than this may be births, so a smooth trend over them is no evidence.
_MAX_DRIFT_DAYS = 30 * 365
# In a panel, under this share of the rows follow one of the same subject.
_MAX_SAME_SUBJECT_SHARE = 0.05
# The range of dates that are written as one number.
_DIGIT_DATES = (19000101, 21001231)
# Unix time in seconds, from 1990 to 2040.
_UNIX_TIMES = (6.3e8, 2.2e9)
# Bounds the work on a table of many dates.
_MAX_CANDIDATES = 10


def is_date(field: Field, rows: np.ndarray) -> bool:
    """Whether these rows hold dates, or numbers such as 20240331."""
    if field.kind != NUMERIC:
        return field.kind == DATE
    if field.cells[0] < _DIGIT_DATES[0]:
        return False
    cells = field.cells[rows]
    if not _DIGIT_DATES[0] <= np.fmin.reduce(cells) <= np.fmax.reduce(cells) <= _DIGIT_DATES[1]:
        return False
    cells = cells[~np.isnan(cells)]
    return bool(np.isin(cells // 100 % 100, range(1, 13)).all() and np.isin(cells % 100, range(1, 32)).all())


def _is_unix_time(field: Field, rows: np.ndarray) -> bool:
    """Whether these rows could be seconds or milliseconds since 1970."""
    if field.cells[0] < _UNIX_TIMES[0]:
        return False
    cells, (first, last) = field.cells[rows], _UNIX_TIMES
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    return any(first * unit <= low and high <= last * unit for unit in (1, 1000))


def find_time(
    fields: Sequence[Field],
    features: Sequence[Field],
    y: np.ndarray,
    rows: np.ndarray,
    is_copy: np.ndarray | None,
    subjects: Field | None,
) -> Field | None:
    """The date among `fields` in whose order both the class and some feature are autocorrelated, if any.

    `rows` is a sample. Copies, and the rows of one subject, are alike for other reasons than time.
    """
    features = systematic_sample([field for field in features if field is not subjects])
    dates = [f for f in fields if not f.error and (is_date(f, rows) or _is_unix_time(f, rows))]
    z_scores = {}
    for field in dates[:_MAX_CANDIDATES]:
        dated = rows[~np.isnan(field.cells[rows])]
        # A date that many rows lack is that of a later event, such as a default.
        if len(dated) < 0.8 * len(rows):
            continue
        samples = [dated]
        if len(rows) < len(y):  # A thin sample hides short bursts.
            samples.append(rows_in_windows(field.cells, np.sort(field.cells[dated]))[: 4 * SAMPLE_ROWS])
        z_scores[field] = max(
            _autocorrelation_z(field, features, y, *series)
            for sample in samples
            for series in _series(field, sample if is_copy is None else sample[~is_copy[sample]], subjects)
        )
    return max((f for f in z_scores if z_scores[f]), key=z_scores.__getitem__, default=None)


def _series(
    field: Field, rows: np.ndarray, subjects: Field | None
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Rows by date, ties in random order, each time with any subjects whose means must be taken out.

    Of subjects who come and go, one row each is taken. A panel's subjects overlap in time, so all rows serve.
    """
    rows = np.random.default_rng(0).permutation(rows)
    order = field.cells[rows].argsort(kind="stable")
    if subjects is None:
        yield rows[order], None
        return
    _, first, members = np.unique(subjects.cells[rows], True, True, equal_nan=False)
    yield rows[order[np.isin(order, first)]], None
    if len(rows) > 1 and np.mean(np.diff(members[order]) == 0) < _MAX_SAME_SUBJECT_SHARE:
        yield rows[order], members[order]


def _autocorrelation_z(
    field: Field, features: list[Field], y: np.ndarray, rows: np.ndarray, members: np.ndarray | None
) -> float:
    """The class's autocorrelation in standard errors, where a feature's would give it away; else 0."""
    times = field.cells[rows]
    if np.count_nonzero(np.diff(times)) + 1 < _MIN_DATES or not len(classes := class_indicators(y[rows])):
        return 0
    blocks = [
        np.bincount(np.arange(len(rows)) * (len(rows) // size) // len(rows))
        for size in _BLOCK_ROWS
        if len(rows) >= size * _MIN_BLOCKS
    ]
    position = np.linspace(-1, 1, len(rows))
    is_long = field.kind == DATE and times[-1] - times[0] > _MAX_DRIFT_DAYS
    classes = _demeaned(_detrended(classes, position) if is_long else classes, members)
    by_class = [intraclass_correlation(classes, sizes) for sizes in blocks]
    z = max((found.z[found.icc >= _MIN_CLASS_ICC].max(initial=0) for found in by_class), default=0)
    if z < _MIN_Z:
        return 0
    scores = midranks(features, rows)
    scores = scores[np.ptp(scores, axis=1) > 0]
    if any(np.corrcoef(ranks, position)[0, 1] < _AGE_CORRELATION for ranks in scores):
        return 0
    scores = _demeaned(scores, members)
    by_feature = (intraclass_correlation(scores, sizes) for sizes in blocks)
    return z if any(((f.icc >= _MIN_FEATURE_ICC) & (f.z >= _MIN_Z)).any() for f in by_feature) else 0


def _demeaned(scores: np.ndarray, members: np.ndarray | None) -> np.ndarray:
    """The within transformation: each row of `scores` less the mean of each subject, if there are any."""
    if members is None or not len(scores):
        return scores
    return scores - np.array([np.bincount(members, row) / np.bincount(members) for row in scores])[:, members]


def _detrended(scores: np.ndarray, position: np.ndarray) -> np.ndarray:
    """What a cubic in `position` leaves of each row of `scores`."""
    basis = np.linalg.qr(np.vander(position, 4))[0]
    return scores - scores @ basis @ basis.T
