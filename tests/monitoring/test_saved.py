"""`fit saved`: a model scored as it is on newly labelled rows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from tests.loans import answers, make_loans, on_rows, train

DATA = 'data "new.csv"(target=bad, drop=id)'


def score(kimbal, frame, stages='fit saved("run") | eval auc cv=3', *flags, data=DATA):
    frame.to_csv("new.csv", index=False)
    return kimbal("run", "-e", f"{data} | {stages}", "--out", "scored", "--jobs", 1, *flags)


def held_out_risks(column="p_yes"):
    return kim.open_run("scored").predictions.sort_values("row")[column].tolist()


@pytest.mark.parametrize(
    "pipeline", ["resample smote | mine car", "derive load = rate / income | fit logistic"]
)
def test_it_scores_what_predict_gives_whatever_the_new_profile_is(kimbal, pipeline):
    train(kimbal, pipeline)
    new = make_loans(500, seed=1)
    new = new[new.home != "other"].iloc[:, ::-1].assign(rate=lambda rows: rows.rate.mask(rows.index % 9 == 0))
    expected = answers(on_rows(kimbal, "predict", new))
    done = score(kimbal, new, data='data "new.csv"(target=bad, use=[bonus])')
    assert done.status == 0 and "not held out" not in done.err, done.err
    assert held_out_risks() == pytest.approx(expected.p_yes.tolist())
    assert held_out_risks("prediction") == expected.prediction.tolist()
    assert on_rows(kimbal, "predict", new, model="scored").out == on_rows(kimbal, "predict", new).out
    assert kimbal("report", "scored").status == kimbal("rules", "scored").status == 0


def test_filtered_unlabelled_and_test_rows_stay_in_line(kimbal):
    train(kimbal)
    new = make_loans(400, seed=1)
    new = new.assign(status=new.pop("bad").map({"yes": "lost", "no": "paid"}).mask(new.index % 7 == 0))
    risks = answers(on_rows(kimbal, "predict", new)).p_yes[new.status.notna() & (new.rate > 9)].tolist()
    data = 'data "new.csv"(target=late) | where rate > 9 | derive late = if(status == "lost", "yes", "no")'
    data = data.replace("rate > 9", "rate > 9 and not (status is missing)")
    for split in ("cv=3", 'test="new.csv"'):
        done = score(kimbal, new, f'fit saved("run") | eval auc {split}', data=data)
        assert done.status == 0, done.err
        assert held_out_risks() == pytest.approx(risks)


def test_compare_and_expect_and_workers(kimbal):
    train(kimbal)
    make_loans(600, seed=1).to_csv("new.csv", index=False)
    spec = f'{DATA} | fit saved("run"), tree | eval auc cv=5 | compare baseline=saved | expect auc > 0.99'
    runs = [kim.run(spec, jobs=jobs) for jobs in (1, 2)]
    assert runs[0].results.auc.tolist() == runs[1].results.auc.tolist()
    assert len(runs[0].comparisons) == 2 and len(runs[0].failures) == 2


def test_decide_moves_the_cutoff_and_not_the_risks(kimbal):
    train(kimbal)
    new = make_loans(600, seed=1)
    assert score(kimbal, new, 'fit saved("run") | decide top(50%) | eval auc cv=3').status == 0
    assert held_out_risks() == pytest.approx(answers(on_rows(kimbal, "predict", new)).p_yes.tolist())
    assert held_out_risks("prediction").count("yes") == pytest.approx(300, abs=30)


def test_a_score_on_training_rows_carries_its_warning_wherever_it_is_shown(kimbal):
    train(kimbal)
    warning = "the scores are too good, as the saved model was trained on rows that test it"
    stages = 'fit saved("run"), nb | eval auc cv=3'
    assert warning not in score(kimbal, make_loans(seed=1), stages).out
    assert warning in score(kimbal, make_loans(), stages).out
    assert warning in Path(kimbal("report", "scored").out.strip()).read_text().partition("<pre")[0]
    results = json.loads(score(kimbal, make_loans(), stages, "--json").out)["results"]
    assert [len(result["warnings"]) for result in results] == [1, 0]


def test_its_own_training_rows_are_noticed(kimbal):
    old = make_loans(6000)
    train(kimbal, frame=old)
    assert "trained on these rows" in score(kimbal, old.sample(frac=1, random_state=0)).err
    assert "not held out" in score(kimbal, old[100:250]).err
    mixed = score(kimbal, pd.concat([old[:600], make_loans(1400, seed=1)])).err
    assert int(mixed.partition("trained on about ")[2][:2]) == pytest.approx(30, abs=5)


def test_rows_that_are_equal_by_chance_are_not_training_rows(kimbal):
    def coarse(seed):
        loans = make_loans(seed=seed)
        return loans[["id", "home", "bad"]].assign(rate=loans.rate.round(), income=loans.income.round(-4))

    train(kimbal, frame=coarse(0))
    assert "not held out" not in score(kimbal, coarse(1)).err
    assert "not held out" in score(kimbal, coarse(0)).err


def test_the_path_starts_from_the_spec_and_the_hash_is_pinned(kimbal):
    def export(pipeline):
        train(kimbal, pipeline)
        assert kimbal("export", "run", "--to", "model", "--out", "gate/model.kimbal").status == 0

    def auc():
        done = kimbal("run", "gate/gate.kim", "--out", "scored", "--json", "--jobs", 1)
        return json.loads(done.out)["results"][0]["metrics"]["auc"]["mean"]

    Path("gate").mkdir()
    make_loans(300, seed=1).to_csv("gate/new.csv", index=False)
    Path("gate/gate.kim").write_text(
        f'let old = fit saved("model.kimbal")\n{DATA} | try old | eval auc cv=3\n'
    )
    export("fit tree")
    before = auc()
    export("fit logistic")
    assert auc() != before
    assert kimbal("verify", "scored").status == kimbal("fmt", "--check", "scored/pinned.kim").status == 0
    shutil.copy("scored/pinned.kim", "gate")
    assert kimbal("verify", "gate/pinned.kim").status == 0
    export("fit nb")
    assert "the model differs" in kimbal("verify", "gate/pinned.kim").err


def test_a_card_serves_as_its_model_does(kimbal):
    train(kimbal, "mine scorecard")
    assert kimbal("export", "run", "--to", "card", "--out", "a.card").status == 0
    new, stages = make_loans(400, seed=1), 'fit saved("a.card"), logistic | eval auc cv=3 | compare'
    done = score(kimbal, new, stages)
    assert done.status == 0 and "not held out" not in done.err, done.err
    expected = answers(on_rows(kimbal, "predict", new, "--reasons", 2))
    assert kim.load("a.card").predict(new).tolist() == expected.prediction.tolist()
    assert on_rows(kimbal, "drift", new, model="a.card").status == 0
    broken = new.assign(rate=new.rate / 100)
    assert on_rows(kimbal, "drift", broken, model="a.card").status == 1
    assert on_rows(kimbal, "predict", broken, model="a.card").status == 2
    assert "not held out" in score(kimbal, make_loans(), stages).err


def test_a_frame_and_the_builder(kimbal):
    train(kimbal)
    new = make_loans(300, seed=1).assign(home="rent")
    run = kim.run(kim.fit.saved("run") | kim.eval("auc", cv=3), new, "bad", out="scored")
    assert held_out_risks() == pytest.approx(kim.load("run").predict_proba(new)[:, 1])
    assert kim.verify(run.pinned)


@pytest.mark.parametrize(
    ("change", "stages", "message"),
    [
        (
            lambda new: new.drop(columns="rate"),
            'fit saved("run")',
            "lacks 1 column that the model uses: `rate`",
        ),
        (lambda new: new.replace({"yes": "lost"}), 'fit saved("run")', "has `lost`"),
        (
            lambda new: new.assign(bad=np.where(new.bad == "no", "yes", "no")),
            'fit saved("run")',
            "positive=yes",
        ),
        (lambda new: new, 'resample smote | fit saved("run")', "cannot come before it"),
        (lambda new: new, 'fit saved("absent.card")', "there is no"),
        (lambda new: new, 'fit saved("new.csv")', "is a data file"),
        (lambda new: new, "fit saved", "names no model"),
    ],
)
def test_a_mismatch_is_named(kimbal, change, stages, message):
    train(kimbal)
    done = score(kimbal, change(make_loans(200, seed=1)), f"{stages} | eval auc")
    assert done.status == 2 and message in done.err, done.err


def test_the_fix_for_another_positive_class_can_be_pasted(kimbal):
    names = {"yes": "charged off", "no": "paid"}
    train(kimbal, frame=make_loans().replace({"bad": names}))
    new = make_loans(200, seed=1).replace({"bad": names})
    refused = score(kimbal, new, data='data "new.csv"(target=bad, drop=id, positive=paid)')
    assert (fix := 'positive="charged off"') in refused.err
    assert score(kimbal, new, data=f'data "new.csv"(target=bad, drop=id, {fix})').status == 0
