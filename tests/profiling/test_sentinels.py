from pathlib import Path

import numpy as np
import pytest

from kimbal_dsl.datasets.loading import load
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.profiling.sentinels import find_sentinels, sentinel_notes
from kimbal_dsl.table import Column, Schema, Table


def table_of(**columns):
    X = np.column_stack([np.resize(np.array(cells, float), 600) for cells in columns.values()])
    return Table.of(X, np.arange(600) % 2, Schema(tuple(map(Column, columns)), "y", ("a", "b"), 1))


@pytest.mark.parametrize(
    ("others", "codes"),
    [
        (range(150, 350), (-9,)),
        ((3, 6, 7), (-9,)),
        ((0, 1), (-9,)),
        ((1, 2), (9,)),
        (range(1, 6), (98, 99)),
        (range(100, 180), (999,)),
        (range(-30, 40), (-999,)),
        (range(-30, 40), (-99.9,)),
        (range(18, 90), (-1,)),
        (range(100), (-9, -8, -7)),
        (range(20), (-32768,)),
        (range(1, 10), (-1000, 9999)),
    ],
)
def test_codes_are_found_by_their_values(others, codes):
    assert find_sentinels(table_of(x=[*others, *codes, *codes])) == {"x": codes}


@pytest.mark.parametrize(
    "cells",
    [
        (-1, 1),
        (-1, 0, 1),
        (-2, -1, 0, 1, 2, 3),
        (-5, 0, 5, 10),
        range(-9, 10),
        range(10),
        range(100),
        (250, 500, 799, 999, 1500),
        (0.5, 1.25, 9),
        (np.nan,),
        [999, *np.arange(599) % 5],
    ],
)
def test_real_values_are_no_codes(cells):
    assert find_sentinels(table_of(x=cells)) == {}


def test_the_note_names_only_the_columns_that_hold_the_code():
    [note] = sentinel_notes(table_of(bp=[999, *range(100, 140)], price=[999, 500, 1500], pulse=[999, 60, 70]))
    assert 'missing=["bp: 999", "pulse: 999"]' in note


def test_real_tables_raise_no_alarm(shared):
    for path in (*(shared / "tables").glob("*.parquet"), *(shared / "keel").glob("*.dat")):
        assert find_sentinels(load(str(path), DataOptions(), Path(), quoted=True).table) == {}, path.name
