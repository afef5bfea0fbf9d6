import pytest

from kimbal_dsl.language.diagnostics import SpecError, SpecText
from kimbal_dsl.plan.study import prepare_study


def diagnose(text):
    with pytest.raises(SpecError) as caught:
        prepare_study(SpecText(text))
    return [
        (text[slice(*d.span)] if d.span else None, f"{d.reason}; {d.fix}") for d in caught.value.diagnostics
    ]


@pytest.mark.parametrize(
    ("text", "marked", "message"),
    [
        ("mine car(minsupp=10%)", "minsupp", "did you mean `minsup`?"),
        ("mine car(minsup=10)", "10", "`minsup=10%` for a share, or `mincount=10`"),
        ("mine car(minsup=1)", "1", "`minsup=1%` for a share, or `mincount=1`"),
        ("mine car(minconf=60)", "60", "`minconf=60%`"),
        ("mine car(minsup=150%)", "150%", "up to 100%"),
        ("mine car(minsup=5%, mincount=3)", "mincount", "cannot both"),
        ("mine car(minsup=5%, minsup=6%)", "minsup", "twice"),
        ("mine car(10%)", "10%", "`minsup=10%`"),
        ("mine car(minsup=[])", "[]", "empty"),
        ("mine car(minsup=tune())", "tune", "no values"),
        ("mine car(minsup=0,1)", "0", "above 0%"),
        ("mine car(without=[nope])", "car(without=[nope])", "nope"),
        ("mine car | resample ksi", "resample", "put `resample` first, before `mine`"),
        ("fit tree | eval auc | resample smote", "resample", "before `fit`"),
        ("mine car | mine car", "mine", "only once"),
        ("mine car | fit tree", "fit", "cannot take the rules"),
        ("vote first", "vote", "needs rules"),
        ("resample smote | eval auc", "eval", "no model"),
        ("fit tree, bagging | compare", "compare", "needs scores"),
        ("fit tree | eval auc | compare", "compare", "two or more"),
        ("fit tree, bagging | eval auc | compare baseline=baging", "baging", "did you mean `fit bagging`"),
        ("fit tree | eval gmeen", "gmeen", "did you mean `gmean`?"),
        ("fit tree | eval auc cv=1", "1", "from 2"),
        ("fit tree | eval auc cv=2.5", "2.5", "whole number"),
        ("fit tree | eval auc runs=1e999", "1e999", "whole number"),
        ("fit tree | eval auc cv=5 holdout=20%", "holdout", "cannot both"),
        ("fit tree | eval auc cv=tune(2, 3)", "tune(2, 3)", "cannot be tuned"),
        ("fit tree | eval auc group=nope", "eval auc group=nope", "nope"),
        ("fit tree | eval auc | expect auc >= 80", "80", "`80%`"),
        ("fit tree | eval auc | expect auc = 0.8", "expect auc = 0.8", "`==`"),
        ("fit car", "car", "write `mine car`"),
        ("resampel ksi | mine car", "resampel", "did you mean `resample`?"),
        ("smote | mine car", "smote", "write `resample smote`"),
        ("data brest | mine car", "brest", "breast"),
        ('data "gone.csv" | mine car', '"gone.csv"', "gone.csv"),
        ("data iris(target=nope) | mine car", "iris(target=nope)", "nope"),
        ("data iris\nmine car", "data iris", "begins a new experiment"),
        ("let a = fit tree\ntry b", "b", "no `let` names `b`"),
        ("let a = try b\nlet b = try a\ntry a", "a", "a → b → a"),
        ("let a = fit tree | eval auc\ntry a", "eval", "cannot stand in a `let`"),
        ("let a = fit tree\ntry a | resample smote", "resample", "put `resample` first"),
        ("# nothing", None, "no experiment"),
        ("mine car(minsup=10% | eval auc", "(", "never closed"),
        ("mine car(minsup=10%))", ")", "closes nothing"),
        ("mine car(minsup=[1%, 2%))", ")", "does not close `[`"),
        ("mine car(minsup=)", ")", "a value must follow"),
        ("mine car(minsup=5% minconf=6%)", "minconf", "put `,`"),
        ("resample ksi mine car", "mine", "put `|` before `mine`"),
        ("resample ksi smote", "smote", "put `,`"),
        ("mine car | | eval auc", "|", "stage is missing"),
        ("mine car |", "|", "stage is missing"),
        ('data "x.csv | mine car', '"', "never closed"),
        ("data dir/x.csv | mine car", "/", "in quotes"),
        ("mine car(minsup=" + "[" * 500, "[", "nest more than"),
    ],
)
def test_each_fault_is_marked_and_has_a_fix(text, marked, message):
    diagnostics = diagnose(text)
    assert diagnostics[0][0] == marked
    assert message in diagnostics[0][1]
    assert len(diagnostics) == 1 or text.endswith("0,1)")


def test_all_faults_come_in_one_pass_despite_syntax_faults():
    text = (
        "data brest\n| resample ksi(k=\n| mine car(minsupp=10%)\n| eval gmeen\n\n"
        "fit tree(\nfit baging | eval auc cv=1"
    )
    assert [marked for marked, _ in diagnose(text)] == ["brest", "(", "minsupp", "gmeen", "(", "baging", "1"]


def test_a_diagnostic_names_file_line_and_span(kimbal, tmp_path):
    (tmp_path / "a.kim").write_text("# 病気\nlet 病 = mine car(minsupp=10%)\ntry 病", encoding="utf-8")
    done = kimbal("check", "a.kim")
    assert (done.status, done.out) == (2, "")
    assert done.err == (
        "error: `mine car` has no parameter `minsupp`\n"
        " --> a.kim:2:18\n"
        "2 | let 病 = mine car(minsupp=10%)\n"
        "  |                   ^^^^^^^\n"
        "  fix: did you mean `minsup`?\n"
    )


def test_plans_past_the_limit_are_refused_before_they_are_written_out():
    values = "[" + ", ".join(f"{n}%" for n in range(1, 100)) + "]"
    assert (
        "limit"
        in diagnose(f"resample smote(k=[1, 2, 3]) | mine car(minsup={values}, minconf={values})")[0][1]
    )
    doubling = "\n".join(f"let a{n + 1} = try a{n} | try a{n}" for n in range(40))
    assert "limit" in diagnose(f"let a0 = resample smote\n{doubling}\ntry a40")[0][1]
