import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import kimbal_dsl as kim

X, Y = make_classification(300, 6, weights=[0.85], random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spec", ["resample ksi | mine car", "fit bagging", "mine boost"])
def test_scikit_learns_checks(spec):
    results = check_estimator(kim.estimator(spec, random_state=0), on_fail=None)
    assert len(results) > 40
    failed = {r["check_name"]: str(r["exception"])[:300] for r in results if r["status"] == "failed"}
    # That check wants the most probable class, and scorecards and resampled models decide otherwise.
    expected = set() if spec == "fit bagging" else {"check_classifiers_train"}
    # Bootstrap samples and the calibrator's folds draw rows, so weights are not quite repeated rows.
    expected |= {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}
    assert set(failed) <= expected, failed


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [7, -3], [2.0, 1.0]])
def test_labels_come_back_as_they_went_in(labels):
    y = np.array(labels)[Y]
    predicted = kim.estimator("resample smote | mine car", random_state=0).fit(X, y).predict(X)
    assert predicted.dtype == y.dtype
    assert (predicted == y).mean() > 0.75


def test_frames_are_matched_by_name_and_rules_use_the_names():
    frame = pd.DataFrame(X[:, :4], columns=["dose [mg]", "b", "c", "d"]).assign(kind=np.where(Y, "p", "q"))
    model = kim.estimator("mine car", random_state=0).fit(frame, Y)
    rules = model.rules_.to_frame()
    assert len(rules) == len(model.rules_)
    assert {"conditions", "class", "count", "support", "confidence", "lift"} <= set(rules)
    assert "kind = p" in set(rules["conditions"])
    shuffled = frame.iloc[:, ::-1].assign(extra=1)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(shuffled), model.predict(frame))
    with pytest.raises(kim.KimbalError, match="kind"):
        model.predict(frame.drop(columns="kind"))


def test_specs_can_be_searched_over():
    search = GridSearchCV(
        kim.estimator("fit tree"), {"spec": ["fit tree", "resample smote | mine car"]}, cv=2
    )
    assert search.fit(X, Y).best_score_ > 0.8


def test_a_sampler_works_in_an_imbalanced_learn_pipeline():
    pipeline = make_pipeline(kim.sampler("smote(k=5)", random_state=0), LogisticRegression())
    assert cross_val_score(pipeline, X, Y, cv=3, scoring="recall").mean() > 0.6


def test_a_sampler_returns_the_callers_containers_and_says_where_rows_came_from():
    sampler = kim.sampler("resample smote", random_state=0)
    y = pd.Series(np.where(Y, "p", "q"), name="y", dtype="category", index=np.arange(300) * 2)
    rows, labels = sampler.fit_resample(pd.DataFrame(X, columns=list("abcdef")), y)
    assert (list(rows), labels.name, labels.dtype) == (list("abcdef"), "y", y.dtype)
    assert labels.value_counts().nunique() == 1
    assert (sampler.origins_["origin"] == "synthetic").sum() == len(rows) - 300


@pytest.mark.parametrize(
    ("make", "spec", "said"),
    [
        (kim.estimator, "mine car(minsup=[1%, 2%])", "several"),
        (kim.estimator, "data iris | mine car", "`data`"),
        (kim.estimator, "resample smote", "without a model"),
        (kim.estimator, "mine carr", "did you mean"),
        (kim.sampler, "smote | fit tree", "`resample` stages alone"),
    ],
)
def test_specs_that_do_not_fit_the_role(make, spec, said):
    with pytest.raises(kim.KimbalError, match=said):
        make(spec).fit(X, Y)
