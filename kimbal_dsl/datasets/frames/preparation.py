"""Applies `where` and `derive` to the rows that an estimator is fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kimbal_dsl.datasets.frames.containers import as_dense
from kimbal_dsl.datasets.frames.reading import raw_table
from kimbal_dsl.datasets.preparation import prepare
from kimbal_dsl.expressions.tree import RowStep
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.schema.hints import Hints
from kimbal_dsl.table import Column, Table


def prepare_table(table: Table, X: Any, steps: Sequence[RowStep]) -> tuple[Table, list[str]]:
    """`table`, which encodes every column of `X`, with the derived ones after those and the rows filtered."""
    if not steps:
        return table, []
    schema = table.schema
    fields = {column.name: Field(column, table.X[:, j]) for j, column in enumerate(schema.columns)}
    prepared = prepare(steps, raw_table(as_dense(X), "X"), fields.__getitem__)
    derived = [prepared.derived_field(name, Hints()) for name in prepared.values]
    schema = replace(schema, columns=(*schema.columns, *(field.column for field in derived)))
    cells = np.column_stack([table.X, *(field.cells for field in derived)])
    table = replace(table, X=cells, schema=prepared.preparation.stored_in(schema))
    if prepared.conditions:
        prepared.require_classes_left(Field(Column("y", schema.classes), table.y.astype(np.float64)))
        kept = table.take(np.flatnonzero(prepared.passes()))
        table = Table.of(kept.X, kept.y, kept.schema, kept.weight)
    return table, prepared.notes()
