"""The short cut for a pandas column that holds only the categories of training, spelled as they were.

Through Arrow and `encode_rows`, predicting for a few rows takes four times as long.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from kimbal_dsl.parsing.arrow import to_numpy


def exact_category_codes(series: pd.Series, categories: tuple[str, ...]) -> np.ndarray | None:
    """Each cell's position in `categories`, and NaN for a null. None unless all are spelled exactly so."""
    dtype = series.dtype
    position, value_set = _index_of(categories)
    if isinstance(dtype, pd.CategoricalDtype):
        found = [position.get(level) for level in dtype.categories.tolist()]
        return None if None in found else np.array([*found, np.nan]).take(series.array.codes)
    if not isinstance(dtype, pd.StringDtype) or dtype.storage != "pyarrow":
        return None
    texts = pa.array(series.array)
    found = compute.index_in(texts, options=value_set)
    if found.null_count > texts.null_count:
        return None
    codes = to_numpy(found, np.int32, -1)
    return np.where(codes < 0, np.nan, codes) if texts.null_count else codes


@lru_cache(maxsize=1024)
def _index_of(categories: tuple[str, ...]) -> tuple[dict[str, int], compute.SetLookupOptions]:
    """Each category's position, for Python and for Arrow. An empty cell is missing, and so has none."""
    texts = pa.array([text or None for text in categories], pa.large_string())
    position = {text: j for j, text in enumerate(categories) if text}
    return position, compute.SetLookupOptions(texts, skip_nulls=True)
