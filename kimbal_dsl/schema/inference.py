"""The result of type inference, and the parts of a format that every kind of column has."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.cells import Cells, cell_type
from kimbal_dsl.parsing.distinct import Distinct
from kimbal_dsl.parsing.missing import MISSING_WORDS
from kimbal_dsl.table import Column, ColumnFormat, Storage

# A model keeps no more than this many of a column's stray words, so that it stays small.
MAX_STRAY_WORDS = 20


@dataclass(frozen=True)
class Inference:
    """A column's record. See `Field` for the rest."""

    column: Column
    notes: tuple[str, ...] = ()
    error: tuple[str, str] | None = None
    declared: bool = False

    def with_notes(self, notes: tuple[str, ...]) -> Self:
        return replace(self, notes=(*notes, *self.notes))


def base_format(cells: Cells, **fields: Any) -> ColumnFormat:
    """A format with the cells' storage and missing words, and these other fields."""
    return ColumnFormat(_storage(cells.array.type), _in_order(cells.missing), **fields)


def stray_words(distinct: Distinct, is_word: np.ndarray) -> tuple[str, ...]:
    """The commonest of the values that `is_word` selects."""
    words = np.flatnonzero(is_word)
    commonest = words[np.argsort(-distinct.counts[words], kind="stable")[:MAX_STRAY_WORDS]]
    return tuple(sorted(set(distinct.texts_at(commonest))))


@lru_cache(maxsize=64)
def _storage(arrow_type: pa.DataType) -> Storage:
    declared = cell_type(arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type)
    return "timestamp" if declared == "time" else declared


@lru_cache(maxsize=64)
def _in_order(missing: frozenset[str]) -> tuple[str, ...]:
    default = [word for word in MISSING_WORDS if word in missing]
    return (*default, *sorted(missing.difference(default, [""])))
