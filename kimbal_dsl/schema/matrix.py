"""Stacks encoded columns into the feature matrix."""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.thread_pool import parallel_map, split_for_threads
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.schema.fields import Field

_CELLS_PER_BLOCK = 1 << 16


def stack_columns(
    fields: Sequence[Field], rows: int, raw: RawTable, source_rows: np.ndarray | range | None = None
) -> np.ndarray:
    """The fields side by side, filled in blocks that stay in the processor's cache."""
    X = np.empty((rows, len(fields)))
    step = max(2048, _CELLS_PER_BLOCK // max(1, len(fields)))

    def fill(starts: range) -> bool:
        has_infinity = False
        for start in starts:
            block = X[start : start + step]
            for j, field in enumerate(fields):
                block[:, j] = field.cells[start : start + step]
            has_infinity |= bool(np.isinf(block).any())
        return has_infinity

    has_infinity = any(parallel_map(fill, split_for_threads(range(0, rows, step), rows), rows))
    for field in fields:
        field.require_one_reading()
        if has_infinity and (infinite := np.isinf(field.cells)).any():
            row = int(infinite.argmax() if source_rows is None else source_rows[int(infinite.argmax())])
            raise _infinite(field.name, raw.places([row])[0])
    return X


def _infinite(name: str, place: str) -> KimbalError:
    return KimbalError(
        f"`{name}` has an infinite value (inf) in {place}",
        "replace it with a number, leave the cell empty, or add `inf` to `missing=`",
    )
