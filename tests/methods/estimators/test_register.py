import importlib.util
import json
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.over_sampling import SMOTE, SMOTENC
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import kimbal_dsl as kim
from kimbal_dsl.language.reference import find_topics
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plugin import method


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    for verb in ("fit", "resample"):
        monkeypatch.setitem(registry(), verb, dict(registry()[verb]))


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    age, ward, grade = rng.normal(50, 10, 240), rng.integers(3, size=240), rng.integers(3, size=240)
    is_ill = (age - 50) / 10 + (ward == 1) + grade / 2 + rng.normal(size=240) > 2
    return pd.DataFrame(
        {
            "age": age.round(1),
            "dose": np.where(rng.random(240) < 0.2, np.nan, rng.random(240).round(2)),
            "ward": pd.Categorical.from_codes(ward, ["east", "north", "west"]),
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
            "y": np.where(is_ill, "ill", "well"),
        }
    )


def run(spec, frame, **options):
    return kim.run(spec, frame, "y", **{"jobs": 1} | options)


def test_a_classifier_predicts_as_it_does_alone(frame):
    X, y = frame[["age"]], frame.y
    kim.register("scaled", make_pipeline(StandardScaler(), KNeighborsClassifier()))
    for k in (1, 7):
        ours = kim.estimator(f"fit scaled(kneighborsclassifier__n_neighbors={k})").fit(X, y)
        own = make_pipeline(StandardScaler(), KNeighborsClassifier(k)).fit(X.to_numpy(), y)
        assert (ours.predict(X) == own.predict(X.to_numpy())).all()
    kim.register("scaled", GaussianNB())
    assert isinstance(kim.estimator("fit scaled").fit(X, y).pipeline_.model.estimator, GaussianNB)


def test_parameters_are_swept_tuned_checked_and_described(frame):
    kim.register("extra", ExtraTreesClassifier(5, max_depth=2))
    spec = (
        "fit extra(max_features=[1, 1.0]), extra(max_depth=none), extra(max_depth=tune(1, 3)) | eval auc cv=3"
    )
    result = run(spec, frame)
    assert not result.failures and result.results.auc.nunique() == 4
    assert any("`tune` chose" in note for note in result.notes)
    assert "max_depth" in [parameter.name for parameter in find_topics("extra")[0].parameters]
    assert str(kim.fit.extra(bootstrap=True)) == "fit extra(bootstrap=true)"
    for text, message in {
        "depth=1": "no parameter",
        "n_jobs=4": "no parameter",
        'criterion="a.b"': "code",
    }.items():
        with pytest.raises(kim.KimbalError, match=message):
            run(f"fit extra({text})", frame)


@pytest.mark.parametrize(
    ("name", "estimator", "message"),
    [
        ("tree", GaussianNB(), "is taken"),
        ("smote", SMOTE(), "is taken"),
        ("a.b", GaussianNB(), "cannot be a method's name"),
        ("mine", GaussianNB, "is a class"),
        ("mine", "sklearn.svm.SVC", "neither"),
    ],
)
def test_what_cannot_be_registered(name, estimator, message):
    with pytest.raises(kim.KimbalError, match=message):
        kim.register(name, estimator)


class Faulty(ClassifierMixin, BaseEstimator):
    def __init__(self, fault=""):
        self.fault = fault

    def fit(self, X, y):
        if self.fault == "raises":
            raise RuntimeError("no licence")
        return self

    def predict_proba(self, X):
        return np.ones(len(X)) if self.fault == "shape" else np.full((len(X), 2), np.nan)


class Narrow:
    def fit_resample(self, X, y):
        return X[:, :1], y


def test_a_faulty_estimator_fails_its_own_pipeline(frame):
    for name, estimator in {"faulty": Faulty(), "margin": LinearSVC(), "narrow": Narrow()}.items():
        kim.register(name, estimator)
    spec = """let a = fit faulty(fault=[raises, shape, gaps]), margin, nb
    let b = resample narrow | fit nb
    try a, b | eval auc cv=2"""
    result = run(spec, frame)
    assert result.results.status.tolist() == ["failed"] * 4 + ["done", "failed"]
    reasons = [
        "RuntimeError: no licence",
        "gave shape",
        "no probabilities",
        "no `predict_proba`",
        "gave shapes",
    ]
    assert all(reason in failure for reason, failure in zip(reasons, result.failures, strict=True))


@pytest.mark.parametrize("sampler", [SMOTE(), SMOTENC("auto"), RandomUnderSampler()], ids=repr)
def test_a_samplers_rows_are_valid_cells(frame, sampler):
    kim.register("outside", sampler)
    adapter = kim.sampler("outside", random_state=0)
    X, y = adapter.fit_resample(frame.drop(columns="y"), frame.y)
    assert y.value_counts().nunique() == 1 and X[["age", "ward", "grade"]].notna().all().all()
    assert X.age.between(frame.age.min(), frame.age.max()).all()
    is_original = (adapter.origins_.origin == "original").to_numpy()
    assert is_original.sum() == min(len(frame), len(X))
    sources = frame.drop(columns="y").iloc[adapter.origins_.row[is_original]]
    assert X[is_original].reset_index(drop=True).equals(sources.reset_index(drop=True))


def test_a_pipeline_can_select_columns_by_name_and_takes_weights(frame):
    columns = make_column_transformer((OneHotEncoder(), ["ward", "grade"]), (StandardScaler(), ["age"]))
    kim.register("named", make_pipeline(columns, LogisticRegression()))
    kim.register("near", KNeighborsClassifier())
    weighted = frame.assign(w=np.where(frame.y == "ill", 20.0, 1.0))
    plain, heavy = (
        run(f"data frame({option}) | fit named | eval recall cv=3", weighted).results.recall[0]
        for option in ("drop=w", "weight=w")
    )
    assert 0.2 < plain < heavy - 0.2
    with pytest.raises(kim.KimbalError, match="cannot use `weight=`"):
        run("data frame(weight=w) | fit near", weighted)


def test_a_model_is_scored_and_pinned_but_never_stored(frame, kimbal, tmp_path):
    kim.register("extra", ExtraTreesClassifier(5))
    spec = "fit extra, nb | decide balanced | eval auc, brier cv=3"
    first = run(spec, frame, out="run")
    assert not first.failures and any("cannot be exported" in note for note in first.notes)
    assert len(list(tmp_path.rglob("model.kimbal"))) == 1
    refusal = kimbal("export", "run", "--to", "model", "--pipeline", 1)
    assert refusal.status and "cannot be exported" in refusal.err
    assert not kimbal("export", "run", "--to", "model").status and not kimbal("report", "run").status
    assert run(spec, frame, out="run").results.equals(first.results)  # Resumed, with its times.
    assert kim.verify(first.pinned)

    kim.register("extra", ExtraTreesClassifier(5, random_state=1))  # A spec shows no seed.
    assert "fit.extra: pinned" in str(kim.verify(first.pinned))
    del registry()["fit"]["extra"]
    refusal = kimbal("verify", "run").err
    assert 'kim.register("extra", ExtraTreesClassifier(n_estimators=5))' in refusal
    assert refusal.count("error:") == 1
    kim.register("extra", ExtraTreesClassifier(5, random_state=1))
    assert run(spec, frame, out="run").results.auc[0] != first.results.auc[0]


def test_a_plugin_can_return_an_estimator(frame):
    method("fit", name="unfitted")(lambda table, context: GaussianNB())
    method("fit", name="fitted")(lambda table, context: GaussianNB().fit(table.X, table.y))
    method("resample", name="thin")(lambda table, context: RandomUnderSampler())
    result = run("resample thin | fit unfitted, fitted | eval auc cv=3", frame[["age", "y"]])
    assert result.results.auc[0] == result.results.auc[1] > 0.7
    assert "# version imbalanced-learn" in result.pinned.read_text()


def test_an_estimator_that_cannot_be_pickled_stays_in_this_process(frame):
    lock = threading.Lock()

    class Locked(GaussianNB):
        def fit(self, X, y):
            with lock:
                return super().fit(X, y)

    kim.register("locked", Locked())
    assert run("fit locked | eval auc cv=3", frame, jobs=2).results.auc[0] > 0.7


SCRIPT = """
import json, os, time
from pathlib import Path
import kimbal_dsl as kim
from distributed import LocalCluster
from lightgbm import LGBMClassifier
from sklearn.naive_bayes import GaussianNB
from smote_variants import distance_SMOTE

class Mine(GaussianNB):
    def fit(self, X, y):
        Path(f"{os.getpid()}.pid").touch()
        for _ in range(100):  # Leaves folds for the worker, which is slow to start.
            if os.environ.get("WAIT") == str(os.getpid()) and len(list(Path().glob("*.pid"))) < 2:
                time.sleep(0.05)
        return super().fit(X, y)

def figures(**options):
    spec = "data haberman | resample distance | fit lgbm, mine, nb | eval auc cv=10"
    run = kim.run(spec, **options)
    assert not run.failures, run.failures
    return run.results.auc.tolist(), len(list(Path().glob("*.pid"))), run.pinned.read_text()

if __name__ == "__main__":
    kim.register("lgbm", LGBMClassifier(n_estimators=5, subsample=0.5, subsample_freq=1))
    kim.register("distance", distance_SMOTE())
    kim.register("mine", Mine())
    runs = [figures(jobs=1)]
    os.environ["WAIT"] = str(os.getpid())
    runs.append(figures(jobs=2))
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        runs.append(figures(scheduler=cluster))
    print(json.dumps(runs))
"""


def test_a_scripts_estimators_give_the_same_figures_in_workers_and_on_dask(tmp_path):
    pytest.importorskip("distributed")
    if not importlib.util.find_spec("smote_variants"):
        pytest.skip("needs smote-variants, which `.ci/run` installs")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert not done.returncode, done.stderr[-2000:]
    figures, processes, pinned = zip(*json.loads(done.stdout), strict=True)
    assert figures[0] == figures[1] == figures[2] and processes == (1, 2, 2)
    assert "INFO:distance_SMOTE" not in done.stderr
    assert "# version smote_variants" in pinned[0].replace("-", "_")


def test_a_kimbal_sampler_balances_each_bag(frame):
    X, y = frame[["age"]].to_numpy(), frame.y
    bagging = BalancedBaggingClassifier(GaussianNB(), 3, sampler=kim.sampler("smote"), random_state=0)
    proba = bagging.fit(X, y).predict_proba(X)
    assert all(member[-1].class_prior_.tolist() == [0.5, 0.5] for member in bagging.estimators_)
    assert np.array_equal(proba, bagging.fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("estimator", "fix"),
    [(LinearRegression(), "use a classifier"), (RidgeClassifier(), "CalibratedClassifierCV")],
)
def test_only_a_classifier_is_pointed_to_calibration(estimator, fix):
    kim.register("no_risks", estimator)
    [failure] = kim.run("data haberman | fit no_risks", jobs=1).failures
    assert fix in failure
