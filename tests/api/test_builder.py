import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import kimbal_dsl as kim
from kimbal_dsl.io.paths import SAMPLES
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.registry import registry

CASES = {
    "resample ksi(k=auto) | mine car(minsup=10%) | eval gmean cv=10": lambda: (
        kim.resample.ksi(k="auto") | kim.mine.car(minsup=0.1) | kim.eval("gmean", cv=10)
    ),
    'data iris(target=y), "a.csv"(drop=[id, "x y"], target=y), "b"(target=y)': lambda: kim.data(
        "iris", kim.data("a.csv", drop=["id", "x y"]), Path("b"), target="y"
    ),
    "resample none, smote(k=3), ksi | fit tree": lambda: (
        kim.resample("none", kim.resample.smote(k=np.int64(3)), kim.resample.ksi) | "fit tree"
    ),
    "data pima | mine car(minsup=tune(1%, 5%), maxlen=[1, 2], balance=true, class=yes)": lambda: (
        "data pima"
        | kim.mine.car(minsup=kim.tune(0.01, "5%"), maxlen=range(1, 3), balance=True, class_="yes")
    ),
    "links cocite | fit cotrain(content=nb, links=wvrn(inference=relax))": lambda: (
        kim.links.cocite() | kim.fit.cotrain(content="nb", links=kim.fit.wvrn(inference="relax"))
    ),
    "let a = fit tree\nlet b = fit nb\ndata iris | try a, b | eval auc, f1 | compare baseline=a": lambda: (
        kim.data("iris")
        | kim.try_(kim.let("a", kim.fit.tree()), b=kim.fit.nb())
        | kim.eval("auc, f1")
        | kim.compare(baseline="a")
    ),
    "let a = fit tree\ntry a\ntry a | eval auc | expect auc >= 0.8, f1 > 0 result=1": lambda: kim.experiments(
        kim.try_(a="fit tree"),
        kim.try_(a="fit tree") | kim.eval("auc") | kim.expect("auc >= 0.8", "f1 > 0", result=1),
    ),
}


@pytest.mark.parametrize("text", CASES)
def test_the_builder_says_what_the_text_says(text):
    spec = CASES[text]()
    assert str(spec) == text
    assert kim.parse(text) == spec == pickle.loads(pickle.dumps(spec))


@settings(max_examples=40)
@example(0.6879575424776092, "let")
@given(st.floats(1e-9, 1), st.text(st.characters(exclude_characters="\r\n")))
def test_any_share_and_any_name_round_trip(share, name):
    spec = kim.data("iris", target=name) | kim.mine.car(minsup=share)
    [target], [minsup] = (stage.items[0].arguments for stage in kim.parse(str(spec)).statements[0].stages)
    assert (target.value.text, minsup.value.value) == (name, share)


def test_every_verb_and_method_has_its_signature_and_help():
    assert all(callable(getattr(kim, "try_" if verb == "try" else verb)) for verb in VERBS)
    assert "target" in inspect.signature(kim.data).parameters
    assert inspect.signature(kim.eval).parameters["cv"].default == 10
    for verb, methods in registry().items():
        assert dir(getattr(kim, verb)) == sorted(methods)
        for name, method in methods.items():
            build = getattr(getattr(kim, verb), name)
            defaults = {p.name: p.default for p in inspect.signature(build).parameters.values()}
            assert [key.rstrip("_") for key in defaults] == list(method.parameters)
            assert method.text in build.__doc__
            assert kim.parse(str(build(**defaults))) == build(**defaults)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kim.mine.car(minsop=0.1), "did you mean `minsup`"),
        (lambda: kim.mine.car(minsup=10), "mincount=10"),
        (lambda: kim.mine.car(0.1), "no name"),
        (lambda: kim.mine.car(minsup=float("nan")), "cannot hold"),
        (lambda: kim.eval("gmaen"), "did you mean `gmean`"),
        (lambda: kim.eval("auc", cv=1), "whole number"),
        (lambda: kim.resample(kim.fit.tree()), "not one `resample` call"),
        (lambda: kim.resample.none() | kim.fit.tree, "not been called"),
        (lambda: kim.fit.tree | kim.eval("auc"), "not been called"),
        (lambda: kim.data(pd.DataFrame()), "kim.run"),
        (lambda: kim.data("iris", target="a\n| fit tree"), "line break"),
        (lambda: kim.try_(kim.fit.tree()), "has no name"),
    ],
)
def test_faults_are_raised_where_they_are_built(build, message):
    with pytest.raises(kim.KimbalError, match=message):
        build()


def test_a_built_spec_runs_as_its_text_does():
    spec = kim.data("iris") | kim.fit.tree() | kim.eval("auc", cv=3)
    built, written = (kim.run(s).results for s in (spec, "data iris | fit tree | eval auc cv=3"))
    assert built.drop(columns="fit_seconds").equals(written.drop(columns="fit_seconds"))


def test_the_cell_magic_gives_a_run_that_renders_as_text(tmp_path, monkeypatch, capsys):
    shells = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = shells.InteractiveShell(user_module=type(inspect)("notebook"))
    shell.user_ns["visits"] = pd.DataFrame({"y": ["<i>", "b"] * 20, "<script>": ["p", "q"] * 20})
    shell.run_line_magic("load_ext", "kimbal_dsl")
    run = shell.run_cell_magic("kimbal", "visits --target y --as kept", "mine car\n| eval gmean cv=2\n")
    page = shell.display_formatter.format(run)[0]["text/html"]
    assert run is shell.user_ns["kept"]
    assert "&lt;script&gt; = p" in page and "1.000" in page
    assert "<script>" not in page and "<i>" not in page
    with pytest.raises(shells.UsageError, match="did you mean `car`"):
        shell.run_cell_magic("kimbal", "visits", "mine cra")


def test_the_manuals_examples_run(tmp_path, monkeypatch, declared_methods):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    frame = pd.read_csv(SAMPLES / "haberman.csv").rename(columns={"class": "relapse"})
    names = {"frame": frame, "X": frame.iloc[:, :-1], "y": frame["relapse"]}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert len(kim.run(names["spec"]).results) == 4
    pairs = re.findall(r"^\| `(.*)` \| `(kim\..*)` \|$", manual, re.MULTILINE)
    assert pairs and [str(eval(code, names)) for _, code in pairs] == [text for text, _ in pairs]


def test_the_cell_magic_keeps_a_windows_path_whole(tmp_path, monkeypatch):
    shells = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr("kimbal_dsl.core.shell.IS_WINDOWS", True)
    shell = shells.InteractiveShell(user_module=type(inspect)("notebook"))
    shell.run_line_magic("load_ext", "kimbal_dsl")
    with pytest.raises(shells.UsageError, match=re.escape(r"C:\data\absent.csv")):
        shell.run_cell_magic("kimbal", r"C:\data\absent.csv", "mine car")


def test_another_tools_name_for_a_metric_gets_the_fix_that_text_gets():
    with pytest.raises(kim.KimbalError, match="did you mean `recall`"):
        kim.eval("sensitivity")
