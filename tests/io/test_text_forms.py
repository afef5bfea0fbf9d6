"""A file as people save or type it gives the clean file's result, or a message that names the cause."""

import csv
import datetime
import gzip
import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.serialization import load, save
from kimbal_dsl.datasets.loading import load_test
from kimbal_dsl.io import limits
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.parsing.dates import date_text
from kimbal_dsl.table import Schema
from tests.datasets.streaming import stream_rows
from tests.io.clinic import BODY, CLEAN, HEADER, ROWS, TOP, assert_same, written


def incomes(spell, **dialect):
    return written([[age, spell(float(pay)), *rest] for age, pay, *rest in ROWS], **dialect)


def european(pay):
    return f"{pay:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "runs of spaces": written(delimiter=" ").replace("0 ", "0   "),
    "decimal commas": incomes(lambda pay: str(pay).replace(".", ","), delimiter=";"),
    "thousands commas": incomes("{:,.2f}".format),
    "thousands points": incomes(european, delimiter=";"),
    "thousands spaces": incomes(lambda pay: european(pay).replace(".", "\u00a0"), delimiter=";"),
    "money": incomes("${:,.2f}".format),
    "byte-order mark and Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "partly decomposed": CLEAN.replace("Huế", unicodedata.normalize("NFD", "Huế"), 2),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": written(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "letter case": CLEAN.replace("Huế", "HUẾ", 2).replace("yes", "Yes", 1),
    "full stops and wide letters": CLEAN.replace("yes", "yes.", 1).replace("Vinh", "Ｖｉｎｈ", 1),
    "dashes for units": f"{TOP}\n-,-,,\n{BODY}",
    "empty rows": CLEAN.replace("yes\n", "yes\n,,,\n\n  \n"),
    "title": "Clinic, spring 2024\n\n" + CLEAN,
    "padded title": "Clinic;;;\nRows;24;;\n;;;\n" + written(delimiter=";"),
    "Excel's hint": "sep=;\n" + written(delimiter=";"),
    "comments": "# made by hand\n" + CLEAN.replace("yes\n", "yes\n# checked\n"),
    "group names": "Person,,Place,\n" + CLEAN,
    "units": f"{TOP}\nyears,VND,,\n{BODY}",
    "totals": CLEAN + "Total,5000,,\n",
    "footnote": CLEAN + "\nSource: the clinic's own records\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below": TOP + "\n" + BODY.replace("\n", ",\n"),
    "header again": CLEAN.replace("yes\n", f"yes\n{TOP}\n", 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_and_streams_as_the_clean_file(read, form, tmp_path):
    clean = read(CLEAN)
    assert clean.table.X[1].tolist() == [27, 1213.25, 1]
    assert_same(read(FORMS[form]), clean)
    assert_same(read(gzip.compress(FORMS[form].encode()), "data.txt.gz"), clean)
    X = np.vstack(list(stream_rows(tmp_path / "data.csv", DataOptions(), clean.table.schema, [])))
    assert_array_equal(X[1:] if form == "dashes for units" else X[~np.isnan(X).all(axis=1)], clean.table.X)


def test_names_are_found_in_any_letter_case(read):
    data = read(TOP.upper() + "\n" + BODY, target="relapse", drop=("Income",), positive="NO")
    assert (data.report.target, data.report.positive, data.table.X.shape) == ("RELAPSE", "no", (24, 2))


def test_codes_that_differ_only_in_case_stay_apart(read):
    codes = read("g,y\na,p\nA,q\nAa,p\naa,q\nAA,p\n").table.schema.columns[0].categories
    assert set(codes) == {"a", "A", "Aa", "aa", "AA"}


def test_no_header(read):
    assert read(BODY).report.target == "column_4"
    assert_same(read(BODY, names=tuple(HEADER)), read(CLEAN))
    assert read("0,1,2\n5,7,0\n6,9,1\n8,2,0\n").report.target == "2"


@pytest.mark.parametrize(
    ("text", "asked", "option", "first"),
    [
        ("x;y\n1.234;a\n22.500;b\n", "decimal=", {"decimal": "comma"}, 1234),
        ("x;y\n1,234;a\n22,500;b\n", "decimal=", {"decimal": "comma"}, 1.234),
        ("x,y\n1/2/70,a\n2/1/70,b\n", "dates=", {"dates": "mdy"}, 1),
        ("7,x\n1,a\n2,b\n3,a\n4,b\n", "header=", {"header": True, "keep": ()}, 1),
    ],
)
def test_an_ambiguous_file_names_the_parameter_that_settles_it(read, text, asked, option, first):
    with pytest.raises(KimbalError, match=asked):
        read(text, keep=("x",) if asked == "dates=" else ())
    assert read(text, **{"keep": ("x",), **option}).table.X[0, 0] == first


@pytest.mark.parametrize(
    "form", ["%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%m/%d/%y", "%d.%m.%Y", "%m/%d/%Y %I:%M %p"]
)
def test_dates_serve_time(read, form):
    days = [datetime.date(2019, 11, 20) + datetime.timedelta(17 * i) for i in range(12)]
    data = read(
        written([[day.strftime(form), i % 5, "ab"[i % 2]] for i, day in enumerate(days)], ["d", "x", "y"])
    )
    assert data.ranks("d", in_time=True).tolist() == list(range(12))


def test_text_has_no_order_in_time(read):
    with pytest.raises(KimbalError, match="no order in time"):
        read("month,y\nJan,a\nFeb,b\n").ranks("month", in_time=True)


def test_a_stray_word_is_placed_by_its_line(read, tmp_path):
    text = "Title\n\n" + CLEAN.replace("Vinh", '"Vi\nnh"').replace("2153.00", "lost")
    assert "line 9 has `lost`" in read(text).report.notes[-1]
    (tmp_path / "test.csv").write_text(text, encoding="utf-8")
    load_test("test.csv", DataOptions(), tmp_path, read(CLEAN), notes := [])
    assert "line 9 has `lost`" in " ".join(notes)


def test_a_stream_keeps_step_when_a_late_row_is_irregular(read, tmp_path):
    clean = read(CLEAN)
    late = BODY * 3000 + "old,1,Vinh,no\n" + BODY * 3000 + ",,,\n" + '1,2, "Vinh",no\n' + BODY
    (tmp_path / "new.csv").write_text(f"{TOP.upper()}\n{late}", encoding="utf-8")
    batches = list(stream_rows(tmp_path / "new.csv", DataOptions(), clean.table.schema, notes := []))
    many = np.tile(clean.table.X, (3000, 1))
    assert len(batches) > 2
    assert_array_equal(
        np.vstack(batches), np.vstack([many, [np.nan, 1, 2], many, [np.nan] * 3, [1, 2, 2], clean.table.X])
    )
    note, empty = notes
    assert empty.startswith("Predicted 1 row with no value")
    assert note.startswith("`tuổi` holds numbers, but line 72,002 has `old`: 1 such cell read as missing.")


@pytest.mark.parametrize("limit", ["MAX_COLUMNS", "MAX_CELLS", "MAX_UNPACKED_BYTES", "MAX_LINE_LENGTH"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(KimbalError, match=r"limit|a line of over"):
        read(gzip.compress(CLEAN.encode()), "data.csv.gz")


def test_new_rows_are_read_with_the_missing_words_of_training(read, tmp_path):
    schema = read("x,y\n-999,a\n2,b\n3,a\n", missing=("-999",)).table.schema
    [X] = stream_rows(tmp_path / "data.csv", DataOptions(), schema, [])
    assert_array_equal(X[:, 0], [np.nan, 2, 3])


def test_day_numbers_and_a_doubtful_target_are_named(read):
    report = read("visit_date,class,age\n45000,a,1\n45100,b,2\n45200,a,1\n").report
    assert report.columns[0].kind == "date" and "If you meant `class`" in report.notes[0]


@pytest.mark.parametrize(
    ("trained", "options", "new", "wanted"),
    [
        ("x;y\n1.234;a\n22.500;b\n", {"decimal": "comma"}, "x;z\n7.125;k\n", 7125),
        ("x;y\n1.234;a\n22.500;b\n", {"decimal": "point"}, "x;z\n7.125;k\n", 7.125),
        ("x;y\n1.234;a\n22.500;b\n", {"decimal": "comma"}, "x,z\n7.125,k\n", 7.125),
        ('x,y\n"1,5",a\n"2,25",b\n', {}, 'x,z\n"7,125",k\n', 7.125),
        ("x;y\n1.234;a\n22.500;b\n", {"decimal": "comma"}, "x,z\n7.125,0.5\n", 7.125),
        ("x,y\n1/2/70,a\n2/1/70,b\n", {"dates": "dmy"}, "x,z\n3/1/70,k\n", 2),
        ("x,y\n1/2/70,a\n2/1/70,b\n", {"dates": "dmy"}, "x,z\n1/3/70,k\n1/30/70,k\n", 2),
    ],
)
def test_training_settles_only_what_new_rows_leave_open(read, tmp_path, trained, options, new, wanted):
    save(read(trained, keep=("x",), **options).table.schema, tmp_path / "schema")
    (tmp_path / "new.csv").write_text(new)
    [X] = stream_rows(tmp_path / "new.csv", DataOptions(), load(tmp_path / "schema", Schema), [])
    assert X[0, 0] == wanted


def test_a_threshold_in_days_is_written_as_a_date():
    texts = [date_text(days) for days in (19_813, -0.5, 1e12)]
    assert texts == ["2024-03-31", "1969-12-31 12:00:00", "day 1e+12"]
