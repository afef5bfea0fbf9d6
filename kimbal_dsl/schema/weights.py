"""Reads a column, or an estimator's array, as sample weights."""

from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.expressions.tree import quote_name
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.schema.fields import NUMERIC, Field

# Sums of weights, and of their squares, stay far inside the range of a double.
_MAX_WEIGHT = 1e15


def read_weights(field: Field, y: np.ndarray, raw: RawTable, source_rows: np.ndarray | None) -> np.ndarray:
    """float64 weights of shape (rows,). A row without a class (-1 in `y`) may lack one, and then gets 1.

    `source_rows` is each row's position in `raw`, where some were left out.
    """
    name = field.name
    if field.kind != NUMERIC:
        found = f"text such as `{field.categories[0][:40]}`" if field.categories else "no numbers"
        raise KimbalError(f"the weight `{name}` holds {found}", "name a column of numbers in `weight=`")
    field.require_one_reading()
    weight = np.where(y < 0, 1.0, field.cells)
    for is_faulty, fault, fix in (
        (np.isnan(weight), "missing", f"fill it in, or add `| where {quote_name(name)} is not missing`"),
        (weight < 0, "negative", "a weight is the number of cases that a row stands for: 0 or more"),
        (weight > _MAX_WEIGHT, f"above {_MAX_WEIGHT:g}", "divide all the weights by one number"),
    ):
        if is_faulty.any():
            row = int(is_faulty.argmax())
            [place] = raw.places([row if source_rows is None else int(source_rows[row])])
            rows = pluralize(int(is_faulty.sum()), "row")
            raise KimbalError(
                f"the weight `{name}` is {fault} in {rows} of {raw.title}, first in {place}", fix
            )
    if not weight[y >= 0].any():
        raise KimbalError(f"the weight `{name}` is 0 in every row of {raw.title}", "give some rows a weight")
    return weight


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """An estimator's `sample_weight` as a float64 copy of shape (rows,)."""
    try:
        weight = np.array(np.asarray(sample_weight), np.float64)
    except (TypeError, ValueError):
        raise KimbalError("`sample_weight` does not hold numbers", "give a number for each row") from None
    if weight.shape != (n_rows,):
        raise KimbalError(
            f"`sample_weight` has the shape {weight.shape}, and X has {pluralize(n_rows, 'row')}",
            "give a number for each row",
        )
    if (is_faulty := ~((weight >= 0) & (weight <= _MAX_WEIGHT))).any():
        row = int(is_faulty.argmax())
        raise KimbalError(
            f"`sample_weight` is {weight[row]:g} at position {row}",
            f"a weight is the number of cases that a row stands for: from 0 to {_MAX_WEIGHT:g}",
        )
    if not weight.any():
        raise KimbalError("`sample_weight` is zero in every row", "give some rows a weight")
    return weight


def require_weighted_classes(name: str, weight: np.ndarray, y: np.ndarray, classes: tuple[str, ...]) -> None:
    """Refuse a class whose rows all weigh nothing."""
    totals = np.bincount(y + 1, weight, len(classes) + 1)[1:]
    if not totals.all():
        raise KimbalError(
            f"the weight `{name}` is 0 in every row of the class `{classes[int(totals.argmin())]}`",
            "give some of them a weight, or leave the class out with `where`",
        )
