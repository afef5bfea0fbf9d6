"""A frame or an array as a RawTable, with the types that it declares."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.encode import encode
from kimbal_dsl.datasets.frames.containers import Dense, Frame, as_frame, header_of
from kimbal_dsl.io.arrow_types import PANDAS_INDEX, as_flat_type
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import CellDialect, RawTable, column_names
from kimbal_dsl.parsing.arrow import from_numpy, text_array
from kimbal_dsl.parsing.spelling import text_of

FRAME_TITLE = "the DataFrame"
# From this many columns, making a pandas Series of each costs more than copying the floats as one block.
_WIDE_FRAME_COLUMNS = 200


def from_frame(data: Any, options: DataOptions) -> Dataset:
    """A frame of any library, read as a file would be."""
    if (frame := as_frame(data)) is None:
        raise KimbalError(f"the data is a `{type(data).__name__}`", "give a DataFrame or a file's path")
    if options.target is not None:
        options = replace(options, target=str(options.target).strip())
    read = partial(_read_in_dialect, frame, CellDialect.of(options, "."))
    return replace(encode(read(), options), reread=read)


def _read_in_dialect(frame: Frame, style: CellDialect) -> RawTable:
    return replace(read_frame(frame), style=style)


def read_frame(frame: Frame) -> RawTable:
    """A frame that is a data set. A pandas index is not a column, even where Arrow has made it one."""
    raw = raw_table(frame, FRAME_TITLE)
    columns = {name: cells for name, cells in raw.columns.items() if not PANDAS_INDEX.fullmatch(name)}
    return replace(raw, columns=columns)


def raw_table(X: Dense, title: str, names: Sequence[str] | None = None) -> RawTable:
    """Every column, under its own name unless `names` are given."""
    return select_columns(X, title, {name: j for j, name in enumerate(names or names_of(X))})


def select_columns(X: Dense, title: str, positions: Mapping[str, int]) -> RawTable:
    """The columns at these positions, under these names. No other is converted."""
    columns = zip(positions, _columns_at(X, list(positions.values())), strict=True)
    is_array = isinstance(X, np.ndarray)
    return RawTable(
        title,
        {name: to_arrow(name, cells) for name, cells in columns},
        len(X),
        typed=not isinstance(X, np.ndarray) or X.dtype == object,
        header=[] if is_array else header_of(X),
    )


def names_of(X: Dense) -> list[str]:
    """A distinct, tidy name for each column."""
    return positional_names(X.shape[1]) if isinstance(X, np.ndarray) else column_names(header_of(X))


def positional_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def _columns_at(X: Dense, positions: list[int]) -> Iterator[Any]:
    if isinstance(X, np.ndarray):
        return (X[:, j] for j in positions)
    if isinstance(X, nw.DataFrame):
        names = X.columns
        return (X.get_column(names[j]) for j in positions)
    if len(positions) >= _WIDE_FRAME_COLUMNS:
        X = X.iloc[:, positions]
        is_float = (X.dtypes == np.float64).to_numpy()
        floats, others = iter(X.loc[:, is_float].to_numpy().T), X.loc[:, ~is_float].items()
        return (next(floats) if flag else next(others)[1] for flag in is_float)
    return pandas_columns(X, positions)


def pandas_columns(frame: pd.DataFrame, positions: list[int]) -> Iterator[pd.Series]:
    """The columns at these positions."""
    header = header_of(frame)
    if frame.columns.is_unique and set(map(type, header)) == {str}:
        return (frame[header[j]] for j in positions)  # Twice as quick as `iloc`.
    columns = [series for _, series in frame.items()]
    return (columns[j] for j in positions)


def to_arrow(name: str, cells: pd.Series | nw.Series | np.ndarray) -> pa.ChunkedArray:
    """One column in the Arrow type that it declares. Declared categories are text."""
    column = _from_narwhals(name, cells) if isinstance(cells, nw.Series) else _from_pandas(name, cells)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _from_pandas(name: str, cells: pd.Series | np.ndarray) -> pa.Array | pa.ChunkedArray:
    dtype = cells.dtype
    values: Any = cells
    if isinstance(cells, pd.Series):
        values = cells.values if isinstance(dtype, np.dtype) else cells.array
    if dtype.kind == "c":
        raise KimbalError(f"Complex data not supported: `{name}` holds complex numbers", "give real numbers")
    if isinstance(dtype, pd.CategoricalDtype):
        codes = from_numpy(np.ascontiguousarray(values.codes), values.codes >= 0)
        return _dictionary(codes, dtype.categories.tolist(), bool(dtype.ordered))
    if isinstance(dtype, pd.PeriodDtype):
        values = values.to_timestamp()
    elif isinstance(dtype, pd.SparseDtype):
        values = np.asarray(values)
    elif dtype.kind == "S" and isinstance(dtype, np.dtype):
        values = values.astype(str)
    elif dtype.kind in "fiu" and isinstance(dtype, np.dtype):
        # Arrow lacks long doubles and the other byte order, and cannot compute with half floats.
        is_odd_float = dtype.kind == "f" and dtype.itemsize not in (4, 8)
        return from_numpy(
            np.ascontiguousarray(values, np.float64 if is_odd_float else dtype.newbyteorder("="))
        )
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return _as_text(values)
    return _normalize_type(column)


def _from_narwhals(name: str, series: nw.Series) -> pa.Array | pa.ChunkedArray:
    if series.dtype in (nw.Object, nw.Int128, nw.UInt128):  # polars has these, and Arrow does not.
        return _from_pandas(name, pd.Series(series.to_list(), dtype=object))
    return _normalize_type(series.to_arrow())


def _normalize_type(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The column in one of the flat types that a RawTable holds."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        return _dictionary(whole.indices.cast(pa.int32()), whole.dictionary.to_pylist(), kind.ordered)
    return as_flat_type(column, pa.field("cells", kind))


def _dictionary(codes: pa.Array, categories: list[Any], ordered: bool) -> pa.DictionaryArray:
    """Declared categories as distinct texts, the only kind of dictionary that Parquet gives back."""
    if set(map(type, categories)) != {str} or len(set(categories)) < len(categories):
        texts = [None if category is None else text_of(category) for category in categories]
        categories = list(dict.fromkeys(text for text in texts if text is not None))
        position = {text: j for j, text in enumerate(categories)}
        codes = pa.array([None if text is None else position[text] for text in texts], pa.int32()).take(codes)
    return pa.DictionaryArray.from_arrays(
        codes, pa.array(categories, pa.string()), ordered=ordered, safe=False
    )


def _as_text(values: Any) -> pa.Array:
    """Values of several types, or of one that no model can use, are read by their text."""
    return text_array(["" if pd.isna(value) is True else text_of(value) for value in values])
