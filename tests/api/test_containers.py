"""Every library's frames and series, and sparse matrices, in and out of the Python interface."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import kimbal_dsl as kim
from kimbal_dsl.datasets.frames import encoding, from_frame
from kimbal_dsl.datasets.loading import load
from kimbal_dsl.io.options import DataOptions

ROWS = 120
SIZES = ["small", "medium", "large", "huge"]
LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: to_polars(frame),
    "lazy": lambda frame: to_polars(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
}
SERIES = {
    "pandas": pd.Series,
    "polars": lambda y: pl.Series("y", y),
    "enum": lambda y: pl.Series("y", y, pl.Enum(["yes", "maybe", "no"])),
    "arrow": pa.array,
    "chunked": lambda y: pa.chunked_array([y[:7], y[7:]]).dictionary_encode(),
    "list": list,
}
every_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def to_polars(frame):
    return pl.from_pandas(frame).cast({"size": pl.Enum(SIZES)} if "size" in frame else {})


def to_pandas(frame):
    return (frame.collect() if isinstance(frame, pl.LazyFrame) else frame).to_pandas()


@pytest.fixture
def visits():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "dose": rng.integers(0, 10, ROWS) / 10,
            "age": rng.integers(20, 80, ROWS),
            "region": pd.Categorical(rng.choice(["NA", "EU", "AS"], ROWS)),
            "size": pd.Categorical(rng.choice(SIZES, ROWS), SIZES, ordered=True),
            "smoker": rng.random(ROWS) < 0.5,
            "ward": rng.choice(["east", "west"], ROWS),
        }
    )
    return X, np.where((X["size"] >= "large") & (X.dose > 0.3), "yes", "no").tolist()


@every_library
def test_columns_are_matched_by_name_whatever_the_library(visits, convert):
    X, y = visits
    expected = kim.estimator("fit logistic").fit(X, y).predict_proba(X)
    model = kim.estimator("fit logistic").fit(convert(X), y)
    assert_array_equal(model.feature_names_in_, np.array(list(X), object), strict=True)
    for other in LIBRARIES.values():
        assert_array_equal(model.predict_proba(other(X.iloc[:, ::-1].assign(extra=1))), expected)
    assert not hasattr(model.fit(X[["dose", "age"]].to_numpy(), y), "feature_names_in_")


@every_library
def test_declared_categories_keep_their_levels_and_order(visits, convert):
    X, y = visits
    columns = kim.estimator("fit tree").fit(convert(X), y).pipeline_.schema.columns
    assert set(columns[2].categories) == {"NA", "EU", "AS"}
    assert columns[3].order == tuple(SIZES)


@every_library
def test_a_run_is_the_same_and_its_saved_frame_verifies(visits, convert, tmp_path):
    X, y = visits
    frame, spec = X.assign(y=np.array(y) == "yes"), "resample smote | fit tree | eval auc cv=3"
    run, expected = kim.run(spec, convert(frame), out=tmp_path / "run"), kim.run(spec, frame)
    pd.testing.assert_frame_equal(run.predictions, expected.predictions)
    pd.testing.assert_frame_equal(run.resampled, expected.resampled)
    assert run.predictions.actual.dtype == bool
    assert run.resampled["size"].dtype == X["size"].dtype
    assert run.resampled["size"][:ROWS].tolist() == X["size"].tolist()
    assert kim.verify(run.pinned)
    assert kim.verify(run.pinned, convert(frame))


def test_resampled_csv_has_the_names_of_ordered_categories(visits, tmp_path):
    X, y = visits
    kim.run("resample smote", X.assign(y=y), out=tmp_path)
    [path] = tmp_path.rglob("resampled.csv")
    assert set(pd.read_csv(path)["size"]) == set(SIZES)


def test_a_saved_frame_reads_back_as_the_same_data_set(tmp_path):
    steps = np.arange(ROWS) % 7
    columns = {
        " float32": steps.astype("f4") / 10,
        "nullable": pd.array([None, *steps[1:]], "Int8"),
        "boolean": pd.array([True, None, False] * (ROWS // 3), "boolean"),
        "decimal": [Decimal(int(step)) / 10 for step in steps],
        "backwards": pd.Categorical(steps, range(9, -1, -1), ordered=True),
        "alike": pd.Categorical([1, "1", "NA"] * (ROWS // 3)),
        "period": pd.period_range("2000", periods=ROWS, freq="W"),
        "seconds": steps.astype("m8[s]"),
        "time": [datetime.time(step, 15) for step in steps],
        "digits": steps.astype(str),
    }
    frame, kept = pd.DataFrame(columns).assign(y=steps > 4), ("period",)
    kim.run("data x(keep=[period]) | fit nb", frame, out=tmp_path)
    [path] = tmp_path.glob("frame-*.parquet")
    saved = load(path.name, DataOptions(keep=kept), tmp_path, quoted=True).table
    given = from_frame(frame, DataOptions(keep=kept)).table
    assert len(given.schema.columns) == len(columns)
    assert (saved.schema, saved.schema.formats) == (given.schema, given.schema.formats)
    assert_array_equal(saved.X, given.X)


def test_an_index_that_arrow_made_a_column_is_not_the_target(visits):
    X, y = visits
    table = pa.Table.from_pandas(X.assign(y=y).sample(frac=1, random_state=0))
    assert list(kim.run("resample none", table).resampled) == [*X, "y"]


@every_library
@pytest.mark.parametrize("call", ["smote", "undersample"])
def test_a_sampler_returns_the_container_and_dtypes(visits, convert, call):
    X, y = visits
    steps = np.arange(ROWS)
    X = X.assign(
        dose=X.dose.astype("float32"),
        age=X.age.astype(float),
        ones=np.ones(ROWS, np.uint8),
        price=[Decimal(int(step)) / 4 for step in steps],
        wait=pd.to_timedelta(steps, unit="s"),
        seen=pd.to_datetime(steps, unit="D", utc=True),
        hour=[datetime.time(step % 24, 30) for step in steps],
    )
    given, sampler = convert(X), kim.sampler(call, random_state=0)
    rows, _ = sampler.fit_resample(given, y)
    assert type(rows) is type(given)
    if isinstance(given, pl.LazyFrame):
        assert rows.collect_schema() == given.collect_schema()
    elif given is not X:
        assert rows.schema == given.schema
    result = rows if given is X else to_pandas(rows)
    expected, _ = kim.sampler(call, random_state=0).fit_resample(X, y)
    assert expected.dtypes.equals(X.dtypes)
    assert result.to_dict("list") == expected.to_dict("list")
    assert {type(price) for price in result.price} == {Decimal}
    kept = sampler.origins_.query("origin == 'original'")
    assert result.iloc[kept.index].to_dict("list") == X.iloc[kept.row].to_dict("list")


@pytest.mark.parametrize("make", SERIES.values(), ids=SERIES)
def test_labels_may_be_any_series(visits, make):
    X, y = visits
    given = make(y)
    assert kim.estimator("fit tree").fit(X, given).predict(X).tolist() == y
    _, labels = kim.sampler("smote", random_state=0).fit_resample(X, given)
    assert type(labels) is type(given)
    assert all(getattr(labels, a, None) == getattr(given, a, None) for a in ("dtype", "type", "name"))
    assert np.asarray(labels).tolist() == y + ["yes"] * (y.count("no") - y.count("yes"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_labels_in_a_frame_come_back_in_one(visits, make):
    X, y = visits
    _, labels = kim.sampler("none").fit_resample(X, make({"y": y}))
    assert labels.equals(make({"y": y}))


def test_float32_is_read_as_the_decimal_that_it_stands_for():
    X = np.tile(np.arange(10) / 10, 12)[:, None]
    y, narrow = X[:, 0] > 0.3, X.astype(np.float32)
    for train, new in ((X, narrow), (narrow, X)):
        model = kim.estimator("fit logistic").fit(train, y)
        assert_array_equal(model.predict_proba(new), kim.estimator("fit logistic").fit(X, y).predict_proba(X))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_a_sampler_keeps_original_rows_to_the_last_digit(dtype, wrap):
    X = np.random.default_rng(0).integers(0, 99, (ROWS, 3)).astype("f4") / 10
    rows, _ = kim.sampler("smote", random_state=0).fit_resample(wrap(X.astype(dtype)), np.arange(ROWS) < 20)
    assert_array_equal(np.asarray(rows)[:ROWS], X.astype(dtype), strict=True)


@pytest.mark.parametrize(
    "call", ["undersample", "oversample", "smote", "undersample(ratio=50%) | resample smote"]
)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_a_sampler_leaves_its_input_alone_and_its_origins_name_the_rows(call, dtype):
    X, y = np.random.default_rng(0).integers(0, 99, (ROWS, 3)).astype(dtype), np.arange(ROWS) % 6 == 0
    given, sampler = X.copy(), kim.sampler(call, random_state=0)
    rows, labels = sampler.fit_resample(given, y)
    is_old, parents = sampler.origins_.origin != "synthetic", sampler.origins_.row
    assert_array_equal(rows[is_old], X[parents[is_old]])
    assert_array_equal(labels, y[parents], strict=True)
    rows[:] = -1
    assert_array_equal(given, X)


@pytest.mark.parametrize("call", ["undersample", "oversample"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_a_sampler_that_reads_no_cell_still_refuses_infinity(call, dtype, wrap):
    X = np.ones((ROWS, 3), dtype)
    X[30, 1] = np.inf
    with pytest.raises(kim.KimbalError, match=r"infinite value .* row 31"):
        kim.sampler(call).fit_resample(wrap(X), np.arange(ROWS) < 20)


@every_library
def test_predicting_needs_only_the_columns_that_the_model_uses(visits, convert):
    X, y = visits
    model = kim.estimator("reduce select(k=2) | fit tree").fit(X, y)
    assert model.predict(convert(X[["size", "dose"]])).tolist() == y
    assert model.predict(convert(X.assign(age="unknown"))).tolist() == y
    with pytest.raises(kim.KimbalError, match="`dose`"):
        model.predict(convert(X.drop(columns="dose")))


def test_durations_are_read_in_any_unit_and_never_confused_with_numbers():
    seconds = np.arange(ROWS) * 60
    y, waits = seconds > 5000, pd.DataFrame({"wait": pd.to_timedelta(seconds, unit="s")})
    model = kim.estimator("fit tree").fit(waits, y)
    assert_array_equal(model.predict(pl.from_pandas(waits).cast(pl.Duration("ns"))), y)
    with pytest.raises(kim.KimbalError, match="wait"):
        model.predict(pd.DataFrame({"wait": seconds}))
    with pytest.raises(kim.KimbalError, match="wait"):
        model.fit(pd.DataFrame({"wait": seconds}), y).predict(waits)


def test_periods_are_their_first_days_in_pandas_and_in_arrow():
    X = pd.DataFrame({"quarter": pd.period_range("1990Q1", periods=ROWS, freq="Q")})
    y = np.arange(ROWS) > 90
    model = kim.estimator("fit tree").fit(X, y)
    assert_array_equal(model.predict(pa.Table.from_pandas(X)), y)
    assert_array_equal(model.predict(X.quarter.dt.start_time.to_frame()), y)


def test_types_that_only_polars_has():
    X = pl.DataFrame(
        [
            pl.Series("wide", [7] * ROWS, pl.Int128),
            pl.Series("objects", [(j % 2,) for j in range(ROWS)], pl.Object),
            pl.Series("lists", [[j % 3] for j in range(ROWS)]),
            pl.Series("gaps", [np.nan, None, 1.5] * (ROWS // 3)),
        ]
    )
    rows, _ = kim.sampler("smote", random_state=0).fit_resample(X, np.arange(ROWS) < 20)
    assert (rows.schema, len(rows)) == (X.schema, 200)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_sparse_input_gives_the_results_of_dense(layout, kind, monkeypatch):
    monkeypatch.setattr(encoding, "_DENSE_BLOCK_CELLS", 200)
    dense = sparse.random_array((ROWS, 8), density=0.3, dtype=np.float32, random_state=0).toarray()
    X, y = getattr(sparse, f"{layout}_{kind}")(dense), dense[:, 0] > 0.2
    model, expected = (kim.estimator("fit tree").fit(rows, y) for rows in (X, dense))
    assert_array_equal(model.predict_proba(X), expected.predict_proba(dense))
    assert model.explain(X) == expected.explain(dense)
    sampler = kim.sampler("smote", random_state=0)
    rows, _ = sampler.fit_resample(X, y)
    assert type(rows) is type(X)
    assert_array_equal(rows.toarray(), sampler.fit_resample(dense, y)[0], strict=True)


def test_a_fault_in_a_later_block_names_its_own_row(monkeypatch):
    monkeypatch.setattr(encoding, "_DENSE_BLOCK_CELLS", 10)
    X = np.arange(40.0)[:, None]
    model = kim.estimator("fit tree").fit(X, X[:, 0] > 30)
    X[24] = np.inf
    with pytest.raises(kim.KimbalError, match="row 25"):
        model.predict(sparse.csr_array(X))


@pytest.mark.parametrize("model", [kim.estimator("fit tree"), kim.sampler("smote")])
def test_a_sparse_matrix_past_the_limit_is_refused_before_memory_is_taken(model):
    X, y = sparse.eye_array(10_001, 100_000, format="csr"), np.arange(10_001) % 2
    tracemalloc.start()
    try:
        with pytest.raises(kim.KimbalError, match="limit"):
            model.fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pa.table([[1, 2], [3, 4]], ["a", "a"]), "one name"),
        (pd.DataFrame({"a": [1, 2], 0: [3, 4]}), "named by text"),
        (pl.DataFrame(), "empty"),
        (sparse.coo_array([1, 2]), "rows and columns"),
    ],
)
def test_faults_name_their_cause(X, message):
    with pytest.raises(kim.KimbalError, match=message):
        kim.estimator("fit tree").fit(X, [0, 1])
