"""Encoded rows back in the user's own values."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from kimbal_dsl.datasets.frames.containers import Dense, take_rows
from kimbal_dsl.datasets.frames.reading import to_arrow
from kimbal_dsl.parsing.spelling import text_of
from kimbal_dsl.table import SYNTHETIC, Column, Table


def decode(table: Table) -> pd.DataFrame:
    """The rows under the schema's names and values, with the target last."""
    schema = table.schema
    columns = {
        column.name: _decode_column(cells, column)
        for column, cells in zip(schema.columns, table.X.T, strict=True)
    }
    return pd.DataFrame({**columns, schema.target: _categorical(table.y, schema.classes)})


def _decode_column(cells: np.ndarray, column: Column) -> Any:
    if column.is_date:
        return pd.to_datetime(cells, unit="D").round("s")
    if column.order:
        return _categorical(np.rint(cells).clip(0, len(column.order) - 1), column.order, ordered=True)
    return cells if column.categories is None else _categorical(cells, column.categories)


def _categorical(codes: np.ndarray, categories: tuple[str, ...], ordered: bool = False) -> pd.Categorical:
    return pd.Categorical.from_codes(np.fmax(codes, -1).astype(np.int32), categories, ordered=ordered)


def decode_like(resampled: Table, X: Dense, source: Table) -> Dense:
    """Rows resampled from `source`, which is `X` encoded, in the library and dtypes of `X`.

    Rows that came from `X` are taken from it, so that they are unchanged to the last digit.
    The result may take over the memory of `resampled.X`.
    """
    if isinstance(X, np.ndarray) and np.may_share_memory(source.X, X):  # Encoding changed nothing.
        return resampled.X.copy() if np.may_share_memory(resampled.X, X) else resampled.X
    is_synthetic = resampled.origin[:, 0] == SYNTHETIC
    if not is_synthetic.any():
        return take_rows(X, resampled.origin[:, 1].astype(np.intp))
    rows = np.where(is_synthetic, 0, resampled.origin[:, 1])
    if isinstance(X, pd.DataFrame) and set(X.dtypes.values) == {np.dtype(np.float64)}:
        cells = _merge_numbers(X.to_numpy(), rows, is_synthetic, resampled.X)
        return pd.DataFrame(cells, columns=X.columns, copy=False)
    if isinstance(X, np.ndarray) and X.dtype.kind in "fiu":
        return _merge_numbers(X, rows, is_synthetic, resampled.X)
    frame = pd.DataFrame(X, dtype=object) if isinstance(X, np.ndarray) else X
    columns = _restore_columns(frame, source, rows, is_synthetic, resampled.X)
    if isinstance(frame, nw.DataFrame):
        return nw.concat([series.to_frame() for series in columns], how="horizontal")
    result = pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(frame.columns, axis=1)
    if isinstance(X, np.ndarray):
        return result.to_numpy(object).astype(X.dtype.kind if X.dtype.kind in "US" else X.dtype)
    return result


def _merge_numbers(
    X: np.ndarray, rows: np.ndarray, is_synthetic: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """`cells` in the synthetic rows, and `X` at `rows` in the others. It may overwrite those of `cells`.

    Integers become floats only if they must.
    """
    keeps_dtype = X.dtype.kind == "f" or (
        _are_whole(cells[is_synthetic.argmax()]) and _are_whole(cells[is_synthetic])  # One row often tells.
    )
    is_ours = cells.flags.writeable and not np.may_share_memory(cells, X)
    with np.errstate(invalid="ignore"):  # The largest integers overflow, but are then taken from `X`.
        merged = cells.astype(X.dtype if keeps_dtype else np.float64, copy=not is_ours)
    taken = np.flatnonzero(~is_synthetic)
    if np.array_equal(taken, np.arange(len(X))) and np.array_equal(rows[: len(X)], taken):
        merged[: len(X)] = X  # As after an oversampler, and quicker.
    else:
        merged[taken] = X[rows[taken]]
    return merged


def _restore_columns(
    frame: Any, source: Table, rows: np.ndarray, is_synthetic: np.ndarray, resampled: np.ndarray
) -> Iterator[Any]:
    """Each column of `frame` at `rows`, with the cells of `resampled` in the synthetic rows.

    A synthetic number is written in the column's type. Any other value is taken from a row that holds it,
    which keeps every dtype and spelling.
    """
    is_pandas = isinstance(frame, pd.DataFrame)
    all_series = (series for _, series in frame.items()) if is_pandas else frame.iter_columns()
    positions = np.where(is_synthetic, len(frame) + np.cumsum(is_synthetic) - 1, rows)
    synthetic = resampled[is_synthetic]
    for j, (series, column) in enumerate(zip(all_series, source.schema.columns, strict=True)):
        cells = np.rint(synthetic[:, j]) if column.order else synthetic[:, j]
        is_number = column.categories is None and not column.order and not column.is_date
        if is_number and is_pandas and isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
            yield _merge_numbers(series.to_numpy(), rows, is_synthetic, resampled[:, j].copy())
        elif is_number and not pa.types.is_temporal((given := to_arrow(column.name, series)).type):
            new = _numbers_as(given.type, cells)
            yield (_append_pandas if is_pandas else _append_narwhals)(series, given, new, positions)
        else:
            holders = rows.copy()
            holders[is_synthetic] = _rows_holding(source.X[:, j], cells)
            yield _take_cells(series, holders)


def _numbers_as(kind: pa.DataType, numbers: np.ndarray) -> pa.Array:
    """Numbers in this Arrow type, or as floats if it is an integer type and one is fractional."""
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pa.array([None if np.isnan(number) else text_of(number) for number in numbers], kind)
    floats = pa.array(numbers, from_pandas=True)
    if pa.types.is_integer(kind) and not _are_whole(numbers[~np.isnan(numbers)]):
        return floats
    return floats.cast(kind, safe=False)


def _append_pandas(series: pd.Series, given: pa.ChunkedArray, new: pa.Array, rows: np.ndarray) -> pd.Series:
    """`series`, whose Arrow form is `given`, followed by `new`; and of that, these rows."""
    dtype = series.dtype
    if new.type != given.type and dtype.kind in "iu":
        if isinstance(dtype, pd.SparseDtype):
            dtype = pd.SparseDtype(np.float64, dtype.fill_value)
        else:
            dtype = pd.ArrowDtype(new.type) if isinstance(dtype, pd.ArrowDtype) else pd.Float64Dtype()
    joined = pd.concat([series.astype(dtype), new.to_pandas().astype(dtype)])
    return joined.take(rows).reset_index(drop=True)


def _append_narwhals(series: nw.Series, given: pa.ChunkedArray, new: pa.Array, rows: np.ndarray) -> nw.Series:
    """As `_append_pandas`, for the other libraries."""
    joined = pa.chunked_array([*given.cast(new.type, safe=False).chunks, new]).take(rows)
    result = nw.from_arrow(pa.table([joined], ["values"]), backend=series.implementation)["values"]
    needs_cast = new.type == given.type and result.dtype != series.dtype and series.dtype.is_numeric()
    return (result.cast(series.dtype) if needs_cast else result).alias(series.name)


def _take_cells(series: Any, rows: np.ndarray) -> Any:
    """The cells at `rows`, and a missing one for -1."""
    if isinstance(series, pd.Series):
        taken = series.array.take(rows, allow_fill=True)
        return pd.Series(taken, dtype=object if series.dtype == object else None)
    if series.implementation.is_pyarrow():
        taken = series.to_native().take(pa.array(rows, mask=rows < 0))
        return nw.from_native(taken, series_only=True).alias(series.name)
    absent = np.flatnonzero(rows < 0)
    return series[rows.clip(0)].scatter(absent.tolist(), None) if len(absent) else series[rows]


def _rows_holding(held: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted value, a row of `held` with it or with the next one up; -1 if there is none."""
    values, rows = np.unique(held, return_index=True)  # NaN comes last, once.
    present = np.count_nonzero(~np.isnan(values))
    places = np.minimum(np.searchsorted(values, wanted), present - 1)
    return np.append(rows, -1)[np.where(np.isnan(wanted), present, places)]


def _are_whole(numbers: np.ndarray) -> bool:
    return bool((numbers == np.floor(numbers)).all())
