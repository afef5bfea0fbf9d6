"""The account of how a source was read."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ColumnReport:
    """`kind` is numeric, categorical, date, text or identifier; `reason` says why a column is unused."""

    name: str
    kind: str
    missing: int
    used: bool
    reason: str = ""


@dataclass(frozen=True)
class DataReport:
    """What `kimbal inspect` shows, and what a run folder keeps of it."""

    rows: int
    target: str
    classes: dict[str, int]
    columns: tuple[ColumnReport, ...]
    positive: str = ""
    rows_without_target: int = 0
    notes: tuple[str, ...] = ()
    graph: dict[str, Any] | None = None
