"""Runs the manual's examples, and checks its links and the specs."""

import os
import re
import shlex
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
SPECS = sorted(ROOT.glob("specs/*.kim"))
# These need a download, a cluster or minutes, so only their form is checked.
TOO_MUCH = re.compile(r"fetch|--scheduler|specs/|citeseer|cornell|dask_jobqueue")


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


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, reader, kimbal):
    for kind, text in blocks(page):
        assert kind in ("kim", "sh", "python", "text", "toml"), "name each block's language"
        if kind == "kim":
            done = kimbal("run", "--jobs=1", "-e", text)
            assert done.status == 0, (text, done.err)
        elif kind == "sh":
            for line in text.splitlines():
                run_shell_line(line, kimbal)
        elif kind == "python":
            code = compile(text, page.name, "exec")
            # tests/sharing/test_plugins.py installs the plugin examples.
            if not TOO_MUCH.search(text) and "@method" not in text:
                exec(code, reader)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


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
