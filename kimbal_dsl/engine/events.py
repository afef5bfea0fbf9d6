"""The events that a run sends to its listener. Records in events never change afterwards."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kimbal_dsl.core.text import pluralize
from kimbal_dsl.store.record import Result, RunRecord

COMPILING_NOTE = "Compiling for this machine. Later runs skip this."
WAITING_NOTE = "No worker is connected to the scheduler. The run goes on when one joins."


@dataclass(frozen=True)
class Started:
    """Sent first. `reused` counts the fits that the folder already held."""

    folder: Path
    record: RunRecord
    reused: int


@dataclass(frozen=True)
class Compiling:
    """Sent once, when a kernel is not in the disk cache. It may come from another thread."""


@dataclass(frozen=True)
class Waiting:
    """Sent whenever a cluster turns out to have no worker."""


@dataclass(frozen=True)
class LongRun:
    """Sent once, as soon as over a minute's work is seen to be left: `seconds`, or more if `is_lower_bound`.

    `change` is the one to the spec that would shorten the run most, by `saved_share`; "" if none is known.
    """

    seconds: float
    is_lower_bound: bool
    change: str
    saved_share: float

    @property
    def note(self) -> str:
        minutes = round(self.seconds / 60)
        span = pluralize(minutes, "minute") if minutes < 120 else pluralize(round(minutes / 60), "hour")
        advice = "Fewer rows or columns, with `where` or `use=`, would shorten it."
        if self.change:
            advice = f"{self.change} would save about {min(self.saved_share, 0.99):.0%} of that."
        return f"This run will take {'at least' if self.is_lower_bound else 'about'} {span}. {advice}"


@dataclass(frozen=True)
class Progressed:
    """Sent as fits end: `done` of `total`. `changed` holds results by their position in the record."""

    done: int
    total: int
    seconds_left: float | None
    changed: dict[int, Result]


@dataclass(frozen=True)
class Finished:
    """Sent once the folder is complete, also after a cancellation."""

    record: RunRecord


Event = Started | Compiling | Waiting | LongRun | Progressed | Finished
Listener = Callable[[Event], None]
