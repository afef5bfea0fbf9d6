"""Which new rows a model is meant for: those that pass the `where` that chose its training rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from typing import Self

import numpy as np

from kimbal_dsl.expressions.tree import Expression
from kimbal_dsl.io.raw import RawTable, match_columns
from kimbal_dsl.monitoring.feed import moves_with_time
from kimbal_dsl.schema.conform import encode_rows
from kimbal_dsl.table import Schema


@dataclass(frozen=True)
class Eligibility:
    """The conditions that a file's rows must pass, as in `TrainingSummary.filters`."""

    filters: Schema
    missing: Sequence[str] | None = None

    @classmethod
    def of(cls, filters: Schema, batches: Iterable[RawTable], missing: Sequence[str] | None) -> Self | None:
        """Those of `filters` that suit this file, if any. It is read until each has passed a row.

        One that no row passes chose the training period, or meets a broken feed. Either way, all rows count.
        """
        candidates: Self | None = None
        is_passed = np.zeros((), np.bool_)
        for raw in batches:
            candidates = candidates or cls(_select(filters, _are_testable(filters, raw)), missing)
            is_passed = is_passed | candidates._truths(raw).any(0)
            if is_passed.all():
                break
        return (
            cls(_select(candidates.filters, is_passed), missing) if candidates and is_passed.any() else None
        )

    @property
    def text(self) -> str:
        """The conditions as one."""
        conditions = [step.expression for step in self.filters.derivations[-len(self.filters.columns) :]]
        return str(reduce(lambda *pair: Expression("operator", "and", pair), conditions))

    def passes(self, raw: RawTable) -> np.ndarray:
        """The mask of a batch's rows that pass every condition."""
        return np.asarray(self._truths(raw).all(1))

    def _truths(self, raw: RawTable) -> np.ndarray:
        if not self.filters.columns:
            return np.empty((raw.rows, 0), np.bool_)
        return encode_rows(raw, self.filters, self.missing)[0] == 1


def _are_testable(filters: Schema, raw: RawTable) -> list[bool]:
    """Whether the file has each condition's columns. One on a single date chose the training period."""
    sources = (filters.source_columns([j]) for j in range(len(filters.columns)))
    return [
        len(match_columns((column.name for column in columns), raw.columns, raw.title)) == len(columns)
        and sum(map(moves_with_time, columns)) != 1
        for columns in sources
    ]


def _select(filters: Schema, is_kept: Iterable[bool]) -> Schema:
    return replace(filters, columns=tuple(compress(filters.columns, is_kept))).trimmed()
