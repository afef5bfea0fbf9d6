"""What the speed suites share: a case, its timing beside the peer, and the table of ratios."""

import ctypes
import gc
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from kimbal_dsl.core.thread_limits import SINGLE_THREAD_ENV

DATA = Path(os.environ.get("KIMBAL_BENCHMARK_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Case:
    """One job done by kimbal and, where another tool does it, by the fastest peer.

    `agree(ours, theirs)` gets both answers, raises if ours is worse, and says how they compare. `tenth` is
    our side on a tenth of the rows, for the growth at ten times the size.
    """

    group: str
    name: str
    ours: Callable[[], Any]
    peer_name: str = ""
    peer: Callable[[], Any] | None = None
    agree: Callable[[Any, Any], str] | None = None
    tenth: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Timing:
    """A case's measurements: CPU seconds of both sides, extra memory, and growth at ten times the rows."""

    case: Case
    ours: float
    peer: float | None
    answer: str
    megabytes: float
    growth: float | None

    @property
    def ratio(self) -> float | None:
        return None if self.peer is None else self.peer / self.ours


def processor_seconds() -> float:
    """CPU time of this process and its finished children, which a busy machine disturbs least."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_time(work: Callable[[], Any], budget: float = 1.0, least: int = 1) -> tuple[float, Any]:
    """The fastest of up to five calls, as many as fit the budget in seconds, and the answer."""
    times: list[float] = []
    while len(times) < least or (len(times) < 5 and sum(times) < budget):
        answer = None  # Free the last answer before the clock starts.
        start = processor_seconds()
        answer = work()
        times.append(processor_seconds() - start)
    return min(times), answer


def _resident_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def extra_megabytes(work: Callable[[], Any]) -> float:
    """How far the work lifts this process's memory at its peak. Needs Linux."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Else freed memory would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident_megabytes("VmRSS")
    work()
    return _resident_megabytes("VmHWM") - before


def measure(case: Case) -> Timing:
    """Time both sides of a case on one thread, and compare their answers."""
    with threadpool_limits(1):
        if case.tenth:
            case.tenth()  # Compiles, where memory is not being measured.
        megabytes = extra_megabytes(case.ours)
        ours, our_answer = best_time(case.ours)
        if ours < 0.5:  # The first call may have compiled.
            megabytes = extra_megabytes(case.ours)
        growth = ours / best_time(case.tenth, budget=0.2)[0] if case.tenth else None
        peer, peer_answer = best_time(case.peer) if case.peer else (None, None)
    answer = case.agree(our_answer, peer_answer) if case.agree else ""
    return Timing(case, ours, peer, answer, megabytes, growth)


def report(cases: Iterable[Case]) -> None:
    """Time each case and print a Markdown row for it, then each group's geometric mean."""
    print("| Work | Input | kimbal, s | Extra MB | At 10× rows | Peer | Peer, s | Ratio | Answer |")
    print("|---|---|--:|--:|--:|---|--:|--:|---|")
    ratios: dict[str, list[float]] = {}
    for case in cases:
        timing = measure(case)
        cells = [case.group, case.name, f"{timing.ours:.3g}", f"{timing.megabytes:.0f}"]
        cells.append("" if timing.growth is None else f"{timing.growth:.1f}×")
        if timing.ratio is None:
            cells += ["", "", ""]
        else:
            ratios.setdefault(case.group, []).append(timing.ratio)
            cells += [case.peer_name, f"{timing.peer:.3g}", f"{timing.ratio:.1f}×"]
        print(
            f"| {' | '.join(cell.replace('|', '&#124;') for cell in [*cells, timing.answer])} |", flush=True
        )
    print()
    for group, values in ratios.items():
        print(
            f"- {group}: {statistics.geometric_mean(values):.1f}× (geometric mean), least {min(values):.1f}×"
        )


@dataclass(frozen=True)
class Spent:
    """A whole process's resource usage: wall and CPU seconds, peak memory, and what it printed."""

    clock: float
    processor: float
    megabytes: float
    output: str


def whole_process(
    words: Sequence[str | Path], folder: Path, python: str = sys.executable, **environment: str
) -> Spent:
    """Run Python with these words, on one thread and with bytecode as an install has it."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    variables |= SINGLE_THREAD_ENV | {"PYTHONPATH": str(Path(__file__).parents[1])} | environment
    # A child's own peak starts from its parent's size, so a small process stands between.
    launcher = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr); sys.exit(status)"
    )
    argv = [sys.executable, "-S", "-c", launcher, python, *words]
    clock, processor = time.perf_counter(), processor_seconds()
    done = subprocess.run(
        argv, cwd=folder, env=variables, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stderr
    peak = int(done.stderr.split()[-1]) / 1024
    return Spent(time.perf_counter() - clock, processor_seconds() - processor, peak, done.stdout)
