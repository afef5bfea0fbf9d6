"""Finds a column's categories, and the position of each value among known ones."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import text_array, to_numpy
from kimbal_dsl.parsing.distinct import Distinct, mask_missing_words
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.spelling import PLAIN_NUMBER, spelling_keys, tidy

# Printable ASCII that `tidy` leaves as it is.
_TIDY_ASCII = r"^[!-&(-<>-~][!-~]*( [!-~]+)*$"


def find_categories(
    distinct: Distinct, missing: frozenset[str], merge: bool
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The sorted categories, and each other spelling with the category that it stands for.

    With `merge`, texts that differ only in letter case or the like are one, under the commonest spelling.
    """
    if distinct.is_large_text and (keys := _sorted_keys(distinct, missing)):
        return keys, {}
    texts = sorted(set(distinct.texts) - missing)
    spellings: dict[str, str] = {}
    if all(map(PLAIN_NUMBER.fullmatch, texts)) and not any("nan" in text.lower() for text in texts):
        categories = sorted(texts, key=float)
    else:
        spellings = _rarer_spellings(distinct, texts) if merge else {}
        categories = sorted((text for text in texts if text not in spellings), key=str.casefold)
    for written in distinct.values.to_pylist():
        if isinstance(written, str) and (text := tidy(written)) != written.strip() and text not in missing:
            spellings[written.strip()] = spellings.get(text, text)
    return tuple(categories), spellings


def category_codes(
    distinct: Distinct, categories: Sequence[str], spellings: Mapping[str, str], missing: frozenset[str]
) -> np.ndarray:
    """Each distinct value's position in `categories`: -1 if it is unseen, and NaN if it is missing."""
    codes, texts = np.full(len(distinct.values), -1.0), None
    if distinct.is_large_text:
        from pyarrow import compute

        known = text_array(categories).cast(distinct.values.type)
        found = compute.index_in(distinct.values, value_set=known, skip_nulls=True)
        codes[:] = to_numpy(found, np.int32, -1)
        codes[distinct.is_in(missing)] = -1
        texts = distinct.texts_at(np.flatnonzero(codes < 0))
    texts = distinct.texts if texts is None else texts
    present = [spellings.get(text, text) for text in texts if text not in missing]
    matched = iter(match_categories(present, categories) if present else ())
    codes[codes < 0] = [np.nan if text in missing else next(matched) for text in texts]
    return codes


def _rarer_spellings(distinct: Distinct, texts: list[str]) -> dict[str, str]:
    """For each text that is a rarer spelling of another, the commonest one."""
    if len(set(keys := spelling_keys(texts))) == len(texts):
        return {}
    counts = Counter[str]()
    for text, count in zip(distinct.texts, distinct.counts.tolist(), strict=True):
        counts[text] += count
    commonest: dict[str, str] = {}
    by_count = sorted(zip(map(counts.get, texts), texts, keys, strict=True), reverse=True)
    return {text: first for _, text, key in by_count if (first := commonest.setdefault(key, text)) != text}


def _sorted_keys(distinct: Distinct, missing: frozenset[str]) -> tuple[str, ...] | None:
    """Many keys such as `P00017`, sorted by Arrow. None if one may need tidying or merging."""
    from pyarrow import compute

    keys: pa.Array = mask_missing_words(distinct.values, missing).drop_null()
    are_numbers = all(text in missing or PLAIN_NUMBER.fullmatch(text) for text in distinct.sample)
    pattern = rf"^\d{{{len(max(distinct.sample, key=len))}}}$" if are_numbers else _TIDY_ASCII
    if not compute.all(compute.match_substring_regex(keys, pattern)).as_py():
        return None
    lower = compute.ascii_lower(keys)
    if compute.count_distinct(compute.ascii_rtrim(lower, ".")).as_py() < len(keys):
        return None
    return tuple(keys.take(compute.sort_indices(lower)).to_pylist())
