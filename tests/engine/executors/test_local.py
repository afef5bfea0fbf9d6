import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress

import numba
import psutil
import pytest
from numba.extending import overload

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.thread_limits import SINGLE_THREAD_ENV
from kimbal_dsl.engine.executors import local, scheduler
from kimbal_dsl.engine.executors.local import ProcessExecutor, ThreadExecutor
from kimbal_dsl.engine.tasks import Task
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from tests.processes import survivors, workers_of

SPEC = "data haberman | resample ksi | mine car | eval gmean, auc"


def test_a_worker_process_computes_what_this_one_does():
    [trial] = prepare_study(SpecText(SPEC)).trials
    found = []
    for kind in (ThreadExecutor, ProcessExecutor):
        executor = kind(((trial.setting, trial.pipeline),))
        [done] = executor.submit([Task((0,), 3, 4)]).result(300)
        executor.close()
        found.append(done.outcomes[0][1].proba.tolist())
    assert found[0] == found[1]


def test_a_worker_killed_halfway_through_its_answer_is_replaced(monkeypatch):
    [trial] = prepare_study(SpecText("data pima | fit tree | eval auc cv=2")).trials
    executor, load = ProcessExecutor(((trial.setting, trial.pipeline),)), pickle.load
    tasks = [Task((0,), run, 0) for run in range(200)]  # Their answer is more than a pipe holds.
    executor.submit([]).result(300)

    def kill_and_load(stream):
        stream.peek(1)
        executor._process.kill()
        return load(stream)

    with closing(executor):
        with monkeypatch.context() as patched:
            patched.setattr(pickle, "load", kill_and_load)
            assert isinstance(executor.submit(tasks).exception(300), BrokenExecutor)
        while not executor.n_workers:
            time.sleep(0.01)
        assert [done.task for done in executor.submit(tasks).result(300)] == tasks


def test_later_stages_are_compiled_ahead_in_one_other_process(monkeypatch):
    started = []
    monkeypatch.setattr(scheduler, "_cpu_count", lambda: 2)
    monkeypatch.setattr(
        scheduler, "ProcessExecutor", lambda work: started.append(work) or ThreadExecutor(work)
    )
    for spec, jobs in [
        (SPEC, 1),
        ("data iris | mine car", None),
        ("data iris | resample ksi", 2),
        (SPEC, None),
    ]:
        workload = tuple((trial.setting, trial.pipeline) for trial in prepare_study(SpecText(spec)).trials)
        with scheduler.Scheduler(workload, scheduler.ExecutorOptions(jobs)) as opened:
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
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | dict.fromkeys(SINGLE_THREAD_ENV, "2"), check=True
    )


def test_figures_are_identical_for_one_and_two_jobs(kimbal):
    one, two = (json.loads(kimbal("run", "-e", f"{SPEC} runs=60", "--json", "--jobs", n).out) for n in (1, 2))
    for result in (*one["results"], *two["results"]):
        del result["fit_seconds"]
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


def test_closing_stops_a_fit_that_polls(monkeypatch):
    started, threads = threading.Event(), []

    def endless_fit(workload, tasks):
        threads.append(threading.current_thread())
        started.set()
        while True:
            raise_if_cancelled()
            time.sleep(0.001)

    monkeypatch.setattr(local, "run_tasks", endless_fit)
    with closing(ThreadExecutor(())) as executor:
        executor.submit([])
        executor.submit([])
        assert started.wait(60)
    threads[0].join(60)
    assert len(threads) == 1 and not threads[0].is_alive()
    raise_if_cancelled()


def test_closing_waits_for_a_compiler_pass_and_starts_no_other(monkeypatch):
    compiling, resume, threads = threading.Event(), threading.Event(), []

    def slow_to_type():
        pass

    @overload(slow_to_type)
    def implement():
        threads.append(threading.current_thread())
        compiling.set()
        resume.wait(60)
        return lambda: 1

    function = numba.njit(lambda: slow_to_type())
    monkeypatch.setattr(local, "run_tasks", lambda *_: function())
    with closing(ThreadExecutor(())) as executor:
        executor.submit([])
        assert compiling.wait(60)
        join, joins = threads[0].join, []

        def resume_on_second_join(seconds):
            joins.append(seconds)
            if len(joins) == 2:
                resume.set()
                join(60)

        monkeypatch.setattr(threads[0], "join", resume_on_second_join)
    assert not threads[0].is_alive() and not function.signatures


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_worker_does_not_wait_on_standard_input():
    """On Windows, that would hang the loading of SciPy."""
    with closing(ProcessExecutor(())) as executor:
        executor.submit([]).result(300)
        assert os.readlink(f"/proc/{executor._process.pid}/fd/0") == os.devnull


def test_a_worker_limits_the_threads_of_apples_blas():
    with closing(ProcessExecutor(())) as executor:
        executor.submit([]).result(300)
        assert psutil.Process(executor._process.pid).environ()["VECLIB_MAXIMUM_THREADS"] == "1"
