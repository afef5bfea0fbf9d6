"""`sample_weight` in the estimator, and in scikit-learn's tools around it."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import kimbal_dsl as kim
from kimbal_dsl.core.errors import KimbalError

X, Y = make_classification(300, 4, class_sep=0.5, random_state=0)
WEIGHT = np.where(Y, 1.0, 9.0)


def mean_risk(proba):
    return np.average(proba[:, 1], weights=WEIGHT)


def test_a_pipeline_passes_weights_on():
    pipeline = make_pipeline(FunctionTransformer(), kim.estimator("fit logistic", random_state=0))
    pipeline.fit(X, Y, classifier__sample_weight=WEIGHT)
    assert mean_risk(pipeline.predict_proba(X)) == pytest.approx(0.1, abs=0.01)


def test_metadata_routing_passes_weights_on():
    with config_context(enable_metadata_routing=True):
        model = kim.estimator("fit logistic", random_state=0).set_fit_request(sample_weight=True)
        proba = cross_val_predict(model, X, Y, cv=3, params={"sample_weight": WEIGHT}, method="predict_proba")
    assert mean_risk(proba) == pytest.approx(0.1, abs=0.02)


def test_where_filters_the_weights_with_their_rows():
    frame, kept = pd.DataFrame(X).add_prefix("x"), X[:, 0] > -1
    filtered = kim.estimator("where x0 > -1 | fit tree", random_state=0).fit(frame, Y, WEIGHT)
    by_hand = kim.estimator("fit tree", random_state=0).fit(frame[kept], Y[kept], WEIGHT[kept])
    assert (filtered.predict(frame[kept]) == by_hand.predict(frame[kept])).all()


def test_a_weighted_tree_flags_about_its_share_of_new_rows():
    rows, y = make_classification(6000, 8, class_sep=0.3, flip_y=0.3, random_state=0)
    weight = np.where(y, 1.0, 15.0)
    model = kim.estimator("fit tree | decide top(10%)", random_state=0).fit(
        rows[:1500], y[:1500], weight[:1500]
    )
    assert np.average(model.predict(rows[1500:]), weights=weight[1500:]) == pytest.approx(0.1, abs=0.06)


def test_an_ensemble_gives_no_weights_to_a_pipeline_that_cannot_use_them():
    ensemble = BaggingClassifier(kim.estimator("fit knn"), n_estimators=2, random_state=0).fit(X, Y)
    assert ensemble.score(X, Y) > 0.6


@pytest.mark.parametrize(
    ("weight", "cause"),
    [
        (WEIGHT[1:], "has the shape"),
        (-WEIGHT, "is -[19] at position 0"),
        (WEIGHT * np.nan, "is nan"),
        (["heavy"] * len(Y), "does not hold numbers"),
        (Y, "0 in every row of the class `0`"),
    ],
)
def test_faulty_weights_are_refused(weight, cause):
    with pytest.raises(KimbalError, match=cause):
        kim.estimator("fit tree").fit(X, Y, sample_weight=weight)
