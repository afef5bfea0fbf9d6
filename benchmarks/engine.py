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

LONG = "data abalone, pima | resample smote, ksi | fit bagging | eval gmean, auc runs=100"
STORED = {
    "the headline spec": "resample ksi | mine car | eval gmean, auc runs=20",
    "bagging after two samplers": "data pima | resample smote, ksi | fit bagging | eval gmean, auc runs=5",
    "linked data": "data cora | fit wvrn, cotrain | eval accuracy labelled=20% runs=20",
    "one small tree, the worst case": "data haberman | fit tree | eval gmean runs=300",
}


def storing() -> None:
    print("| Run | CPU, s | Storing folds | Writing the score files |\n|---|--:|--:|--:|")
    spent: Counter[str] = Counter()

    def timed(owner: type, name: str) -> Any:
        function = getattr(owner, name)

        def call(*given: Any) -> Any:
            start = time.thread_time()
            answer = function(*given)
            spent[name] += time.thread_time() - start
            return answer

        return patch.object(owner, name, call)

    with timed(FoldStore, "add"), timed(FoldStore, "close"), timed(RunWriter, "write_scores"):
        for name, spec in STORED.items():
            for _ in range(2):  # The first pass may compile.
                spent.clear()
                start = time.process_time()
                with threadpool_limits(1):
                    kim.run(spec, jobs=1)
                total = time.process_time() - start
            folds, scores = (spent["add"] + spent["close"]) / total, spent["write_scores"] / total
            print(f"| {name} | {total:.2f} | {folds:.1%} | {scores:.1%} |", flush=True)


def _command(spec: str, *words: str) -> tuple[float, int, Any]:
    """Seconds by the clock and peak megabytes of one `kimbal run`, and its results."""
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "kimbal_dsl", "run", "-e", spec, "--out", folder, *words]
        start = time.perf_counter()
        process = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = 0
        while process.poll() is None:  # The system's own peak would start from this process's size.
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        assert process.returncode == 0, line
        results = json.loads((Path(folder) / "run.json").read_text())["results"]
    return seconds, peak >> 20, [result["metrics"] for result in results]


@contextmanager
def _cluster() -> Iterator[str]:
    from distributed import Client

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        file = str(Path(folder) / "scheduler.json")
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        for words in (["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"]):
            line = [sys.executable, "-m", "dask", *words, *local, "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(line, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
        with Client(scheduler_file=file) as client:
            client.wait_for_workers(2, timeout=120)
        yield file


def workers() -> None:
    short = LONG.replace("runs=100", "runs=2")
    _command(short, "--jobs", "1")
    timings = {"one job": _command(LONG, "--jobs", "1"), "two jobs": _command(LONG, "--jobs", "2")}
    with _cluster() as scheduler:
        _command(short, "--scheduler", scheduler)
        timings["two Dask workers"] = _command(LONG, "--scheduler", scheduler)
    print(f"`{LONG}`\n\n| Where | Seconds | Against one job | Same figures |\n|---|--:|--:|---|")
    alone, *_, figures = timings["one job"]
    for name, (seconds, _, found) in timings.items():
        print(f"| {name} | {seconds:.1f} | {alone / seconds:.2f}× | {'yes' if found == figures else 'NO'} |")


def memory() -> None:
    print("| Plan | Peak MB at 1,000 folds | At 10,000 |\n|---|--:|--:|")
    plans: dict[str, Callable[[int], str]] = {
        "more runs": lambda n: f"data pima | resample smote | mine car | eval gmean, auc runs={100 * n}",
        "more alternatives": lambda n: (
            f"data pima | resample smote(k={list(range(1, 10 * n + 1))}) | mine car | eval gmean, auc runs=10"
        ),
    }
    for name, plan in plans.items():
        _command(plan(1).replace("runs=10", "runs=1"), "--jobs", "1")
        small, large = (_command(plan(n), "--jobs", "1")[1] for n in (1, 10))
        print(f"| {name} | {small} | {large} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, workers, storing)}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
        print()
