"""A column as its distinct values, so that each is judged only once, and as sorted categories."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import is_text, letters_of, looked_up, strings, to_numpy, viewed, wrapped
from kimbal_dsl.parsing.spelling import PLAIN_NUMBER, spelling_keys, text_of, tidy

MANY = 1000  # Values. For more, it pays to work on whole arrays.
_SAMPLE = 200
_CODE_TYPES: dict[pa.DataType, type[np.generic]] = {
    pa.int8(): np.int8,
    pa.int16(): np.int16,
    pa.int32(): np.int32,
}

Categories = tuple[np.ndarray, tuple[str, ...], dict[str, str]]


@dataclass(frozen=True, eq=False)
class Distinct:
    """`codes` are the cells' positions in `values`, or -1 for a null. A value that no cell holds is null."""

    codes: np.ndarray
    values: pa.Array

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        if column.null_count == len(column):
            return cls(np.full(len(column), -1), strings([]))
        if (letters := _single_letters(column)) is not None:
            data, least = letters.tobytes(), int(letters.min())
            texts = [chr(at) if at in data else "" for at in range(least, int(letters.max()) + 1)]
            return cls(letters - least, strings(texts))
        declared = pa.types.is_dictionary(column.type)
        whole = column if declared else column.dictionary_encode()
        whole = whole.chunk(0) if whole.num_chunks == 1 else whole.combine_chunks()
        indices = whole.indices if whole.indices.type in _CODE_TYPES else whole.indices.cast(pa.int32())
        codes, values = viewed(indices, _CODE_TYPES[indices.type], -1), whole.dictionary
        if declared:
            held = np.zeros(len(values) + 1, np.bool_)
            held[codes[:: 1 + len(codes) // MANY]] = True
            if not held[:-1].all():
                held[codes] = True
                values = values.take(wrapped(np.arange(len(values)), held[:-1]))
        return cls(codes, values)

    @cached_property
    def texts(self) -> list[str]:
        return tidy_texts(self.values)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.values) + 1)[1:]

    @cached_property
    def sample(self) -> list[str]:
        step = len(self.values) // _SAMPLE
        return self.texts_at(np.arange(0, len(self.values), step)) if step > 1 else self.texts

    def texts_at(self, places: np.ndarray) -> list[str]:
        return tidy_texts(self.values.take(wrapped(places))) if len(places) else []

    def categories(self, missing: frozenset[str], exact: bool = False) -> Categories:
        """Each cell's position among the sorted categories, those, and the spellings read as another."""
        if len(self.values) > MANY and (keys := self._sorted_keys(missing)):
            return keys
        distinct = set(self.texts) - missing
        merged: dict[str, str] = {}
        if all(map(PLAIN_NUMBER.fullmatch, distinct)):
            categories = sorted((text for text in sorted(distinct) if float(text) == float(text)), key=float)
        else:
            merged = {} if exact else self._other_spellings(list(distinct))
            categories = sorted(sorted(distinct - merged.keys()), key=str.casefold)
        position = {text: code for code, text in enumerate(categories)}
        position |= {text: position[usual] for text, usual in merged.items()}
        places = [position.get(text, np.nan) for text in self.texts]
        dtype = np.float32 if len(categories) < 2**24 else np.float64
        return looked_up(places, self.codes, dtype), tuple(categories), merged

    def _other_spellings(self, distinct: list[str]) -> dict[str, str]:
        """For each text that is a rarer spelling of another, the commonest one."""
        if len(set(keys := spelling_keys(distinct))) == len(distinct):
            return {}
        counts = Counter[str]()
        for text, count in zip(self.texts, self.counts.tolist(), strict=True):
            counts[text] += count
        usual: dict[str, str] = {}
        by_use = sorted(zip(map(counts.get, distinct), distinct, keys, strict=True), reverse=True)
        return {text: first for _, text, key in by_use if (first := usual.setdefault(key, text)) != text}

    def _sorted_keys(self, missing: frozenset[str]) -> Categories | None:
        """The quick way with names and keys such as `P00017`. None if a cell may need tidying or merging."""
        from pyarrow import compute

        if not is_text(self.values):
            return None
        keys = without(self.values, missing)
        numbers = all(text in missing or PLAIN_NUMBER.fullmatch(text) for text in self.sample)
        pattern = (
            rf"^\d{{{len(max(self.sample, key=len))}}}$" if numbers else r"^[!-&(-<>-~][!-~]*( [!-~]+)*$"
        )
        if not compute.all(compute.match_substring_regex(keys, pattern)).as_py():
            return None
        lower = compute.ascii_lower(keys)
        order = compute.sort_indices(lower)[: len(keys) - keys.null_count]
        if compute.count_distinct(compute.ascii_rtrim(lower, ".")).as_py() < len(order):
            return None
        places = np.full(len(keys), np.nan)
        places[to_numpy(order, np.uint64, 0)] = np.arange(len(order))
        return looked_up(places, self.codes), tuple(keys.take(order).to_pylist()), {}


def tidy_texts(values: pa.Array | pa.ChunkedArray) -> list[str]:
    return ["" if value is None or value != value else tidy(text_of(value)) for value in values.to_pylist()]


def without(texts: pa.Array, missing: frozenset[str]) -> pa.Array:
    """Null in place of each missing word."""
    from pyarrow import compute

    words = strings([*missing, ""]).cast(texts.type)
    gaps = compute.is_in(texts, value_set=words)
    return compute.if_else(gaps, words[-1], texts) if gaps.true_count > texts.null_count else texts


def _single_letters(column: pa.ChunkedArray) -> np.ndarray | None:
    """A long column of one-letter codes is its own encoding."""
    if not is_text(column) or column.null_count or len(column) < MANY:
        return None
    parts = []
    for letters, ends in map(letters_of, filter(len, column.chunks)):
        if len(letters) != len(ends) - 1 or (ends[1:] == ends[:-1]).any():
            return None
        parts.append(letters.view(np.int8))
    return np.concatenate(parts)
