"""Rows that share a subject are less evidence than rows that stand alone."""

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.constraints import Constraints
from kimbal_dsl.table import Column, Schema, Table


def visits(seed, n_patients=300, n_visits=8):
    """Of the columns `fixed*`, which a patient keeps, and `reading*`, only the first of each matters."""
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.repeat(np.arange(n_patients), n_visits))
    cells = {f"fixed{j}": rng.normal(size=n_patients)[patient].round(1) for j in range(8)}
    cells |= {f"reading{j}": rng.normal(size=len(patient)) for j in range(2)}
    logits = -2 + cells["fixed0"] + 0.5 * cells["reading0"] + 2 * rng.normal(size=n_patients)[patient]
    return pd.DataFrame(cells).assign(patient=patient, ill=logits + rng.logistic(size=len(patient)) > 0)


@pytest.mark.parametrize("stages", ["mine scorecard", "mine boost", "resample smote | mine scorecard"])
def test_a_patients_fixed_noise_stays_off_the_card(stages):
    run = kim.run(f"{stages} | eval auc cv=2 group=patient", data=visits(0), target="ill")
    used = set(" ".join(run.rules.conditions).split()) & set(visits(0))
    assert {"fixed0", "reading0"} <= used and len(used) <= 3


def test_the_design_effect_is_the_variance_of_the_score_over_new_tables():
    names, effects, z_scores = ["fixed1", "reading1"], [], []
    for frame in map(visits, range(150)):
        X, y = frame[names].to_numpy(), frame.ill.to_numpy(int)
        table = Table.of(X, y, Schema(tuple(map(Column, names)), "ill", ("no", "yes"), 1))
        binned = BinnedTable.of(table, Constraints.of(table.schema), groups=frame.patient.to_numpy())
        effects.append(binned.design_effects)
        z_scores.append(np.corrcoef(y, X.T)[0, 1:] * np.sqrt(len(y)))
    assert np.mean(effects, 0) == pytest.approx(np.var(z_scores, 0), rel=0.25)
    assert np.mean(effects, 0)[0] > 3
