import json
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress

import psutil
import pytest

from kimbal_dsl.core.thread_limits import ONE_THREAD
from kimbal_dsl.engine.executors import scheduler
from kimbal_dsl.engine.executors.local import ProcessLane, ThreadLane
from kimbal_dsl.engine.tasks import Task
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare
from tests.processes import survivors, workers_of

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


def test_a_worker_killed_halfway_through_its_answer_is_replaced(monkeypatch):
    [trial] = prepare(SpecText("data pima | fit tree | eval auc cv=2")).trials
    lane, load = ProcessLane(((trial.setting, trial.pipeline),)), pickle.load
    tasks = [Task((0,), run, 0) for run in range(200)]  # Their answer is more than a pipe holds.
    lane.submit([]).result(300)

    def kill_and_load(stream):
        stream.peek(1)
        lane._process.kill()
        return load(stream)

    with closing(lane):
        with monkeypatch.context() as patched:
            patched.setattr(pickle, "load", kill_and_load)
            assert isinstance(lane.submit(tasks).exception(300), BrokenExecutor)
        while not lane.width:
            time.sleep(0.01)
        assert [done.task for done in lane.submit(tasks).result(300)] == tasks


def test_later_stages_are_compiled_ahead_in_one_other_process(monkeypatch):
    started = []
    monkeypatch.setattr(scheduler, "_cores", lambda: 2)
    monkeypatch.setattr(scheduler, "ProcessLane", lambda work: started.append(work) or ThreadLane(work))
    for spec, jobs in [
        (SPEC, 1),
        ("data iris | mine car", None),
        ("data iris | resample ksi", 2),
        (SPEC, None),
    ]:
        workload = tuple((trial.setting, trial.pipeline) for trial in prepare(SpecText(spec)).trials)
        with scheduler.Scheduler(workload, scheduler.Workers(jobs)) as opened:
            opened.compile_ahead()
            opened.compile_ahead()
    assert [[pipeline.text for _, pipeline in work] for work in started] == [["mine car"]]


def test_python_callers_thread_pools_are_limited_even_if_loaded_late():
    code = """
import kimbal_dsl as kim
from threadpoolctl import threadpool_info
from kimbal_dsl.methods.declare import method

@method("resample")
def look(table, context):
    import sklearn.neighbors
    seen.append({(pool["user_api"], pool["num_threads"]) for pool in threadpool_info()})
    return table

seen = []
kim.run("data iris | resample look | fit knn | eval cv=2", jobs=1)
assert {n for api, n in seen[0] if api == "blas"} <= {1} == {n for _, n in seen[-1]}, seen
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | dict.fromkeys(ONE_THREAD, "2"), check=True)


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
        while not workers_of(process.pid):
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
