"""A plot as plain data, ready to be drawn anywhere."""

from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Literal

import numpy as np

Mark = Literal["line", "guide", "points", "synthetic", "removed"]
# Beyond this, the span of an axis could overflow.
_MAX_MAGNITUDE = 1e300


@dataclass(frozen=True, eq=False)
class Series:
    """One line or set of points; `x` and `y` have shape (n_points,).

    `mark` is how it is drawn: a `guide` is a faint reference line, and `synthetic` and `removed` are kinds of
    points. `low` and `high` are the ends of error bars on `y`. `color_index` indexes the color cycle;
    a guide has no color, and is dashed at index 0 and solid at any other.
    """

    name: str
    x: np.ndarray
    y: np.ndarray
    mark: Mark = "line"
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    color_index: int = 0


@dataclass(frozen=True)
class Axis:
    """An axis from `low` to `high`. `ticks` are (value, label) pairs in that range."""

    label: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    log: bool = False

    @classmethod
    def from_values(cls, label: str, values: np.ndarray | list[float], *, percent: bool = False) -> "Axis":
        """A linear axis that holds every finite value, with ticks at 1, 2 or 5 times a power of ten."""
        finite = np.asarray(values, np.float64)
        finite = finite[np.abs(finite) < _MAX_MAGNITUDE]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        if high - low <= 1e-9 * max(abs(low), 1e-9):
            low, high = low - (abs(low) / 20 or 0.5), high + (abs(high) / 20 or 0.5)
        magnitude = 10.0 ** floor(log10((high - low) / 5))
        step = next(
            magnitude * multiple for multiple in (1, 2, 5, 10) if (high - low) / (magnitude * multiple) <= 6
        )
        ticks = [step * index for index in range(floor(low / step + 1e-9), ceil(high / step - 1e-9) + 1)]
        return cls(label, ticks[0], ticks[-1], tuple((tick, format_tick(tick, percent)) for tick in ticks))

    def normalize(self, values: np.ndarray | float) -> np.ndarray:
        """Normalize values to the axis: 0 at `low` and 1 at `high`."""
        scale = np.log if self.log else np.asarray
        return (scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low))


@dataclass(frozen=True, eq=False)
class Chart:
    """Names are users' text, never markup. `caption` says how to read the plot.

    `annotations` are short lines of figures that stay with the plot wherever it is drawn.
    """

    title: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]
    caption: str = ""
    annotations: tuple[str, ...] = ()


def format_tick(value: float, percent: bool = False) -> str:
    """Format a tick label, with no trailing zeros."""
    return f"{value * 100:.10g}%" if percent else f"{value:,.10g}"


@dataclass(frozen=True)
class RankDiagram:
    """Pipelines by mean rank, best first. Each of `groups` is the first and last index of a clique.

    A clique is a run of pipelines that do not differ significantly.
    """

    title: str
    labels: tuple[str, ...]
    ranks: tuple[float, ...]
    critical_difference: float
    groups: tuple[tuple[int, int], ...]
    caption: str
