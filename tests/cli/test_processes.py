import os
import subprocess
import sys


def test_help_imports_nothing_heavy():
    code = "import sys; from kimbal_dsl.cli.main import build_parser; build_parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "kimbal_dsl.cli.commands.run" in loaded
    assert not {"numba", "pandas", "sklearn", "numpy", "textual"} & set(loaded)


def test_a_reader_that_leaves_does_not_hide_a_failed_expectation(command, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    words = [command, "run", "-e", "data iris | fit tree | eval auc cv=2 | expect auc > 1", "--out", tmp_path]
    done = subprocess.run(words, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 1 and "Traceback" not in done.stderr and "Exception" not in done.stderr
