import subprocess
import sys


def test_a_note_is_said_once(kimbal):
    done = kimbal("run", "-e", "data haberman | mine car(minsup=[30%, 31%, 32%]) | eval gmean cv=2")
    assert done.err.count("No rule predicts") == 1
    assert "every pipeline" in done.err


def test_resampling_alone_shows_the_counts(kimbal):
    lines = kimbal("run", "-e", "data haberman | resample undersample").out.splitlines()
    assert ["survived", "225", "73.5%", "81", "50.0%"] in [line.split() for line in lines]


def test_printing_needs_neither_pandas_nor_the_report():
    code = "import sys, kimbal_dsl.cli.outcome; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "jinja2", "kimbal_dsl.report"} & set(loaded.split())
