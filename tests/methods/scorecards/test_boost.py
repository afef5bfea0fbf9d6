import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import kimbal_dsl as kim
from kimbal_dsl.methods.scorecards.binning import BinMapper
from kimbal_dsl.methods.scorecards.distillation import balanced_weights, soft_labels
from kimbal_dsl.methods.scorecards.objective import LogisticObjective


def sample(seed, rows):
    """Rows, their classes and their true risks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)).round(2), columns=list("abcd"))
    risk = 1 / (1 + np.exp(4 - X.a - 3 * ((X.b > 0.5) & (X.c < 0))))
    return X, (rng.random(rows) < risk).to_numpy(int), risk.to_numpy()


def fit(text, rows=3000):
    return kim.estimator(text, random_state=0).fit(*sample(0, rows)[:2])


@pytest.mark.parametrize(
    "text", ["mine boost", "resample smote | mine boost", "resample undersample | mine boost"]
)
def test_risks_are_true_to_the_real_class_mix(text):
    X, y, risk = sample(1, 20_000)
    proba = fit(text).predict_proba(X)[:, 1]
    assert proba.mean() == pytest.approx(y.mean(), rel=0.15)
    assert abs(proba - risk).mean() < 0.03
    assert roc_auc_score(y, proba) > roc_auc_score(y, risk) - 0.03


@pytest.mark.parametrize(
    "text", ["mine boost(rules=5, maxlen=2)", "resample smote | mine boost(rules=5, maxlen=2)"]
)
def test_the_card_is_the_model(text):
    model, X = fit(text), sample(1, 500)[0]
    card = model.pipeline_.model.card(model.pipeline_.calibrate)
    assert len(card.rules) == 5 and model.rules_.length.max() <= 2
    totals = sum(X.eval(rule.conditions) * rule.points[0] for rule in card.rules)
    assert (model.predict(X) == (totals >= card.threshold)).all()
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], totals.map(dict(card.curve)))
    assert sum(band.rows for band in card.bands) == 3000
    assert [int(why.split()[1]) for why in model.pipeline_.explain(X.to_numpy())] == totals.tolist()


@pytest.mark.parametrize("before", ["", "resample oversample | "])
def test_cost_and_recall_move_only_the_decision(before):
    X, y, _ = sample(1, 20_000)
    risk = fit(f"{before}mine boost").predict_proba(X)[:, 1]
    costly, thorough = fit(f"{before}mine boost(cost=4)"), fit(f"{before}mine boost(recall=90%)")
    assert (costly.predict(X) == (risk >= 0.2)).all()
    assert (thorough.predict_proba(X)[:, 1] == risk).all()
    assert recall_score(y, thorough.predict(X)) == pytest.approx(0.9, abs=0.05)


def test_missing_cells_and_categories_make_rules():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "k": rng.choice(list("pqrs"), 600)})
    X.loc[rng.random(600) < 0.3, "x"] = np.nan
    y = X.x.isna() & (X.k == "q")
    model = kim.estimator("mine boost(rules=1)", random_state=0).fit(X, y)
    assert model.rules_.conditions_text(0) == "x is missing and k = q"


def test_a_written_discretize_stage_sets_the_thresholds():
    conditions = fit("discretize quantile(bins=2) | mine boost").rules_.conditions
    assert abs(conditions.value).max() < 0.1


def test_many_classes():
    X, y = load_digits(return_X_y=True)
    model = kim.estimator("mine boost", random_state=0).fit(X[::2], y[::2])
    assert len(model.rules_) == 12 and model.score(X[1::2], y[1::2]) > 0.8


def test_newton_steps_reach_the_peers_optimum():
    X, y, _ = sample(0, 500)
    objective = LogisticObjective(y[None] * 1.0, np.full(500, 1 / 500), 1 / 500)
    coef = objective.newton_steps(np.vstack([np.ones(500), X.T]), np.zeros((1, 5)), 12)[0]
    peer = LogisticRegression(tol=1e-9).fit(X, y)
    np.testing.assert_allclose(coef, [*peer.intercept_, *peer.coef_[0]], atol=1e-4)


def test_leave_one_out_logits_are_near_those_of_real_refits():
    X, y, _ = sample(0, 150)
    features = np.vstack([np.ones(150), X.T])
    objective = LogisticObjective(y[None] * 1.0, np.full(150, 1 / 150), 1 / 150)
    coef = objective.newton_steps(features, np.zeros((1, 5)), 12)
    peer = cross_val_predict(
        LogisticRegression(), X.to_numpy(), y, cv=LeaveOneOut(), method="decision_function"
    )
    assert (
        abs(objective.leave_one_out_logits(features, coef) - peer).max()
        < abs(coef @ features - peer).max() / 4
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shape", ["slope", "patches"])
def test_the_model_that_suits_the_table_gets_more_blend_weight(shape, classes):
    rng = np.random.default_rng(0)
    binned = rng.integers(1, 33, (6, 1500)).astype(np.int16)
    score = binned.sum(0) + rng.normal(0, 5, 1500) if shape == "slope" else binned[0] // 4 % classes
    y = pd.cut(score, classes, labels=False) if shape == "patches" else pd.qcut(score, classes, labels=False)
    objective = LogisticObjective(
        (y == np.arange(classes == 2, classes)[:, None]) * 1.0, balanced_weights(y), 0.0
    )
    bin_mapper = BinMapper([np.arange(31.0)] * 6, np.ones(6, bool))
    _, forest_weight = soft_labels(bin_mapper, binned, y, objective, binned[:, :80], rng, oversampled=False)
    assert forest_weight < 0.35 if shape == "slope" else forest_weight > 0.65


@pytest.mark.parametrize("before", ["", "resample oversample | "])
def test_risks_claim_little_where_nothing_can_be_known(before):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5400, 8)), (rng.random(5400) < 0.15).astype(int)
    model = kim.estimator(f"{before}mine boost", random_state=0).fit(X[:400], y[:400])
    brier = ((model.predict_proba(X[400:])[:, 1] - y[400:]) ** 2).mean()
    assert brier < 1.1 * y[400:].var()


@pytest.mark.parametrize("classes", [3, 10, 26])
def test_newton_steps_do_not_overshoot_on_a_rule_that_marks_one_class(classes):
    y = np.arange(40 * classes) % classes
    objective = LogisticObjective((y == np.arange(classes)[:, None]) * 1.0, balanced_weights(y), 1e-5)
    features = np.vstack([np.ones(len(y)), (y == 0) | (np.arange(len(y)) < classes)])
    start = np.zeros((classes, 2))
    losses = [objective.loss(features, objective.newton_steps(features, start, steps)) for steps in range(5)]
    assert max(losses[1:]) < losses[0]
