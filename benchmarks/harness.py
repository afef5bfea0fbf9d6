"""What the speed suites share: a case, its timing beside the peer, and the table of ratios."""

import os
import resource
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

DATA = Path(os.environ.get("KIMBAL_BENCHMARK_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Case:
    """One job done by kimbal and, where another tool does it, by the fastest peer.

    `agree(ours, theirs)` gets both answers, raises if ours is worse, and says how they compare.
    """

    group: str
    name: str
    ours: Callable[[], Any]
    peer_name: str = ""
    peer: Callable[[], Any] | None = None
    agree: Callable[[Any, Any], str] | None = None


@dataclass(frozen=True)
class Timing:
    case: Case
    ours: float
    peer: float | None
    answer: str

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


def measure(case: Case) -> Timing:
    with threadpool_limits(1):
        ours, our_answer = best_time(case.ours, least=2)  # The first call may compile.
        if case.peer is None:
            return Timing(case, ours, None, "")
        peer, peer_answer = best_time(case.peer)
    return Timing(case, ours, peer, case.agree(our_answer, peer_answer) if case.agree else "")


def report(cases: Iterable[Case]) -> None:
    """Time each case and print a Markdown row for it, then each group's geometric mean."""
    print("| Work | Input | kimbal, s | Peer | Peer, s | Ratio | Answer |\n|---|---|--:|---|--:|--:|---|")
    ratios: dict[str, list[float]] = {}
    for case in cases:
        timing = measure(case)
        against = " | | "
        if timing.ratio is not None:
            ratios.setdefault(case.group, []).append(timing.ratio)
            against = f"{case.peer_name} | {timing.peer:.3g} | {timing.ratio:.1f}×"
        print(f"| {case.group} | {case.name} | {timing.ours:.3g} | {against} | {timing.answer} |", flush=True)
    for group, found in ratios.items():
        print(
            f"\n{group}: {statistics.geometric_mean(found):.1f}× on the geometric mean, least {min(found):.1f}×"
        )
