"""What every method promises about sample weights: to honour them, or to refuse them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.frames import encode_xy
from kimbal_dsl.engine.fitting import FitState, fit_chains
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study


def chain_of(pipeline):
    [trial] = prepare_study(SpecText(f"data iris | {pipeline}")).trials
    return tuple(choice.step for choice in trial.pipeline.choices)


def fit(pipeline, table):
    [(_, state)] = fit_chains(FitState.start(table), [chain_of(pipeline)], (0,), inspected=True)
    assert state.error is None
    return state


def make_rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.35).astype(int)
    X = pd.DataFrame((rng.normal(size=(n_rows, 3)) + np.outer(y, [1.5, 0.7, 0])).round(2)).add_prefix("x")
    return X.assign(kind=np.array(list("abc"))[(y + rng.integers(2, size=n_rows)) % 3]), y


def test_weights_are_honoured_or_refused(pipeline):
    X, y = make_rows(800)
    # The last rows say the opposite of the others, and weigh next to nothing; a few weigh 0.
    weight = np.where(y, 1.0, 5.5) * np.repeat([1, 1e-3, 0], [500, 280, 20])
    X.loc[500:, ["x0", "x1"]] *= -1
    model = kim.estimator(pipeline, random_state=0)
    # A miner only proposes rules, which the vote must weigh.
    if not all(step.method.takes_weights or step.method.gives == "rules" for step in chain_of(pipeline)):
        with pytest.raises(KimbalError, match="cannot use `sample_weight`"):
            model.fit(X, y, sample_weight=weight)
        return
    fresh, truth = make_rows(2000, seed=1)
    risk = model.fit(X, y, sample_weight=weight).predict_proba(fresh)[:, 1]
    assert np.average(risk, weights=np.where(truth, 1.0, 5.5)) == pytest.approx(
        np.average(y, weights=weight), rel=0.35
    )
    assert risk[truth == 1].mean() > 1.5 * risk[truth == 0].mean()


@pytest.mark.parametrize(
    "spec",
    [
        *("fit logistic", "fit logistic(balance=true)", "fit nb", "fit tree", "fit tree(prune=false)"),
        *("resample none | fit tree", "reduce pca(k=2) | fit nb", "reduce select(k=2) | fit nb"),
        *(f"discretize {name} | fit tree" for name in ("auto", "mdlp", "quantile", "width", "thresholds")),
    ],
)
def test_whole_number_weights_equal_repeated_rows(spec):
    table, _ = encode_xy(*make_rows(200))
    counts = np.random.default_rng(2).integers(1, 5, size=len(table))
    weighted, repeated = (
        fit(spec, rows).uncalibrated_pipeline().predict(table.X).proba
        for rows in (replace(table, weight=counts * 1.0), table.take(np.arange(len(table)).repeat(counts)))
    )
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)


@pytest.mark.parametrize("balance", ["false", "true"])
def test_whole_number_weights_give_an_svm_the_margins_of_repeated_rows(balance):
    table, _ = encode_xy(*make_rows(150))
    counts = np.random.default_rng(2).integers(1, 5, size=len(table))
    weighted, repeated = (
        fit(f"fit svm(balance={balance})", rows).output
        for rows in (replace(table, weight=counts * 1.0), table.take(np.arange(len(table)).repeat(counts)))
    )
    assert weighted.gamma == pytest.approx(repeated.gamma)
    np.testing.assert_allclose(weighted.intercept, repeated.intercept, atol=0.01)
    assert (weighted.predict(table.X).labels == repeated.predict(table.X).labels).all()


@pytest.mark.parametrize("name", ["logistic", "nb", "svm"])
def test_fractional_weights_equal_scikit_learns(name):
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    X, y = make_rows(200)
    X, weight = X.drop(columns="kind"), np.random.default_rng(3).uniform(0.2, 6, len(y))
    table = replace(encode_xy(X, y)[0], weight=weight)
    scaled = StandardScaler().fit(X, sample_weight=weight).transform(X)
    peer = {"logistic": LogisticRegression(), "nb": GaussianNB(), "svm": SVC(gamma=1 / 3)}[name]
    peer.fit(scaled, y, sample_weight=weight)
    ours = fit(f"fit {name}", table).output.predict(table.X)
    assert (ours.labels == peer.predict(scaled)).all()
    if name != "svm":
        np.testing.assert_allclose(ours.proba, peer.predict_proba(scaled), atol=1e-6)


@pytest.mark.parametrize("name", ["logistic", "nb", "tree", "bagging", "forest(trees=20)", "svm"])
@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_weights_of_any_scale_give_a_useful_model(name, scale):
    X, y = make_rows(200)
    weight = np.where(y, 1.0, 3.0) * scale
    risk = kim.estimator(f"fit {name}", random_state=0).fit(X, y, weight).predict_proba(X)[:, 1]
    assert risk[y == 1].mean() > 1.5 * risk[y == 0].mean()


@pytest.mark.parametrize("name", ["undersample", "oversample", "smote"])
def test_a_sampler_balances_the_weights_and_keeps_their_ratios_within_a_class(name):
    table, _ = encode_xy(*make_rows(200))
    weight = np.where(table.y, 1, 10) * np.random.default_rng(4).uniform(1, 3, len(table))
    sampled = fit(f"resample {name}", replace(table, weight=weight)).table
    first, second = np.bincount(sampled.y, sampled.weight)
    assert first == pytest.approx(second)
    ratios = sampled.weight / weight[sampled.origin[:, 1]]
    assert max(np.ptp(ratios[sampled.y == label]) for label in (0, 1)) < 1e-12
