"""A categorical cell as its category's name or code, by the spellings that `predict` knows."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import isfinite
from typing import TypeVar

from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.spelling import BOOLEAN_WORDS, LARGEST_EXACT, parse_plain_number
from kimbal_dsl.sql.source import SourceColumn
from kimbal_dsl.sql.syntax import case_of, case_when, comparison_literal

Key = TypeVar("Key")

UNSEEN = -1
# Two passes close a gap of up to four spaces.
_SINGLE_SPACES = [("\u00a0", " "), ("  ", " "), ("  ", " ")]
# What a rule sees for a category that no rule names.
_OTHER = "(other)"
# Up to this many untested categories are listed, to spare their cells the search for other spellings.
_MAX_LISTED_CATEGORIES = 50


def category_literals(source: SourceColumn) -> dict[int, str]:
    """What stands in SQL for each code and for UNSEEN: the name, or the code if names could collide."""
    column, dialect = source.column, source.dialect
    names = dict(enumerate(column.order or column.categories or ())) | {UNSEEN: _OTHER}
    if column.order:
        return {code: str(code) for code in names} | {UNSEEN: "NULL"}
    if dialect.can_compare_names and len(set(map(_collation_key, names.values()))) == len(names):
        return {code: dialect.string(name) for code, name in names.items()}
    return {code: str(code) for code in names}


def _collation_key(name: str) -> str:
    """The name without case, accents or spaces."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    return "".join(letter for letter in letters if not (unicodedata.combining(letter) or letter.isspace()))


def category_value(source: SourceColumn, literals: dict[int, str], tested: Collection[int]) -> str:
    """The cell's entry in `literals`; NULL if missing. Other categories than those `tested` are UNSEEN.

    A cell written exactly as a category is settled first, so that only odd cells are trimmed and cleaned.
    """
    column, dialect = source.column, source.dialect
    known = column.order or column.categories or ()
    exact = _recorded_codes(source, known)
    variants = _case_variants([*exact, *BOOLEAN_WORDS, "t", "f"])
    variants += [f"{text}." for text in variants if not text.endswith(".")]
    # A float's text, and the two ways in which a spreadsheet guards leading zeros.
    variants += [
        form for text in known if text.isdecimal() for form in (f"{text}.0", f'="{text}"', f"'{text}")
    ]
    codes = dict(zip(variants, match_categories(variants, known), strict=True)) | exact

    by_key = _group_by_code(_lower_case_keys(codes, known).items(), tested)
    by_number = _group_by_code(_number_codes(known).items(), tested)
    keys = {key for group in by_key.values() for key in group}
    missing = [text for text in source.missing if text not in exact]
    if by_number:
        missing += [text for text in ("NaN", "nan") if text not in exact]  # As engines write a float's NaN.
    others = [name for code, name in enumerate(known) if code not in tested]
    by_text = _group_by_code(
        [(text, code) for text, code in codes.items() if not (text.isascii() and text.lower() in keys)],
        tested,
    )

    untrimmed, text = dialect.untrimmed_text(source.cell), dialect.text(source.cell)
    branches = [(f"{untrimmed} = {dialect.string(known[code])}", literals[code]) for code in sorted(tested)]
    if others:
        branches.append(
            (f"{untrimmed} IN {dialect.strings(others[:_MAX_LISTED_CATEGORIES])}", literals[UNSEEN])
        )
    is_missing = f" OR {text} IN {dialect.strings(missing)}" if missing else ""
    branches.append((f"{source.cell} IS NULL{is_missing}", "NULL"))
    branches += [(f"{text} IN {dialect.strings(texts)}", literals[code]) for code, texts in by_text.items()]

    missing_numbers = [number for number in map(_finite_number, missing) if number is not None]
    numbers = [([comparison_literal(value)], "NULL") for value in missing_numbers]
    numbers += [([comparison_literal(values[0])], literals[code]) for code, values in by_number.items()]
    as_number = case_of(case_when([dialect.plain_number(text, text)]), numbers, literals[UNSEEN])
    lower = f"TRIM({dialect.replace(f'LOWER({text})', _SINGLE_SPACES)})"
    spellings = [(list(map(dialect.string, texts)), literals[code]) for code, texts in by_key.items()]
    return case_when(branches, case_of(lower, spellings, as_number))


def _recorded_codes(source: SourceColumn, known: Sequence[str]) -> dict[str, int]:
    """The code of each category and of each spelling that training saw, trimmed as SQL trims the cell."""
    codes: dict[str, int] = {}
    for code, category in enumerate(known):
        if codes.setdefault(category.strip(), code) != code:
            raise source.refusal(
                f"`{source.column.name}`, whose `{category}` differs from another category only in spaces",
                "merge or rename them, and run again",
            )
    spellings = ((text.strip(), category.strip()) for text, category in source.format.spellings)
    return {text: codes[category] for text, category in spellings if category in codes} | codes


def _case_variants(texts: Iterable[str]) -> list[str]:
    """Each text in its usual letter cases, composed and decomposed, with and without a closing full stop."""
    variants = (
        unicodedata.normalize(form, recase(stem))
        for text in texts
        for stem in (text, text.removesuffix("."))
        for recase in (str, str.lower, str.upper, str.capitalize, str.title)
        for form in ("NFC", "NFD")
    )
    return list(dict.fromkeys(variants))


def _lower_case_keys(codes: dict[str, int], known: Sequence[str]) -> dict[str, int]:
    """The lower-case spellings that stand for one category in any letter case, as `a` beside `A` does not."""
    cases = defaultdict(set)
    for text, code in codes.items():
        cases[" ".join(text.lower().split())].add(code)
    keys = list(cases)
    for recase in (str, str.upper, str.title):
        for key, code in zip(keys, match_categories(list(map(recase, keys)), known), strict=True):
            cases[key].add(code)
    return {key: found.pop() for key, found in cases.items() if len(found) == 1}


def _number_codes(known: Sequence[str]) -> dict[float, int]:
    """The numbers that stand for a category however they are written, as 6.0 does for `6`."""
    numbers = [number for number in map(_finite_number, [*known, "0", "1"]) if number is not None]
    codes = match_categories([f"{number:.17e}" for number in numbers], known)
    flags = match_categories(["0", "1"], known) if len(known) == 2 else [UNSEEN, UNSEEN]
    found = dict(zip(numbers, codes, strict=True))
    return found if UNSEEN in flags or "0" in known else found | {0.0: flags[0], 1.0: flags[1]}


def _finite_number(text: str) -> float | None:
    """The number that `text` spells, if a double tells it from its neighbours."""
    number = parse_plain_number(text)
    return number if number is not None and isfinite(number) and abs(number) < LARGEST_EXACT else None


def _group_by_code(pairs: Iterable[tuple[Key, int]], tested: Collection[int]) -> dict[int, list[Key]]:
    groups = defaultdict(list)
    for key, code in pairs:
        if code in tested:
            groups[code].append(key)
    return dict(sorted(groups.items()))
