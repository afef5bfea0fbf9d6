"""What a report is made of. A `str` is a sentence of kimbal's, with names in backticks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.methods.display import Form
from kimbal_dsl.render.chart import Chart, RankDiagram
from kimbal_dsl.store.record import Result


@dataclass(frozen=True, eq=False)
class TableBlock:
    """A table in a report. `topic` is its name for `--table`; `shades` are heat-map values from 0 to 1."""

    topic: str
    grid: Grid
    shades: np.ndarray | None = None


@dataclass(frozen=True)
class PlotsBlock:
    """Charts side by side, computed lazily, as only HTML draws them."""

    charts: Callable[[], Sequence[Chart | None]]


@dataclass(frozen=True)
class IntervalsBlock:
    """A forest plot: each result's mean and interval, on one axis for each metric."""

    results: Sequence[Result]
    metrics: Sequence[str]


Block = TableBlock | PlotsBlock | IntervalsBlock | RankDiagram | Form | str


@dataclass(frozen=True)
class Subsection:
    """A subsection. `subject` is its heading, a data set or pipeline, and may be empty."""

    subject: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Subsection]


def table_blocks(topic: str, *grids: Grid | str | None) -> list[Block]:
    """Wrap each grid as a table of this topic. Sentences pass through, and None is dropped."""
    return [TableBlock(topic, grid) if isinstance(grid, Grid) else grid for grid in grids if grid]
