import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kimbal_dsl.core import serialization
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.model import Transform
from kimbal_dsl.methods.preprocessing import discretize
from kimbal_dsl.methods.preprocessing.cut_points import mdlp_positions, quantile_positions, round_threshold
from kimbal_dsl.rules.conditions import number_text

NAMES = ["auto", "mdlp", "quantile", "width", "thresholds", "none"]


def condition_texts(items):
    return [items.conditions.text(i, items.table.schema) for i in range(len(items.conditions))]


def reference_mdlp(values, labels, offset=0):
    def entropy(part):
        return -sum(n / len(part) * math.log2(n / len(part)) for n in Counter(part).values())

    size = len(values)
    options = [
        (round((i * entropy(labels[:i]) + (size - i) * entropy(labels[i:])) / size, 9), i)
        for i in range(1, size)
        if values[i] != values[i - 1]
    ]
    if not options:
        return []
    after, i = min(options)
    whole, left, right = (len(set(part)) * entropy(part) for part in (labels, labels[:i], labels[i:]))
    delta = math.log2(3 ** len(set(labels)) - 2) - (whole - left - right)
    if entropy(labels) - after <= (math.log2(size - 1) + delta) / size:
        return []
    return [
        *reference_mdlp(values[:i], labels[:i], offset),
        offset + i,
        *reference_mdlp(values[i:], labels[i:], offset + i),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_entropy_cuts_equal_a_plain_version(seed):
    rng = np.random.default_rng(seed)
    values, classes = np.sort(rng.normal(size=200).round(seed % 3)), 2 + seed % 4
    labels = (np.floor(values + rng.normal(size=200) * 0.2) % classes).astype(np.int32)
    assert mdlp_positions(values, labels, classes, 1)[0].tolist() == reference_mdlp(
        values.tolist(), labels.tolist()
    )


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True))
def test_a_rounded_threshold_separates_the_same_rows_and_prints_exactly(pair):
    below, above = sorted(pair)
    cut = round_threshold(below, above)
    assert below <= cut < above and float(number_text(cut)) == cut


@pytest.mark.parametrize(
    ("below", "above", "cut"),
    [
        (127, 128, 127),
        (0.4871, 0.5312, 0.5),
        (29.9, 30.0, 29.9),
        (1180, 1260, 1200),
        (-0.3, 0.2, 0),
        (2.44, 2.47, 2.45),
    ],
)
def test_cuts_are_short(below, above, cut):
    assert (
        round_threshold(below, above) == pytest.approx(cut, abs=0.011)
        and len(number_text(round_threshold(below, above))) <= 4
    )


def test_each_method_on_a_plain_column(table_of):
    table = table_of({"x": [*range(1, 20), 40, np.nan], "y": [0] * 7 + [1] * 14})
    assert (
        condition_texts(discretize.mdlp(table, Context()))
        == condition_texts(discretize.auto(table, Context()))
        == ["x <= 7", "x > 7"]
    )
    assert condition_texts(discretize.quantile(table, Context(), bins=4)) == [
        "x <= 5",
        "5 < x <= 10",
        "10 < x <= 15",
        "x > 15",
    ]
    assert condition_texts(discretize.width(table, Context(), bins=3)) == [
        "x <= 14",
        "14 < x <= 27",
        "x > 27",
    ]
    assert condition_texts(discretize.thresholds(table, Context(), bins=3)) == [
        "x <= 7",
        "x <= 13",
        "x > 7",
        "x > 13",
    ]
    assert condition_texts(discretize.none(table, Context()))[-2:] == ["x = 19", "x = 40"]


@given(st.lists(st.integers(0, 12), max_size=60), st.integers(2, 9))
def test_quantile_cuts_are_the_nearest_or_next_change_of_value(numbers, bins):
    values = np.sort(np.array(numbers, float))
    changes = (np.flatnonzero(np.diff(values)) + 1).tolist()
    nearest, higher = set(), set()
    for target in range(len(values), bins * len(values), len(values)) if changes else ():
        nearest.add(min((abs(change * bins - target), change) for change in changes)[1])
        higher.add(next((change for change in changes if change * bins >= target), changes[-1]))
    assert quantile_positions(values, bins) == sorted(nearest)
    assert quantile_positions(values, bins, "higher") == sorted(higher)


def test_quantiles_keep_a_rare_value_apart(table_of):
    for values in ([0] * 99 + [1], [0] + [1] * 99):
        assert condition_texts(discretize.quantile(table_of({"x": values, "y": [0, 1] * 50}), Context())) == [
            "x <= 0",
            "x > 0",
        ]


def test_auto_cuts_a_few_columns_even_of_noise(table_of):
    rng = np.random.default_rng(0)
    table = table_of({f"c{i}": rng.random(300) for i in range(12)} | {"y": rng.integers(2, size=300)})
    assert len(discretize.mdlp(table, Context()).conditions) == 0
    assert len(set(discretize.auto(table, Context()).conditions.column)) == 4


def test_auto_keeps_a_rare_flag_that_tells_the_class(table_of):
    table = table_of({"flag": [1] * 30 + [0] * 970, "y": [1] * 500 + [0] * 500})
    assert condition_texts(discretize.auto(table, Context())) == ["flag <= 0", "flag > 0"]


@pytest.mark.parametrize("name", NAMES)
def test_bins_as_categories_agree_with_the_conditions(name, table_of, matches, tmp_path):
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=80)
    awkward = {
        "empty": np.full(80, np.nan),
        "same": np.ones(80),
        "huge": rng.choice([-1e308, 1e308, np.inf, 0], 80),
    }
    x = np.where(rng.random(80) < 0.1, np.nan, (rng.normal(size=80) + 3 * y).round(1))
    table = table_of(pd.DataFrame({"x": x, **awkward, "kind": rng.choice(["a", "b"], 80), "y": y}))
    items = Step.of("discretize", name)(table, Context())
    serialization.save(items.as_transform(), tmp_path / "bins")
    transform = serialization.load(tmp_path / "bins", Transform)
    transform.check_input(table.schema)
    binned = transform.apply(table.X)
    type(table).of(binned, y, transform.schema).check()
    assert transform.schema.categorical.all() and np.array_equal(np.isnan(binned), np.isnan(table.X))
    for position, i in enumerate(np.flatnonzero(items.conditions.column == 0)):
        rows = matches(items.conditions, i, table.X)
        if name == "thresholds":
            assert not set(binned[rows, 0]) & set(binned[~rows, 0])
        else:
            assert np.array_equal(rows, binned[:, 0] == position)
    assert transform.apply(np.full((1, 5), 99.0))[0, 0] == (
        -1 if name == "none" else transform.schema.levels[0] - 1
    )


@pytest.mark.parametrize(("values", "cut"), [([1, 2, 2.9, 4], 2.5), ([1, 2, 3, 4], 2), ([0, 0, 10, 10], 5)])
def test_a_wide_gap_is_cut_near_its_middle(table_of, values, cut):
    items = discretize.quantile(table_of({"x": values, "y": [0, 0, 1, 1]}), Context(), bins=2)
    assert items.cut_points[0].tolist() == [cut]


@pytest.mark.parametrize("seed", range(5))
def test_mdlp_on_counts_cuts_where_it_does_on_the_rows(seed):
    rng = np.random.default_rng(seed)
    repeats, keys = rng.integers(1, 200, 60), np.arange(20.0).repeat(3)
    labels = np.tile(np.arange(3, dtype=np.int32), 20)
    on_counts = mdlp_positions(keys, labels, 3, 150, repeats)
    on_rows = mdlp_positions(keys.repeat(repeats), labels.repeat(repeats), 3, 150)
    assert len(on_rows[0]) and np.array_equal(repeats.cumsum()[on_counts[0] - 1], on_rows[0])
    assert on_counts[2] == pytest.approx(on_rows[2])


def test_a_large_table_is_cut_about_as_sorting_would(table_of, monkeypatch):
    rng = np.random.default_rng(0)
    tail, steps = rng.random(60_000), rng.integers(5, size=60_000).astype(float)
    y = (tail > 0.998) | ((steps == 2) & (rng.random(60_000) < 0.003))
    steps[::7] = np.nan
    table = table_of(
        {"tail": tail, "steps": steps, "kind": rng.choice(["a", "b"], 60_000), "y": y.astype(int)}
    )
    binned = discretize.auto(table, Context()).cut_points
    monkeypatch.setattr(discretize, "_MIN_ROWS_TO_BIN", 10**6)
    exact = discretize.auto(table, Context()).cut_points
    assert binned[0][-1] == pytest.approx(exact[0][-1], abs=0.0005)
    assert np.array_equal(binned[1], exact[1]) and len(exact[1]) and binned[2] is None
