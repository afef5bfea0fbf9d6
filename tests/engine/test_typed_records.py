"""A run keeps stages, failures and notes as data."""

import kimbal_dsl as kim
from kimbal_dsl.methods.declare import DECLARED
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plugin import KimbalError, method
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import ArgumentRecord, Failure, Note
from kimbal_dsl.tui.stages import stage_states
from kimbal_dsl.views.results import note_messages


def record_of(spec, folder):
    return RunFolder(kim.run(spec, out=folder, jobs=1).folder).record


def test_stages_sweeps_and_options_are_data_and_also_read_as_text(tmp_path):
    result = record_of("data iris | mine car(minsup=[5%, 0.2]) | eval auc holdout=30%", tmp_path).results[0]
    assert [(s.verb, s.method, s.implied) for s in result.steps] == [
        ("discretize", "auto", True),
        ("mine", "car", False),
        ("vote", "first", True),
    ]
    assert result.sweep == result.steps[1].arguments == (ArgumentRecord("minsup", 0.05, "5%", True),)
    assert result.stages[1] == "mine car(minsup=5%)"
    assert result.eval_options.holdout == result.evaluation["holdout"] == 0.3


def test_a_failure_marks_its_own_stage_where_a_method_stands_twice(monkeypatch, tmp_path):
    def halve(table, context):
        if len(table) < 100:
            raise KimbalError("too few rows", "add some")
        return table.take(range(0, len(table), 2))

    monkeypatch.setitem(registry(), "resample", dict(DECLARED["resample"]))
    method("resample")(halve)
    spec = "data iris | resample halve | resample halve | fit nb"
    record = record_of(spec, tmp_path)
    assert record.results[0].failure == Failure("`resample halve`: too few rows", "add some", 1)
    assert [state.status for state in stage_states(spec, record, 0)] == ["done", "done", "failed", "waiting"]


def test_a_note_keeps_its_scope_whatever_its_words(monkeypatch, tmp_path):
    def remark(table, context):
        context.note("In 1 of 2 folds: a quotation." if len(table) == 150 else "A fold.")
        return table

    monkeypatch.setitem(registry(), "resample", dict(DECLARED["resample"]))
    method("resample")(remark)
    record = record_of("data iris | resample remark | fit nb | eval accuracy cv=3", tmp_path)
    assert record.results[0].scoped_notes == (
        Note("In 1 of 2 folds: a quotation.", True, 0, 3),
        Note("A fold.", False, 3, 3),
    )
    assert note_messages(record)[-1] == "In 3 of 3 folds: A fold."
