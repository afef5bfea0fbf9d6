import csv
import io
import json
import shutil
import subprocess
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt


def copy_of(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "r")
    (copy / "report.html").unlink(missing_ok=True)
    return copy


def test_it_replaces_a_report_but_no_other_file_unless_forced(kimbal, run, tmp_path):
    page = copy_of(run("single"), tmp_path) / "report.html"
    assert [kimbal("report", "r").status for _ in range(2)] == [0, 0]
    assert str(tmp_path) not in page.read_text()
    page.write_text("my notes")
    for words in ([], ["--out", "r"], ["--out", page]):
        refused = kimbal("report", "r", *words)
        assert (refused.status, page.read_text()) == (2, "my notes")
        assert "left alone" in refused.err
    assert kimbal("report", "r", "--out", page, "--force").status == 0
    assert "<svg" in page.read_text()


def test_a_single_results_page_says_which_model_earned_the_scores(kimbal, run, tmp_path):
    kimbal("report", run("single"), "--out", "page.html")
    assert "the final one, fitted on all, is not scored" in (tmp_path / "page.html").read_text()


def test_the_ending_picks_the_format(kimbal, run, tmp_path):
    kimbal("report", run("single"), "--out", "paper/t.tex", "--table", "scores")
    assert (tmp_path / "paper/t.tex").read_text().count(r"\begin{table}") == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--out", "r.pdf"], "browser"),
        (["--out", "plot.svg"], "name a .html file"),
        (["--format", "md", "--out", "plot.PNG"], ".png image"),
        (["--table", "rules"], "--format"),
        (["--format", "md", "--table", "comparison"], "`scores`"),
        (["--format", "csv", "--table", "comparison"], "`scores`"),
        (["--pipeline", "9"], "no pipeline"),
    ],
)
def test_bad_calls(kimbal, run, words, said):
    done = kimbal("report", run("single"), *words)
    assert (done.status, done.out) == (2, "")
    assert said in done.err


@pytest.mark.parametrize("name", ["run.json", "predictions.parquet", "model.kimbal", "resampled.kimbal"])
def test_a_damaged_file_is_named_and_nothing_is_written(kimbal, run, tmp_path, name):
    [file] = copy_of(run("single"), tmp_path).rglob(name)
    file.write_bytes(file.read_bytes()[:100])
    done = kimbal("report", "r")
    assert done.status == 2
    assert name in done.err
    assert not (tmp_path / "r/report.html").exists()


def test_an_edited_record_gives_a_message(kimbal, run, tmp_path, monkeypatch):
    monkeypatch.delenv("KIMBAL_DEBUG", raising=False)
    file = copy_of(run("single"), tmp_path) / "run.json"
    file.write_text(file.read_text().replace('"cv": 3', '"cv": []'))
    assert "damaged" in kimbal("report", "r").err


@pytest.mark.parametrize(
    ("status", "said"), [("cancelled", "stopped after 2 of 3 folds"), ("running", "not ended")]
)
def test_an_unfinished_run_says_so(kimbal, run, tmp_path, status, said):
    file = copy_of(run("single"), tmp_path) / "run.json"
    record = json.loads(file.read_text()) | {"status": status}
    record["results"][0] |= {"status": status, "folds_done": 2}
    file.write_text(json.dumps(record))
    assert said in kimbal("report", "r", "--out", "-").out


def test_csv_has_the_records_own_figures(kimbal, run):
    results = json.loads((run("sweep") / "run.json").read_text())["results"]
    rows = list(csv.DictReader(io.StringIO(kimbal("report", run("sweep"), "--format", "csv").out)))
    assert [float(row["gmean_low"]) for row in rows] == [r["metrics"]["gmean"]["low"] for r in results]
    assert [row["swept_minsup"] for row in rows] == ["0.05", "0.2"] * 2


def test_csv_holds_no_formula(kimbal, run):
    text = kimbal("report", run("names"), "--format", "csv", "--table", "rules").out
    cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
    assert "'=1+1 = a" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@")) or "\x1b" in cell]


def test_markdown_renders_names_as_text(kimbal, run, names):
    html = MarkdownIt().enable("table").render(kimbal("report", run("names"), "--format", "md").out)
    assert not [tag for tag in ("<b>", "<script", "<a ", "<em>") if tag in html]
    assert [name for name in names if name not in unescape(html)] == []


@pytest.mark.parametrize("form", ["md", "latex", "csv"])
def test_every_kind_of_run_has_tables(kimbal, run, kind, form):
    done = kimbal("report", run(kind), "--format", form)
    assert (done.status, done.err) == (0, "")
    assert done.out.count("\n") >= 2


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(kimbal, run, tmp_path):
    kinds = ("names", "many", "boost", "graph", "sweep")
    tables = "\\clearpage\n".join(kimbal("report", run(kind), "--format", "latex").out for kind in kinds)
    start = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
    (tmp_path / "t.tex").write_text(f"{start}{tables}\\end{{document}}\n", encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout[-800:]
    assert "Overfull" not in done.stdout


@pytest.mark.parametrize("form", ["md", "latex"])
def test_an_exported_scorecard_keeps_its_decision(kimbal, run, form):
    assert "from a total of" in kimbal("report", run("boost"), "--format", form, "--table", "rules").out


def test_a_report_names_no_folder_of_this_machine(kimbal, run):
    assert str(run("names").parent) not in kimbal("report", run("names"), "--out", "-").out


def test_three_metrics_make_one_latex_table(kimbal):
    kimbal(
        "run", "-e", "data haberman | fit nb, tree | eval auc, gmean, brier cv=2", "--out", "r", "--jobs", 1
    )
    kimbal("report", "r", "--table", "scores", "--out", "scores.tex")
    text = Path("scores.tex").read_text()
    assert text.count(r"\begin{table}") == 1 and "auc & gmean & brier" in text
