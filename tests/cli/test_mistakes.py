"""Slips that a new user makes: none loses a file, and each gets advice that is true."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kimbal_dsl.cli.main import command_names
from kimbal_dsl.tui.catalog import CatalogEntry

WRITERS = [
    *(("report", "r", "--format", form) for form in ("html", "md", "latex", "csv")),
    *(("export", "r", "--to", kind) for kind in ("sql", "model", "nodes", "graphml")),
    ("new", "nodes.csv"),
]


def run(kimbal, spec):
    assert kimbal("run", "-e", spec, "--out", "r", "--jobs", 1).status == 0


@pytest.fixture
def clinic(kimbal):
    rng = np.random.default_rng(0)
    columns = {
        "sex": rng.choice(["f", "m"], 300),
        "smokes": rng.random(300) < 0.3,
        "typo": np.arange(300) == 7,
        "came_back": np.where(rng.random(300) < 0.09, "yes", "no"),
        "bmi": rng.normal(25, 4, 300).round(1),
    }
    pd.DataFrame(columns).to_csv("clinic.csv", index=False)


def test_out_replaces_only_the_same_kind_of_output(kimbal):
    rows = (f"n{at},{at % 2 + at / 100},{'ab'[at % 2] * (at < 36)}\n" for at in range(40))
    Path("nodes.csv").write_text("id,x,label\n" + "".join(rows))
    Path("links.csv").write_text("source,target\n" + "".join(f"n{at},n{at + 2}\n" for at in range(38)))
    run(kimbal, 'data "nodes.csv"(edges="links.csv") | fit tree')
    outputs = []
    for words in WRITERS:
        Path("out").write_bytes(b"")
        assert [kimbal(*words, "--out", "out").status for _ in range(2)] == [0, 0], words
        outputs.append(Path("out").read_bytes())
    theirs = [Path("nodes.csv").read_bytes(), b"SELECT 1;\n", b"## Scores\n", b"PK\x03\x04", b"<graphml/>"]
    for at, words in enumerate(WRITERS):
        for content in (*theirs, *outputs[:at], *outputs[at + 1 :]):
            Path("out").write_bytes(content)
            done = kimbal(*words, "--out", "out")
            assert (done.status, Path("out").read_bytes()) == (2, content), words
            assert "--force" in done.err
        assert kimbal(*words, "--out", "out", "--force").status == 0
        assert Path("out").read_bytes()[:40] == outputs[at][:40]


def test_an_edited_starter_spec_is_kept(kimbal):
    kimbal("new", "pima", "--out", "a.kim")
    Path("a.kim").write_text(edited := Path("a.kim").read_text() + "# mine\n")
    assert kimbal("new", "pima", "--out", "a.kim").status == 2
    assert Path("a.kim").read_text() == edited


@pytest.mark.skipif(not Path("/dev/stdout").exists(), reason="needs /dev/stdout")
def test_out_may_be_standard_output_led_to_a_file(kimbal, command):
    run(kimbal, "data pima | fit tree")
    Path("log").write_text("before\n")
    with Path("log").open("a") as log:
        subprocess.run(
            [command, "export", "r", "--to", "sql", "--out", "/dev/stdout"], stdout=log, check=True
        )
    assert Path("log").read_text().startswith("before\n-- Written by kimbal export.\nSELECT")


def test_predict_takes_a_model_whose_columns_the_file_has(kimbal, clinic):
    run(kimbal, 'data breast, "clinic.csv"(target=came_back) | fit tree, nb | eval auc cv=3')
    assert "across different data sets: breast" in kimbal("rules", "r").err
    done = kimbal("predict", "r", "clinic.csv")
    assert done.status == 0 and done.out.startswith("prediction,p_no,p_yes")
    assert "2 of the 4 possible" in done.err and "the best on auc: clinic.csv" in done.err
    assert "Using pipeline 3: " in kimbal("predict", "r", "clinic.csv", "--pipeline", "tree").err
    pd.read_csv("clinic.csv").drop(columns="bmi").to_csv("less.csv", index=False)
    assert "`bmi`" in kimbal("predict", "r", "less.csv").err
    for words in (["rules"], ["report"], ["export", "--to", "sql"]):
        message = kimbal(*words, "r", "--pipeline", "tree").err
        assert "`tree` matches pipelines 1, 3" in message and "Using pipeline 1, the best on auc" in message


def test_the_guessed_target_is_the_rare_outcome_everywhere(kimbal, clinic):
    spec = kimbal("new", "clinic.csv").out
    assert "target=came_back" in spec
    assert CatalogEntry("data", Path("clinic.csv"), "clinic.csv").open_buffer().text == spec
    done = kimbal("inspect", "clinic.csv")
    assert done.status == 0 and "bmi" in done.out and "`--target`. Likeliest first: `came_back`" in done.out
    refusal = kimbal("inspect", "clinic.csv", "--target", "bmi").err
    assert "`--target`" in refusal and "target=" not in refusal


def test_the_starter_spec_groups_by_a_repeating_identifier(kimbal, clinic):
    pd.read_csv("clinic.csv").assign(patient_id=np.arange(300) // 3).to_csv("visits.csv", index=False)
    assert " group=patient_id\n" in kimbal("new", "visits.csv", "--out", "a.kim").out
    assert kimbal("check", "a.kim").status == 0


def test_a_file_of_the_wrong_kind_is_named_for_what_it_is(kimbal, clinic):
    run(kimbal, "data pima | fit tree")
    kimbal("export", "r", "--to", "model")
    Path("a.xlsx").write_bytes(b"PK\x03\x04\xff")
    for name in ("a.kim", "a.txt", "notes"):
        Path(name).write_text("fit tree\n")
    for line, message in {
        "run a.xlsx": "kimbal new a.xlsx",
        "check clinic.csv": "--data clinic.csv",
        "run r": "kimbal open r",
        "run model.kimbal": "kimbal predict model.kimbal",
        "predict clinic.csv r": "kimbal predict r clinic.csv",
        "predict clinic.csv model.kimbal": "kimbal predict model.kimbal clinic.csv",
        "rules a.kim": "kimbal run a.kim",
        "report a.kim": "kimbal run a.kim",
        "inspect a.kim": "is a spec, not a data file",
        "rules a.xlsx": "is a data file, not a run",
        "rules notes": "not a run folder or a model file",
    }.items():
        done = kimbal(*line.split())
        assert done.status == 2 and message in done.err and "damaged" not in done.err, line
    assert kimbal("check", "a.txt").status == 0


def test_help_knows_the_commands(kimbal):
    for name in command_names():
        done = kimbal("help", name)
        assert done.status == 0 and done.out.startswith(f"usage: kimbal {name}")
    assert "eval rules" in kimbal("help", "rules").out


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("sensitivity", "recall"),
        ("TPR", "recall"),
        ("ppv", "precision"),
        ("tnr", "specificity"),
        ("roc_auc", "auc"),
        ("auroc", "auc"),
        ("average_precision", "prauc"),
        ("f1_score", "f1"),
    ],
)
def test_a_metric_under_another_name(kimbal, theirs, ours):
    message = kimbal("check", "-e", f"fit tree | eval {theirs} | expect {theirs} > 0.5").err
    assert message.count(f"did you mean `{ours}`?") == 2
    assert f"eval {ours}" in kimbal("help", theirs).out
