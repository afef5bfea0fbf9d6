"""The target: whether a column holds classes, and which column is the likeliest to be predicted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.parsing.spelling import parse_plain_number
from kimbal_dsl.schema.fields import DATE, Field
from kimbal_dsl.table import Table

_TARGET_NAME = re.compile(
    r"y|(.*[\W_])?(class|target|label|outcome|result|diagnosis|survived|died|churn(ed)?|fraud|default|relapse"
    r"|(loan|vital)[\W_]?status)",
    re.IGNORECASE,
)
# A column with more distinct values than this is not offered as a target.
_MAX_CANDIDATE_CLASSES = 20
# A message names this many of the candidates.
_MAX_SHORTLIST = 6
# A target with more distinct numbers than this is refused as a measurement.
_MAX_NUMERIC_CLASSES = 50
# Whole numbers look like a count from this many distinct values: if they start at 0, and otherwise.
_MIN_COUNT_VALUES_FROM_ZERO = 6
_MIN_COUNT_VALUES = 11
# The numbers that stand for two classes. Other pairs, such as 36 and 60, are more often quantities.
_BINARY_CODES = ((0, 1), (1, 2), (-1, 1))
# A likely target is missing in at most this share of the rows.
_MAX_MISSING_SHARE = 0.2
# Of two classes, one with fewer rows than this is too small to learn.
_MIN_CLASS_ROWS = 5
# Of two binary columns, the rarer is clearly the outcome if its minority share is in this range,
# and the other's is above the range and `_RARITY_MARGIN` times as large.
_RARE_SHARES = (0.02, 0.25)
_RARITY_MARGIN = 2
# Distinct values are first counted in this many rows, which spares most columns a full sort.
_HEAD_ROWS = 1000


class _Values(NamedTuple):
    """A column's cells: numbers, or positions in `categories`, with NaN where missing."""

    name: str
    cells: np.ndarray
    categories: tuple[str, ...] | None


class Plausibility(IntEnum):
    """How much a column's values look like a target; lower is likelier."""

    BINARY = 0
    MULTICLASS = 1
    UNLIKELY = 2


@dataclass(frozen=True)
class Candidate:
    """A column that could be read as classes. `objection` completes "the column …" if it is `UNLIKELY`."""

    name: str
    plausibility: Plausibility
    n_classes: int
    minority_share: float
    objection: str = ""

    @property
    def tier(self) -> tuple[bool, bool, int]:
        """The sort key. A name such as `label` counts only among columns whose values suit a target."""
        return self.plausibility is Plausibility.UNLIKELY, not is_target_name(self.name), self.plausibility


@dataclass(frozen=True)
class TargetGuess:
    """Why the last column may not be the target, and the `candidates`, likeliest first.

    `objection` follows that column's name in a sentence. `is_clear` says that the first candidate stands out.
    """

    last_column: str
    objection: str
    candidates: tuple[str, ...]
    is_clear: bool

    @property
    def reason(self) -> str:
        return f"the last column, `{self.last_column}`, {self.objection}"

    @property
    def shortlist(self) -> str:
        """The likeliest candidates, for a message."""
        return format_names(self.candidates, _MAX_SHORTLIST)

    @property
    def note(self) -> str:
        """What a run says, which keeps the last column."""
        others = format_names(name for name in self.candidates if name != self.last_column)
        return (
            f"The target is the last column, `{self.last_column}`, which {self.objection}. "
            f"If you meant {others}, set `target=`."
        )


class NoClassesError(KimbalError):
    """The target holds no classes. `likely` has the other columns that might."""

    def __init__(self, cause: str, fix: str, likely: TargetGuess | None = None) -> None:
        super().__init__(cause, fix)
        self.likely = likely


def is_target_name(name: str) -> bool:
    """Whether a column's name suggests a target, as `label` or `churned` does."""
    return bool(_TARGET_NAME.fullmatch(name))


def minority_class(y: np.ndarray) -> int:
    """The class with the fewest rows. A tie goes to the last, which is `1`, `yes` or `True`."""
    counts = np.bincount(y)
    return len(counts) - 1 - int(counts[::-1].argmin())


def review_default_target(labels: Field, others: Iterable[Field]) -> TargetGuess | None:
    """A guess at the target if the last column, `labels`, looks wrong. All fields hold every row."""
    if is_target_name(labels.name):
        return None
    last = _candidate(_Values(labels.name, labels.cells, labels.categories), _MAX_NUMERIC_CLASSES)
    if last is None:
        return None
    likely = [other for other in _rank(_values_of(others)) if other.plausibility is not Plausibility.UNLIKELY]
    if last.plausibility is Plausibility.UNLIKELY and likely:
        # A few categories, such as a region, are no better a target than a count, such as a score.
        is_clear = _stands_out(likely) and (
            likely[0].plausibility is Plausibility.BINARY or is_target_name(likely[0].name)
        )
        return TargetGuess(last.name, last.objection, _names([*likely, last]), is_clear)
    if not (named := [other for other in likely if is_target_name(other.name)]):
        return None
    # Features are called `ticket_class` or `default` too, so a last column with likelier values stays first.
    stays = last.plausibility is Plausibility.BINARY and (
        last.minority_share <= _RARE_SHARES[1] or named[0].plausibility is Plausibility.MULTICLASS
    )
    candidates = [last, *named] if stays else [*named, last]
    return TargetGuess(last.name, "is not named like an outcome", _names(candidates), stays)


def other_binary_targets(table: Table) -> tuple[str, ...]:
    """The binary features, likeliest target first. Empty if the target is named like an outcome."""
    schema = table.schema
    if is_target_name(schema.target):
        return ()
    features = _rank(
        _Values(column.name, table.X[:, index], column.categories or column.order)
        for index, column in enumerate(schema.columns)
        if not column.is_date
    )
    return _names([feature for feature in features if feature.plausibility is Plausibility.BINARY])


def require_classes(labels: Field, others: Iterable[Field], forced: bool) -> None:
    """Refuse a target with under two classes or, unless `forced`, one that is a measurement or an id."""
    classes = labels.categories or ()
    if not classes:
        cause, fix = "is empty", "fill it in"
    elif len(classes) == 1:
        cause, fix = f"has only one class, `{classes[0]}`", "add rows of another class"
    elif not forced and _has_too_many_classes(classes, len(labels.cells)):
        cause = f"has {len(classes):,} different values in {len(labels.cells):,} rows: too many for classes"
        fix = "group its values into classes"
    else:
        return
    fix, guess = f"{fix}, or name another column with `target=`", None
    if ranked := _rank(_values_of(others)):
        guess = TargetGuess(labels.name, "holds no classes", _names(ranked), _stands_out(ranked))
        fix += f"; likely class columns: {guess.shortlist}"
    raise NoClassesError(f"the target `{labels.name}` {cause}", fix, guess)


def _has_too_many_classes(classes: tuple[str, ...], n_rows: int) -> bool:
    """Whether the values look like a measurement or an id, and not like classes."""
    numbers = [number for number in map(parse_plain_number, classes) if number is not None]
    if len(numbers) > len(classes) / 2 and not all(number.is_integer() for number in numbers):
        return len(classes) > min(_MAX_CANDIDATE_CLASSES, max(2, n_rows / 2))
    max_classes = min(max(5, n_rows / 2), max(100, n_rows / 10))
    return len(classes) > max_classes or len(numbers) > _MAX_NUMERIC_CLASSES


def _values_of(fields: Iterable[Field]) -> list[_Values]:
    return [_Values(field.name, field.cells, field.categories) for field in fields if field.kind != DATE]


def _rank(columns: Iterable[_Values]) -> list[Candidate]:
    """The columns that could be read as classes, likeliest first."""
    candidates = (
        _candidate(column, min(_MAX_CANDIDATE_CLASSES, max(2, len(column.cells) // 2))) for column in columns
    )
    return sorted(
        filter(None, candidates),
        key=lambda candidate: (candidate.tier, candidate.n_classes, _rarity(candidate)),
    )


def _rarity(candidate: Candidate) -> tuple[bool, float]:
    """A sort key: the rarer minority first, but very rare ones last, as most of those are mere flags."""
    is_flag = candidate.minority_share < _RARE_SHARES[0]
    return is_flag, -candidate.minority_share if is_flag else candidate.minority_share


def _stands_out(ranked: list[Candidate]) -> bool:
    """Whether the first candidate is clearly likelier than every other."""
    best, *others = ranked
    rivals = [other.minority_share for other in others if other.tier == best.tier]
    if not rivals:
        return True
    low, high = _RARE_SHARES
    return (
        best.plausibility is Plausibility.BINARY
        and low <= best.minority_share <= high
        and min(rivals) > max(high, _RARITY_MARGIN * best.minority_share)
    )


def _candidate(column: _Values, max_classes: int) -> Candidate | None:
    """Judge a column by its values. None for a constant, or over `max_classes` distinct values."""
    if len(np.unique(column.cells[:_HEAD_ROWS])) > max_classes + 1:
        return None
    values, counts = np.unique(column.cells[~np.isnan(column.cells)], return_counts=True)
    if not 2 <= len(values) <= max_classes:
        return None
    numbers = _as_numbers(column, values)
    missing_share = 1 - counts.sum() / len(column.cells)
    objection = ""
    if missing_share > _MAX_MISSING_SHARE:
        objection = f"is empty in {missing_share:.0%} of the rows"
    elif numbers and not all(number.is_integer() for number in numbers):
        objection = "looks like a measurement"
    elif numbers and len(numbers) >= (_MIN_COUNT_VALUES if numbers[0] else _MIN_COUNT_VALUES_FROM_ZERO):
        objection = "looks like a count"
    elif len(values) == 2 and counts.min() < min(_MIN_CLASS_ROWS, _RARE_SHARES[0] * counts.sum()):
        objection = "is the same in nearly every row"
    if objection:
        plausibility = Plausibility.UNLIKELY
    elif len(values) == 2 and (not numbers or numbers in _BINARY_CODES):
        plausibility = Plausibility.BINARY
    else:
        plausibility = Plausibility.MULTICLASS
    return Candidate(column.name, plausibility, len(values), counts.min() / counts.sum(), objection)


def _as_numbers(column: _Values, values: np.ndarray) -> tuple[float, ...]:
    """The numbers behind a column's distinct cells, sorted; empty if any is a word."""
    if column.categories is None:
        return tuple(values.tolist())
    parsed = [parse_plain_number(column.categories[int(code)]) for code in values]
    numbers = sorted(number for number in parsed if number is not None)
    return tuple(numbers) if len(numbers) == len(parsed) else ()


def _names(candidates: list[Candidate]) -> tuple[str, ...]:
    return tuple(candidate.name for candidate in candidates)
