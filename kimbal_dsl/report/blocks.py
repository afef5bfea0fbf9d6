"""What a report is made of. A `str` is a sentence of kimbal's, with names in backticks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.render.chart import Chart
from kimbal_dsl.store.record import Result
from kimbal_dsl.views.ranks import RankDiagram


@dataclass(frozen=True, eq=False)
class Table:
    """`topic` is what `--table` calls it. `shades` tint the figures, each from 0 to 1."""

    topic: str
    grid: Grid
    shades: np.ndarray | None = None


@dataclass(frozen=True)
class Plots:
    """Charts side by side, worked out only for a format that draws them."""

    charts: Callable[[], Sequence[Chart | None]]


@dataclass(frozen=True)
class Intervals:
    """Each result's mean and interval, on a scale that they share."""

    results: Sequence[Result]
    metrics: Sequence[str]


Block = Table | Plots | Intervals | RankDiagram | str


@dataclass(frozen=True)
class Part:
    """`subject` names the data set or pipeline, where the section has to say which."""

    subject: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


def tables(topic: str, *grids: Grid | str | None) -> list[Block]:
    return [Table(topic, grid) if isinstance(grid, Grid) else grid for grid in grids if grid]
