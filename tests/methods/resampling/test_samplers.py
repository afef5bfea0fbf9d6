import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.resampling.ipf import ipf
from kimbal_dsl.methods.resampling.smote import smote
from kimbal_dsl.methods.resampling.synthesis import Pairs, interpolate
from kimbal_dsl.table import COPIED, ORIGINAL, SYNTHETIC
from tests.methods.resampling.cases import AWKWARD, SAMPLERS
from tests.tables import random_table, table_of


@pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)
@pytest.mark.parametrize("name", AWKWARD)
def test_any_table_gives_a_sound_one(sampler, name):
    table, context = AWKWARD[name], Context()
    before = table.X.copy()
    result = sampler(table, context)
    result.check()
    np.testing.assert_array_equal(table.X, before)
    np.testing.assert_array_equal(result.X, sampler(table, Context()).X)
    np.testing.assert_array_equal(result.class_counts > 0, table.class_counts > 0)
    np.testing.assert_array_equal(result.y, table.y[result.origin[:, 1]])
    assert len(result) == len(table) + context.facts.get("rows_made", 0) - context.facts.get(
        "rows_removed", 0
    )
    assert not np.isinf(result.X).any()
    real = result.origin[:, 0] != SYNTHETIC
    np.testing.assert_array_equal(result.X[real], table.X[result.origin[real, 1]])
    for j in np.flatnonzero(table.schema.categorical):
        synthetic, seen = (
            set(zip(t.y, np.nan_to_num(t.X[:, j], nan=-1), strict=True)) for t in (result, table)
        )
        assert synthetic <= seen


def test_smote_rows_lie_between_neighbors():
    X = np.random.default_rng(0).normal(size=(300, 3)) * [1, 100, 0.01]
    result = smote(table_of(X, [1] * 40 + [0] * 260), Context(), k=3)
    _, seeds, partners = result.origin[300:].T
    neighbors = NearestNeighbors(n_neighbors=3).fit(minmax_scale(X)[:40]).kneighbors()[1]
    assert (neighbors[seeds] == partners[:, None]).any(1).all()
    gaps = (result.X[300:] - X[seeds]) / (X[partners] - X[seeds])
    assert np.allclose(gaps, gaps[:, :1]) and 0 <= gaps.min() < 0.1 and 0.9 < gaps.max() <= 1
    assert set(np.bincount(seeds)) == {5, 6}


def test_origins_name_the_data_sets_rows_through_many_stages():
    table, rows = random_table(3, 400), np.arange(399, 0, -2)
    once = smote(table.take(rows), Context())
    twice = smote(once.take(np.flatnonzero((once.y == 0) | (np.arange(len(once)) % 2))), Context())
    synthetic = twice.origin[:, 0] == SYNTHETIC
    assert np.isin(twice.origin[synthetic, 1:], rows).all()
    assert (table.y[twice.origin[synthetic, 1:]] == twice.y[synthetic, None]).all()


def test_a_partner_of_another_class_gives_no_category():
    pairs = Pairs(np.array([0]), np.array([1]), np.array([0.75]))
    assert interpolate(table_of([[0, 0], [1, 4]], [0, 1], {0: 2}), [pairs], Context()).X[2].tolist() == [0, 3]


def test_ipf_removes_flipped_labels():
    rng = np.random.default_rng(0)
    X, flipped = rng.random((2000, 3)), rng.random(2000) < 0.08
    kept = ipf(table_of(X, ((X[:, 0] > 0.5) ^ flipped) * 1), Context()).origin[:, 1]
    assert flipped[kept].sum() < 0.05 * flipped.sum()
    assert (~flipped[kept]).sum() > 0.98 * (~flipped).sum()


def test_ipf_spares_clean_rows_of_many_classes():
    X, y = load_digits(return_X_y=True)
    assert len(ipf(table_of(X[::2], y[::2]), Context())) > 0.95 * len(y[::2])


def test_consensus_removes_less():
    table = random_table(1, 700)
    assert len(ipf(table, Context(), vote="consensus")) > len(ipf(table, Context()))


SMOTE_VARIANTS = ["smote", "borderline", "adasyn", "safe_level"]
UNDERSAMPLERS = ["undersample", "kmeans", "kmedoids", "hierarchical"]


def with_ratio(name, ratio):
    step = SAMPLERS[name]
    return Step.of("resample", step.name, **{**dict(step.values), "ratio": ratio})


@pytest.mark.parametrize("name", ["oversample", *SMOTE_VARIANTS, *UNDERSAMPLERS])
def test_classes_get_exactly_the_rows_asked_for(name):
    for table in AWKWARD.values():
        counts = table.class_counts[table.class_counts > 0]
        for ratio in (1, 0.4):
            actual = with_ratio(name, ratio)(table, Context()).class_counts
            if name in UNDERSAMPLERS:
                expected = np.minimum(counts, round(counts.min() / ratio))
            else:
                expected = np.maximum(counts, round(counts.max() * ratio))
            np.testing.assert_array_equal(actual[actual > 0], expected)


@pytest.mark.parametrize("balance", ["global", "cluster"])
def test_ksi_balances_as_far_as_asked(balance):
    step = Step.of("resample", "ksi", k=1, ratio=0.5, balance=balance)
    step(AWKWARD["no usable cluster"], context := Context())
    assert context.facts["rows_made"] == 35


@pytest.mark.parametrize("name", [*SMOTE_VARIANTS, "smote_ipf", "ksi"])
def test_tiny_classes_get_a_note(name):
    SAMPLERS[name](AWKWARD["tiny class"], context := Context())
    assert "2 neighbours" in " ".join(context.notes)
    result = SAMPLERS[name](table_of(range(5), [0, 0, 0, 0, 1]), context := Context())
    assert "copied" in " ".join(context.notes)
    assert result.origin[result.origin[:, 0] != ORIGINAL].tolist() == [[COPIED, 4, -1]] * 3


@pytest.mark.parametrize("name", ["borderline", "adasyn"])
def test_separated_classes_fall_back_to_smote(name):
    assert SAMPLERS[name](AWKWARD["separated"], context := Context()).class_counts.tolist() == [10, 10]
    assert "fell back to SMOTE" in context.notes[0]


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_wide_category_takes_little_memory(name):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(1000, size=4000), rng.random((4000, 2))])
    table = table_of(X, (X[:, 1] > 0.9) * 1, {0: 1000})
    SAMPLERS[name](table, Context())  # Compiling and importing are not counted.
    tracemalloc.start()
    SAMPLERS[name](table, Context())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Half of what an indicator for each category would take; KSI's voters see twice the rows.
    # Ward's method measures the pairs of a block.
    assert peak < {"hierarchical": 100e6, "ksi ef": 32e6, "ksi inffc": 32e6}.get(name, 16e6)
