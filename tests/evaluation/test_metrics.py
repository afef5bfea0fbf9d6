import numpy as np
import pytest
from imblearn import metrics as imbalanced
from sklearn import metrics as sk

import kimbal_dsl as kim
from kimbal_dsl.evaluation.accumulator import ScoreAccumulator
from kimbal_dsl.evaluation.metrics import HeldOutPredictions

NAMES = "accuracy, balanced_accuracy, gmean, auc, prauc, f1, precision, recall, specificity, mcc, brier"


def peer_scores(rows, classes, positive):
    y, predicted = rows["actual"], rows["prediction"]
    average = {"pos_label": positive, "average": "binary"} if len(classes) == 2 else {"average": "macro"}
    ranked = [positive] if len(classes) == 2 else classes

    def over_folds(area):
        return np.mean([area(f["actual"] == c, f[f"p_{c}"]) for _, f in rows.groupby("fold") for c in ranked])

    return {
        "accuracy": sk.accuracy_score(y, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted),
        "gmean": imbalanced.geometric_mean_score(y, predicted),
        "auc": over_folds(sk.roc_auc_score),
        "prauc": over_folds(sk.average_precision_score),
        "f1": sk.f1_score(y, predicted, **average),
        "precision": sk.precision_score(y, predicted, **average),
        "recall": sk.recall_score(y, predicted, **average),
        "specificity": imbalanced.specificity_score(y, predicted, **average),
        "mcc": sk.matthews_corrcoef(y, predicted),
        "brier": sum(sk.brier_score_loss(y == c, rows[f"p_{c}"]) for c in ranked),
    }


@pytest.mark.parametrize(
    ("data", "positive"), [("haberman", "died"), ("haberman(positive=survived)", "survived"), ("iris", None)]
)
def test_metrics_equal_the_peers_on_the_same_predictions(data, positive):
    run = kim.run(f"data {data} | resample smote | fit tree | eval {NAMES} cv=5 runs=3")
    classes = sorted(run.predictions["actual"].unique())
    by_run = [peer_scores(rows, classes, positive) for _, rows in run.predictions.groupby("run")]
    [result] = run.results.to_dict("records")
    for name in NAMES.split(", "):
        values = [scores[name] for scores in by_run]
        assert result[name] == pytest.approx(np.mean(values), abs=1e-12), name
        assert result[f"{name}_std"] == pytest.approx(np.std(values, ddof=1), abs=1e-12), name
        assert result[f"{name}_low"] < result[name] < result[f"{name}_high"]


def noisy_model(rng, negatives, positives):
    y = np.repeat([0, 1], [negatives, positives])
    score = 1 / (1 + np.exp(-(rng.normal(size=len(y)) + 1.5 * y - 1)))
    return HeldOutPredictions(y, (score > 0.5).astype(int), np.column_stack([1 - score, score]), 1)


def estimates(predictions, runs=1):
    accumulator = ScoreAccumulator(("gmean", "recall", "auc", "prauc", "brier"), predictions.y, 2, 1)
    for run in range(runs):
        accumulator.add(run, 0, np.arange(len(predictions.y)), predictions)
    return accumulator.estimates()


def test_intervals_cover_the_true_value_about_95_times_in_100():
    rng = np.random.default_rng(0)
    truth = estimates(noisy_model(rng, 160_000, 40_000))
    samples = [estimates(noisy_model(rng, 160, 40)) for _ in range(200)]
    for name, true in truth.items():
        assert 0.9 <= np.mean([s[name].low <= true.mean <= s[name].high for s in samples]) <= 0.995, name


def test_cross_validation_of_noise_keeps_chance_within_its_intervals():
    rng, y, covered = np.random.default_rng(0), np.arange(120) < 20, []
    for _ in range(200):
        X, accumulator = rng.normal(size=(120, 5)), ScoreAccumulator(("auc", "prauc"), y.astype(int), 2, 10)
        for fold in range(10):
            test = np.arange(120) % 10 == fold
            score = 1 / (1 + np.exp(X[test] @ (X[~test & ~y].mean(0) - X[~test & y].mean(0))))
            predictions = HeldOutPredictions(
                y[test] * 1, (score > 0.5) * 1, np.column_stack([1 - score, score]), 1
            )
            accumulator.add(0, fold, np.flatnonzero(test), predictions)
        auc, prauc = accumulator.estimates().values()
        covered.append((auc.low <= 0.5 <= auc.high, prauc.low <= y.mean() <= prauc.high))
    assert (np.mean(covered, 0) >= 0.9).all()


@pytest.mark.parametrize("accuracy", [0.1, 0.85])
def test_intervals_hold_with_many_small_classes(accuracy):
    rng, y, covered = np.random.default_rng(0), np.repeat(np.arange(40), 5), []
    for _ in range(60):
        predicted = np.where(rng.random(200) < accuracy, y, (y + rng.integers(1, 40, 200)) % 40)
        accumulator = ScoreAccumulator(("accuracy",), y, 40, 1)
        accumulator.add(0, 0, np.arange(200), HeldOutPredictions(y, predicted, np.eye(40)[predicted], 1))
        [estimate] = accumulator.estimates().values()
        covered.append(estimate.low <= accuracy <= estimate.high)
    assert np.mean(covered) >= 0.9


def test_more_runs_on_the_same_rows_do_not_narrow_an_interval():
    predictions = noisy_model(np.random.default_rng(1), 100, 20)
    for once, often in zip(
        estimates(predictions).values(), estimates(predictions, runs=20).values(), strict=True
    ):
        assert (often.low, often.high) == pytest.approx((once.low, once.high), abs=0.005)


def test_a_perfect_score_on_three_rows_is_not_certain():
    y = np.repeat([0, 1], [30, 3])
    estimate = estimates(HeldOutPredictions(y, y, np.eye(2)[y], 1))
    assert estimate["recall"].mean == estimate["auc"].mean == 1
    assert estimate["recall"].low < 0.6
    assert estimate["auc"].low < 0.9
