"""Reduces Arrow's many types to the flat ones that a RawTable holds, for Parquet files and frames alike."""

import json
import re

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.arrow import text_array, to_numpy
from kimbal_dsl.parsing.spelling import text_of

# The name that Arrow gives to an unnamed pandas index.
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def as_flat_type(cells: pa.Array | pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    """The cells of a `field` that is no dictionary. Lists, records and the like become their text."""
    kind = field.type
    if frequency := _period_frequency(field):
        return _period_starts(cells, frequency)
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return text_array(["" if value is None else text_of(value) for value in cells.to_pylist()])
    # Arrow's compute functions lack these types.
    if pa.types.is_string_view(kind):
        kind = pa.large_string()
    elif pa.types.is_float16(kind):
        kind = pa.float32()
    elif pa.types.is_decimal(kind) and kind.bit_width < 128:
        kind = pa.decimal128(kind.precision, kind.scale)
    return cells if cells.type == kind else cells.cast(kind, safe=False)


def _period_frequency(field: pa.Field) -> str | None:
    """That of a pandas Period column. Its type is an extension only once pandas has registered it."""
    if isinstance(field.type, pa.ExtensionType) and field.type.extension_name == "pandas.period":
        return str(json.loads(field.type.__arrow_ext_serialize__())["freq"])
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def _period_starts(cells: pa.Array | pa.ChunkedArray, frequency: str) -> pa.Array:
    """The timestamp at which each period begins."""
    import pandas as pd

    ordinals = to_numpy(cells.cast(pa.int64()), np.int64, pd.NaT.value)
    periods = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
    return pa.array(periods.to_timestamp()).cast(pa.timestamp("us"), safe=False)
