import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.datasets.frames import decode
from kimbal_dsl.engine.events import Finished, Progressed, Started
from kimbal_dsl.io.paths import sample_names
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.methods.calibration import Calibration
from kimbal_dsl.methods.declare import DECLARED, method
from kimbal_dsl.methods.model import Model
from kimbal_dsl.methods.pipeline import Constant
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.study import prepare_study

PIPELINE = "resample ksi(k=auto) | mine car(minsup=10%, minconf=60%)"


def sample(name):
    return decode(prepare_study(SpecText(f"data {name} | fit tree")).trials[0].dataset.table)


@pytest.fixture
def spy():
    """Declares `resample spy`, which records the rows that it is shown and refuses three classes."""
    seen = []

    @method("resample", name="spy")
    def record(table, context):
        seen.append(set(table.origin[:, 1]))
        if len(table.schema.classes) == 3:
            raise kim.KimbalError("three classes", "use two")
        return table

    yield seen
    del DECLARED["resample"]["spy"]


def test_the_headline_spec_on_breast():
    run = kim.run(f"{PIPELINE} | eval gmean,auc cv=10 runs=20", jobs=1)
    assert run.results["gmean"][0] >= 0.92
    assert (len(run.folds), len(run.predictions)) == (200, 20 * 699)
    assert set(run.rules["class"]) == {"benign", "malignant"}


@pytest.mark.parametrize("name", sorted(set(sample_names()) - {"cora"}))
def test_the_headline_spec_on_every_sample(name):
    run = kim.run(f"data {name} | {PIPELINE} | eval gmean, auc cv=3", jobs=1)
    assert run.failures == []
    assert run.results["gmean"][0] > 0.5


def test_shuffled_labels_score_like_chance():
    frame = sample("breast")
    frame["class"] = np.random.default_rng(0).permutation(frame["class"])
    assert kim.run(f"{PIPELINE} | eval auc runs=3", frame, jobs=1).results["auc"][0] == pytest.approx(
        0.5, abs=0.05
    )


def test_a_pipelines_figures_do_not_depend_on_its_neighbours():
    alone = kim.run("data haberman | resample smote | fit bagging | eval gmean, auc cv=3")
    among = kim.run("data haberman | resample ksi, smote | fit tree, bagging | eval gmean, auc cv=3")
    assert among.results.iloc[3].drop("fit_seconds").equals(alone.results.iloc[0].drop("fit_seconds"))


def test_leading_stages_run_once_a_fold_and_see_no_test_row(spy):
    run = kim.run("data haberman | resample spy | fit tree, bagging | eval auc cv=4", jobs=1)
    tested = [set(rows["row"] - 1) for _, rows in run.predictions.groupby("fold")]
    assert spy[::4] == [set(range(306)), *(set(range(306)) - rows for rows in tested)]
    # Both models calibrate on the same three inner folds.
    assert len(spy) == 5 * 4 and all(rows <= spy[i // 4 * 4] for i, rows in enumerate(spy))


def test_tuning_stays_inside_the_training_rows_and_picks_the_better_value(spy):
    spec = "data haberman | resample spy | mine car(minconf=tune(100%, 50%), balance=true)"
    run = kim.run(f"{spec} | eval gmean cv=2 inner=3", jobs=1)
    tested = [set(rows["row"] - 1) for _, rows in run.predictions.groupby("fold")]
    assert len(spy) == 3 * 7  # Three folds to tune, the fit, and three to calibrate.
    assert not any(rows & tested[fold] for fold in range(2) for rows in spy[7 * fold + 7 : 7 * fold + 14])
    assert "`tune` chose `mine car(minconf=50%, balance=true)`." in run.notes


def test_a_failure_on_one_data_set_leaves_the_others(spy, kimbal):
    done = kimbal(
        "run", "-e", "data iris, haberman | resample spy | fit tree | eval auc", "--json", "--jobs", 1
    )
    failed, finished = json.loads(done.out)["results"]
    assert done.status == 1
    assert (failed["status"], failed["metrics"]) == ("failed", {})
    assert "`resample spy`: three classes" in done.err
    assert finished["metrics"]["auc"]["mean"] > 0


class Unusable(Model):
    def predict(self, X):
        raise MemoryError


@pytest.mark.parametrize(
    ("learn", "said"),
    [(Unusable, "predicting ran out of memory"), (sys.exit, "`fit odd` failed unexpectedly")],
)
def test_a_method_that_breaks_in_any_way_fails_only_its_result(monkeypatch, learn, said):
    monkeypatch.delenv("KIMBAL_DEBUG", raising=False)
    monkeypatch.setitem(registry(), "fit", dict(DECLARED["fit"]))
    method("fit", name="odd")(lambda table, context: learn() if len(table) < 150 else Constant(0, 3))
    run = kim.run("data iris | resample smote(k=tune(1, 2)) | fit odd, tree | eval auc cv=2", jobs=1)
    assert run.results["status"].tolist() == ["failed", "done"]
    assert said in run.failures[0]


def test_a_graphs_final_fit_is_calibrated_once(tmp_path, monkeypatch):
    nodes = pd.DataFrame({"id": range(60), "x": np.arange(60) % 7, "kind": ["a", "a", "a", "b", None] * 12})
    pd.DataFrame({"source": range(59), "target": range(1, 60)}).to_csv(tmp_path / "l.csv", index=False)
    nodes.to_csv(tmp_path / "n.csv", index=False)
    (tmp_path / "s.kim").write_text('data "n.csv"(edges="l.csv") | resample undersample | mine car')
    fits, fit = [], Calibration.fit
    monkeypatch.setattr(Calibration, "fit", lambda *given, **named: fits.append(1) or fit(*given, **named))
    assert len(kim.run(tmp_path / "s.kim", jobs=1).nodes) == 12
    assert len(fits) == 1


@pytest.mark.parametrize(("positives", "cv"), [(3, 10), (3, 33), (1, 10), (3, 50)])
def test_fewer_rows_than_folds(positives, cv):
    frame = pd.DataFrame({"x": np.arange(33) * 0.7, "y": np.arange(33) >= 33 - positives})
    metrics = "accuracy, balanced_accuracy, gmean, auc, prauc, f1, precision, recall, specificity, mcc, brier"
    run = kim.run(f"resample ksi | mine car | eval {metrics}, coverage, rules cv={cv}", frame)
    assert np.isfinite(run.results.select_dtypes("number").to_numpy()).all()
    assert any("two classes" in note for note in run.notes)


def test_a_test_file_is_scored_and_never_trained_on(tmp_path, spy):
    frame = sample("haberman")
    frame[:200].to_csv(tmp_path / "a.csv", index=False)
    frame[200:].iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    (tmp_path / "s.kim").write_text('data "a.csv" | resample spy | fit tree | eval accuracy test="b.csv"')
    run = kim.run(tmp_path / "s.kim", jobs=1)
    model = kim.estimator("fit tree").fit(frame[:200].iloc[:, :-1], frame["class"][:200])
    assert spy[::4] == [set(range(200))] * 2 and set().union(*spy) == set(range(200))
    assert run.results["accuracy"][0] == pytest.approx(
        model.score(frame[200:].iloc[:, :-1], frame["class"][200:])
    )


def test_the_model_that_a_test_file_scores_is_the_one_that_is_kept(kimbal):
    frame = sample("haberman").sample(frac=1, random_state=0)
    frame[:200].to_csv("a.csv", index=False)
    frame[200:].to_csv("b.csv", index=False)
    spec = 'data "a.csv" | resample kmeans | fit bagging | eval accuracy test="b.csv" runs=2'
    scored = kim.run(spec, out="run", jobs=1).predictions
    first, second = (rows["p_died"].to_numpy() for _, rows in scored.groupby("run"))
    assert pd.read_csv(io.StringIO(kimbal("predict", "run", "b.csv").out))["p_died"].to_numpy() == (
        pytest.approx(first, abs=1e-3)
    )
    assert first != pytest.approx(second, abs=1e-3)


def test_a_trees_rules_are_its_leaves():
    frame = pd.DataFrame({"x": [0, 1, 2] * 20, "y": ["a", "b", "a"] * 20})
    counts = kim.run("fit tree, bagging | eval rules cv=2", frame, jobs=1).results["rules"]
    assert counts[0] == 3 and np.isnan(counts[1])


def visits(name, ids):
    """Five like rows for each of 150 patients, whose outcomes are random."""
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({name: ids, "x": rng.random(150), "y": rng.random(150) < 0.5})
    return pd.concat([patients] * 5, ignore_index=True)


@pytest.mark.parametrize(
    ("name", "ids"),
    [("patient_id", range(150)), ("MRN", range(0, 1050, 7)), ("Hồ sơ", [f"BN{n:04}" for n in range(150)])],
)
def test_a_patients_visits_never_score_each_other_by_default(name, ids):
    run = kim.run("fit bagging | eval auc", visits(name, ids))
    assert run.results["auc"][0] < 0.65
    assert any(f"`{name}` repeats" in note for note in run.notes)
    assert kim.verify(run.folder / "pinned.kim")
    assert kim.run("fit bagging | eval auc group=none", visits(name, ids)).results["auc"][0] > 0.9


@pytest.mark.parametrize("ending", ["", "| eval auc", '| eval auc test="later.csv" | compare'])
def test_tune_never_rewards_remembering_a_patient(ending, tmp_path, monkeypatch):
    frame = visits("patient_id", range(150))
    frame["y"] = (frame.x + frame.y * 0.6) > 0.8
    monkeypatch.chdir(tmp_path)
    frame[:100].to_csv("later.csv", index=False)
    run = kim.run(f"fit knn(k=tune(1, 125)), nb {ending}", frame)
    assert any("`tune` chose `fit knn(k=125)`" in note for note in run.notes)
    assert not any("k=1)" in note and "final" in note for note in run.notes)
    assert kim.verify(run.pinned)


def test_time_says_that_patients_recur():
    frame = visits("patient_id", range(150)).assign(day=np.arange(750) // 10)
    notes = kim.run("fit nb | eval time=day", frame, "y").notes
    assert any("add `group=patient_id`" in note for note in notes)


def test_any_column_can_group():
    frame = visits("ward", np.arange(150) * 0.5)
    assert kim.run("fit bagging | eval auc group=none", frame).results["auc"][0] > 0.9
    assert kim.run("fit bagging | eval auc group=ward copies=false", frame).results["auc"][0] < 0.65


@pytest.mark.parametrize("model", ["fit bagging", "mine car", "mine boost"])
@pytest.mark.parametrize("sampler", ["ksi", "smote_ipf"])
def test_a_filter_does_not_leave_the_model_too_sure(sampler, model):
    run = kim.run(f"data abalone | resample {sampler} | {model} | eval brier cv=5", jobs=1)
    share = 42 / 731
    assert run.results["brier"][0] < 1.05 * share * (1 - share)  # What knowing only the share would score.
    assert run.predictions["p_rings_18"].mean() == pytest.approx(share, abs=0.02)


def test_probabilities_are_true_to_the_real_prior_after_resampling():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.choice(list("abc"), 3000), "y": rng.random(3000) < 0.1})
    run = kim.run("resample smote | mine car(minconf=1%) | eval brier cv=3", frame)
    assert run.predictions.filter(like="p_").iloc[:, -1].mean() == pytest.approx(0.1, abs=0.03)


def test_events_start_count_up_and_finish():
    events = []
    kim.run("data iris | fit tree | eval auc cv=3", on_event=events.append)
    counts = [(event.done, event.total) for event in events if isinstance(event, Progressed)]
    assert isinstance(events[0], Started)
    assert isinstance(events[-1], Finished)
    assert counts == sorted(counts)
    assert counts[-1] == (4, 4)


def test_a_spec_that_ends_at_resample_writes_the_users_table(tmp_path):
    kim.run("data abalone | resample smote", out=tmp_path)
    [folder] = (tmp_path / "models").iterdir()
    rows, origins, source = (
        pd.read_csv(folder / "resampled.csv"),
        pd.read_csv(folder / "origins.csv"),
        sample("abalone"),
    )
    assert list(rows.columns) == list(source.columns)
    assert rows["class"].value_counts().tolist() == [689, 689]
    assert origins["origin"].value_counts().to_dict() == {"original": 731, "synthetic": 647}
    assert rows["class"].tolist() == source["class"][origins["row"] - 1].tolist()
