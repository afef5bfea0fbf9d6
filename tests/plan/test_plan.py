import pytest

from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.reference import step_call
from kimbal_dsl.methods.declare import Step
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.study import prepare_study


def trials(text, **overrides):
    return prepare_study(SpecText(text), **overrides).trials


def test_the_plan_is_the_cross_product_in_the_order_written():
    found = trials("data iris, pima | resample none, smote | mine car(minsup=[10%, 5%]) | eval auc")
    assert [(t.source.label, t.pipeline.text) for t in found] == [
        (data, f"resample {sampler} | mine car(minsup={minsup})")
        for data in ("iris", "pima")
        for sampler in ("none", "smote")
        for minsup in ("10%", "5%")
    ]


def test_discretizing_and_voting_are_implied():
    [trial] = trials("mine car")
    assert [str(choice) for choice in trial.pipeline.choices] == ["discretize auto", "mine car", "vote first"]


def test_labels_hold_only_what_differs():
    found = trials("let a = mine car(minsup=[1%, 2%])\nlet b = fit tree\nresample smote | try a, b")
    assert [t.pipeline.label for t in found] == ["a (minsup=1%)", "a (minsup=2%)", "b"]
    assert [t.pipeline.label for t in trials("resample none, smote | fit tree")] == [
        "resample none",
        "resample smote",
    ]


def test_a_stage_option_goes_to_the_calls_that_have_it():
    assert [t.pipeline.text for t in trials("resample none, smote k=3")] == [
        "resample none",
        "resample smote(k=3)",
    ]


def test_a_list_of_columns_is_no_sweep_but_a_list_of_lists_is():
    assert len(trials("data pima(drop=[age, bmi]) | fit tree")) == 1
    assert [t.source.label for t in trials("data pima(drop=[[age], [bmi]]) | fit tree")] == [
        "pima(drop=[age])",
        "pima(drop=[bmi])",
    ]


def test_data_and_target_override_the_specs_own(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c\n" + "x,1,p\ny,2,q\nx,2,q\n" * 4)
    [trial] = trials('data "gone.csv"(target=a, sha256="00") | fit tree', data=tmp_path / "t.csv")
    assert trial.dataset.table.schema.target == "a"
    [trial] = trials("data iris(target=a) | fit tree", data=tmp_path / "t.csv", target="b")
    assert trial.dataset.table.schema.target == "b"


@pytest.mark.parametrize(
    "method", [m for ms in registry().values() for m in ms.values()], ids=lambda m: m.name
)
def test_every_method_has_help_and_its_defaults_read_back(method):
    from kimbal_dsl.language.arguments import bind_step
    from kimbal_dsl.language.diagnostics import DiagnosticCollector
    from kimbal_dsl.language.parser import parse

    step, diagnostics = Step.of(method.verb, method.name), DiagnosticCollector(SpecText(""))
    for text in (method.example, f"{method.verb} {step_call(step)}"):
        [stage] = [s for s in parse(SpecText(text)).statements[0].stages if s.verb.text == method.verb]
        read = bind_step(method, stage.items[0], diagnostics)
    assert diagnostics.in_source_order == []
    assert read == step
    assert method.summary.endswith(".")
