import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import kimbal_dsl as kim
from kimbal_dsl.engine.calibrator import Calibrator
from kimbal_dsl.engine.fitting import FitState
from kimbal_dsl.engine.inner_folds import InnerFolds
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.evaluation.splits import Splitter
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.methods.trees import classifiers


def made(rows, signal=1.2, share=0.1, width=4, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.permutation(rows) < share * rows).astype(int)
    X = rng.normal(size=(rows, width))
    X[:, :2] += signal * y[:, None]
    return X, y


@pytest.mark.parametrize("sampler", sorted(registry()["resample"]))
def test_risks_are_true_on_new_rows_after_every_sampler(sampler):
    training, (X, y) = made(600), made(4000, seed=1)
    for model in ("fit bagging", "mine car(maxlen=2)", "fit logistic"):
        fitted = kim.estimator(f"resample {sampler} | {model}", random_state=0).fit(*training)
        risks = fitted.predict_proba(X)[:, 1]
        assert risks.mean() == pytest.approx(training[1].mean(), rel=0.2), model
        assert np.mean((risks - y) ** 2) < 1.02 * y.var(), model


@pytest.mark.parametrize("model", ["logistic", "bagging", "nb", "knn", "tree(prune=false)"])
def test_on_noise_the_risks_stay_near_the_share(model):
    training, (X, y) = made(200, 0, 0.2, 20), made(2000, 0, 0.2, 20, seed=1)
    risks = kim.estimator(f"fit {model}", random_state=0).fit(*training).predict_proba(X)[:, 1]
    assert np.mean((risks - y) ** 2) < 1.06 * y.var()


def test_no_decision_changes_and_no_ranking_suffers(monkeypatch):
    spec = "data haberman | resample none, ksi | fit bagging, nb, tree | eval gmean, auc cv=3 runs=2"
    calibrated = kim.run(spec, jobs=1).results
    monkeypatch.setattr(Calibrator, "calibration", None)
    plain = kim.run(spec, jobs=1).results
    assert calibrated["gmean"].equals(plain["gmean"])
    # Naive Bayes gains a little: its probabilities that were all rounded to 1 come apart.
    assert (calibrated["auc"] - plain["auc"]).between(-1e-9, 0.02).all()


@pytest.mark.parametrize(("metric", "calibrated_runs"), [("auc", {1}), ("brier", {1, 2, 3})])
def test_only_calibrated_runs_have_risks(metric, calibrated_runs):
    X, y = made(600)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    run = kim.run(f"resample undersample | fit bagging | eval {metric} cv=3 runs=3", frame, jobs=1)
    calibrated = run.predictions.query("calibrated")
    assert set(calibrated["run"]) == calibrated_runs
    assert calibrated.groupby("run")["p_1"].mean().to_numpy() == pytest.approx(y.mean(), rel=0.2)
    assert run.predictions["p_1"].notna().equals(run.predictions["calibrated"])
    assert ("score_1" in run.predictions) == (metric == "auc")


def test_scores_of_uncalibrated_runs_give_their_auc():
    run = kim.run("data haberman | resample smote | fit bagging | eval auc cv=3 runs=2", jobs=1)
    positive = run.predictions["actual"].iloc[0]
    by_fold = run.predictions.groupby(["run", "fold"])
    aucs = [roc_auc_score(rows["actual"] == positive, rows[f"score_{positive}"]) for _, rows in by_fold]
    assert aucs == pytest.approx(run.folds["auc"].tolist())


def test_fewer_trees_calibrate_but_all_set_a_cutoff(monkeypatch):
    sizes, bag = [], classifiers._bag
    monkeypatch.setattr(classifiers, "_bag", lambda data, n, *rest: sizes.append(n) or bag(data, n, *rest))
    spec = "data haberman | resample smote | fit bagging(trees=30)"
    plain = kim.run(f"{spec} | eval brier cv=2", jobs=1)
    assert sizes.count(15) == 9
    n_whole = sizes.count(30)
    sizes.clear()
    decided = kim.run(f"{spec} | decide recall(80%) | eval brier cv=2", jobs=1)
    assert sizes.count(30) == n_whole + 6
    assert decided.results["brier"].equals(plain.results["brier"])


@pytest.mark.parametrize("model", ["fit tree", "fit logistic", "mine boost"])
def test_risks_follow_the_prevalence(model, tmp_path):
    X, y = made(1500, share=0.4)
    pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv(tmp_path / "d.csv", index=False)
    run = kim.run(f'data "{tmp_path / "d.csv"}"(prevalence=5%) | {model} | eval auc cv=3', jobs=1)
    by_class = run.predictions.groupby("actual")["p_1"].mean().to_numpy()
    assert by_class @ [0.95, 0.05] == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize("model", ["mine boost", "fit bagging"])
def test_a_model_that_recognises_subjects_is_not_sure_of_new_ones(model):
    X, y = made(80, signal=0, share=0.25)
    subject = np.repeat(np.arange(80), 10)
    cells = X[subject] + np.random.default_rng(1).normal(0, 0.01, (800, 4))
    frame = pd.DataFrame(cells, columns=list("abcd")).assign(subject=subject, y=y[subject])
    run = kim.run(f"{model} | eval brier cv=4 group=subject", frame, jobs=1)
    assert run.results["brier"][0] < 1.15 * y.var()


def test_inner_folds_keep_groups_and_time():
    y, rows, ranks = made(300)[1], np.arange(30, 270), np.arange(300) // 5
    for structure in ("groups", "times"):
        folds = InnerFolds(Splitter(EvaluationOptions(), y, np.arange(300), **{structure: ranks}), rows)
        splits = [[ranks[rows[part]] for part in folds.split(fold)] for fold in folds]
        assert len(splits) == 3
        for training, held_out in splits:
            assert not set(training) & set(held_out)
            assert structure == "groups" or training.max() < held_out.min()


def test_a_forest_is_not_blinded_by_an_outlier():
    X, y = made(600, signal=4, width=2)
    X[:, 1], X[0, 0] = 0, 2.5e8
    risks = kim.estimator("fit forest(trees=20)", random_state=0).fit(X[:300], y[:300]).predict_proba(X[300:])
    assert roc_auc_score(y[300:], risks[:, 1]) > 0.95


@pytest.fixture
def refits(monkeypatch):
    """Gets an entry for each inner fold that is refitted."""
    folds, without_fold = [], FitState.without_fold
    monkeypatch.setattr(FitState, "without_fold", lambda *a: folds.append(a[1]) or without_fold(*a))
    return folds


def test_boosting_on_many_grouped_rows_needs_no_refit_and_is_not_sure_of_new_subjects(refits):
    X, y = made(400, signal=0, share=0.25)
    subject = np.repeat(np.arange(400), 20)
    cells = X[subject] + np.random.default_rng(1).normal(0, 0.01, (8000, 4))
    frame = pd.DataFrame(cells, columns=list("abcd")).assign(subject=subject, y=y[subject])
    run = kim.run("fit gbm | eval brier cv=4 group=subject", frame, jobs=1)
    assert not refits and run.results["brier"][0] < 1.05 * y.var()


def test_few_strong_rules_are_calibrated_without_a_refit(refits):
    training, (X, y) = made(4000, 2), made(20_000, 2, seed=1)
    risks = kim.estimator("resample smote | mine car", random_state=0).fit(*training).predict_proba(X)[:, 1]
    assert not refits
    for band in (risks < 0.1, risks >= 0.1):
        assert risks[band].mean() == pytest.approx(y[band].mean(), rel=0.1, abs=0.005)


@pytest.mark.parametrize(("rows", "n_refits"), [(2000, 3), (12_000, 1)])
def test_the_drift_summary_of_many_rows_costs_no_refit_beyond_calibration(rows, n_refits, refits):
    X, y = made(rows, share=500 / rows)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    kim.run("resample undersample | fit bagging(trees=5)", frame, jobs=1)
    assert len(refits) == n_refits


def test_rules_mined_from_noise_are_not_trusted_on_their_own_rows(refits):
    training, (X, y) = made(600, 0, 0.4, 40), made(2000, 0, 0.4, 40, seed=1)
    spec = "discretize quantile(bins=3) | mine car(minsup=2%, balance=true)"
    risks = kim.estimator(spec, random_state=0).fit(*training).predict_proba(X)[:, 1]
    assert refits and np.mean((risks - y) ** 2) < 1.03 * y.var()


def test_a_cut_off_for_strong_rules_still_comes_from_held_out_rows(refits):
    training, (X, y) = made(4000, 2), made(20_000, 2, seed=1)
    fitted = kim.estimator("resample smote | mine car | decide recall(80%)", random_state=0).fit(*training)
    assert refits and 0.75 < fitted.predict(X)[y == 1].mean() < 0.92


def test_an_estimators_rules_are_calibrated_only_once_risks_are_asked_for(refits):
    (X, y), (new, _) = made(300), made(50, seed=1)
    expected = kim.estimator("mine car", random_state=0).fit(X.copy(), y).predict_proba(new)
    refits.clear()
    fitted = kim.estimator("mine car", random_state=0).fit(X, y)
    labels = fitted.predict(new)
    assert len(fitted.rules_) and fitted.explain(new) and not refits
    X[:] = 0
    for model in (pickle.loads(pickle.dumps(fitted)), fitted):
        assert np.array_equal(model.predict_proba(new), expected) and np.array_equal(
            model.predict(new), labels
        )
