"""The engine's own costs: storing folds, more jobs, a Dask cluster, and memory as a plan grows.

`python -m benchmarks.engine [storing] [workers] [memory]` runs the parts named, or all three. `workers` is
timed by the clock, so it needs two cores with nothing else on them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
from threadpoolctl import threadpool_limits

import kimbal_dsl as kim
from kimbal_dsl.store.folds import FoldStore
from kimbal_dsl.store.writer import RunWriter

LONG_SPEC = "data abalone, pima | resample smote, ksi | fit bagging | eval gmean, auc runs=100"
STORAGE_SPECS = {
    "the headline spec": "resample ksi | mine car | eval gmean, auc runs=20",
    "bagging after two samplers": "data pima | resample smote, ksi | fit bagging | eval gmean, auc runs=5",
    "linked data": "data cora | fit wvrn, cotrain | eval accuracy labelled=20% runs=20",
    "one small tree, the worst case": "data haberman | fit tree | eval gmean runs=300",
}


def storing() -> None:
    """Print the share of CPU time that goes on storing folds and scores."""
    print("| Run | CPU, s | Storing folds | Writing the score files |\n|---|--:|--:|--:|")
    seconds_in: Counter[str] = Counter()

    def timed(owner: type, name: str) -> Any:
        function = getattr(owner, name)

        def call(*args: Any) -> Any:
            start = time.thread_time()
            result = function(*args)
            seconds_in[name] += time.thread_time() - start
            return result

        return patch.object(owner, name, call)

    with timed(FoldStore, "add"), timed(FoldStore, "close"), timed(RunWriter, "write_scores"):
        for name, spec in STORAGE_SPECS.items():
            for _ in range(2):  # The first pass may compile.
                seconds_in.clear()
                start = time.process_time()
                with threadpool_limits(1):
                    kim.run(spec, jobs=1)
                total = time.process_time() - start
            folds, scores = (
                (seconds_in["add"] + seconds_in["close"]) / total,
                seconds_in["write_scores"] / total,
            )
            print(f"| {name} | {total:.2f} | {folds:.1%} | {scores:.1%} |", flush=True)


def _time_run(spec: str, *words: str) -> tuple[float, int, Any]:
    """Seconds by the clock and peak megabytes of one `kimbal run`, and its results."""
    with tempfile.TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "kimbal_dsl", "run", "-e", spec, "--out", folder, *words]
        start = time.perf_counter()
        process = psutil.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = 0
        while process.poll() is None:  # The system's own peak would start from this process's size.
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        assert process.returncode == 0, argv
        results = json.loads((Path(folder) / "run.json").read_text())["results"]
    return seconds, peak >> 20, [result["metrics"] for result in results]


@contextmanager
def _local_cluster() -> Iterator[str]:
    """Start a Dask scheduler and two workers on loopback, and give the scheduler file."""
    from distributed import Client

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        file = str(Path(folder) / "scheduler.json")
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        for words in (["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"]):
            argv = [sys.executable, "-m", "dask", *words, *local, "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
        with Client(scheduler_file=file) as client:
            client.wait_for_workers(2, timeout=120)
        yield file


def workers() -> None:
    """Print the speed-up from two jobs and from two Dask workers."""
    short = LONG_SPEC.replace("runs=100", "runs=2")
    _time_run(short, "--jobs", "1")
    timings = {
        "one job": _time_run(LONG_SPEC, "--jobs", "1"),
        "two jobs": _time_run(LONG_SPEC, "--jobs", "2"),
    }
    with _local_cluster() as scheduler:
        _time_run(short, "--scheduler", scheduler)
        timings["two Dask workers"] = _time_run(LONG_SPEC, "--scheduler", scheduler)
    print(f"`{LONG_SPEC}`\n\n| Where | Seconds | Against one job | Same figures |\n|---|--:|--:|---|")
    baseline_seconds, *_, baseline_metrics = timings["one job"]
    for name, (seconds, _, metrics) in timings.items():
        same = "yes" if metrics == baseline_metrics else "NO"
        print(f"| {name} | {seconds:.1f} | {baseline_seconds / seconds:.2f}× | {same} |")


def memory() -> None:
    """Print the peak memory as a plan grows tenfold."""
    print("| Plan | Peak MB at 1,000 folds | At 10,000 |\n|---|--:|--:|")
    plans: dict[str, Callable[[int], str]] = {
        "more runs": lambda n: f"data pima | resample smote | mine car | eval gmean, auc runs={100 * n}",
        "more alternatives": lambda n: (
            f"data pima | resample smote(k={list(range(1, 10 * n + 1))}) | mine car | eval gmean, auc runs=10"
        ),
    }
    for name, plan in plans.items():
        _time_run(plan(1).replace("runs=10", "runs=1"), "--jobs", "1")
        small, large = (_time_run(plan(n), "--jobs", "1")[1] for n in (1, 10))
        print(f"| {name} | {small} | {large} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, workers, storing)}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
        print()
