"""The words that mean a missing cell."""

from collections.abc import Iterable

from kimbal_dsl.parsing.spelling import tidy

_SHEET_ERRORS = ("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!")


MISSING_WORDS = ("?", "NA", "<null>", "NULL", "\\N", "NaN", "nan", "NaT", "<NA>", *_SHEET_ERRORS)


def missing_words(given: Iterable[str] | None) -> frozenset[str]:
    """The user's words or the usual ones. An empty cell is always missing."""
    return frozenset(("", *map(tidy, MISSING_WORDS if given is None else given)))
