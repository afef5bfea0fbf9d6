"""The events that a run sends to its listener. Records in events never change afterwards."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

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


Event = Started | Compiling | Waiting | Progressed | Finished
Listener = Callable[[Event], None]
