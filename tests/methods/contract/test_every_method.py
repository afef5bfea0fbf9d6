"""What every method promises. A newly declared method is tested here with no further change."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core import serialization
from kimbal_dsl.datasets.frames import encode_xy
from kimbal_dsl.engine.fitting import FitState, fit_chains
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.store.folder import load_model


def make_mixed_data(rows=300, shares=(0.6, 0.3, 0.1), seed=0):
    """Numbers, categories and empty cells, all of which say something about the class."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), rows, p=shares)
    frame = pd.DataFrame(
        {
            "size": (rng.normal(size=rows) + 3 * y).round(1),
            "count": rng.poisson(1 + 4 * y).astype(float),
            "colour": np.array(["red", "green", "blue", "grey"])[(y + (rng.random(rows) < 0.2)) % 4],
            "noise": rng.random(rows),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05), np.array(["common", "scarce", "rare"])[y]


def fit_pipeline(pipeline, table, seed=0):
    [trial] = prepare_study(SpecText(f"data iris | {pipeline}")).trials
    chain = tuple(choice.step for choice in trial.pipeline.choices)
    [(_, fit)] = fit_chains(FitState.start(table), [chain], (seed,), inspected=True)
    assert fit.error is None
    return fit


def test_a_seed_repeats_the_result_and_the_input_is_unchanged(pipeline):
    table, _ = encode_xy(*make_mixed_data())
    before = [array.copy() for array in (table.X, table.y, table.origin)]
    first, second = (fit_pipeline(pipeline, table).pipeline().predict(table.X) for _ in range(2))
    assert np.array_equal(first.proba, second.proba)
    assert np.array_equal(first.labels, second.labels)
    for array, copy in zip((table.X, table.y, table.origin), before, strict=True):
        assert np.array_equal(array, copy, equal_nan=True)


def test_no_class_is_lost_and_the_model_learns(pipeline):
    X, y = make_mixed_data()
    table, _ = encode_xy(X, y)
    assert fit_pipeline(pipeline, table).table.class_counts.all()
    new, truth = make_mixed_data(seed=1)
    model = kim.estimator(pipeline, random_state=0).fit(X, y)
    assert model.score(new, truth) > 0.7
    assert model.predict_proba(new).sum(1) == pytest.approx(1)
    assert (model.predict_proba(new) >= 0).all()


def test_a_class_that_training_lacks_is_never_predicted(pipeline):
    table, _ = encode_xy(*make_mixed_data())
    prediction = fit_pipeline(pipeline, table.take(np.flatnonzero(table.y != 1))).pipeline().predict(table.X)
    assert set(prediction.labels) == {0, 2}
    assert prediction.proba.sum(1) == pytest.approx(1)


def test_a_saved_model_predicts_and_explains_the_same(pipeline, tmp_path):
    table, _ = encode_xy(*make_mixed_data())
    model = fit_pipeline(pipeline, table).pipeline()
    serialization.save(model, tmp_path / "model.kimbal")
    loaded = load_model(tmp_path / "model.kimbal")
    assert np.array_equal(loaded.predict(table.X).proba, model.predict(table.X).proba)
    assert loaded.explain(table.X[:20]) == model.explain(table.X[:20])
    assert loaded.predict(table.X[:0]).proba.shape == (0, 3)


@pytest.mark.parametrize("informative", [True, False])
def test_the_columns_that_a_model_does_not_ask_for_change_nothing(pipeline, informative):
    X, y = make_mixed_data()
    new, _ = encode_xy(X.assign(flat=X["noise"])[["flat", *X]], y)
    constant = np.arange(new.X.shape[1]) == 0 if informative else True
    model = fit_pipeline(pipeline, replace(new, X=np.where(constant, 1.0, new.X))).pipeline()
    needed = model.input_columns()
    if model.model.rule_table() is not None and "pca" not in pipeline and "discretize none" not in pipeline:
        assert 0 not in needed
    blanked = np.full_like(new.X, np.nan)
    blanked[:, needed] = new.X[:, needed]
    assert np.array_equal(model.predict(blanked).proba, model.predict(new.X).proba)
    assert np.array_equal(model.predict(blanked).labels, model.predict(new.X).labels)
    assert model.explain(blanked) == model.explain(new.X)


def shuffled_auc(pipeline):
    X, y = make_mixed_data(900, (0.75, 0.25))
    frame = X.assign(y=np.random.default_rng(0).permutation(y))
    return kim.run(f"{pipeline} | eval auc cv=3", frame, jobs=1).results["auc"][0]


def test_shuffled_labels_score_like_chance(pipeline):
    assert shuffled_auc(pipeline) == pytest.approx(0.5, abs=0.07)  # Three standard errors.


def test_tuning_on_shuffled_labels_scores_like_chance():
    assert shuffled_auc("resample smote(k=tune(1, 5)) | fit knn(k=tune(1, 3, 9))") == pytest.approx(
        0.5, abs=0.07
    )
