"""Runs the manual's examples, and checks its links and the specs."""

import os
import re
import runpy
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.cli.main import build_parser
from kimbal_dsl.io.paths import SAMPLES
from kimbal_dsl.language.diagnostics import DiagnosticCollector, SpecText
from kimbal_dsl.language.parser import parse_with_recovery
from kimbal_dsl.plan.build import build_plan

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These have data and tests of their own.
GUIDES = [ROOT / "docs" / f"guide-{name}.md" for name in ("credit", "clinical")]
SPECS = sorted(ROOT.glob("specs/*.kim"))
# These need a download, a cluster or minutes, so only their form is checked.
TOO_MUCH = re.compile(r"fetch|--scheduler|specs/|citeseer|cornell")


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def plan_faults(text):
    faults = DiagnosticCollector(SpecText(text))
    build_plan(parse_with_recovery(faults), faults)
    return faults.in_source_order


@pytest.fixture
def reader(kimbal, tmp_path):
    """A folder with the files that the examples speak of; gives the names that Python examples assume."""
    pima = pd.read_csv(SAMPLES / "pima.csv")
    frame = pima[:200].assign(
        ward="a", relapse=np.where(pima["class"][:200] == "tested_positive", "yes", "no")
    )
    frame = frame.drop(columns="class")
    frame.to_csv("clinic.csv", index=False)
    frame.to_excel("clinic.xlsx", index=False)
    pima[200:220].to_csv("new.csv", index=False)
    Path("nodes.csv").write_text(
        "id,class\n" + "".join(f"n{n},{'ab'[n // 10] * (n % 2)}\n" for n in range(20))
    )
    Path("links.csv").write_text("source,target\n" + "".join(f"n{n},n{n + 1}\n" for n in range(19)))
    for name in ("study.kim", "gate.kim"):
        Path(name).write_text("data haberman | resample none, smote, ksi | fit tree | eval gmean cv=3\n")
    kimbal("run", "study.kim", "--out", "RUN")
    Path("pinned.kim").write_bytes(Path("RUN/pinned.kim").read_bytes())
    return {"kim": kim, "frame": frame, "X": frame.iloc[:, :-2], "y": frame["relapse"]}


def run_shell_line(line, kimbal):
    """Gives what its commands printed."""
    printed = ""
    for part in re.split(r" && ", line):
        words = [word for word in shlex.split(part, comments=True) if not word.startswith("KIMBAL_DATA=")]
        if not words or not words[0].endswith("kimbal"):
            continue
        output = words[words.index(">") + 1] if ">" in words else None
        words = words[1 : words.index(">") if ">" in words else None]
        arguments = build_parser().parse_args(words)
        if TOO_MUCH.search(part):
            assert not getattr(arguments, "text", None) or plan_faults(arguments.text) == []
            continue
        if words[0] == "new" and "--out" not in words:  # In a terminal, this is where it writes.
            words += ["--out", f"{Path(words[1]).stem}.kim"]
        done = kimbal(*(name for word in words for name in (Path().glob(word) if word[0] == "*" else [word])))
        assert done.status == 0, (part, done.err)
        if output:
            Path(output).write_text(done.out, encoding="utf-8")
        printed += done.out
    return printed


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p) and p not in GUIDES], ids=lambda p: p.name)
def test_the_examples_run(page, reader, kimbal, declared_methods):
    for kind, text in blocks(page):
        assert kind in ("kim", "sh", "python", "text", "toml", "lua", "json", "js"), (
            "name each block's language"
        )
        if kind == "kim":
            done = kimbal("run", "--jobs=1", "-e", text)
            assert done.status == 0, (text, done.err)
        elif kind == "sh":
            for line in text.splitlines():
                run_shell_line(line, kimbal)
        elif kind == "python":
            code = compile(text, page.name, "exec")
            # tests/methods/test_plugins.py installs the plugin examples.
            if not TOO_MUCH.search(text) and "@method" not in text:
                exec(code, reader)


@pytest.fixture
def follow(kimbal, monkeypatch):
    """Does all that a guide says, in an empty folder; gives what its commands printed."""

    def follow_guide(name):
        page = ROOT / "docs" / name
        making, *lines = (line for kind, text in blocks(page) if kind == "sh" for line in text.splitlines())
        script, folder = re.fullmatch(r"python (\S+) (\S+) && cd \2", making).groups()
        monkeypatch.setattr("sys.argv", [script, folder])
        runpy.run_path(str(ROOT / script), run_name="__main__")
        monkeypatch.chdir(folder)
        specs = [text for kind, text in blocks(page) if kind == "kim"]
        names = re.findall(r"Save this as `(.*)`", page.read_text(encoding="utf-8"))
        for file, spec in zip(names, specs, strict=True):
            Path(file).write_text(spec, encoding="utf-8")
        return "".join(run_shell_line(line, kimbal) for line in lines)

    return follow_guide


def test_the_credit_guide_ends_as_it_says(follow):
    printed = follow("guide-credit.md")
    assert re.search(r"^recovered .* filled in after", printed, re.M)
    assert re.search(r"^searches .* watch", printed, re.M)
    assert "On auc" in printed and "`challenger` is better" not in printed
    with closing(sqlite3.connect(":memory:")) as database:
        pd.read_csv("applications.csv").to_sql("applications", database, index=False)
        in_sql = pd.read_sql(Path("score.sql").read_text(encoding="utf-8"), database, index_col="loan_id")
    scored = pd.read_csv("scored.csv", index_col="loan_id").rename(columns={"p_Charged off": "risk"})
    answers = ["points", "risk", "prediction"]
    pd.testing.assert_frame_equal(in_sql[answers].sort_index(), scored[answers])
    assert scored.prediction.nunique() == 2


def test_the_comparing_guide_ends_as_it_says(kimbal):
    first = next(text for kind, text in blocks(ROOT / "docs" / "guide-compare.md") if kind == "kim")
    printed = kimbal("run", "--jobs=1", "-e", first).out
    assert "`ksi` led on gmean" in printed
    assert re.search(r"^On gmean, .*no detectable difference between `cutoff` and .*`ksi`", printed, re.M)


def test_the_clinical_guide_ends_as_it_says(follow):
    printed = follow("guide-clinical.md")
    assert "999 is read as a number in `urea`" in printed
    assert re.search(r"^intercept +[\d.]+ +\[[\d.]+, ", printed, re.M), "the interval lies above 0"
    assert "Scoring form" in Path("develop/report.html").read_text(encoding="utf-8")
    text = (ROOT / "docs" / "guide-clinical.md").read_text(encoding="utf-8")
    files = re.findall(r"`([\w/-]+\.(?:md|svg|kim|html))`", text)
    assert len(files) > 10 and [file for file in files if not Path(file).is_file()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_code_names_only_pages_that_exist():
    folders = ("kimbal_dsl/**/*.py", "benchmarks/*.py", "scripts/*.py", "specs/*.kim", "grammar/*.lark")
    texts = (path.read_text(encoding="utf-8") for pattern in folders for path in ROOT.glob(pattern))
    named = {page for text in texts for page in re.findall(r"docs/[\w-]+\.md", text)}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_page_is_current(kimbal):
    assert kimbal("help", "--markdown").out == (ROOT / "docs" / "methods.md").read_text(encoding="utf-8")


def test_ci_runs_the_readmes_test_command():
    [command] = [text.strip() for _, text in blocks(PAGES[0]) if "pytest" in text]
    assert command in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_every_spec_is_sound(spec):
    assert plan_faults(spec.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize("name", ["paper-kmeans-car", "paper-ksi", "paper-ksi-future", "samplers"])
def test_the_specs_on_tables_fit_their_data(name, kimbal, shared, monkeypatch):
    monkeypatch.setenv("KIMBAL_DATA", os.pathsep.join(str(shared / part) for part in ("papers", "keel")))
    assert kimbal("check", ROOT / "specs" / f"{name}.kim").status == 0
