import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import kimbal_dsl as kim

pytest.importorskip("distributed")
SPEC = "data haberman | resample smote, ksi | fit bagging | eval gmean, auc runs=10"
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard")


@pytest.fixture
def dask(start):
    def launch(*words):
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        tidy = {
            "DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__INTERVAL": "10ms"
        }  # Drops idle replicas.
        return start("-m", "dask", *words, *LOOPBACK, program=sys.executable, env=tidy, **quiet)

    return launch


@pytest.fixture
def scheduler(dask, wait_until, tmp_path):
    file = tmp_path / "scheduler.json"
    process = dask("scheduler", "--port", 0, "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file)
    wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"), process)
    process.address = json.loads(file.read_text())["address"]
    return process


@pytest.fixture
def worker(dask, scheduler, tmp_path):
    """Starts one that runs some code first."""

    def launch(name, code):
        (tmp_path / f"{name}.py").write_text(code)
        options = ("--no-nanny", "--nthreads", 1, "--dashboard-address", "127.0.0.1:0")
        return dask("worker", scheduler.address, *options, "--preload", tmp_path / f"{name}.py")

    return launch


def logging_to(log, stuck=False):
    """Code that notes each time a worker opens the data or starts a batch. A stuck one ends no batch."""
    return f"""
import threading
from kimbal_dsl.engine.executors import cluster
def noting(function, mark):
    def call(*given):
        with open({str(log)!r}, "a") as file:
            file.write(mark)
        if {stuck} and mark == "b":
            threading.Event().wait()
        return function(*given)
    return call
if cluster.perform.__name__ == "perform":  # Dask loads this file several times.
    cluster.registry, cluster.perform = noting(cluster.registry, "D"), noting(cluster.perform, "b")
"""


def test_a_cluster_that_loses_a_worker_gives_the_local_figures(
    start, scheduler, worker, wait_until, figures, tmp_path
):
    local = kim.run(SPEC, out=tmp_path / "local", jobs=1).folder
    run = start("run", "-e", SPEC, "--scheduler", scheduler.address, "--out", "run")
    assert "No worker is connected" in run.stderr.readline()
    logs = [tmp_path / "a.log", tmp_path / "b.log"]
    doomed = worker("a", logging_to(logs[0], stuck=True))
    wait_until(lambda: logs[0].exists() and "b" in logs[0].read_text(), run)
    worker("b", logging_to(logs[1]))
    wait_until(lambda: logs[1].exists() and "bb" in logs[1].read_text(), run)
    doomed.kill()
    _, err = run.communicate(timeout=300)
    assert run.returncode == 0 and "Traceback" not in err
    assert figures(tmp_path / "run") == figures(local)
    assert [log.read_text().count("D") for log in logs] == [1, 1]

    run = start("run", "-e", f"{SPEC}00", "--scheduler", "scheduler.json", "--out", "run")
    assert "Resuming" in run.stderr.readline()
    sizes = [log.stat().st_size for log in logs]
    wait_until(lambda: sizes != [log.stat().st_size for log in logs], run)
    scheduler.kill()
    _, err = run.communicate(timeout=60)
    assert run.returncode == 1 and "was lost" in err and "Traceback" not in err


def test_a_worker_with_another_version_is_named(start, scheduler, worker):
    worker("old", "import kimbal_dsl; kimbal_dsl.__version__ = '0.0.1'")
    run = start("run", "-e", SPEC, "--scheduler", scheduler.address)
    _, err = run.communicate(timeout=300)
    assert run.returncode == 2 and "has kimbal version 0.0.1" in err and "Traceback" not in err


@pytest.mark.parametrize(("listens", "said"), [(False, "nothing listens"), (True, "no scheduler answered")])
def test_an_unreachable_scheduler_is_named_and_leaves_no_folder(start, tmp_path, listens, said):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        if listens:
            unused.listen()
        run = start("run", "-e", SPEC, "--scheduler", f"127.0.0.1:{unused.getsockname()[1]}")
        _, err = run.communicate(timeout=60)
    assert run.returncode == 2 and said in err and "Traceback" not in err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("address", "said"), [("", "is empty"), (Path("none.json"), "no scheduler file")])
def test_what_is_no_address_is_refused(address, said):
    with pytest.raises(kim.KimbalError, match=said):
        kim.run(SPEC, scheduler=address)
