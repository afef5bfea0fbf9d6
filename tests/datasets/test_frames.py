import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.encode import encode_features
from kimbal_dsl.datasets.frames import decode, decode_like, encode_like, encode_xy, from_frame, raw_table
from kimbal_dsl.datasets.loading import load
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.paths import SAMPLES
from kimbal_dsl.schema.conform import encode_rows
from kimbal_dsl.table import SYNTHETIC, Table

nan = np.nan
Y = ["a", "b", "a"]
DAYS = ["1970-01-03", None, "1970-01-01"]
# A column, its categories, and its cells.
COLUMNS = {
    "int": (pd.Series([4, 2, 0], dtype="int8"), None, [4, 2, 0]),
    "float32": (pd.Series([1.5, nan, 0], dtype="float32"), None, [1.5, nan, 0]),
    "float16": (pd.Series([1.5, nan, 0], dtype="float16"), None, [1.5, nan, 0]),
    "nullable": (pd.Series([4, None, 0], dtype="Int64"), None, [4, nan, 0]),
    "arrow": (pd.Series([4, None, 0], dtype="int32[pyarrow]"), None, [4, nan, 0]),
    "sparse": (pd.Series([4, 0, 0], dtype="Sparse[float]"), None, [4, 0, 0]),
    "objects": (pd.Series([4, None, 0.5], dtype=object), None, [4, nan, 0.5]),
    "decimal": (pd.Series([Decimal("1.5"), None, Decimal(2)]), None, [1.5, nan, 2]),
    "numbers with ?": (pd.Series(["4", "?", "10"]), None, [4, nan, 10]),
    "codes": (pd.Series(["10", "02", "9"]), ("02", "9", "10"), [2, 0, 1]),
    "text": (pd.Series(["v", None, "None"], dtype=object), ("None", "v"), [1, nan, 0]),
    "string": (pd.Series(["v", None, "u"], dtype="string"), ("u", "v"), [1, nan, 0]),
    "mixed": (pd.Series(["v", 3, (1, 2)]), ("(1, 2)", "3", "v"), [2, 1, 0]),
    "category": (pd.Series(pd.Categorical([10, None, 2], [10, 5, 2])), ("2", "10"), [1, nan, 0]),
    "bins": (pd.cut(pd.Series([2, 1, 2]), [0, 1, 2]), ("(0, 1]", "(1, 2]"), [1, 0, 1]),
    "bool": (pd.Series([True, False, True]), ("False", "True"), [1, 0, 1]),
    "boolean": (pd.Series([True, None, False], dtype="boolean"), ("False", "True"), [1, nan, 0]),
    "datetime": (pd.Series(pd.to_datetime(DAYS)), None, [2, nan, 0]),
    "zoned": (pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("Asia/Tokyo"), None, [2, nan, 0]),
    "date": (pd.Series([datetime.date(1970, 1, 3), None, datetime.date(1970, 1, 1)]), None, [2, nan, 0]),
    "date text": (pd.Series(DAYS), None, [2, nan, 0]),
    "duration": (pd.Series(pd.to_timedelta([2, None, 0], unit="D")), None, [2, nan, 0]),
    "period": (
        pd.Series(pd.PeriodIndex(["2020-02", None, "2020-01"], freq="M")),
        None,
        [18293, nan, 18262],
    ),
    "empty": (pd.Series([None] * 3), ("",), [nan] * 3),
}


def with_synthetic(table, cells):
    origin = np.vstack([table.origin, np.tile(np.int32([SYNTHETIC, 0, 2]), (len(cells), 1))])
    return Table(np.vstack([table.X, cells]), np.append(table.y, [0] * len(cells)), table.schema, origin)


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_dtype_goes_in_and_comes_back(kind):
    column, categories, cells = COLUMNS[kind]
    X = pd.DataFrame({7: column, "other": list("pqp")}).set_axis([5, 5, 1])
    table, _ = encode_xy(X, Y)
    table.check()
    first = table.schema.columns[0]
    assert (first.name, first.order if kind == "bins" else first.categories) == ("7", categories)
    assert_array_equal(table.X[:, 0], cells)
    assert_array_equal(encode_like(X.iloc[1:, ::-1], table.schema), table.X[1:])
    assert_array_equal(from_frame(X.assign(y=Y), DataOptions(keep=("7",))).table.X, table.X)

    grown = with_synthetic(table, table.X[::-1])
    back = decode_like(grown, X, table)
    pd.testing.assert_frame_equal(back[:3], X.reset_index(drop=True))
    assert_array_equal(encode_like(back, table.schema), grown.X)


@pytest.mark.parametrize("name", ["breast", "german"])
def test_a_frame_reads_as_its_file_does(name):
    file = load(name, DataOptions(), SAMPLES, quoted=False)
    frame = from_frame(pd.read_csv(SAMPLES / f"{name}.csv"), DataOptions())
    assert (frame.report, frame.table.schema) == (file.report, file.table.schema)
    assert_array_equal(frame.table.X, file.table.X)


def test_a_wide_frame_keeps_its_columns_in_order():
    frame = pd.DataFrame(np.random.default_rng(0).random((4, 300)))
    frame[7], frame[150] = list("uvuv"), [1, 2, 3, 5]
    table, _ = encode_xy(frame, list("abab"))
    assert_array_equal(table.X, frame.replace({"u": 0, "v": 1}).to_numpy(float))


def test_float_labels_with_gaps_and_a_numeric_target_name():
    data = from_frame(pd.DataFrame([[1.0, 5], [nan, 6], [0.0, 7]]), DataOptions(target=0))
    assert (data.report.classes, data.report.rows_without_target) == ({"0": 1, "1": 1}, 1)


@pytest.mark.parametrize(
    "y",
    [
        np.array([10, 2, 10], np.uint8),
        np.array([True, False, True]),
        np.array(["1", "1.0", "?"]),
        ["a", " a", ""],
        pd.Series(pd.Categorical(["z", "a", "z"], ["z", "m", "a"])),
        pd.Series([3, 1, 3], dtype="Int64"),
        pd.Series(["z", "a", "NA"]),
    ],
)
def test_labels_are_the_users_own(y):
    table, labels = encode_xy(np.eye(3), y)
    assert_array_equal(labels, np.unique(y), strict=True)
    assert labels[table.y].tolist() == list(y)
    assert len(set(table.schema.classes)) == len(labels)


def test_a_float_array_is_not_copied_unless_read_only():
    X = np.eye(3)
    assert encode_xy(X, Y)[0].X is X
    X.flags.writeable = False
    assert encode_xy(X, Y)[0].X.flags.writeable


@pytest.mark.parametrize(
    ("X", "new", "expected"),
    [
        (np.array([[2**60 + 1, 2], [3, 4], [5, 6]]), [1, 2], np.array([1, 2])),
        (np.array([[1, 2], [3, 4], [5, 6]]), [1.5, 2], np.array([1.5, 2])),
        (np.eye(3, 2, dtype=np.float32), [0.5, 2], np.float32([0.5, 2])),
        (np.eye(3, 2, dtype=bool), [0, 1], np.array([False, True])),
        (np.array([[1, "u"], [3, "v"], [5, "u"]], object), [1.5, 1], np.array([1.5, "v"], object)),
        (np.array([["1", "u"], ["3", "v"], ["5", "u"]]), [1.25, 1], np.array(["1.25", "v"])),
    ],
)
def test_arrays_come_back_as_arrays(X, new, expected):
    table, _ = encode_xy(X, Y)
    back = decode_like(with_synthetic(table, [new]), X, table)
    assert_array_equal(back[3], expected, strict=True)
    assert back[:3].tolist() == X.tolist()


def test_integers_become_floats_only_when_they_must():
    X = pd.DataFrame({"a": [1, 2, 3], "b": [1, 2, 3], "c": pd.array([1, 2, 3], "Int64")})
    table, _ = encode_xy(X, Y)
    back = decode_like(with_synthetic(table, [[2, 2.5, 2.5]]), X, table)
    assert back.dtypes.astype(str).tolist() == ["int64", "float64", "Float64"]
    assert back.iloc[3].tolist() == [2, 2.5, 2.5]


def test_new_rows():
    X = pd.DataFrame({"n": [1, 2, 3], "c": pd.Categorical([1, 2, 1]), "class": [None] * 3})
    table, _ = encode_xy(X, Y)
    new = pd.DataFrame({"c": [2.0, 9, nan], "extra": 1j, "n": [99, None, 1], "class": "seen"})
    assert_array_equal(encode_like(new, table.schema), [[99, 1, -1], [nan, -1, -1], [1, nan, -1]])
    assert_array_equal(encode_like([[5, 2, None]], table.schema), [[5, 1, nan]])
    assert encode_like(X[:0], table.schema).shape == (0, 3)
    assert list(decode(table)) == ["n", "c", "class", "class_2"]
    with pytest.raises(KimbalError, match="uses: `n`"):
        encode_like(new.drop(columns="n"), table.schema)
    with pytest.raises(KimbalError, match="X has 2 columns"):
        encode_like(np.eye(2), table.schema)


def test_a_stray_word_warns():
    with pytest.warns(UserWarning, match="row 7 has `oops`"):
        table, _ = encode_xy(pd.DataFrame({"x": [*range(6), "oops"]}), list("abababa"))
    assert_array_equal(table.X[:, 0], [*range(6), nan])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones(3), Y, "rows and columns"),
        (np.ones((3, 0)), Y, "empty"),
        ([[1], [1, 2], [1]], Y, "differ in length"),
        (np.eye(3) * 1j, Y, "complex"),
        (np.array([[1, 1], [1, np.inf], [1, 1]]), Y, "`x1` has an infinite value .* row 2"),
        (np.eye(3), Y[:2], "one label for each row"),
        (np.eye(3), [1, 1, 1], "only one class"),
        (np.eye(3), ["a", None, "b"], "no label .* row 2"),
        (np.eye(3), ["a", nan, "b"], "no label .* row 2"),
        (np.eye(3), [1, "1", "b"], "several types"),
    ],
)
def test_faults_name_their_cause(X, y, message):
    with pytest.raises(KimbalError, match=message):
        encode_xy(X, y)


@pytest.mark.parametrize("dtype", ["str", "category", object])
@pytest.mark.parametrize("odd", ["b", None, "?", " b", "new"])
def test_short_cuts_give_the_codes_that_pandas_does(dtype, odd):
    letters = pd.Series(["b", "a", "c", "A"] * 600, dtype=dtype)
    X = pd.DataFrame({"n": np.arange(2400), "letter": letters})
    table, _ = encode_xy(X[1:], np.arange(2399) % 2)
    known = pd.Index(table.schema.columns[1].categories)
    assert table.X[:, 1].tolist() == known.get_indexer(letters[1:]).tolist()
    new = pd.DataFrame({"letter": pd.Series(["c", odd], dtype=dtype), "other": 0, "n": [1.5, np.nan]})
    code = np.nan if odd in (None, "?") else known.get_indexer([odd.strip()])[0]
    np.testing.assert_array_equal(encode_like(new, table.schema), [[1.5, known.get_loc("c")], [np.nan, code]])


def test_a_frame_takes_the_order_of_its_dates():
    frame = pd.DataFrame({"x": ["1/2/70", "2/1/70"], "y": ["a", "b"]})
    assert from_frame(frame, DataOptions(keep=("x",), dates="mdy")).table.X[:, 0].tolist() == [1, 31]


def record_of(column):
    """Every field, even those that `==` leaves out. The order of the missing words means nothing."""
    return vars(column) | {"format": vars(column.format) | {"missing": set(column.format.missing)}}


def numbers_of_every_precision(seed, rows):
    """Columns of 0 to 9 decimals and of many sizes; some have gaps, or a late cell with more decimals."""
    rng = np.random.default_rng(seed)
    columns = [
        np.round(rng.normal(size=rows) * 10.0 ** rng.integers(-2, 7), rng.integers(10)) for _ in range(40)
    ]
    X = np.column_stack([*columns, rng.normal(size=rows), np.zeros(rows), np.arange(rows) % 2])
    X[rng.integers(rows, size=9), rng.integers(40, size=9)] = nan
    X[-1, :8] += 0.001
    return X


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("dtypes", [("f8", "f8"), ("f4", "f8"), ("f8", "f4"), ("f4", "f4"), ("i8", "f4")])
def test_the_short_cut_for_numbers_gives_the_record_and_cells_of_the_one_path(seed, dtypes):
    numbers = numbers_of_every_precision(seed, rows := [5, 70, 2000][seed % 3])
    X = (np.nan_to_num(numbers) if dtypes[0] == "i8" else numbers).astype(dtypes[0])
    new = np.vstack([numbers, numbers * (1 + 1e-8), numbers / 3]).astype(dtypes[1])
    if seed % 2:
        X, new = (pd.DataFrame(cells).add_prefix("dose  ") for cells in (X, new))
    table, _ = encode_xy(X, np.arange(rows) % 2)
    columns, cells, _ = encode_features(raw_table(X, "X"))
    assert list(map(record_of, table.schema.columns)) == list(map(record_of, columns))
    assert_array_equal(table.X, cells)
    assert_array_equal(encode_like(new, table.schema), encode_rows(raw_table(new, "X"), table.schema)[0])
