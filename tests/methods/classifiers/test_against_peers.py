from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine, make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import kimbal_dsl as kim
from kimbal_dsl.datasets.frames.encoding import encode_like
from kimbal_dsl.methods.preprocessing.feature_selection import mutual_information


def mixed_table(classes, seed, rows=400):
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, rows, p=np.arange(classes, 0, -1) / sum(range(classes + 1)))
    frame = pd.DataFrame({"a": 1000 * (rng.normal(size=rows) + y), "b": rng.normal(size=rows) - y})
    frame["c"] = np.array(list("pqrs"))[(y + rng.integers(0, 3, rows)) % 4]
    frame.loc[rng.random(rows) < 0.1, "b"] = np.nan
    return frame, y


def peer_pipeline(model):
    numbers = make_pipeline(StandardScaler(), SimpleImputer())
    return make_pipeline(make_column_transformer((numbers, ["a", "b"]), (OneHotEncoder(), ["c"])), model)


def uncalibrated_proba(estimator, X):
    pipeline = replace(estimator.pipeline_, calibration=None)
    return pipeline.predict(encode_like(X, pipeline.schema)).proba


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("spec", "model", "same_probabilities"),
    [
        ("logistic", LogisticRegression(), True),
        ("logistic(balance=true, c=0.1)", LogisticRegression(C=0.1, class_weight="balanced"), False),
        ("knn(k=7)", KNeighborsClassifier(7), True),
        ("svm", OneVsRestClassifier(SVC()), False),
        (
            "svm(kernel=linear, balance=true)",
            OneVsRestClassifier(SVC(kernel="linear", class_weight="balanced")),
            False,
        ),
    ],
)
def test_classifiers_equal_a_scikit_learn_pipeline(spec, model, same_probabilities, classes):
    (X, y), (new, truth) = mixed_table(classes, 0), mixed_table(classes, 1)
    ours, theirs = kim.estimator(f"fit {spec}", random_state=0).fit(X, y), peer_pipeline(model).fit(X, y)
    assert np.array_equal(ours.predict(new), theirs.predict(new))
    assert ours.predict_proba(new).mean(0) == pytest.approx(np.bincount(truth) / len(truth), abs=0.05)
    if same_probabilities:
        assert uncalibrated_proba(ours, new) == pytest.approx(theirs.predict_proba(new), abs=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_wide_tables_machine_equals_scikit_learns(kernel):
    X = np.random.default_rng(0).normal(size=(400, 30))
    y = (X[:, :3].sum(1) > 0).astype(int)
    ours = kim.estimator(f"fit svm(kernel={kernel})", random_state=0).fit(X[:200], y[:200])
    theirs = make_pipeline(StandardScaler(), SVC(kernel=kernel)).fit(X[:200], y[:200])
    margins = theirs.decision_function(X[200:])
    clear = abs(margins) > 0.01
    assert np.array_equal(ours.predict(X[200:])[clear], margins[clear] > 0)
    proba = ours.predict_proba(X[200:])
    assert np.corrcoef(np.log(proba[:, 1] / proba[:, 0]), margins)[0, 1] > 0.9999


@pytest.mark.parametrize("name", ["nb", "logistic", "knn", "svm", "forest(trees=5)"])
def test_the_largest_numbers_are_learnt_from(name):
    y = np.arange(40) % 2
    X = np.where(y, 1e308, -1e308)[:, None]
    assert np.array_equal(kim.estimator(f"fit {name}", random_state=0).fit(X, y).predict(X), y)


def test_naive_bayes_equals_scikit_learns_on_each_kind_of_column():
    X, y = load_wine(return_X_y=True)
    assert uncalibrated_proba(kim.estimator("fit nb").fit(X, y), X) == pytest.approx(
        make_pipeline(StandardScaler(), GaussianNB()).fit(X, y).predict_proba(X)
    )
    codes = (np.median(X, 0) < X).astype(int) + (np.quantile(X, 0.8, axis=0) < X)
    words = pd.DataFrame(np.array(list("abc"))[codes])
    assert uncalibrated_proba(kim.estimator("fit nb").fit(words, y), words) == pytest.approx(
        CategoricalNB().fit(codes, y).predict_proba(codes)
    )


def test_knn_finds_scikit_learns_neighbors_for_rows_far_outside_its_own():
    rng = np.random.default_rng(0)
    X, y = rng.standard_t(2, size=(3000, 5)), rng.integers(3, size=3000)
    new = rng.normal(size=(600, 5)) * 10.0 ** rng.integers(-1, 4, (600, 1))
    model = kim.estimator("fit knn").fit(X, y).pipeline_.model
    theirs = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(X, y).predict_proba(new)
    assert model.predict(new).proba == pytest.approx(theirs)
    assert replace(model, ties_to_earliest=False).predict(new).proba == pytest.approx(theirs)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_forest_is_as_accurate_as_scikit_learns(classes):
    X, y = make_classification(2000, 25, n_informative=8, n_classes=classes, random_state=0)
    ours = uncalibrated_proba(kim.estimator("fit forest", random_state=0).fit(X[:500], y[:500]), X[500:])
    theirs = RandomForestClassifier(random_state=0).fit(X[:500], y[:500]).predict_proba(X[500:])
    assert (ours.argmax(1) == y[500:]).mean() > (theirs.argmax(1) == y[500:]).mean() - 0.015
    assert np.abs(ours - theirs).mean() < 0.06


@pytest.mark.parametrize("rows", [178, 9])
def test_components_equal_scikit_learns(rows):
    X, y = load_wine(return_X_y=True)
    X, y = X[:: 178 // rows], y[:: 178 // rows]
    ours = kim.estimator("reduce pca(variance=90%) | fit tree").fit(X, y).pipeline_.transform(X)
    assert ours == pytest.approx(make_pipeline(StandardScaler(), PCA(0.9)).fit_transform(X))


def test_select_prefers_informative_columns_to_noise_with_many_values():
    rng = np.random.default_rng(0)
    y = rng.random(500) < 0.2
    frame = pd.DataFrame(
        {
            "noise": rng.integers(0, 120, 500).astype(str),
            "flag": (~y | (rng.random(500) < 0.7)).astype(int),
            "constant": 1.0,
            "gap": np.where(y & (rng.random(500) < 0.4), np.nan, 1.0),
            "middle": np.where(y, rng.normal(0, 0.2, 500), rng.normal(0, 1, 500)),
        }
    )
    [selection] = kim.estimator("reduce select | fit tree").fit(frame, y).pipeline_.transforms
    assert [column.name for column in selection.schema.columns] == ["flag", "gap", "middle"]
    values = rng.integers(0, 4, 500)
    assert mutual_information(values, y.astype(int), 2) == pytest.approx(
        mutual_info_score(values, y) - 3 / 1000
    )
