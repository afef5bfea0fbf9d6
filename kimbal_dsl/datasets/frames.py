"""DataFrames and arrays in, and the same out again."""

import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.encode import encode, encode_features
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, Style, column_names, match_columns
from kimbal_dsl.parsing.arrow import is_text, wrapped
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.spelling import text_of, tidy
from kimbal_dsl.profiling.target import minority_class
from kimbal_dsl.schema.conform import encode_rows
from kimbal_dsl.schema.fast_path import as_trained
from kimbal_dsl.schema.fields import read_categories, read_numbers
from kimbal_dsl.schema.matrix import require_finite
from kimbal_dsl.table import SYNTHETIC, Column, Schema, Table

_NUMBER_KINDS = "fiu"
_WIDE = 200


def from_frame(frame: pd.DataFrame, options: DataOptions) -> Dataset:
    """A DataFrame, read as a file would be. Its index is not a column."""
    if not isinstance(frame, pd.DataFrame):
        raise KimbalError(
            f"the data is a `{type(frame).__name__}`", "give a pandas DataFrame or a file's path"
        )
    if options.target is not None:
        options = replace(options, target=str(options.target).strip())
    return encode(replace(raw_table(frame, "the DataFrame"), style=Style.of(options, ".")), options)


def raw_table(X: pd.DataFrame | np.ndarray, title: str, names: list[str] | None = None) -> RawTable:
    """The columns in Arrow's form, under their own names unless others are given."""
    if isinstance(X, pd.DataFrame):
        cells, header, typed = _columns(X), X.columns.tolist(), True
    else:
        cells, header, typed = list(X.T), [], X.dtype == object
    columns = {name: _to_arrow(name, one) for name, one in zip(names or _names(X), cells, strict=True)}
    return RawTable(title, columns, len(X), typed=typed, header=header)


def _columns(frame: pd.DataFrame) -> list[Any]:
    """A Series is slow to make, so a wide frame's floats are taken as one block."""
    if frame.shape[1] < _WIDE:
        return [column for _, column in frame.items()]
    is_float = (frame.dtypes == np.float64).to_numpy()
    floats, others = iter(frame.loc[:, is_float].to_numpy().T), frame.loc[:, ~is_float].items()
    return [next(floats) if plain else next(others)[1] for plain in is_float]


def encode_xy(X: Any, y: Any) -> tuple[Table, np.ndarray]:
    """Every column of `X` as a Table, and the user's own label for each of its classes."""
    X = _two_dimensional(X)
    if 0 in X.shape:
        raise KimbalError(f"X is empty: its shape is {X.shape}", "give at least one column and two rows")
    labels, codes = _encode_labels(y, len(X))
    if _all_numbers(X):
        columns = tuple(map(Column, _names(X))) if isinstance(X, pd.DataFrame) else _positional(X.shape[1])
        cells = _number_matrix(X, columns)
    else:
        columns, cells, notes = encode_features(raw_table(X, "X"))
        _warn(notes)
    named = isinstance(y, pd.Series) and y.name is not None and tidy(str(y.name))
    [wanted] = column_names([named or "class"])
    target = column_names([*(one.name for one in columns if one.name.startswith(wanted)), wanted])[-1]
    schema = Schema(columns, target, tuple(map(text_of, labels)), minority_class(codes))
    return Table.of(cells, codes, schema), labels


def encode_like(X: Any, schema: Schema) -> np.ndarray:
    """New rows in a fitted schema: a DataFrame's columns by name, an array's by position."""
    X = _two_dimensional(X)
    names, given = [column.name for column in schema.columns], _names(X)
    fitted_on_array = names == _positional_names(len(names)) and not set(names) & set(given)
    if isinstance(X, np.ndarray) or fitted_on_array:
        if len(given) != len(names):
            raise KimbalError(
                f"X has {pluralize(len(given), 'column')}, but the model was trained on {len(names):,}",
                "give the same columns, in the same order",
            )
        given = names
    if given == names and schema.is_plain and _all_numbers(X):
        return _number_matrix(X, schema.columns)
    if isinstance(X, pd.DataFrame) and given != names:
        needed = set(match_columns(names, given, "X").values())
        used = [position for position, name in enumerate(given) if name in needed]
        X, given = X.iloc[:, used], [given[position] for position in used]
    if isinstance(X, pd.DataFrame) and (known := as_trained(X, given, schema)) is not None:
        return known
    cells, notes = encode_rows(raw_table(X, "X", given), schema)
    _warn(notes)
    return cells


def decode(table: Table) -> pd.DataFrame:
    """The rows under the schema's names and values, with the target last."""
    schema = table.schema
    columns = {
        column.name: _decoded(cells, column) for column, cells in zip(schema.columns, table.X.T, strict=True)
    }
    return pd.DataFrame({**columns, schema.target: _named(table.y, schema.classes)})


def decode_like(table: Table, X: Any) -> Any:
    """Rows resampled from `encode_xy(X, y)`, in the container and types of `X`.

    Rows that came from `X` are taken from it, so that they are unchanged to the last digit.
    """
    if isinstance(X, list):
        return decode_like(table, _two_dimensional(X)).tolist()
    X = _two_dimensional(X)
    if isinstance(X, np.ndarray) and X.dtype.kind == "f":
        return table.X.astype(X.dtype, copy=np.may_share_memory(table.X, X))
    if isinstance(X, pd.DataFrame) and set(X.dtypes) == {np.dtype(np.float64)}:
        return pd.DataFrame(table.X, columns=X.columns, copy=len(table) == len(X))
    made = table.origin[:, 0] == SYNTHETIC
    rows = np.where(made, 0, table.origin[:, 1])
    if not made.any():
        return X.take(rows, 0) if isinstance(X, np.ndarray) else X.take(rows).reset_index(drop=True)
    if isinstance(X, np.ndarray) and X.dtype.kind in "iu":
        if not _whole(table.X[made]):
            return table.X.copy()
        restored = X.take(rows, 0)
        restored[made] = table.X[made]
        return restored
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, dtype=object)
    columns = [
        _restore(own, column, rows, made, cells)
        for (_, own), column, cells in zip(frame.items(), table.schema.columns, table.X[made].T, strict=True)
    ]
    result = pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(frame.columns, axis=1)
    if isinstance(X, pd.DataFrame):
        return result
    return result.to_numpy(object).astype(X.dtype.kind if X.dtype.kind in "US" else X.dtype)


def _restore(
    own: pd.Series, column: Column, rows: np.ndarray, made: np.ndarray, cells: np.ndarray
) -> pd.Series:
    """One column: the user's own at `rows`, and `cells` in the synthetic rows that `made` marks."""
    rows, missing, arrow = rows.copy(), missing_words(None), _to_arrow(column.name, own)
    if column.categories is None and not column.is_date and not pa.types.is_duration(arrow.type):
        new = _numbers_like(own, cells, is_text(arrow))
        rows[made] = len(own) + np.arange(len(new))
        return pd.concat([own.astype(new.dtype), new]).take(rows).reset_index(drop=True)
    field = (read_numbers if column.categories is None else read_categories)(column.name, arrow, missing)
    rows[made] = _holders(field.cells, cells)
    taken = own.array.take(rows, allow_fill=True)
    return pd.Series(taken, dtype=object if own.dtype == object else None)


def _holders(held: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted category or date, a row that holds it or the next one up; -1 if there is none."""
    values, rows = np.unique(held, return_index=True)  # NaN comes last, once.
    present = np.count_nonzero(~np.isnan(values))
    places = np.minimum(np.searchsorted(values, wanted), present - 1)
    return np.append(rows, -1)[np.where(np.isnan(wanted), present, places)]


def _numbers_like(own: pd.Series, cells: np.ndarray, as_text: bool) -> pd.Series:
    new = pd.Series(cells)
    if own.dtype.kind in "iu":
        nullable = not isinstance(own.dtype, np.dtype)
        fits = _whole(cells[~np.isnan(cells)] if nullable else cells)
        return new.astype(own.dtype if fits else "Float64" if nullable else np.float64)
    return (new.map(text_of, na_action="ignore") if as_text else new).astype(own.dtype)


def _whole(cells: np.ndarray) -> bool:
    return bool((cells == np.floor(cells)).all())


def _decoded(cells: np.ndarray, column: Column) -> Any:
    if column.is_date:
        return pd.to_datetime(cells, unit="D").round("s")
    return cells if column.categories is None else _named(cells, column.categories)


def _named(codes: np.ndarray, names: tuple[str, ...]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.fmax(codes, -1).astype(np.int32), names)


def _two_dimensional(X: Any) -> pd.DataFrame | np.ndarray:
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "toarray"):
        raise KimbalError("X is a sparse matrix, which kimbal does not take", "pass `X.toarray()`")
    try:
        array = _array(X)
    except ValueError:
        raise KimbalError("the rows of X differ in length", "give each row a cell for every column") from None
    if array.ndim != 2:
        raise KimbalError(
            f"X must have rows and columns, but its shape is {array.shape}",
            "Reshape your data: `X.reshape(-1, 1)` for one column, `X.reshape(1, -1)` for one row",
        )
    return array


def _array(given: Any) -> np.ndarray:
    array = np.asarray(given)
    if array.dtype.kind == "U" and isinstance(given, list | tuple):
        objects = np.array(given, object)  # NumPy turns numbers and NaN into text where a list mixes them.
        return array if pd.api.types.infer_dtype(objects.ravel(), skipna=False) == "string" else objects
    return array


@lru_cache(maxsize=4)
def _positional(count: int) -> tuple[Column, ...]:
    return tuple(map(Column, _positional_names(count)))


def _positional_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def _names(X: pd.DataFrame | np.ndarray) -> list[str]:
    return column_names(X.columns.tolist()) if isinstance(X, pd.DataFrame) else _positional_names(X.shape[1])


def _all_numbers(X: pd.DataFrame | np.ndarray) -> bool:
    dtypes = set(X.dtypes.values) if isinstance(X, pd.DataFrame) else {X.dtype}
    return all(isinstance(dtype, np.dtype) and dtype.kind in _NUMBER_KINDS for dtype in dtypes)


def _number_matrix(X: pd.DataFrame | np.ndarray, columns: tuple[Column, ...]) -> np.ndarray:
    # A read-only array would make every kernel compile a second time.
    cells = np.require(np.asarray(X), np.float64, ["C", "W", "A"])
    # A finite sum, the quickest pass there is, rules infinity out.
    if not np.isfinite(np.einsum("i->", cells.ravel())) and np.isinf(cells).any():
        for column, values in zip(columns, cells.T, strict=True):
            require_finite(column.name, values)
    return cells


def _to_arrow(name: str, cells: pd.Series | np.ndarray) -> pa.ChunkedArray:
    if (
        isinstance(dtype := cells.dtype, np.dtype)
        and dtype.kind in "fi"
        and dtype.isnative
        and 2 < dtype.itemsize < 9
    ):
        return pa.chunked_array(
            [wrapped(np.ascontiguousarray(cells.values if isinstance(cells, pd.Series) else cells))]
        )
    if dtype.kind == "c":
        raise KimbalError(f"Complex data not supported: `{name}` holds complex numbers", "give real numbers")
    if isinstance(dtype, pd.SparseDtype):
        cells = np.asarray(cells)
    if isinstance(dtype, pd.CategoricalDtype):
        values = pd.Series(cells, copy=False).array
        texts = pa.array([text_of(value) for value in values.categories.tolist()], pa.string())
        codes = wrapped(np.ascontiguousarray(values.codes), values.codes >= 0)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, texts, safe=False)])
    try:
        column = pa.array(cells.astype(str) if dtype.kind == "S" else cells, from_pandas=True)
        if not pa.types.is_nested(column.type) and not isinstance(column.type, pa.BaseExtensionType):
            return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        pass  # Values of several types, or of one that Arrow lacks, are read by their text.
    gaps = np.asarray(pd.isna(cells))
    written = [None if gap else text_of(value) for value, gap in zip(cells, gaps, strict=True)]
    return pa.chunked_array([written], pa.string())


def _encode_labels(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's position among them."""
    if not isinstance(y, pd.Series):
        y = _array(y)
        y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if y.shape != (rows,):
        raise KimbalError(
            f"X has {pluralize(rows, 'row')}, but y has shape {y.shape}", "give one label for each row"
        )
    try:
        codes, found = pd.factorize(y)
        labels, order = np.unique(np.asarray(found), return_inverse=True)
    except TypeError:
        raise KimbalError(
            "the labels in y are of several types", "make them all text or all numbers"
        ) from None
    if codes.min() < 0:
        raise KimbalError(
            f"y has no label (NaN) in row {codes.argmin() + 1:,}", "leave out rows without a label"
        )
    if labels.dtype.kind == "f":
        require_finite("y", np.asarray(y, np.float64))
    if len(labels) < 2:
        raise KimbalError(f"y has only one class, `{text_of(labels[0])}`", "add rows of another class")
    return labels, order.astype(np.int32).take(codes)


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=4)
