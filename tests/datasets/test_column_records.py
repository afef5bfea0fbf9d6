"""Each column is inferred once, and that record reads training's rows and new ones alike."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kimbal_dsl import KimbalError
from kimbal_dsl.datasets.loading import load_test
from kimbal_dsl.io.options import DataOptions
from tests.datasets.streaming import stream_rows


def csv_of(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame(columns | {"y": ["a", "b"] * (rows // 2)}).to_csv(index=False)


@pytest.fixture
def new_rows(tmp_path):
    def new_rows(data, content, name="new.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        rows = stream_rows(tmp_path / name, DataOptions(), data.table.schema, notes := [])
        return np.vstack(list(rows)), notes

    return new_rows


@pytest.mark.parametrize(
    ("order", "options"),
    [
        (["700-704", "735-739", "1000-1004"], {}),
        (["<20", "20-39", "40-59", "60+"], {}),
        (["A1", "A2", "A10", "B1"], {"ordered": ("x",)}),
        (["S", "M", "L"], {"ordered": ("x: S < M < L",)}),
    ],
)
def test_an_order_comes_from_bands_or_from_the_option(read, new_rows, order, options):
    text = csv_of(x=order[::-1] * 10)
    data = read(text, **options)
    assert data.table.schema.columns[0].order == tuple(order)
    assert data.table.X[: len(order), 0].tolist() == list(range(len(order)))[::-1]
    cells, notes = new_rows(data, f"x,z\n{order[1]},1\nnovel,1\n")
    assert_array_equal(cells[:, 0], [1, np.nan])
    assert "training lacked" in " ".join(notes)
    assert read(text, categorical=("x",)).table.schema.columns[0].order is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordered": ("x: S < M",)}, "no place to `L`"),
        ({"ordered": ("x: S < S",)}, "cannot read"),
        ({"ordered": ("y",)}, "names the target"),
        ({"ordered": ("w",)}, "no column `w`"),
        ({"ordered": ("x",), "numeric": ("x",)}, "in both"),
        ({"missing": ("w: 999",)}, "no such column"),
    ],
)
def test_a_faulty_option_is_named(read, options, message):
    with pytest.raises(KimbalError, match=message):
        read(csv_of(x=list("SML") * 4), **options)


def test_a_missing_code_belongs_to_its_column_in_every_later_file(read, new_rows, tmp_path):
    text = csv_of(bp=[999, 120, 130, "?"] * 5, price=[999, 5, 7, "?"] * 5)
    options = DataOptions(missing=("bp: 999",))
    data = read(text, missing=options.missing)
    wanted = [[np.nan, 999], [120, 5], [130, 7], [np.nan, np.nan]] * 5
    assert_array_equal(data.table.X, wanted)
    assert_array_equal(new_rows(data, text)[0], wanted)
    assert_array_equal(load_test("new.csv", options, tmp_path, data).X, wanted)


def test_a_missing_word_can_belong_to_the_target(read):
    data = read("x,y\n" + "1,a\n2,b\n3,unknown\n" * 5, missing=("y: unknown",))
    assert data.report.classes == {"a": 5, "b": 5}


@pytest.mark.parametrize("codes", [["1.1", "1.9", "1.10", "1.11"], ["12E3", "3E2", "10E4", "300"]])
def test_codes_that_parse_as_numbers_stay_distinct(read, codes):
    assert set(read(csv_of(x=codes * 5)).table.schema.columns[0].categories) == set(codes)


def test_prices_with_trailing_zeros_are_numbers(read):
    assert read(csv_of(x=["1.10", "1.1", "2.05", "3.5"] * 5)).table.X[:4, 0].tolist() == [1.1, 1.1, 2.05, 3.5]


def test_na_is_a_region_only_where_other_cells_are_empty(read):
    with_gaps = read(csv_of(x=["NA", "EU", "APAC", ""] * 5, z=range(20)))
    assert with_gaps.table.schema.columns[0].categories == ("APAC", "EU", "NA")
    without_gaps = read(csv_of(x=["NA", "EU", "APAC", "EU"] * 5, z=range(20)))
    assert without_gaps.table.schema.columns[0].categories == ("APAC", "EU")
    assert "`NA` is read as missing" in " ".join(without_gaps.report.notes)


def test_thousands_written_with_k_keep_their_size(read):
    data = read(csv_of(x=[f"{number}k" for number in range(30, 50)]))
    assert data.table.X[:, 0].tolist() == list(range(30_000, 50_000, 1000))


def test_float32_rows_read_as_the_text_that_training_had(read, new_rows):
    values = [0.1, 0.3, 0.7, 12.9] * 5
    narrow = pd.DataFrame({"x": np.float32(values)}).to_parquet()
    assert new_rows(read(csv_of(x=values)), narrow, "new.parquet")[0][:, 0].tolist() == values


def test_a_cell_reads_alike_alone_and_among_others(read, new_rows):
    cells = ["$1,200.50", "(38)", ">35", "7", "1,000", "NA", "2.5", "0.125"]
    frame = pd.read_csv(io.StringIO(csv_of(x=[*cells, *range(100, 132)], z=range(40))), keep_default_na=False)
    data = read(frame.to_csv(index=False))
    assert_array_equal(data.table.X[:8, 0], [1200.5, -38, 35, 7, 1000, np.nan, 2.5, 0.125])
    for row in range(len(cells)):
        assert_array_equal(new_rows(data, frame[row : row + 1].to_csv(index=False))[0][0], data.table.X[row])


def test_signs_of_codes_count_wherever_they_stand_in_a_long_column(read):
    data = read(csv_of(x=["501", "2134"] * 40_000 + ["00501", "2134"]))
    assert set(data.table.schema.columns[0].categories) == {"501", "2134", "00501"}


POINTS = csv_of(x=["1.125", "0.9", "12.5", "7"] * 5, z=range(20))
THOUSANDS = csv_of(x=["1,200.50", "12,000", "500", "7"] * 5, z=range(20))
GERMAN = "x;z;y\n" + "1.200,50;1;a\n12.000,00;2;b\n500;3;a\n" * 5


@pytest.mark.parametrize(
    ("trained", "new", "wanted"),
    [
        (POINTS, "x;z\n1,125;1\n", None),
        (POINTS, "x;z\n" + "1,125;1\n" * 400 + "0,9;1\n", 1.125),
        (POINTS, "x;z\n1,125;3,5\n", 1.125),
        (POINTS, "x;z\n1.125;1\n", 1.125),
        (GERMAN, "x;z\n12.000;1\n", 12000),
        (GERMAN, "x;z;lat\n12.000;1;52.5201\n", None),
        (GERMAN, "x,z\n12.000,1\n0.5,1\n7.25,1\n", 12),
        (THOUSANDS, "x;z\n12,000;1\n", 12000),
        (THOUSANDS, 'x,z,rate\n"12,000",1,"3,5"\n', None),
        (THOUSANDS, 'x,z\n"12,50",1\n' + '"12,000",1\n' * 200, None),
    ],
    ids=range(10),
)
def test_an_ambiguous_number_is_read_on_good_evidence_or_refused(read, new_rows, trained, new, wanted):
    data = read(trained)
    if wanted is None:
        with pytest.raises(KimbalError, match="decimal=point"):
            new_rows(data, new)
    else:
        assert new_rows(data, new)[0][0, 0] == wanted


def test_short_years_that_span_two_centuries_cannot_be_used(read):
    text = csv_of(born=[f"13/01/{year}" for year in range(55, 85)], z=[1, 2, 3] * 10)
    assert read(text).report.columns[0].kind == "date"
    with pytest.raises(KimbalError, match="do not show their century"):
        read(text, keep=("born",))


def test_a_file_cut_inside_its_last_class_is_refused(read):
    text = "x,y\n" + "1,good\n2,bad\n" * 10 + "3,go"
    with pytest.raises(KimbalError, match="`good` cut short"):
        read(text)
    assert read(text, categorical=("y",)).report.classes["go"] == 1
