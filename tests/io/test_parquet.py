"""Parquet files and folders keep the types that their writers declared."""

import datetime
import io
import json
import subprocess
import sys
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.frames import from_frame
from kimbal_dsl.io import formats, limits, parquet
from kimbal_dsl.io.checksums import file_hash
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.parquet_folder import is_parquet_folder
from tests.io.clinic import CLEAN, assert_same

SIZES = ["S", "M", "XL", "L"]
SIZE_CELLS = ["L"] * 4 + [None] * 4 + ["S", "M"] * 2


@pytest.fixture
def clinic():
    return pd.read_csv(io.StringIO(CLEAN))


def read_raw(path):
    return formats.read(path, DataOptions())


def write_folder(folder, frame, key):
    """As Spark writes `partitionBy(key)`, with its marker, checksums and a failed task's file."""
    for value, rows in frame.groupby(key, dropna=False):
        name = "__HIVE_DEFAULT_PARTITION__" if pd.isna(value) else str(value).replace(" ", "%20")
        (partition := folder / f"{key}={name}").mkdir(parents=True)
        rows.drop(columns=key).to_parquet(partition / "part-00000-c000.snappy.parquet", index=False)
        (partition / ".part-00000-c000.snappy.parquet.crc").write_bytes(b"crc")
    (folder / "_SUCCESS").touch()
    (folder / "_temporary").mkdir()
    frame.to_parquet(folder / "_temporary" / "part-00001.parquet")
    return folder


def test_a_file_reads_as_the_csv(read, clinic):
    content = clinic.set_axis([i * i for i in range(24)]).to_parquet()
    assert_same(read(content, "a.parquet"), read(CLEAN))
    with pytest.raises(KimbalError, match="damaged"):
        read(content[:-30], "a.parquet")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_order_holds_across_row_groups_and_batches(tmp_path, monkeypatch, library):
    monkeypatch.setattr(parquet, "_WHOLE_BATCH_ROWS", 3)
    path = tmp_path / "a.parquet"
    if library == "pandas":
        pd.DataFrame({"size": pd.Categorical(SIZE_CELLS, SIZES, ordered=True)}).to_parquet(
            path, row_group_size=4
        )
    else:
        pl = pytest.importorskip("polars")
        pl.DataFrame({"size": SIZE_CELLS}, {"size": pl.Enum(SIZES)}).write_parquet(path, row_group_size=4)
    column = read_raw(path).columns["size"]
    assert column.type.ordered and column.to_pylist() == SIZE_CELLS
    assert column.num_chunks > 3 and all(chunk.dictionary.to_pylist() == SIZES for chunk in column.chunks)


@pytest.mark.parametrize(("second", "ordered"), [(SIZES, True), (SIZES[::-1], False)])
def test_files_keep_an_order_only_if_they_agree(tmp_path, second, ordered):
    for name, order in [("a.parquet", ["S", "L"]), ("b.parquet", second)]:
        pd.DataFrame({"size": pd.Categorical(["L", "S"], order, ordered=True)}).to_parquet(tmp_path / name)
    raw = read_raw(tmp_path)
    assert raw.columns["size"].to_pylist() == ["L", "S"] * 2
    assert raw.columns["size"].type.ordered == ordered != ("`ordered=`" in "".join(raw.notes))


def test_an_order_that_was_not_saved_is_not_made_up(tmp_path):
    frame = pd.DataFrame({"size": pd.Categorical(SIZE_CELLS, SIZES, ordered=True)})
    frame.to_parquet(tmp_path / "a.parquet", use_dictionary=False)
    raw = read_raw(tmp_path / "a.parquet")
    assert not raw.columns["size"].type.ordered and "`ordered=`" in raw.notes[0]


def test_declared_categories(read):
    frame = pd.DataFrame({"cyl": [4, 6, 8, 4], "region": ["NA", "EU"] * 2}, dtype="category")
    schema = read(frame.to_parquet(), "a.parquet").table.schema
    assert (schema.columns[0].categories, schema.classes) == (("4", "6", "8"), ("EU", "NA"))


def test_periods_times_and_decimals_read_as_their_text(read):
    frame = pd.DataFrame(
        {
            "quarter": pd.PeriodIndex(["2023Q4", None, "2024Q2", "1969Q1"], freq="Q"),
            "start": [datetime.time(8, 30), datetime.time(17), None, datetime.time(0, 15)],
            "rate": [Decimal("0.3"), Decimal("1234.57"), Decimal("-0.07"), None],
            "y": list("abab"),
        }
    )
    text = "quarter,start,rate,y\n2023-10-01,08:30,0.3,a\n,17:00,1234.57,b\n2024-04-01,,-0.07,a\n"
    text += "1969-01-01,00:15,,b\n"
    assert_same(
        read(frame.to_parquet(), "a.parquet", keep=("quarter",)),
        read(text, keep=("quarter",), numeric=("start",)),
    )


def test_periods_are_dates_before_pandas_is_imported(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=4, freq="M"), "y": list("abab")})
    frame.assign(x=[1.5, 2, 4, 3]).to_parquet(tmp_path / "a.parquet")
    command = [sys.executable, "-m", "kimbal_dsl", "inspect", tmp_path / "a.parquet", "--target=y", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["columns"][0]["kind"] == "date"


@pytest.mark.parametrize("key", ["town", "tuổi"])
def test_partitions_are_columns(tmp_path, clinic, key):
    clinic = clinic.astype({"tuổi": "Int64"})
    clinic.loc[3, key] = None
    raw = read_raw(write_folder(tmp_path / "table", clinic, key))
    assert list(raw.columns) == [key, *clinic.columns.drop(key)] and not raw.notes
    assert pa.table(raw.columns).sort_by("income").to_pylist() == pa.table(clinic).to_pylist()


def test_parts_are_read_in_their_numbers_order_with_common_types(tmp_path):
    for number, table in {
        10: {"x": [2.5], "y": ["c"]},
        2: {"y": ["b"], "x": [2]},
        1: {"x": [1], "y": [None]},
    }.items():
        pq.write_table(pa.table(table), tmp_path / f"part_{number}")
    (tmp_path / "README.md").touch()
    raw = read_raw(tmp_path)
    assert pa.table(raw.columns).to_pydict() == {"x": [1, 2, 2.5], "y": [None, "b", "c"]}
    assert "`README.md`" in raw.notes[0]


@pytest.mark.parametrize(
    ("name", "table", "cause"),
    [
        ("b.parquet", {"z": [1]}, "only one of `a.parquet` and `b.parquet`"),
        ("b.parquet", {"x": ["one"]}, "differ in a column's type"),
        ("k=1/b.parquet", {"x": [1]}, "not partitioned alike"),
        ("_delta_log/0.checkpoint.parquet", {"x": [1]}, "Delta Lake"),
    ],
)
def test_a_folder_that_is_not_one_plain_table_is_refused(tmp_path, name, table, cause):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(table), tmp_path / name)
    with pytest.raises(KimbalError, match=cause):
        read_raw(tmp_path)


def test_a_folder_of_pages_stays_one(tmp_path, clinic):
    clinic.to_parquet(tmp_path / "a.parquet")
    assert is_parquet_folder(tmp_path) and not is_parquet_folder(tmp_path / "a.parquet")
    (tmp_path / "index.html").touch()
    assert not is_parquet_folder(tmp_path)


def test_the_limit_counts_all_files_by_their_footers(tmp_path, clinic, monkeypatch):
    folder = write_folder(tmp_path / "table", clinic, "town")
    monkeypatch.setattr(limits, "MAX_CELLS", 60)
    with pytest.raises(KimbalError, match="more cells than the limit"):
        parquet.read_parquet(folder, DataOptions(), streaming=False)
    assert sum(batch.rows for batch in formats.read_batches(folder, DataOptions())) == 24


def test_commands_take_a_folder_and_pin_it(kimbal, tmp_path, clinic):
    folder = write_folder(tmp_path / "table", pd.concat([clinic] * 2), "town")
    report = json.loads(kimbal("inspect", "table", "--json").out)
    assert (report["rows"], report["target"]) == (48, "relapse")
    assert 'data "table"' in kimbal("new", "table").out
    (tmp_path / "a.kim").write_text(f'data "table"(sha256="{file_hash(folder)}") | fit tree | eval gmean')
    assert kimbal("run", "a.kim", "--out", "run").status == 0
    assert len(kimbal("predict", "run", "table").out.splitlines()) == 49
    next(folder.glob("town=Vinh/*.parquet")).unlink()
    assert "the data differs" in kimbal("run", "a.kim", "--out", "again").err


def test_a_folder_with_only_sparks_marker_has_no_rows(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    with pytest.raises(KimbalError, match="has no rows"):
        read_raw(tmp_path)


@pytest.mark.skipif(not hasattr(pa, "decimal32"), reason="narrow decimals came with Arrow 19")
@pytest.mark.parametrize("name", ["decimal32", "decimal64"])
def test_narrow_decimals_can_be_categories(read, tmp_path, name):
    grades = pa.array(map(Decimal, ["1.5", "2.5", "1.5", "2.5"]), getattr(pa, name)(2, 1))
    table = pa.table({"grade": grades, "y": list("abba")})
    pq.write_table(table, file := io.BytesIO())
    options = {"categorical": ("grade",)}
    for dataset in (read(file.getvalue(), "a.parquet", **options), from_frame(table, DataOptions(**options))):
        assert dataset.table.schema.columns[0].categories == ("1.5", "2.5")
