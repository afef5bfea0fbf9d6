"""Reduces the containers that users hold rows and labels in to a few, and gives results back in theirs."""

from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.exceptions import DuplicateError
from scipy import sparse

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io import limits

# A pandas frame is not wrapped: narwhals refuses repeated names, and does not know all of pandas' dtypes.
Frame: TypeAlias = pd.DataFrame | nw.DataFrame
Dense: TypeAlias = Frame | np.ndarray


def as_frame(data: Any) -> Frame | None:
    """`data` as an eager frame, or None if it is no frame. A lazy frame is collected."""
    if isinstance(data, pd.DataFrame | nw.DataFrame):
        return data
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    try:
        frame = nw.from_native(data, pass_through=True)
    except DuplicateError:
        raise KimbalError("two columns of the table have one name", "give each a name of its own") from None
    if isinstance(frame, nw.LazyFrame):
        return as_frame(frame.collect().to_native())
    return frame if isinstance(frame, nw.DataFrame) else None


def as_dense(X: Any) -> Dense:
    """`X` as an eager frame or an array of shape (rows, columns)."""
    if (frame := as_frame(X)) is not None:
        return frame
    try:
        array = X if sparse.issparse(X) else as_array(X)
    except ValueError:
        raise KimbalError("the rows of X differ in length", "give each row a cell for every column") from None
    if array.ndim != 2:
        raise KimbalError(
            f"X must have rows and columns, but its shape is {array.shape}",
            "Reshape your data: `X.reshape(-1, 1)` for one column, `X.reshape(1, -1)` for one row",
        )
    return _densify(array) if sparse.issparse(array) else array


def _densify(X: Any) -> np.ndarray:
    rows, columns = map(int, X.shape)
    if rows * columns > limits.MAX_CELLS:
        raise KimbalError(
            f"X is a sparse matrix of {rows:,} × {columns:,} cells, and the limit is "
            f"{limits.MAX_CELLS:,}, zeros included",
            "keep fewer columns, as scikit-learn's `SelectKBest` and `TruncatedSVD` do, or fewer rows",
        )
    return X.toarray(order="C")


def as_array(values: Any) -> np.ndarray:
    """`np.asarray`, except that numbers and NaN in a list that also holds text do not become text."""
    array = np.asarray(values)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        objects = np.array(values, object)
        return array if pd.api.types.infer_dtype(objects.ravel(), skipna=False) == "string" else objects
    return array


def header_of(frame: Frame) -> list[Any]:
    """The columns' names as the frame has them, which in pandas need not be text."""
    return frame.columns.tolist() if isinstance(frame, pd.DataFrame) else frame.columns


def is_series(y: Any) -> bool:
    if isinstance(y, np.ndarray):
        return False
    return isinstance(y, pd.Series | pa.Array) or nw.dependencies.is_into_series(y)


def as_series(y: Any) -> pd.Series:
    """A series of any library as a pandas one."""
    if isinstance(y, pd.Series):
        return y
    if isinstance(y, pa.Array | pa.ChunkedArray):
        values, name = y, None
    else:
        series = nw.from_native(y, series_only=True)
        values, name = series.to_arrow(), series.name
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    return values.to_pandas().rename(name)


def take_rows(X: Dense, rows: np.ndarray) -> Dense:
    """The rows at these positions. A pandas frame gets a new index."""
    if isinstance(X, pd.DataFrame):
        return X.take(rows).reset_index(drop=True)
    return X.take(rows, 0) if isinstance(X, np.ndarray) else X[rows]


def take_labels(y: Any, rows: np.ndarray) -> Any:
    """The labels at these positions of a series or a one-column frame, in its own library and dtype."""
    if (frame := as_frame(y)) is not None:
        return in_container_of(y, take_rows(frame, rows))
    if isinstance(y, pd.Series):
        return y.iloc[rows].reset_index(drop=True)
    if isinstance(y, pa.Array | pa.ChunkedArray):
        return y.take(rows)
    return nw.from_native(y, series_only=True)[rows].to_native()


def in_container_of(original: Any, rows: Dense) -> Any:
    """The inverse of `as_dense`: `rows` in the kind of container that `original` is."""
    if isinstance(rows, np.ndarray):
        if sparse.issparse(original):
            return type(original)(rows)
        return rows.tolist() if isinstance(original, list) else rows
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(original, pa.RecordBatch):
        table = rows.to_native()
        return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
    return (rows.lazy() if nw.dependencies.is_polars_lazyframe(original) else rows).to_native()
