import numpy as np
import pandas as pd

import kimbal_dsl as kim


def columns_of(frame, y):
    rules = kim.estimator("mine scorecard").fit(frame, y).rules_
    return {rules.schema.columns[column].name for column in rules.conditions.column}


def test_each_column_of_the_lending_card_shows_its_effect_alone(shared):
    frame = pd.read_parquet(shared / "tables" / "lending_club.parquet")
    y = frame.pop("y").astype(int)
    numbers = frame[list(columns_of(frame, y))].select_dtypes("number")
    assert numbers.shape[1] >= 3
    assert (numbers.rank().corrwith(y).abs() * np.sqrt(len(y)) > 2).all()


def test_a_suppressor_with_strong_evidence_stays():
    rng = np.random.default_rng(0)
    signal, drift = rng.normal(size=(2, 3000))
    y = rng.random(3000) < 1 / (1 + np.exp(2 - 1.5 * signal))
    frame = pd.DataFrame({"reading": signal + 0.8 * drift, "drift": drift})
    assert columns_of(frame, y) == {"reading", "drift"}
