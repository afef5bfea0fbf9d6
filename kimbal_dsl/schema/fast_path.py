"""A short cut for rows to predict that hold only plain numbers and the categories of training."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from kimbal_dsl.parsing.arrow import to_numpy
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.spelling import text_of
from kimbal_dsl.table import Column, Schema


def as_trained(frame: pd.DataFrame, names: list[str], schema: Schema) -> np.ndarray | None:
    """The frame, whose columns have these names, in `schema`'s columns. None if a cell needs more care."""
    given = dict(zip(names, (series for _, series in frame.items()), strict=True))
    by_column = np.empty((len(schema.columns), len(frame)))
    for at, column in enumerate(schema.columns):
        if column.name not in given or (cells := _cells(given[column.name], column)) is None:
            return None
        by_column[at] = cells
    return None if np.isinf(by_column).any() else np.ascontiguousarray(by_column.T)


def _cells(series: pd.Series, column: Column) -> np.ndarray | None:
    dtype = series.dtype
    if column.categories is None:
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "fiu"
        return series.values if is_plain and not (column.is_date or column.unit) else None
    codes, texts = _known(column.categories)
    if isinstance(dtype, pd.CategoricalDtype):
        found = [codes.get(text_of(value)) for value in dtype.categories.tolist()]
        return None if None in found else np.array([*found, np.nan]).take(series.array.codes)
    if not isinstance(dtype, pd.StringDtype) or dtype.storage != "pyarrow":
        return None
    written = pa.array(series.array)
    places = compute.index_in(written, options=texts)
    if places.null_count > written.null_count:
        return None
    cells = to_numpy(places, np.int32, -1)
    return np.where(cells < 0, np.nan, cells) if places.null_count else cells


@lru_cache(maxsize=1024)
def _known(categories: tuple[str, ...]) -> tuple[dict[str, int], compute.SetLookupOptions]:
    """A category that is spelled as a missing word is not known."""
    missing = missing_words(None)
    codes = {text: at for at, text in enumerate(categories) if text not in missing}
    texts = pa.array([text if text in codes else None for text in categories], pa.large_string())
    return codes, compute.SetLookupOptions(texts, skip_nulls=True)
