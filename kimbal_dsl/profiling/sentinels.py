"""Sentinel values: numbers such as -9 or 999 that survey and clinical software writes for a missing cell."""

from collections import defaultdict

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.table import Table

# About this many rows are examined.
_SAMPLE_ROWS = 5000
# 9 to 999999999, and the codes that go with them for "refused" or "don't know", such as 98, 997 and 888.
_NINES = (
    9,
    *(10**digits - offset for digits in range(2, 10) for offset in (1, 2, 3)),
    *(int(digit * length) for digit in "78" for length in (3, 4)),
    99.9,
    999.9,
    9999.9,
)
# A column uses at most this many negative codes, as in -9, -8 and -7.
_MAX_NEGATIVE_CODES = 3
# Negative codes lie this many times the usual spacing below the other values.
_MIN_GAP_IN_STEPS = 3
# Beside this many other values, a negative code may instead show by being commoner than any of them.
_MIN_VALUES_BESIDE_SPIKE = 20
# A negative number of another form, such as -1000, is a code if this share of the cells hold it.
_MIN_UNUSUAL_SHARE = 0.02
_MAX_COLUMNS_SHOWN = 8
_MAX_NOTES = 3


def sentinel_notes(table: Table) -> list[str]:
    """A note for each set of sentinels, with its columns and the `missing=` that blanks it in those alone."""
    columns_by_codes = defaultdict[tuple[float, ...], list[str]](list)
    for name, codes in find_sentinels(table).items():
        columns_by_codes[codes].append(name)
    groups = list(columns_by_codes.items())
    notes = [_note(codes, names) for codes, names in groups[:_MAX_NOTES]]
    if others := [name for _, names in groups[_MAX_NOTES:] for name in names]:
        notes.append(f"There may be such codes in {format_names(others)} too.")
    return notes


def missing_argument(names: list[str], values: list[str]) -> str:
    """The `missing=` of a spec that blanks these values in these columns alone."""
    items = (f"{name}: {value}".replace('"', '\\"') for name in names for value in values)
    return 'missing=["' + '", "'.join(items) + '"]'


def find_sentinels(table: Table) -> dict[str, tuple[float, ...]]:
    """The numeric columns that seem to hold codes for a missing cell, each with its codes."""
    sample = table.X[:: 1 + len(table) // _SAMPLE_ROWS]
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    suspect = np.isin(high, _NINES) | np.isin(-low, _NINES) | ((low < 0) & (low == np.floor(low)))
    found = {}
    for index in np.flatnonzero(suspect & ~table.schema.categorical):
        column, cells = table.schema.columns[index], sample[:, index]
        if column.is_date or column.order:
            continue
        values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        is_code = _distant_nines(values)
        is_code[~is_code] = _isolated_negatives(values[~is_code], counts[~is_code])
        if is_code.any() and counts[is_code].max() > 1:
            found[column.name] = tuple(values[is_code].tolist())
    return found


def _distant_nines(values: np.ndarray) -> np.ndarray:
    """The mask of the nines, of either sign, that are over twice as large as every other value."""
    sizes = np.abs(values)
    is_nines = np.isin(sizes, _NINES)
    others = sizes[~is_nines]
    if not len(others):
        return np.zeros(len(values), np.bool_)
    # A lone 9 is a code only beside small whole codes, as in 1, 2, 9.
    beside_codes = len(others) > 1 and not (others % 1).any()
    return is_nines & (sizes / 2 > others.max()) & ((sizes > 9) | beside_codes)


def _isolated_negatives(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mask of a few negative whole numbers that stand apart from the rest. `values` are sorted."""
    is_negative = values < 0
    negatives, others = values[is_negative], values[~is_negative]
    if not 1 <= len(negatives) <= _MAX_NEGATIVE_CODES or len(others) < 2 or (negatives % 1).any():
        return np.zeros(len(values), np.bool_)
    is_far = (others[0] - negatives[-1]) / _MIN_GAP_IN_STEPS > np.median(np.diff(others))
    is_spike = (
        len(others) >= _MIN_VALUES_BESIDE_SPIKE and counts[is_negative].min() > counts[~is_negative].max()
    )
    # The tail of a real quantity can look the same, so codes must recur, and be usual ones or common.
    fewest = counts[is_negative].min()
    is_usual = np.isin(-negatives, (*range(1, 10), *_NINES)).all()
    is_common = len(negatives) == 1 and fewest >= _MIN_UNUSUAL_SHARE * counts.sum()
    return is_negative & ((is_far or is_spike) and fewest > 1 and (is_usual or is_common))


def _note(codes: tuple[float, ...], names: list[str]) -> str:
    texts = [f"{code:.10g}" for code in codes]
    argument = missing_argument(names[:_MAX_COLUMNS_SHOWN], texts)
    reading = "are read as numbers" if codes[1:] else "is read as a number"
    meaning = "they mean" if codes[1:] else "it means"
    more = ", and likewise for the rest" if names[_MAX_COLUMNS_SHOWN:] else ""
    return (
        f"{', '.join(texts)} {reading} in {format_names(names)}, apart from the other values. "
        f"If {meaning} a missing cell, add `{argument}`{more}."
    )
