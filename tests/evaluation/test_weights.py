"""Row weights in metrics, intervals and the run folder."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics as sk

from kimbal_dsl.datasets.loading import load
from kimbal_dsl.engine.run import run_study
from kimbal_dsl.evaluation.accumulator import ScoreAccumulator
from kimbal_dsl.evaluation.metrics import METRICS, HeldOutPredictions
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.classes import confusion_grid
from kimbal_dsl.views.curves import curve_charts

NAMES = tuple(name for name in METRICS if name != "rules")


def model(rng, rows, classes=2):
    proba = special.softmax(rng.normal(size=(rows, classes)).round(1) - np.arange(classes), 1)
    y = (rng.random((rows, 1)) > proba.cumsum(1)).sum(1)
    return HeldOutPredictions(y, proba.argmax(1), proba, 1, rng.random(rows) < 0.7)


def estimates(predictions, fold_ids):
    accumulator = ScoreAccumulator(NAMES, predictions.y, predictions.proba.shape[1], fold_ids.max() + 1)
    for fold in np.unique(fold_ids):
        rows = np.flatnonzero(fold_ids == fold)
        accumulator.add(0, fold, rows, predictions.take(rows))
    return accumulator.estimates()


@pytest.mark.parametrize("classes", [2, 3])
def test_whole_weights_give_the_metrics_of_repeated_rows(classes):
    rng = np.random.default_rng(0)
    predictions, repeats, fold_ids = model(rng, 300, classes), rng.integers(0, 5, 300), np.arange(300) % 3
    rows = np.repeat(np.arange(300), repeats)
    weighted = estimates(replace(predictions, weight=repeats * 1.0), fold_ids)
    for name, repeated in estimates(predictions.take(rows), fold_ids[rows]).items():
        assert weighted[name].mean == pytest.approx(repeated.mean), name


@pytest.mark.parametrize("scale", [0.001, 1000.0])
def test_the_scale_of_weights_changes_no_interval(scale):
    predictions, fold_ids = model(np.random.default_rng(0), 300), np.arange(300) % 3
    scaled = estimates(replace(predictions, weight=np.full(300, scale)), fold_ids)
    for name, plain in estimates(predictions, fold_ids).items():
        assert (scaled[name].low, scaled[name].high) == pytest.approx((plain.low, plain.high), abs=0.01), name


def test_a_run_scores_and_stores_the_population_weights(tmp_path):
    def load_with_prevalence(*arguments, **options):
        dataset = load(*arguments, **options)
        schema = replace(dataset.table.schema, prevalence=0.05)
        return replace(dataset, table=replace(dataset.table, schema=schema))

    spec = SpecText("data haberman | fit nb | eval precision, brier cv=3", "spec")
    run_study(prepare_study(spec, load=load_with_prevalence), tmp_path / "run")
    folder = RunFolder(tmp_path / "run")
    [result] = folder.record.results
    rows = folder.predictions(result)
    died, weight = rows["actual"] == "died", rows["weight"]
    assert np.average(died, weights=weight) == pytest.approx(0.05)
    precision = sk.precision_score(died, rows["prediction"] == "died", sample_weight=weight)
    assert result.metrics["precision"].mean == pytest.approx(precision)
    brier = sk.brier_score_loss(died, rows["p_died"], sample_weight=weight)
    assert result.metrics["brier"].mean == pytest.approx(brier)
    counts = pd.crosstab(rows["actual"], rows["prediction"], weight, aggfunc="sum")
    assert result.confusion == pytest.approx(
        counts.loc[list(result.classes), list(result.classes)].to_numpy()
    )
    assert all(len(cell) <= 8 for row in confusion_grid(result).rows for cell in row)
    assert curve_charts(folder, [result])[1].series[-1].y == pytest.approx(0.05)
