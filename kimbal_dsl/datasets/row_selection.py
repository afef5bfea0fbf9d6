"""Selects a source's rows to learn from: those that have a class and pass `where`."""

from dataclasses import dataclass, replace

import numpy as np

from kimbal_dsl.datasets.preparation import Prepared
from kimbal_dsl.schema.fields import Field, find_empty_rows


@dataclass(frozen=True, eq=False)
class RowSelection:
    """`rows` are the selected positions, or None for all, and `labels` their classes.

    `unlabelled` are the positions of the rows that pass and are not blank, but are left out for want of a
    class. A profile counts them too.
    """

    labels: Field
    rows: np.ndarray | None
    unlabelled: np.ndarray
    has_last_row: bool = True

    @property
    def n_rows(self) -> int:
        return len(self.labels.cells) + len(self.unlabelled)

    def count_missing(self, whole: Field, selected: Field) -> int:
        """A column's missing cells in the counted rows, given all its cells and the selected ones."""
        return selected.missing + int(np.count_nonzero(np.isnan(whole.cells[self.unlabelled])))


def select_rows(
    labels: Field, fields: list[Field], prepared: Prepared, keep_unlabelled: bool
) -> RowSelection:
    """With `keep_unlabelled` every row stays, and one that fails `where` has no class."""
    no_rows, is_derived = np.empty(0, np.intp), labels.name in prepared.values
    if not (prepared.conditions or is_derived or (labels.missing and not keep_unlabelled)):
        return RowSelection(labels, None, no_rows)
    prepared.require_classes_left(labels)
    passes = prepared.passes() if prepared.conditions else np.ones(len(labels.cells), np.bool_)
    if keep_unlabelled:
        masked = replace(labels, cells=np.where(passes, labels.cells, np.nan))
        return RowSelection(masked.take(np.arange(len(passes))), None, no_rows)
    # A blank line is no case, even if an expression such as `is missing` gives it a class.
    passes[find_empty_rows([field for field in (labels, *fields) if field.name not in prepared.values])] = (
        False
    )
    is_labelled = ~np.isnan(labels.cells)
    rows = np.flatnonzero(passes & is_labelled)
    if len(rows) == len(passes):
        return RowSelection(labels, None, no_rows)
    has_last_row = bool(passes[-1]) or not prepared.conditions
    return RowSelection(labels.take(rows), rows, np.flatnonzero(passes & ~is_labelled), has_last_row)
