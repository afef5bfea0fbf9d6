"""ARFF and KEEL files are read as Weka and KEEL read them."""

import datetime
import gzip
import io

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.io.arff import loadarff

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io import arff, formats
from kimbal_dsl.io.options import DataOptions
from tests.datasets.streaming import stream_rows
from tests.io.clinic import BODY, CLEAN, ROWS, assert_same

ARFF = "% A comment\n@RELATION r\n@attribute tuổi integer [0,99]\n@attribute 'income' real\n"
ARFF += "@attribute town {Huế,'Hà Nội',Vinh}\n@attribute relapse{yes, no}\n@data\n"
FORMS = {
    "ARFF": ARFF + BODY.replace("Hà Nội", "'Hà Nội'"),
    "sparse ARFF": ARFF
    + "".join(
        f"{{0 {age}, 1 {pay}" + ("" if town == "Huế" else f', 2 "{town}"') + f", 3 {y}}}\n"
        for age, pay, town, y in ROWS
    ),
}
NUMBER_AND_CLASS = "@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n"


def use_small_blocks(monkeypatch):
    monkeypatch.setattr(arff, "_BLOCK_CHARACTERS", 24)
    monkeypatch.setattr(arff, "_BLOCK_CHARACTERS_PER_COLUMN", 1)
    monkeypatch.setattr(arff, "_BATCH_CELLS", 6)


@pytest.fixture
def cells(tmp_path):
    """The raw columns of a file with this text, as lists."""

    def cells(text, **options):
        (tmp_path / "a.arff").write_text(text, encoding="utf-8")
        raw = formats.read(tmp_path / "a.arff", DataOptions(**options))
        return {name: column.to_pylist() for name, column in raw.columns.items()}

    return cells


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_and_streams_as_the_clean_file(read, form, tmp_path):
    clean = read(CLEAN)
    assert_same(read(FORMS[form]), clean)
    assert_same(read(gzip.compress(FORMS[form].encode()), "data.txt.gz"), clean)
    X = np.vstack(list(stream_rows(tmp_path / "data.csv", DataOptions(), clean.table.schema, [])))
    assert_array_equal(X, clean.table.X)


@pytest.mark.parametrize(
    "row",
    [
        "1.5,b",
        " 1.5 ,\t'b' ",
        '"1.5","b"',
        "1.5 b",
        "1.5\t'b'",
        "1.5,b,",
        "1.5,b % it's {1}, or }",
        "1.5,b%touching, too",
        "1.5,'b'%touching",
        "{0 1.5,1 b}",
        "{ 0 1.5 1 b }",
        "{0 1.5, 1 'b'} % holds } and '",
        "{0 1.5,1 b}%}",
    ],
)
def test_ways_to_write_a_row(cells, row):
    found = cells(f"{NUMBER_AND_CLASS}2,a\n{row}\n{{}}\n?,<null>\n")
    assert found == {"x": ["2", "1.5", "0", None], "y": ["a", "b", "a", None]}


@pytest.mark.parametrize(
    "values",
    [
        "{a 'b c' d}",
        '{ a\t"b c", d }',
        "{a,b c,d}",
        "{a,'b c',d} % not {e}",
        "{a, % the first }\n 'b c',\n d}",
        "\n{a,'b c',d}",
    ],
)
def test_ways_to_list_values(cells, values):
    text = f"@relation r\n@attribute y {values}\n@data\nd\n'b c'\n{{}}\n"
    assert cells(text) == {"y": ["d", "b c", "a"]}


def test_quotes_protect_what_they_hold(cells):
    rows = [r"'a,b'", "'}'", "'% c'", r"'it\'s'", '"it\'s so"', r"'back\\slash'", "O'Brien", "12%"]
    values = ",".join(rows)
    body = "".join(f"{row},{row}\n{{0 {row}, 1 {row}}}\n" for row in rows)
    found = cells(f"@relation r\n@attribute s string\n@attribute y {{{values}}}\n@data\n{body}")
    wanted = ["a,b", "}", "% c", "it's", "it's so", "back\\slash", "O'Brien", "12%"]
    assert found["s"] == found["y"] == np.repeat(wanted, 2).tolist()


DECLARED = "@relation r\n@attribute answer {'?',Yes,yes}\n@attribute region {NA,EU,AS}\n@data\n"
DECLARED += "'?',NA\n?,EU\nYes,NA\nyes,AS\nyes,EU\n'?',AS\nYes,?\n"


def test_declared_values_are_never_missing_or_merged(read):
    table = read(DECLARED, "a.arff").table
    assert table.rows_by_class_name == {"AS": 2, "EU": 2, "NA": 2}
    assert sorted(table.schema.columns[0].categories) == ["?", "Yes", "yes"]
    assert np.isnan(table.X[:, 0]).tolist() == [False, True, False, False, False, False]


def test_the_user_can_call_a_declared_value_missing(read):
    assert read(DECLARED, "a.arff", missing=("NA",)).table.schema.classes == ("AS", "EU")


@pytest.mark.parametrize(
    ("pattern", "text", "wanted"),
    [
        ("'dd/MM/yyyy' % day first", "01/02/2024", datetime.datetime(2024, 2, 1)),
        ("MM/dd/yyyy", "01/02/2024", datetime.datetime(2024, 1, 2)),
        ("yyyyMMdd", "20240102", datetime.datetime(2024, 1, 2)),
        ("yyyy", "2024", datetime.datetime(2024, 1, 1)),
        ("yyyy-DDD", "2024-060", datetime.datetime(2024, 2, 29)),
        ('"M/d/yy H:m"', "'1/2/24 7:5'", datetime.datetime(2024, 1, 2, 7, 5)),
        (
            "'EEEE, d MMMM yyyy h:mm a'",
            "'Friday, 1 March 2024 1:30 PM'",
            datetime.datetime(2024, 3, 1, 13, 30),
        ),
        ("\"yyyy-MM-dd'T'HH:mmXXX\"", "2024-01-02T09:00+07:00", datetime.datetime(2024, 1, 2, 2)),
        ("HH:mm", "08:30", datetime.time(8, 30)),
    ],
)
def test_a_date_follows_its_declared_format(cells, pattern, text, wanted):
    assert cells(f"@relation r\n@attribute d date {pattern}\n@data\n{text}\n?\n") == {"d": [wanted, None]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1", "1 cell for 2 attributes"),
        ("1,a,b", "3 cells for 2 attributes"),
        ("1,c", "`y` has no value `c`"),
        ("1,'a", "a quote is not closed"),
        ("1,a,{2}", "has a weight"),
        ("1,a {2}", "has a weight"),
        ("{0 1}, {2}", "has a weight"),
        ("{2 1}", "sparse row"),
        ("{0 1, 0 2}", "sparse row"),
        ("{0 1", "sparse row"),
        ("{0}", "sparse row"),
    ],
)
def test_a_bad_row_is_named_by_its_line(cells, monkeypatch, row, cause):
    use_small_blocks(monkeypatch)
    with pytest.raises(KimbalError, match=f"line 12 of `a.arff`: .*{cause}"):
        cells(NUMBER_AND_CLASS + "1,a\n" * 5 + f"\n% note\n{row}\n2,b\n")


def test_a_date_that_breaks_its_format_is_refused(cells):
    with pytest.raises(KimbalError, match=r"line 5 .* `02/13/2024` does not fit `dd/MM/yyyy`"):
        cells("@relation r\n@attribute d date dd/MM/yyyy\n@data\n01/02/2024\n02/13/2024\n")


def test_batches_agree_with_scipy(cells, monkeypatch):
    use_small_blocks(monkeypatch)
    rng = np.random.default_rng(0)
    rows = [(rng.choice([f"{rng.normal():.3f}", "?", "0"]), rng.choice(["a", "b"])) for _ in range(300)]
    wanted, _ = loadarff(io.StringIO(NUMBER_AND_CLASS + "".join(f"{x},{y}\n" for x, y in rows)))
    forms = ["{},{}\n", "{} {} % note\n", "{{0 {}, 1 {}}}\n", "{}, '{}'\n\n"]
    found = cells(NUMBER_AND_CLASS + "".join(str(rng.choice(forms)).format(*row) for row in rows))
    assert_array_equal(np.array(found["x"], float), wanted["x"])
    assert found["y"] == wanted["y"].astype(str).tolist()


@pytest.mark.parametrize("name", ["a.arff", "a.arff.gz"])
def test_a_sparse_file_past_the_limit_is_refused_before_it_is_expanded(read, name):
    text = "@relation r\n" + "".join(f"@attribute x{j} real\n" for j in range(2000)) + "@data\n"
    content = (text + "{}\n" * 500_001).encode()
    peak = pa.default_memory_pool().max_memory()
    with pytest.raises(KimbalError, match="more cells than the limit"):
        read(gzip.compress(content) if name.endswith(".gz") else content, name)
    assert pa.default_memory_pool().max_memory() < peak + 10**8
