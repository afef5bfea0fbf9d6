"""`X` and `y` as the estimator and the sampler take them, encoded into arrays."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.encode import encode_features
from kimbal_dsl.datasets.frames.containers import Dense, as_array, as_dense, as_series, header_of, is_series
from kimbal_dsl.datasets.frames.known_categories import exact_category_codes
from kimbal_dsl.datasets.frames.numeric import (
    NO_GRID,
    as_plain_numbers,
    count_column_decimals,
    find_flags_and_counts,
    is_plain_dtype,
    number_matrix,
    restore_column_decimals,
)
from kimbal_dsl.datasets.frames.reading import (
    names_of,
    pandas_columns,
    positional_names,
    raw_table,
    select_columns,
)
from kimbal_dsl.io.raw import column_names, match_columns, row_numbers
from kimbal_dsl.parsing.missing import MISSING_WORDS
from kimbal_dsl.parsing.spelling import text_of, tidy
from kimbal_dsl.profiling.target import minority_class
from kimbal_dsl.schema.conform import encode_rows
from kimbal_dsl.table import Column, ColumnFormat, Schema, Table

# Cells of a sparse matrix that are made dense at a time for predicting: 32 MB.
_DENSE_BLOCK_CELLS = 1 << 22


def encode_xy(X: Any, y: Any, needs_cells: bool = True) -> tuple[Table, np.ndarray]:
    """Every column of `X` as a Table, and the user's own label for each of its classes.

    Without `needs_cells`, `X` is checked all the same, but the table may have no columns.
    """
    X = as_dense(X)
    if 0 in X.shape:
        raise KimbalError(f"X is empty: its shape is {X.shape}", "give at least one column and two rows")
    y = as_series(y) if is_series(y) else as_array(y)
    labels, codes = _encode_labels(y, len(X))
    columns: tuple[Column, ...]
    if not needs_cells and as_plain_numbers(X) is not None:
        columns, cells = (), np.empty((len(X), 0))
    elif (numbers := number_matrix(X)) is None:
        columns, cells, notes = encode_features(raw_table(X, "X"))
        _warn(notes)
    else:
        decimals = count_column_decimals(numbers)
        header = None if isinstance(X, np.ndarray) else tuple(map(str, header_of(X)))
        traits = (values.tolist() for values in (decimals, *find_flags_and_counts(numbers, decimals)))
        columns = _number_columns(header, tuple(zip(*traits, strict=True)))
        cells = restore_column_decimals(numbers, decimals)
    y_name = tidy(str(y.name)) if isinstance(y, pd.Series) and y.name is not None else ""
    [wanted] = column_names([y_name or "class"])
    alike = [column.name for column in columns if column.name.startswith(wanted)]
    target = column_names([*alike, wanted])[-1]
    schema = Schema(columns, target, tuple(map(text_of, labels)), minority_class(codes))
    return Table.of(cells, codes, schema), labels


@lru_cache(maxsize=4)  # Cross-validation and searches fit on the same columns again and again.
def _number_columns(
    header: tuple[str, ...] | None, kinds: tuple[tuple[int, bool, bool], ...]
) -> tuple[Column, ...]:
    """The columns that `encode_features` infers from plain numbers. An array has no `header`."""
    names = positional_names(len(kinds)) if header is None else column_names(header)
    formats = {
        (decimals, is_flag, is_count): ColumnFormat(
            "number", decimals=None if decimals == NO_GRID else decimals, is_flag=is_flag, is_count=is_count
        )
        for decimals, is_flag, is_count in set(kinds)
    }
    return tuple(
        Column(name, written="" if name == written else written, format=formats[kind])
        for name, written, kind in zip(names, map(str.strip, header or names), kinds, strict=True)
    )


def encode_like(X: Any, schema: Schema) -> np.ndarray:
    """New rows in a fitted schema: a frame's columns by name, an array's by position."""
    return RowEncoder(schema).encode(as_dense(X))


@dataclass(frozen=True, eq=False)
class RowEncoder:
    """Encodes new rows as float64 of shape (rows, columns of `schema`).

    Only the columns at `needed` are read, or all if that is None; what the others hold is undefined.
    A frame's columns are found by name unless `by_name` is false; an array's always by position.
    """

    schema: Schema
    needed: Sequence[int] | None = None
    by_name: bool = True

    def encode_blocks(self, X: Any) -> Iterator[np.ndarray]:
        """All rows in order: a sparse matrix a block at a time, and anything else at once."""
        if not sparse.issparse(X):
            yield self.encode(X)
            return
        X, step = X.tocsr(), max(1, _DENSE_BLOCK_CELLS // X.shape[1])
        for start in range(0, X.shape[0], step):
            yield self.encode(X[start : start + step].toarray(), start)

    def encode(self, X: Dense, first_row: int = 0) -> np.ndarray:
        """The rows of `X`, which messages count from `first_row`."""
        if self.schema.derivations:
            return self._encode_with_derived(X, first_row)
        positions = self._find_columns(X)
        is_plain = positions is None and len(self._plain_numbers) == len(self._training_positions)
        if is_plain and (cells := number_matrix(X)) is not None:
            return restore_column_decimals(cells, self._decimals)
        positions = self._training_positions if positions is None else positions
        cells, unread = self._read_unparsed(X, positions)
        if unread:
            found = {name: positions[name] for name in unread if name in positions}
            parsed = self._parse(X, found, unread.values(), first_row)
            if len(unread) == len(self._names):
                return parsed
            cells[:, list(unread.values())] = parsed
        return cells

    def _encode_with_derived(self, X: Dense, first_row: int) -> np.ndarray:
        needed = list(range(len(self.schema.columns)) if self.needed is None else self.needed)
        positions = self._find_columns(X)
        found = self._training_positions if positions is None else positions
        cells = np.full((len(X), len(self.schema.columns)), np.nan)
        cells[:, needed] = self._parse(X, found, needed, first_row)
        return cells

    def _parse(self, X: Dense, found: dict[str, int], wanted: Iterable[int], first_row: int) -> np.ndarray:
        """The schema's columns at `wanted`, from those `found` in `X`, as a file's are parsed."""
        raw = select_columns(X, "X", found)
        raw = replace(raw, places=lambda rows: row_numbers([first_row + row for row in rows]))
        cells, notes = encode_rows(raw, self.schema.select(wanted))
        _warn(notes)
        return cells

    def _read_unparsed(self, X: Dense, positions: dict[str, int]) -> tuple[np.ndarray, dict[str, int]]:
        """The matrix with the columns that need no parsing filled in, and the other needed columns."""
        unread, shape = dict(self._training_positions), (len(X), len(self._names))
        if not isinstance(X, pd.DataFrame):
            return np.full(shape, np.nan), unread
        by_column = np.full(shape[::-1], np.nan)
        for name, series in zip(positions, pandas_columns(X, list(positions.values())), strict=True):
            column, values = self.schema.columns[unread[name]], None
            if categories := column.categories or column.order:
                values = exact_category_codes(series, categories)
            elif name in self._plain_numbers and is_plain_dtype(series.dtype):
                values = None if np.isinf(series.values).any() else series.values
            if values is not None:
                by_column[unread.pop(name)] = values
        return restore_column_decimals(np.ascontiguousarray(by_column.T), self._decimals), unread

    def _find_columns(self, X: Dense) -> dict[str, int] | None:
        """The position in `X` of each needed column that it has; None if all stand as in training."""
        if isinstance(X, np.ndarray) or not self.by_name:
            if X.shape[1] != len(self._names):
                raise KimbalError(
                    f"X has {pluralize(X.shape[1], 'column')}, "
                    f"but the model was trained on {len(self._names):,}",
                    "give the same columns, in the same order",
                )
            return None
        if header_of(X) == self._names or (given := names_of(X)) == self._names:
            return None
        position = {name: j for j, name in enumerate(given)}
        found = match_columns(self._names, given, "X")
        return {name: position[found[name]] for name in self._training_positions if name in found}

    @cached_property
    def _names(self) -> list[str]:
        """The columns of `X` in training: the schema's own, unless some of those are derived."""
        return [column.name for column in self.schema.source_columns()]

    @cached_property
    def _training_positions(self) -> dict[str, int]:
        needed = {column.name for column in self.schema.source_columns(self.needed)}
        return {name: j for j, name in enumerate(self._names) if name in needed}

    @cached_property
    def _plain_numbers(self) -> dict[str, int]:
        """The needed columns that held bare numbers, none of which meant a missing cell."""
        formats = self.schema.formats
        return {
            name: j
            for name, j in self._training_positions.items()
            if _is_bare(self.schema.columns[j])
            and formats[j].storage in ("number", "text")
            and set(formats[j].missing) <= set(MISSING_WORDS)
        }

    @cached_property
    def _decimals(self) -> np.ndarray:
        """The stored precision of each of `_plain_numbers`, and NO_GRID for every other column."""
        decimals = np.full(len(self._names), NO_GRID)
        for j in self._plain_numbers.values():
            decimals[j] = self.schema.formats[j].decimals or NO_GRID
        return decimals


def _is_bare(column: Column) -> bool:
    return column.categories is None and not (column.order or column.is_date or column.unit)


def _encode_labels(y: pd.Series | np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's position among them."""
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if y.shape != (rows,):
        raise KimbalError(
            f"X has {pluralize(rows, 'row')}, but y has shape {y.shape}", "give one label for each row"
        )
    if isinstance(y, np.ndarray) and y.dtype.kind in "iub":  # Two such labels need no hash table.
        extremes = np.array([y.min(), y.max()], y.dtype)
        is_last = y == extremes[1]
        if (is_last != (y == extremes[0])).all():
            return extremes, is_last.astype(np.int32)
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
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        row = np.isinf(np.asarray(y, np.float64)).argmax() + 1
        raise KimbalError(f"y has an infinite value (inf) in row {row:,}", "give that row its class")
    if len(labels) < 2:
        raise KimbalError(f"y has only one class, `{text_of(labels[0])}`", "add rows of another class")
    return labels, order.astype(np.int32).take(codes)


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=4)
