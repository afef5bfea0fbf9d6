"""A workbook gives the result of the same table as CSV."""

import datetime
import io
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlwt
from numpy.testing import assert_array_equal

from kimbal_dsl.core.errors import KimbalError
from tests.io.clinic import CLEAN, HEADER, ROWS, assert_same, written


def test_the_sheet_and_its_table_are_found(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Cases")
    for row in [
        [],
        [None, "Clinic"],
        [None, *HEADER],
        *([None, int(a), float(b), c, d] for a, b, c, d in ROWS),
    ]:
        sheet.append(row)
    book.save(saved := io.BytesIO())
    clean = read(CLEAN)
    for options in ({}, {"sheet": "cases"}, {"sheet": "2"}):
        assert_same(read(saved.getvalue(), "a.xlsx", **options), clean)
    sheet["C9"] = "lost"
    book.save(saved := io.BytesIO())
    assert "row 9 has `lost`" in read(saved.getvalue(), "a.xlsx").report.notes[-1]
    with pytest.raises(KimbalError, match="damaged"):
        read(saved.getvalue()[:-30], "a.xlsx")


def saved_workbook(path, rows):
    if path.suffix != ".xls":
        pd.DataFrame(map(pd.Series, rows)).to_excel(str(path), header=False, index=False)
        return path.read_bytes()
    book = xlwt.Workbook()
    sheet, as_date = book.add_sheet("Cases"), xlwt.easyxf(num_format_str="DD/MM/YYYY")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell, *[as_date] * isinstance(cell, datetime.date))
    book.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls", "a.ods"])
def test_each_kind_of_workbook(read, tmp_path, name):
    header = ["seen", *HEADER]
    rows = [[datetime.date(2024, 1 + int(a) % 12, 2), int(a), float(b), c, d] for a, b, c, d in ROWS]
    rows[3][2], rows[4][2] = None, 1.234
    content = saved_workbook(tmp_path / name, [["Clinic"], header, *rows])
    clean = read(written(rows, header), keep=("seen",))
    assert_same(read(content, name, keep=("seen",)), clean)
    assert_array_equal(read(content, name, keep=("seen",), decimal="comma").table.X, clean.table.X)
    for size in range(0, len(content) // 2, 97):
        with pytest.raises(KimbalError, match="damaged"):
            read(content[:size], name)


@pytest.mark.parametrize("states_its_size", [True, False])
def test_a_sheet_past_the_limit_is_refused(read, states_its_size):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(edited := io.BytesIO(), "w") as target:
        for name in source.namelist():
            part = source.read(name)
            target.writestr(name, part if states_its_size else re.sub(rb"<dimension[^>]*>", b"", part))
    with pytest.raises(KimbalError, match="the limit is 100,000,000 cells"):
        read(edited.getvalue(), "a.xlsx")
