"""What a run says of its scores, in each interface."""

import json

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.store.folder import RunFolder

PAIR = "let plain = fit logistic\nlet even = resample undersample | fit nb\n"


def table(seed, signal=0.0, rows=200):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 5 == 0
    frame = pd.DataFrame(rng.normal(size=(rows, 3))).add_prefix("x")
    return frame.assign(x0=frame.x0 + signal * y, y=np.where(y, "ill", "well"))


@pytest.mark.parametrize("split", ["cv=4", "holdout=40%", "labelled=30% runs=3"])
def test_a_cut_off_alone_seldom_makes_a_pipeline_better(split):
    spec = f"{PAIR}try plain, even | eval gmean {split} | compare baseline=plain"
    verdicts = [kim.run(spec, table(seed), jobs=1).comparisons.verdict[0] for seed in range(12)]
    assert sum("better" in verdict for verdict in verdicts) <= 1
    assert sum("nothing beats guessing" in verdict for verdict in verdicts) >= 10


def test_a_cut_off_alone_wins_nothing_across_data_sets(kimbal):
    for seed in range(7):
        table(seed).to_csv(f"{seed}.csv", index=False)
    names = ", ".join(f'"{seed}.csv"' for seed in range(7))
    run = kim.run(f"{PAIR}data {names} | try plain, even | eval gmean cv=3 | compare", jobs=1)
    assert "nothing beats guessing" in run.comparisons.verdict[0] and not (run.comparisons.p < 0.05).any()


def test_a_real_signal_beats_guessing_also_with_one_row_in_a_fold():
    for split in ("cv=5", "cv=60"):
        run = kim.run(f"fit nb | eval auc {split}", table(0, 3, rows=60), jobs=1)
        assert run.guessing.beats.all() and "guessing" not in " ".join(run.verdicts)


def test_good_risks_with_a_useless_cut_off_are_told_apart():
    run = kim.run("fit logistic | decide cost(0.001) | eval gmean cv=4", table(0, 1.5), jobs=1)
    assert (
        run.guessing.beats[0] and "but every held-out row is predicted as `well`; `decide" in run.verdicts[0]
    )
    assert run.verdicts[1] == "`gmean` is 0 because no row of `ill` is ever found."


def test_every_interface_gives_the_verdicts_and_the_corrected_score(kimbal, tmp_path):
    table(1).to_csv("noise.csv", index=False)
    spec = 'data "noise.csv" | resample undersample | fit knn(k=[1, 3, 5, 7, 9]) | eval auc cv=4 runs=2'
    printed = kimbal("run", "-e", spec, "--out", "run", "--jobs", 1).out
    data = json.loads(kimbal("run", "-e", spec, "--out", "run", "--jobs", 1, "--json").out)
    (best,), run = data["best"], kim.open_run("run")
    assert best["corrected"]["mean"] < data["results"][best["result"]]["metrics"]["auc"]["mean"]
    assert run.best["mean"][0] == best["corrected"]["mean"] and run.verdicts == data["verdicts"]
    score = "{mean:.3f} [{low:.3f}, {high:.3f}]".format(**best["corrected"])
    kimbal("report", "run", "--out", "report.html")
    kimbal("report", "run", "--out", "report.md")
    reports = [(tmp_path / name).read_text().replace("\\", "") for name in ("report.html", "report.md")]
    for text in (printed, *reports, kimbal("predict", "run", "noise.csv").err):
        assert "do not beat guessing" in text and score in " ".join(text.split())
    assert "Allowing for the choice" not in kimbal("predict", "run", "noise.csv", "--pipeline", 2).err
    for result in data["results"]:
        ill, well = result["counts"]["ill"], result["counts"]["well"]
        assert not result["guessing"]["beats"]
        assert ill["found"] + ill["missed"] == ill["rows"] == 40 and well["mistaken_for_it"] == ill["missed"]


def test_the_output_says_which_model_earned_the_score(kimbal):
    table(0, 2).assign(day=pd.date_range("2025-01-01", periods=200)).to_csv("days.csv", index=False)
    start = 'data "days.csv"(target=y) | fit nb | eval auc'
    by_time, by_file = (
        " ".join(kimbal("run", "-e", f"{start} {split}").out.split())
        for split in ("time=day holdout=36%", 'test="days.csv"')
    )
    assert "a model fitted on earlier rows" in by_time and "the later test rows included" in by_time
    assert "those of the final model" in by_file


def test_the_bootstraps_blocks_are_whole_groups_from_every_fold():
    frame = table(0, 1).assign(site=np.arange(200) // 50)
    run = kim.run("data frame(target=y) | fit nb, logistic | eval brier group=site cv=4", frame, jobs=1)
    by_site = run.folds[run.folds.pipeline == "fit nb"].brier
    deviations = RunFolder(run.folder).record.results[0].block_deviations["brier"]
    assert sorted(deviations) == pytest.approx(sorted(by_site - by_site.mean()), abs=1e-6)
