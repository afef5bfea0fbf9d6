"""A run folder of format 1, whose records are text, opens as the typed records of today."""

import json
import shutil
from pathlib import Path

import pytest

import kimbal_dsl as kim
from kimbal_dsl.profiling.report import Role
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.migration import migrate_final, migrate_record
from kimbal_dsl.store.record import ArgumentRecord, Failure, Note
from kimbal_dsl.store.writer import claim
from kimbal_dsl.views.run_json import run_json

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1-1"


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "fixture")


def old_record():
    return json.loads((FORMAT_1 / "run" / "run.json").read_text())


def migrate_result(**changes):
    record = old_record()
    record["results"][0] |= changes
    return migrate_record(json.dumps(record).encode()).results[0]


def test_json_output_has_the_keys_and_values_that_format_1_stored(home):
    printed, stored = json.loads(json.dumps(run_json(RunFolder(home / "run")))), old_record()
    assert printed["comparisons"] == stored["comparisons"]
    for new, old in zip(printed["results"], stored["results"], strict=True):
        assert new == {key: old[key] for key in new}
        assert {"error", "swept", "notes", "final", "trace"} <= new.keys()


def test_migrated_stages_and_options_equal_those_of_a_new_run(home, monkeypatch):
    monkeypatch.chdir(home)
    old = RunFolder(home / "run").record
    lines = (home / "run" / "spec.kim").read_text().splitlines()
    new = RunFolder(kim.run("\n".join(lines[-4:]), out="new", jobs=1).folder).record
    assert [(r.steps, r.eval_options, r.is_tree) for r in old.results[-4:]] == [
        (r.steps, r.eval_options, r.is_tree) for r in new.results
    ]
    assert [step.implied for step in old.results[-2].steps] == [False, True, False, True]
    assert old.datasets[0].report == new.datasets[0].report
    assert [list(r.stages) for r in old.results] == [r["stages"] for r in old_record()["results"]]


def test_failures_notes_sweeps_and_weights_become_data():
    notes = ["In the final fit and 3 of 10 folds: A.", "In 2 of 10 folds: B.", "In the final fit: C.", "D."]
    error = "`mine car`: too many rules\n  fix: raise `minsup`"
    trace = {"weight of links": [0.25], "unreached": [3.5]}
    result = migrate_result(
        pipeline="mine car(minconf=50%, minsup=5%) | eval cv=10",
        stages=["discretize auto", "mine car(minconf=50%, minsup=5%)", "vote first"],
        swept={"minsup": 0.05, "cv": 10.0},
        folds_done=10,
        notes=notes,
        error=error,
        trace=trace,
    )
    assert result.failure == Failure("`mine car`: too many rules", "raise `minsup`", 1)
    assert result.scoped_notes == (
        Note("A.", True, 3, 10),
        Note("B.", False, 2, 10),
        Note("C.", True, 0, 10),
        Note("D."),
    )
    assert result.sweep == (ArgumentRecord("minsup", 0.05, "5%", True), ArgumentRecord("cv", 10, "10"))
    assert (result.diagnostics.weights, result.diagnostics.unreached) == ({"links": 0.25}, 3.5)
    assert (list(result.notes), result.error) == (notes, error)


def test_a_stage_of_a_plugin_that_is_gone_still_opens():
    [step] = migrate_result(pipeline="fit gone(k=2)", stages=["fit gone(k=2)"]).steps
    assert (step.method, step.takes, step.arguments[0].value) == ("gone", ("table",), 2)


def test_column_reasons_become_roles():
    record = old_record()
    record["datasets"][0]["report"]["columns"][0] |= {"used": False, "reason": "an identifier"}
    columns = migrate_record(json.dumps(record).encode()).datasets[0].report.columns
    assert [column.role for column in columns] == [Role.IDENTIFIER, Role.FEATURE, Role.FEATURE]


def test_each_fit_file_is_read_as_its_result_says(home):
    folder = RunFolder(home / "run")
    with claim(folder.path) as writer:
        for result in folder.record.results:
            assert writer.cached_final(result) == result.final
    tree = next(result for result in folder.record.results if result.is_tree)
    final = migrate_final((folder.model_folder(tree) / "fit.json").read_bytes())
    assert final.rules == folder.model(tree).model.rule_count()


def test_a_new_run_sets_the_old_record_aside_and_that_still_opens(home):
    before = RunFolder(home / "run").record
    kim.run("data iris | fit nb", out=home / "run", jobs=1)
    assert RunFolder(home / "run" / "earlier" / "1").record == before
    assert RunFolder(home / "run").record.kimbal_run_format == 3


@pytest.mark.parametrize("change", [{"stages": ["fit ("]}, {"stages": 3}, {"trace": {"unreached": []}}])
def test_a_damaged_old_record_gets_a_message(home, kimbal, change):
    record = old_record()
    record["results"][0] |= change
    (home / "run" / "run.json").write_text(json.dumps(record))
    done = kimbal("open", home / "run")
    assert done.status == 2 and "damaged" in done.err
