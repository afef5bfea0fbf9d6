"""Turns the columns of `by=` into subgroups: a column's values, or bands of its numbers."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.loading import load_test_fields
from kimbal_dsl.evaluation.splits import Splitter
from kimbal_dsl.evaluation.subgroups import Partition
from kimbal_dsl.methods.preprocessing.cut_points import quantile_positions, thresholds_at
from kimbal_dsl.parsing.dates import date_text
from kimbal_dsl.plan.model import Source
from kimbal_dsl.rules.conditions import number_text
from kimbal_dsl.schema.fields import Field

_MISSING = "(missing)"
_OTHER = "(other)"
# A numeric column with more distinct values than this is cut into bands.
_MAX_DISTINCT_NUMBERS = 12
# Quartiles: finer bands would leave few rare rows in each.
_BANDS = 4
# Of a column with more values than this, the commonest are scored, and the rest together.
_MAX_VALUES = 50
# Where values are pooled, one with fewer rows than this is not scored alone.
_MIN_ROWS = 10


def build_partitions(
    source: Source, dataset: Dataset, splitter: Splitter, folder: Path, notes: list[str]
) -> tuple[Partition, ...]:
    """The subgroups of each column of `by=`, among the labelled rows or a test file's. Adds to `notes`."""
    evaluation = splitter.evaluation
    fields = list({field.name: field for field in map(dataset.ranks.field, evaluation.by)}.values())
    if (target := dataset.table.schema.target) in (field.name for field in fields):
        raise KimbalError(
            f"`by=` names the target, `{target}`, so each subgroup would hold one class",
            "name another column; `recall` and `specificity` score each class",
        )
    rows, first_row = splitter.rows, 0
    if fields and evaluation.test and splitter.test_rows is not None:
        columns = [field.column for field in fields]
        fields = load_test_fields(evaluation.test, source.options, folder, dataset, columns)
        rows, first_row = splitter.test_rows, len(dataset.table)
    return tuple(_partition(field.take(rows - first_row), rows, len(splitter.y), notes) for field in fields)


def _partition(field: Field, rows: np.ndarray, table_rows: int, notes: list[str]) -> Partition:
    """The subgroups of some `rows` of a table, whose cells `field` holds in that order. Adds to `notes`."""
    field.require_one_reading()
    present = ~np.isnan(field.cells)
    values, codes = np.unique(field.cells[present], return_inverse=True)
    text = date_text if field.column.is_date else number_text
    if field.categories is not None:
        labels = [field.categories[int(value)] for value in values]
    elif len(values) <= _MAX_DISTINCT_NUMBERS:
        labels = [text(value) for value in values.tolist()]
    else:
        ordered = values.repeat(np.bincount(codes))
        thresholds = thresholds_at(ordered, quantile_positions(ordered, _BANDS))
        codes, ends = thresholds.searchsorted(values)[codes], [text(end) for end in thresholds.tolist()]
        inner = (f"({low}, {high}]" for low, high in pairwise(ends))
        labels = [f"≤ {ends[0]}", *inner, f"> {ends[-1]}"]
    if len(labels) > _MAX_VALUES:
        labels, codes = _pool_rare_values(field.name, labels, codes, notes)
    all_codes = np.full(table_rows, -1, np.int8)
    all_codes[rows] = len(labels)
    all_codes[rows[present]] = codes
    return Partition(field.name, (*labels, _unused_label(_MISSING, labels)), all_codes)


def _pool_rare_values(
    name: str, labels: list[str], codes: np.ndarray, notes: list[str]
) -> tuple[list[str], np.ndarray]:
    """The commonest values in their order, and one more for all the rest."""
    counts = np.bincount(codes)
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MAX_VALUES])
    kept = kept[counts[kept] >= _MIN_ROWS]
    if not len(kept):
        raise KimbalError(
            f"`{name}` has {len(labels):,} values and none has {_MIN_ROWS} rows, so `by=` cannot score them",
            "name a column with fewer values",
        )
    new_codes = np.full(len(labels), len(kept))
    new_codes[kept] = np.arange(len(kept))
    kept_labels = [labels[code] for code in kept]
    other = _unused_label(_OTHER, kept_labels)
    notes.append(
        f"`{name}` has {len(labels):,} values, so `by=` scores the {len(kept)} commonest, "
        f"and the rest together as `{other}`."
    )
    return [*kept_labels, other], new_codes[codes]


def _unused_label(label: str, labels: Sequence[str]) -> str:
    """`label`, in more brackets if a value is spelled like it."""
    return _unused_label(f"({label})", labels) if label in labels else label
