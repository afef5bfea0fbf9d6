import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.io.paths import SAMPLES
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.formatter import LINE_WIDTH
from kimbal_dsl.language.reference import step_call
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.reproduce.explicit import explicit_statements

SPEC = "fit tree | eval gmean, auc cv=3"


@pytest.fixture
def clinic(tmp_path):
    (tmp_path / "home").mkdir()
    return Path(shutil.copy(SAMPLES / "haberman.csv", tmp_path / "home" / "clinic.csv"))


def mail(tmp_path, *files):
    (inbox := tmp_path / "a" / "inbox").mkdir(parents=True)
    copies = [Path(shutil.copy(file, inbox)) for file in files]
    return copies[0]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def pipelines(text):
    return [trial.pipeline for trial in prepare_study(SpecText(text)).trials]


@pytest.mark.parametrize(
    "text",
    [
        "resample none, smote k=[3, 4] | mine car(mincount=20, maxlen=tune(1, 2))",
        "let a = mine car\nlet unused = fit nb\ntry a\ndiscretize mdlp | try a | prune coverage",
        "let p1 = resample smote\ntry p1 | mine car(minsup=[5%, 10%]), boost | eval auc\ntry p1",
        "data cora | fit nb, wvrn, cotrain(links=[wvrn, nbc(inference=iterative)])",
        "data cora | fit cotrain(links=tune(wvrn, cdrn)), pool",
    ],
)
def test_writing_out_keeps_every_step_and_implies_none(text):
    study = prepare_study(SpecText(text))
    after = pipelines("\n".join(map(str, explicit_statements(study.plan))))
    assert [[c.candidates for c in p.choices] for p in after] == [
        [c.candidates for c in trial.pipeline.choices] for trial in study.trials
    ]
    for choice in (choice for pipeline in after for choice in pipeline.choices):
        assert not choice.implied
        assert choice.candidate_texts == tuple(f"{choice.verb} {step_call(s)}" for s in choice.candidates)


def test_every_methods_defaults_can_be_written_out():
    cora = prepare_study(SpecText("data cora | fit nb")).trials[0].dataset
    for verb, methods in registry().items():
        for name in methods.keys() - {"saved", "shared"}:  # Those need a file, and columns.
            rest = {"links": "| fit wvrn"}.get(verb, "")
            text = f"data cora | {'mine car |' * (verb in ('prune', 'vote', 'decide'))} {verb} {name} {rest}"
            plan = prepare_study(SpecText(text), load=lambda *_, **__: cora).plan
            again = prepare_study(SpecText(str(*explicit_statements(plan))), load=lambda *_, **__: cora).plan
            [before], [after] = (p.experiments[0].pipelines for p in (plan, again))
            assert [c.step for c in before.choices] == [c.step for c in after.choices]


def test_a_mailed_spec_verifies_beside_its_data_until_a_cell_changes(kimbal, tmp_path, clinic):
    kimbal("run", "-e", SPEC, "--data", clinic, "--target", "class", "--out", "run")
    text = (tmp_path / "run" / "pinned.kim").read_text()
    assert 'data "clinic.csv"(' in text and "seed=0" in text and "/" not in text
    assert max(map(len, text.splitlines())) <= LINE_WIDTH
    assert kimbal("fmt", "--check", "run/pinned.kim").status == 0
    assert kimbal("verify", "run").out == "Verified: 2 figures reproduced.\n"
    assert kimbal("run", "run/pinned.kim").status == 0

    mailed = mail(tmp_path, tmp_path / "run" / "pinned.kim")
    assert "there is no file" in kimbal("verify", mailed).err
    assert kimbal("verify", mailed, "--data", clinic).status == 0
    shutil.copy(clinic, mailed.parent)
    assert kimbal("verify", mailed).status == 0
    edit(mailed.parent / "clinic.csv", "30,64,1", "30,64,2")
    changed = kimbal("verify", mailed)
    assert changed.status == 2 and "the data differs: `clinic.csv`" in changed.err


def test_figures_and_versions_are_told_apart(kimbal, tmp_path):
    gmean = kim.run(f"data iris | {SPEC}", out="run").results["gmean"][0]
    pinned = mail(tmp_path, tmp_path / "run" / "pinned.kim")
    sound = pinned.read_text()
    edit(pinned, f"{gmean:.6f}".rstrip("0"), f"{gmean + 0.001:.6f}")
    done = kimbal("verify", pinned)
    assert done.status == 1 and "1 figure differs" in done.out and f"found {gmean:.6f}" in done.out
    assert "version" not in done.out
    assert kimbal("verify", pinned, "--within", 0.002).status == 0
    edit(pinned, f"numpy {np.__version__}", "numpy 1.0")
    assert f"may be the cause:\n  numpy: pinned 1.0, here {np.__version__}" in kimbal("verify", pinned).out
    pinned.write_text(sound.replace(f"numpy {np.__version__}", "numpy 1.0"))
    done = kimbal("verify", pinned)
    assert done.status == 0 and "changes no figure" in done.out


def test_several_experiments_with_baselines_gates_and_no_eval(kimbal, tmp_path):
    spec = (
        "data iris, haberman | resample smote(k=3), smote(k=4) | fit tree | eval auc cv=[2, 3]"
        ' | compare baseline="smote(k=4)" each=true | expect f1 >= 0.1 | expect auc > 0.999\n'
        "data haberman | mine car\n"
    )
    first = kim.run(spec, out="run")
    text = first.pinned.read_text()
    assert "f1 >= 0.1" in text and "0.999" not in text
    assert kim.verify(first.pinned).checked == 8 * 3 + 1
    again = kim.run(first.pinned, out="again")
    assert again.failures == [] and again.pinned.read_text() == text
    assert again.comparisons["p"].equals(first.comparisons["p"])
    assert len(first.comparisons) == 2 * 2 * 2 * 2
    edit(first.pinned, "306 rows", "305 rows")
    assert "pinned seed 0, 305 rows" in str(kim.verify(first.pinned))


def test_test_files_of_one_name_are_pinned_apart(kimbal, tmp_path, clinic):
    rows = pd.read_csv(clinic)
    for folder, part in (("x", rows[::2]), ("y", rows[1::2])):
        (tmp_path / folder).mkdir()
        part.to_csv(tmp_path / folder / "t.csv", index=False)
    spec = clinic.with_name("s.kim")
    spec.write_text('data "clinic.csv" | fit tree | eval auc test=["../x/t.csv", "../y/t.csv"]')
    run = kim.run(spec, out="run")
    assert 'test=["t.csv", "y/t.csv"]' in run.pinned.read_text()
    assert kim.verify(run.pinned)
    rows[:9].to_csv(tmp_path / "y" / "t.csv", index=False)
    assert "the data differs: `t.csv`" in kimbal("verify", "run").err


def test_a_graph_is_pinned_by_both_files_or_passed_again(kimbal, tmp_path):
    graph = nx.karate_club_graph()
    Path("in").mkdir()
    pd.DataFrame(graph.nodes(data="club"), columns=["id", "club"]).to_csv("in/nodes.csv", index=False)
    nx.to_pandas_edgelist(graph).to_csv("in/links.csv", index=False)
    run = kim.run('data "in/nodes.csv"(edges="in/links.csv") | fit wvrn | eval accuracy cv=3', out="run")
    mailed = mail(tmp_path, run.pinned, "in/nodes.csv", "in/links.csv")
    assert kim.verify(mailed)
    edit(mailed.with_name("links.csv"), "0,1,", "0,9,")
    assert "the data differs: `links.csv`" in kimbal("verify", mailed).err

    held = kim.run("fit wvrn | eval accuracy cv=3", graph, "club")
    assert kim.verify(held.pinned, graph)
    assert "held in memory" in kimbal("verify", held.pinned).err
    graph.remove_edge(0, 1)
    with pytest.raises(kim.KimbalError, match="the data differs"):
        kim.verify(held.pinned, graph)


def test_a_dataframe_is_saved_without_the_columns_that_were_left_out(kimbal, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "name": [f"secret{n}" for n in range(90)],
            "ward": rng.integers(0, 9, 90),
            "dose": np.where(rng.random(90) < 0.1, np.nan, rng.random(90)),
            "code": rng.choice(["007", "7", "None"], 90),
            "grade": pd.Categorical(rng.choice(["low", "high"], 90), ["low", "high"], ordered=True),
            "seen": pd.date_range("2020-01-01", periods=90),
            0: rng.random(90) < 0.3,
        }
    )
    run = kim.run("data x(drop=[name, ward]) | fit tree | eval auc, brier cv=3 group=ward", frame, out="run")
    [saved] = run.folder.glob("*.parquet")
    assert pd.read_parquet(saved)["name"].isna().all()
    assert kimbal("verify", mail(tmp_path, run.pinned, saved)).status == 0


def test_verify_never_trusts_stored_results_or_an_empty_pin(kimbal):
    kim.run(f"data iris | {SPEC}", out="run")
    assert "the very results" in kimbal("verify", "run", "--out", "run").err
    assert "pins no figure" in kimbal("verify", "run/spec.kim").err


def test_a_baseline_is_named_by_what_sets_it_apart():
    spec = "resample kmeans, none | discretize none | mine car | eval auc | compare baseline=none"
    assert prepare_study(SpecText(spec)).plan.experiments[0].baseline == 1
