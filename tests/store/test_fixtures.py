"""Files of every format so far must go on opening. scripts/make_fixtures.py writes those of today's."""

import io
import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core import serialization
from kimbal_dsl.datasets.frames import encode_like
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.store import node_labels, record
from kimbal_dsl.store.folder import load_model
from kimbal_dsl.store.folds import FoldStore

FIXTURES = Path(__file__).parents[1] / "fixtures"
TODAY = FIXTURES / f"format-{record.FORMAT}-{serialization.FORMAT}"


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def home(request, tmp_path):
    registry()
    return shutil.copytree(request.param, tmp_path / "fixture")


def test_todays_format_has_a_file_for_every_stored_class():
    registry()
    tags = set()
    for file in TODAY.rglob("*.kimbal"):
        with zipfile.ZipFile(file) as archive:
            tags.update(re.findall(r'"type": "([^"]+)"', archive.read("kimbal.json").decode()))
    own = {tag for tag, kind in serialization._CLASSES.items() if kind.__module__.startswith("kimbal_dsl.")}
    assert own - tags == set(), "run scripts/make_fixtures.py"


def test_models_predict_as_they_did(home):
    rows = pd.read_csv(home / "clinic.csv")
    for name, (labels, shares) in json.loads((home / "predictions.json").read_text()).items():
        model = load_model(home / name)
        X = encode_like(rows, model.schema)
        assert model.predict(X).labels.tolist() == labels
        assert model.predict(X).proba[:, 1] == pytest.approx(shares, abs=1e-5)
        assert len(model.explain(X)) == len(rows)


@pytest.mark.parametrize("model", sorted(FIXTURES.glob("*/linked.kimbal")), ids=lambda path: path.parent.name)
def test_a_model_of_linked_rows_predicts_as_it_did(model, kimbal):
    printed = kimbal("predict", model, model.with_name("clinic.csv")).out
    now, then = pd.read_csv(io.StringIO(printed)), pd.read_csv(model.with_suffix(".csv"))
    assert now["prediction"].equals(then["prediction"])
    assert now["p_yes"].tolist() == pytest.approx(then["p_yes"].tolist(), abs=1e-4)


def test_the_run_folder_opens_whole(home, kimbal):
    for file in home.rglob("*.kimbal"):
        serialization.load(file, node_labels.NodeLabels if file.name == "nodes.kimbal" else object)
    run = kim.open_run(home / "run")
    for part in ("results", "folds", "predictions", "rules", "resampled", "comparisons", "nodes", "rounds"):
        assert len(getattr(run, part)), part
    for words in (["open"], ["report"], ["rules", "--pipeline", len(run.results) - 1]):
        assert kimbal(*words, run.folder).status == 0
    assert kimbal("predict", home / "constant.kimbal", home / "clinic.csv").out.count("\nyes,") == 40
    assert kimbal("check", run.pinned).status == 0
    with closing(sqlite3.connect(run.folder / "folds.sqlite")) as database:
        keys = [key for (key,) in database.execute("SELECT DISTINCT key FROM folds")]
    with closing(FoldStore(run.folder / "folds.sqlite")) as store:
        assert sum(len(list(store.outcomes(key, 1))) for key in keys) == len(run.folds)


def test_a_newer_format_is_refused_by_name(home, kimbal):
    file = home / "run" / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"kimbal_run_format": record.FORMAT + 1}))
    assert "upgrade kimbal" in kimbal("open", file.parent).err


def test_no_file_names_a_place_on_a_machine(home):
    paths = re.compile(rb"[\"' ]/(home|tmp|work|Users|var|usr)/")
    assert [file for file in home.rglob("*") if file.is_file() and paths.search(file.read_bytes())] == []
