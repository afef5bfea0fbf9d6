"""A plot as plain data, ready to be drawn anywhere."""

from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Literal

import numpy as np

Mark = Literal["line", "guide", "points", "synthetic", "removed"]


@dataclass(frozen=True, eq=False)
class Series:
    """A `guide` is a faint line to judge the others by; `synthetic` and `removed` are kinds of points.

    `low` and `high` are an interval round each `y`. Series with the same `hue` share a colour.
    """

    name: str
    x: np.ndarray
    y: np.ndarray
    mark: Mark = "line"
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    hue: int = 0


@dataclass(frozen=True)
class Axis:
    """`ticks` are values with their text, between `low` and `high`."""

    label: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    log: bool = False

    @classmethod
    def over(cls, label: str, values: np.ndarray | list[float], *, percent: bool = False) -> "Axis":
        """An axis that ends on round numbers and holds every finite value."""
        finite = np.asarray(values, np.float64)
        finite = finite[np.abs(finite) < 1e300]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        if high - low <= 1e-9 * max(abs(low), 1e-9):
            low, high = low - (abs(low) / 20 or 0.5), high + (abs(high) / 20 or 0.5)
        unit = 10.0 ** floor(log10((high - low) / 5))
        step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= 6)
        marks = [step * at for at in range(floor(low / step + 1e-9), ceil(high / step - 1e-9) + 1)]
        return cls(label, marks[0], marks[-1], tuple((mark, tick_text(mark, percent)) for mark in marks))

    def share(self, values: np.ndarray | float) -> np.ndarray:
        """How far along the axis each value lies, from 0 to 1."""
        scale = np.log if self.log else np.asarray
        return (scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low))


@dataclass(frozen=True, eq=False)
class Chart:
    """Names are users' text, never markup. `caption` says how to read the plot."""

    title: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]
    caption: str = ""


def tick_text(value: float, percent: bool = False) -> str:
    return f"{value * 100:.10g}%" if percent else f"{value:,.10g}"
