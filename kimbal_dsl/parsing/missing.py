"""The words that mean a missing cell."""

from collections.abc import Iterable

from kimbal_dsl.parsing.spelling import tidy

_SHEET_ERRORS = ("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!")
MISSING_WORDS = ("?", "NA", "<null>", "NULL", "\\N", "NaN", "nan", "NaT", "<NA>", *_SHEET_ERRORS)


def missing_words(given: Iterable[str] | None) -> frozenset[str]:
    """The words of `missing=`, else the default ones. An empty cell is always missing.

    Entries for one column, such as `bp: 999`, leave the default words in force; see `schema/hints.py`.
    """
    words = MISSING_WORDS if given is None else tuple(given)
    if words and all(": " in word for word in words):
        words += MISSING_WORDS
    return frozenset(("", *map(tidy, words)))
