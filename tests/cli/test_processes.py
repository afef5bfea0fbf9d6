import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from kimbal_dsl.engine.lanes import ProcessLane, ThreadLane
from kimbal_dsl.engine.work import Task
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare
from tests.engine.processes import command_of, survivors

SPEC = "data haberman | resample ksi | mine car | eval gmean, auc"


def test_help_imports_nothing_heavy():
    code = "import sys; from kimbal_dsl.cli.main import build_parser; build_parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "kimbal_dsl.cli.commands.run" in loaded
    assert not {"numba", "pandas", "sklearn", "numpy", "textual"} & set(loaded)


def test_a_worker_process_computes_what_this_one_does():
    [trial] = prepare(SpecText(SPEC)).trials
    found = []
    for kind in (ThreadLane, ProcessLane):
        lane = kind(((trial.setting, trial.pipeline),))
        [done] = lane.submit([Task((0,), 3, 4)]).result(300)
        lane.close()
        found.append(done.outcomes[0][1].proba.tolist())
    assert found[0] == found[1]


def test_figures_are_identical_for_one_and_two_jobs(kimbal):
    one, two = (json.loads(kimbal("run", "-e", f"{SPEC} runs=60", "--json", "--jobs", n).out) for n in (1, 2))
    assert one["results"] == two["results"]


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_stopping_leaves_no_worker_behind(command, tmp_path, stop, status):
    words = [command, "run", "-e", f"{SPEC} runs=20000", "--jobs", "2", "--out", tmp_path]
    process = psutil.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        while not any("popen_loky" in command_of(child) for child in process.children()):
            assert process.poll() is None
            time.sleep(0.1)
        children = process.children(recursive=True)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        _, err = process.communicate(timeout=120)
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert process.returncode == status
    assert stop == signal.SIGKILL or "Traceback" not in err
    assert survivors(children) == []


def test_a_reader_that_leaves_does_not_hide_a_failed_expectation(command, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    words = [command, "run", "-e", "data iris | fit tree | eval auc cv=2 | expect auc > 1", "--out", tmp_path]
    done = subprocess.run(words, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 1 and "Traceback" not in done.stderr and "Exception" not in done.stderr
