import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.cutoffs import CutoffView
from kimbal_dsl.views.risk_plots import calibration_charts
from kimbal_dsl.views.risks import load_risks

FIXTURES = Path(__file__).parents[1] / "fixtures"


def cutoff_view(run):
    folder = RunFolder(run.folder)
    return CutoffView.of(load_risks(folder, folder.record.results[0]), folder.record.results[0])


@pytest.fixture(scope="module")
def costed():
    return kim.run("data pima | fit logistic | decide cost(4) | eval recall cv=3", jobs=1)


def test_a_run_that_scores_only_ranks_plots_the_models_own_risks():
    plain = kim.run("data pima | resample undersample | fit nb | eval auc cv=3 runs=2", jobs=1)
    scored = kim.run("data pima | resample undersample | fit nb | eval slope, intercept, lift cv=3", jobs=1)
    pd.testing.assert_frame_equal(plain.calibration, scored.calibration)
    assert plain.calibration["rows"].sum() == 768
    assert plain.gains["lift"][0] == pytest.approx(scored.results["lift"][0])
    charts = [calibration_charts(f := RunFolder(run.folder), f.record.results)[0] for run in (plain, scored)]
    assert charts[0].annotations == charts[1].annotations


def test_tables_are_of_the_population():
    run = kim.run("data pima(prevalence=2%) | fit logistic | eval auc cv=3", jobs=1)
    assert run.gains["rate"].mean() == pytest.approx(0.02)
    assert run.decision_curve["treat_all"][1] == pytest.approx(0)


def test_the_cutoff_starts_at_the_own_decision_and_its_cost(costed):
    view, rows = cutoff_view(costed), costed.predictions
    is_case, is_flagged = (rows[name] == "tested_positive" for name in ("actual", "prediction"))
    misses, false_alarms = (is_case & ~is_flagged).sum(), (is_flagged & ~is_case).sum()
    [own] = view.grid().rows
    assert (own[3], own[5]) == (str(false_alarms), str(4 * misses + false_alarms))
    assert replace(view, chosen=view.cost_ratio).grid().rows[1][1:] == own[1:]
    assert view.stage_sentences()[0] == "The pipeline decides by `decide cost(4)`."


def test_the_stage_that_is_named_gives_the_figures_shown(costed):
    view = cutoff_view(costed).moved(-10)
    rerun = kim.run(f"data pima | fit logistic | {view.stages()[0]} | eval recall cv=3", jobs=1)
    assert cutoff_view(rerun).grid().rows[0][1:5] == view.grid().rows[1][1:5] != view.grid().rows[0][1:5]


def test_every_step_through_coarse_risks_changes_the_rows_flagged():
    view = cutoff_view(kim.run("data haberman | fit tree | eval auc cv=2", jobs=1)).moved(-1000)
    shares = [view.grid().rows[-1][1]]
    while (moved := view.moved(1)) is not view:
        view = moved
        shares.append(view.grid().rows[-1][1])
    assert (shares[0], shares[-1]) == ("0%", "100%")
    assert len(set(shares)) == len(shares) > 2


def test_a_folder_of_the_first_release_has_every_table():
    run = kim.open_run(FIXTURES / "format-1-1" / "run")
    assert np.isfinite(run.calibration["observed"]).all()
    assert run.gains["gain"].iloc[-1] == pytest.approx(1)
    assert run.columns_by_class["median"].notna().any()


def test_the_summary_stands_without_the_rows_and_damage_is_named(costed, tmp_path):
    folder = shutil.copytree(costed.folder, tmp_path / "run")
    next(folder.glob("data/*.kimbal")).unlink()
    table = kim.open_run(folder).columns_by_class
    assert table["rows"][:3].tolist() == [768, 500, 268]
    summary = next(folder.glob("data/*.summary.json"))
    summary.write_text(summary.read_text().replace('"rows":[768,', '"rows":['))
    with pytest.raises(KimbalError, match=r"summary\.json` is damaged"):
        _ = kim.open_run(folder).columns_by_class
