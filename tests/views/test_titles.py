"""A table's title and note say truly where its figures come from, as it may be printed alone in a paper."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim

CARD = 'data "0.csv" | mine scorecard'


@pytest.fixture(autouse=True)
def tables(kimbal):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        age = rng.integers(20, 90, 300)
        died = np.where(rng.random(300) < (age / 100) ** 3, "yes", "no")
        pd.DataFrame({"age": age, "died": died}).to_csv(f"{seed}.csv", index=False)


def test_a_validation_is_not_called_cross_validation(kimbal):
    tested = kimbal("run", "-e", f'{CARD} | eval auc test="1.csv"', "--out", "card").out
    assert "Scores on `1.csv`, seed 0; fit time" in tested
    saved = 'data "1.csv" | fit saved("card")'
    assert "Scores of the saved model on `1.csv`\n" in kimbal("run", "-e", f"{saved} | eval auc").out
    assert "saved model from 50% held out" in kimbal("run", "-e", f"{saved} | eval auc holdout=50%").out
    both = kimbal("run", "-e", f"{saved}, nb | eval auc cv=3").out
    assert re.search("For .*saved.*, a saved model is scored", both) and "For fit nb, scores are from" in both


def test_the_report_gives_the_risk_that_predict_gives_at_each_total(kimbal):
    assert "the risk of died = yes" in kimbal("run", "-e", CARD, "--out", "card").out
    kimbal("report", "card", "--table", "rules", "--out", "model.md")
    _, lookup = Path("model.md").read_text().split("Risk of died = yes by total points")
    rows = [line[1:-1].split("|") for line in lookup.splitlines() if re.match(r"\| -?\d", line)]
    shown = {int(row[0]) + unit: cell.strip(" %") for row in rows for unit, cell in enumerate(row[1:])}
    Path("scored.csv").write_text(kimbal("predict", "card", "1.csv", "--reasons", 1).out)
    scored = pd.read_csv("scored.csv")
    assert scored.points.nunique() > 3
    assert [float(shown[total]) for total in scored.points] == pytest.approx(100 * scored.p_yes, abs=0.5)


def test_the_scores_that_are_means_over_the_classes_are_named(kimbal):
    averaged = ("auc", "prauc", "f1", "precision", "recall", "specificity", "npv", "ks")
    source = 'data iris(positive=["Iris-setosa", "Iris-virginica"])'
    spec = f"{source} | fit nb | eval net_benefit, {', '.join(averaged)} cv=3"
    run = kim.run(spec, out="run", jobs=1)
    alike = tuple(name for name in ("net_benefit", *averaged) if run.results[name].round(9).nunique() == 1)
    assert tuple(re.findall("`(.*?)`", run.verdicts[-1])) == alike == averaged
    kimbal("report", "run")
    assert "are means over all the classes" in Path("run/report.html").read_text()
    assert "over two classes" not in kimbal("run", "-e", f"{CARD} | eval recall cv=2").out


def test_a_data_set_with_folds_of_its_own_is_named(kimbal):
    frame = pd.read_csv("2.csv")
    visits = frame.assign(patient_id=[f"P{row:04}" for row in frame.index]).loc[frame.index.repeat(3)]
    visits[["patient_id", "age", "died"]].to_csv("2.csv", index=False)
    spec = 'data "0.csv", "1.csv", "2.csv" | fit nb, logistic | eval auc cv=3 | compare'
    shown = kimbal("run", "-e", spec, "--jobs", 1).out
    assert "3 data sets: 3 folds × 1 run, seed 0 (2.csv: 3 folds by group `patient_id` × 1 run" in shown
    assert shown.count("So few data sets") == 1
    assert "So few" not in kimbal("run", "-e", f"{spec} each=true", "--jobs", 1).out
