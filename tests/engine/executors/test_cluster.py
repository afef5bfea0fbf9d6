import json
import pickle
import socket
import subprocess
import sys
import threading
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import pytest

import kimbal_dsl as kim
from kimbal_dsl.engine.events import Progressed
from kimbal_dsl.engine.executors.cluster import batch_runner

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


def logging_code(log, stuck=False):
    """Code that notes each time a worker opens the data or starts a batch. A stuck one ends no batch."""
    return f"""
import threading
from kimbal_dsl.engine.executors import cluster
def logged(function, mark):
    def call(*args):
        with open({str(log)!r}, "a") as file:
            file.write(mark)
        if {stuck} and mark == "b":
            threading.Event().wait()
        return function(*args)
    return call
if cluster.run_tasks.__name__ == "run_tasks":  # Dask loads this file several times.
    cluster.registry, cluster.run_tasks = logged(cluster.registry, "D"), logged(cluster.run_tasks, "b")
"""


def test_a_cluster_that_loses_a_worker_gives_the_local_figures(
    start, scheduler, worker, wait_until, figures, tmp_path
):
    local = kim.run(SPEC, out=tmp_path / "local", jobs=1).folder
    run = start("run", "-e", SPEC, "--scheduler", scheduler.address, "--out", "run")
    assert "No worker is connected" in run.stderr.readline()
    logs = [tmp_path / "a.log", tmp_path / "b.log"]
    doomed = worker("a", logging_code(logs[0], stuck=True))
    wait_until(lambda: logs[0].exists() and "b" in logs[0].read_text(), run)
    worker("b", logging_code(logs[1]))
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


def test_a_worker_that_joins_without_kimbal_is_named(start, scheduler, worker):
    run = start("run", "-e", SPEC, "--scheduler", scheduler.address)
    assert "No worker is connected" in run.stderr.readline()
    worker("bare", "import sys; sys.modules['kimbal_dsl'] = None")
    _, err = run.communicate(timeout=60)
    assert run.returncode == 2 and "has no kimbal" in err and "Traceback" not in err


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


@pytest.mark.parametrize("in_file", [False, True])
def test_tls_without_certificates_is_named(tmp_path, in_file):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{unused.getsockname()[1]}"
        (file := tmp_path / "scheduler.json").write_text(json.dumps({"address": address}))
        before = set(threading.enumerate())
        with pytest.raises(kim.KimbalError, match="uses TLS, and Dask has no certificates"):
            kim.run(SPEC, scheduler=file if in_file else address)
    assert not [thread for thread in set(threading.enumerate()) - before if thread.name == "IO loop"]


def test_an_adaptive_cluster_grows_from_no_workers(tmp_path):
    """The run is endless, and stops as soon as the cluster has been asked for several workers."""
    from distributed import LocalCluster

    class Grown(Exception):
        pass

    def stop_once_grown(event):
        if isinstance(event, Progressed) and event.done > 200 and len(cluster.plan) > 2:
            raise Grown

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        cluster.adapt(maximum=4)
        with pytest.raises(Grown):
            kim.run(f"{SPEC}00", out=tmp_path / "run", scheduler=cluster, on_event=stop_once_grown)


def test_a_worker_refuses_data_that_needs_other_versions(monkeypatch):
    monkeypatch.setattr("distributed.get_worker", lambda: SimpleNamespace(address="tcp://127.0.0.1:1"))
    with pytest.raises(kim.KimbalError, match="another version of numpy"):
        batch_runner(BytesIO(pickle.dumps(({"numpy": "0.1"}, b""))))
