"""Dictionary encoding of a column, so that each distinct value is parsed only once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import from_numpy, is_text, text_array, text_buffers, to_numpy
from kimbal_dsl.parsing.spelling import text_of, tidy

# Up to this many distinct values are parsed one by one in Python, and more by whole arrays.
MAX_SCALAR_VALUES = 1000
# The number of values that are tried before a parser is run on all of them.
_SAMPLE_SIZE = 200


@dataclass(frozen=True, eq=False)
class Distinct:
    """`codes` are the cells' positions in `values`, or -1 for a null. A value that no cell holds is null."""

    codes: np.ndarray
    values: pa.Array

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        if column.null_count == len(column):
            return cls(np.full(len(column), -1), text_array([]))
        if (
            is_text(column)
            and column.num_chunks == 1
            and (letters := _single_letters(column.chunk(0))) is not None
        ):
            numbered = from_numpy(letters).dictionary_encode()  # Three times as quick as for text.
            texts = text_array(bytes(numbered.dictionary.to_pylist()).decode())
            return cls(to_numpy(numbered.indices, np.int32, -1), texts.cast(column.type))
        is_encoded = pa.types.is_dictionary(column.type)
        encoded = column if is_encoded else column.dictionary_encode()
        array = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
        indices = array.indices if array.indices.type == pa.int32() else array.indices.cast(pa.int32())
        codes, values = to_numpy(indices, np.int32, -1), array.dictionary
        if is_encoded:
            is_used = np.zeros(len(values) + 1, np.bool_)
            is_used[codes] = True
            if not is_used[:-1].all():
                values = values.take(from_numpy(np.arange(len(values)), is_used[:-1]))
        return cls(codes, values)

    @property
    def is_large_text(self) -> bool:
        """Whether the values are text, and too many to parse one by one."""
        return len(self.values) > MAX_SCALAR_VALUES and is_text(self.values)

    @cached_property
    def texts(self) -> list[str]:
        return tidy_texts(self.values)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of cells that hold each value."""
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.values) + 1)[1:]

    @cached_property
    def sample(self) -> list[str]:
        """Evenly spaced texts."""
        step = len(self.values) // _SAMPLE_SIZE
        return self.texts_at(np.arange(0, len(self.values), step)) if step > 1 else self.texts

    def texts_at(self, positions: np.ndarray) -> list[str]:
        return tidy_texts(self.values.take(from_numpy(positions))) if len(positions) else []

    def example(self, mask: np.ndarray) -> str:
        """The first text that `mask` selects, cut short for a message."""
        return self.texts_at(np.flatnonzero(mask)[:1])[0][:40]

    def is_in(self, words: frozenset[str]) -> np.ndarray:
        """The mask of the values that are among these words, of which one is the empty text."""
        from pyarrow import compute

        if not self.is_large_text:
            return np.array([text in words for text in self.texts], np.bool_)
        others = mask_missing_words(compute.utf8_trim_whitespace(self.values), words)
        return to_numpy(others.is_null().cast(pa.int8()), np.int8, 1).view(np.bool_)


def _single_letters(texts: pa.Array) -> np.ndarray | None:
    """Each text's one byte, as codes like `Y` and `N` have; None if any has more or fewer."""
    letters, ends = text_buffers(texts)
    return (
        letters
        if len(letters) == len(texts) and not texts.null_count and (ends[1:] > ends[:-1]).all()
        else None
    )


def tidy_texts(values: pa.Array | pa.ChunkedArray) -> list[str]:
    """Each value as normalised text, which is empty for a null or NaN."""
    if pa.types.is_floating(values.type) and values.type != pa.float64():
        # Arrow writes a float32 with the fewest digits that identify it, so 0.3 stays 0.3.
        values = values.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
    return ["" if value is None or value != value else tidy(text_of(value)) for value in values.to_pylist()]


def mask_missing_words(texts: pa.Array, missing: frozenset[str]) -> pa.Array:
    """The texts with null in place of each missing word."""
    from pyarrow import compute

    words = text_array([*missing, ""]).cast(texts.type)
    is_missing = compute.or_(compute.is_in(texts, value_set=words), compute.invert(_has_letters(texts)))
    return compute.if_else(is_missing, words[-1], texts) if is_missing.true_count else texts


def _has_letters(texts: pa.Array) -> pa.Array:
    from pyarrow import compute

    return compute.binary_length(texts).cast(pa.bool_())
