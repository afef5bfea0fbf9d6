"""Codes keep their leading zeros, and quantities that are padded with zeros stay numbers."""

import io
import sqlite3

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.datasets.frames import from_frame
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.parsing.matching import match_categories

rng = np.random.default_rng(0)
ROWS = 600
LABELS = ["a", "b"] * (ROWS // 2)


def padded(values, width):
    return [f"{value:0{width}}" for value in values]


CODES = {
    "zip": padded(rng.choice([501, 2134, 10001, 94110], ROWS), 5),
    "home": padded(rng.choice(rng.integers(100_000, size=150), ROWS), 5),
    "reason": padded(rng.choice(rng.integers(1000, size=40), ROWS), 3),
    "kind": list(rng.choice(["1", "01", "001", "2"], ROWS)),
    "birthCounty": padded(rng.integers(1, 100, ROWS), 3),
    "diag_1": list(rng.choice([*padded(range(30, 90), 3), "038.9", "V57"], ROWS)),
    "late": sorted(padded(rng.choice([7, 250, 401, 780], ROWS), 3), reverse=True),
}
QUANTITIES = {
    "month": padded(rng.integers(1, 7, ROWS), 2),
    "mes": padded(rng.integers(1, 13, ROWS), 2),
    "glucose": padded(rng.normal(110, 30, ROWS).astype(int), 3),
    "pay": padded(rng.lognormal(9, 1, ROWS).astype(int), 8),
    "rounded": padded(rng.integers(1, 60, ROWS) * 50, 5),
    "mostly_none": padded(rng.integers(1, 900, ROWS) * (rng.random(ROWS) < 0.3), 4),
    "temperature": [f"{value:05.1f}" for value in rng.normal(20, 5, ROWS)],
    "patient_age": padded(rng.choice([5, 30, 70], ROWS), 3),
}
FRAME = pd.DataFrame({**CODES, **QUANTITIES, "y": LABELS})


def as_workbook(frame):
    frame.to_excel(saved := io.BytesIO(), index=False)
    return saved.getvalue()


def as_arff(frame):
    top = "".join(f"@attribute {name} string\n" for name in frame)
    return f"@relation r\n{top}@data\n{frame.to_csv(index=False, header=False)}"


@pytest.mark.parametrize("form", ["csv", "semicolons", "xlsx", "parquet", "arff", "frame"])
def test_codes_and_quantities_are_told_apart(read, form):
    savers = {"xlsx": as_workbook, "parquet": pd.DataFrame.to_parquet, "arff": as_arff}
    if form in savers:
        data = read(savers[form](FRAME), f"a.{form}")
    elif form == "frame":
        data = from_frame(FRAME, DataOptions())
    else:
        data = read(FRAME.to_csv(index=False, sep=";" if form == "semicolons" else ","))
    assert [column.name for column in data.table.schema.columns] == [*CODES, *QUANTITIES]
    for column, cells in zip(data.table.schema.columns, data.table.X.T, strict=True):
        if column.name in CODES:
            assert [column.categories[int(cell)] for cell in cells] == CODES[column.name]
        else:
            assert cells.tolist() == list(map(float, QUANTITIES[column.name])), column.name
    noted = {name for name in FRAME if f"`{name}`" in " ".join(data.report.notes)}
    assert noted == {*CODES, *QUANTITIES} - {"temperature"}


def test_the_choice_can_be_overruled(read):
    data = read(FRAME.to_csv(index=False), numeric=("Home", "zip"), categorical=("mes",))
    kinds = {column.name: column.kind for column in data.report.columns}
    assert (kinds["home"], kinds["zip"], kinds["mes"]) == ("numeric", "numeric", "categorical")


def test_postcodes_that_have_lost_their_zeros_are_still_codes(read):
    assert read("Zip Code,y\n501,a\n2134,b\n").table.schema.columns[0].categories == ("501", "2134")


def test_a_sheet_keeps_the_zeros_that_it_shows(read):
    book = openpyxl.Workbook()
    for row in [(None, "place", "y"), *((None, code, code % 2) for code in (501, 2134, 94110))]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 2).number_format = "00000"
    book.save(saved := io.BytesIO())
    assert read(saved.getvalue(), "a.xlsx").table.schema.columns[0].categories == ("00501", "02134", "94110")


def test_classes_that_differ_in_zeros_stay_apart(read):
    data = read("x,y\n1,01\n2,1\n3,1.0\n4,01\n", positive="01")
    assert (data.report.classes, data.report.positive) == ({"01": 2, "1": 2}, "01")


def test_a_code_without_its_zeros_is_found_only_where_they_are_padding():
    assert match_categories(["501", "501.0", "7"], ["00501", "94110"]) == [0, 0, -1]
    assert match_categories(["389", "1.0", "001"], ["0389", "1", "01"]) == [-1, 1, -1]


def test_a_sampler_keeps_the_zeros():
    X = pd.DataFrame({"home": ["?", *CODES["zip"][1:]], "x": rng.random(ROWS)})
    grown, _ = kim.sampler("resample smote").fit_resample(X, ["a"] * (ROWS - 50) + ["b"] * 50)
    assert len(grown) > ROWS and set(grown["home"].dropna()) == set(X["home"])


def test_rules_predictions_and_sql_agree_on_codes(kimbal, tmp_path):
    frame = pd.DataFrame(
        {"home": CODES["zip"], "y": ["01" if code == "02134" else "1" for code in CODES["zip"]]}
    )
    frame.to_csv("t.csv", index=False)
    assert kimbal("run", "-e", 'data "t.csv"(positive=01) | mine car', "--out", "run").status == 0
    assert "home = 02134" in kimbal("rules", "run").out
    (tmp_path / "one.csv").write_text("home\n2134\n")
    assert kimbal("predict", "run", "one.csv").out.splitlines()[1].startswith("01,")
    query = kimbal("export", "run", "--to", "sql").out
    for database in (sqlite3.connect(":memory:"), duckdb.connect()):
        for kind in ("TEXT", "INTEGER"):
            database.execute(f"CREATE TABLE data (home {kind})")
            database.execute("INSERT INTO data VALUES ('00501'), ('02134'), ('94110')")
            assert [row[-1] for row in database.execute(query).fetchall()] == ["1", "01", "1"]
            database.execute("DROP TABLE data")
        database.close()


@pytest.mark.parametrize(
    ("first", "kind"), [("E10", "categorical"), ("P1", "identifier"), ("BN0017", "identifier")]
)
def test_short_codes_are_no_serial_numbers(read, first, kind):
    prefix = first.rstrip("0123456789")
    numbers = padded(np.arange(400) % 45 + int(first[len(prefix) :]), len(first) - len(prefix))
    text = pd.DataFrame(
        {"c": [prefix + number for number in numbers], "x": rng.random(400), "y": LABELS[:400]}
    )
    assert read(text.to_csv(index=False)).report.columns[0].kind == kind
