"""Scores against a parameter that the spec sweeps."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kimbal_dsl.render.chart import Axis, Chart, Series, tick_text
from kimbal_dsl.store.ranking import mean_of, metrics_of
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.scores import by_data

_MOST_TICKS = 8


def sweep_charts(record: RunRecord, places: Sequence[int]) -> list[Chart]:
    """For each metric and data set of one experiment, a chart along the parameter with the most values."""
    results = [record.results[at] for at in places]
    values: dict[str, set[float]] = defaultdict(set)
    groups = by_data(results)
    for result in results:
        for key, value in result.swept.items():
            if not isinstance(value, str):
                values[key].add(value)
    key = max(values, key=lambda key: len(values[key]), default="")
    if len(values[key]) < 2:
        return []
    percent = key in ("labelled", "holdout") or any(
        argument.is_percent for result in results for argument in result.sweep if argument.name == key
    )
    x = _swept_axis(key, sorted(values[key]), percent)
    charts = (
        _chart(f"{metric} against {key}" + f" on {data}" * (len(groups) > 1), own, metric, x)
        for metric in metrics_of(results)
        for data, own in groups.items()
    )
    return [chart for chart in charts if chart]


def _swept_axis(key: str, values: list[float], percent: bool) -> Axis:
    low, high = values[0], values[-1]
    log = low > 0 and high / low >= 20 and float(np.median(values)) < low + (high - low) / 4
    axis = Axis(key, low, high, (), log)
    kept = [low]
    for value in values[1:]:
        if axis.share(value) - axis.share(kept[-1]) >= 1 / (_MOST_TICKS + 2):
            kept.append(value)
    return Axis(key, low, high, tuple((value, tick_text(value, percent)) for value in kept), log)


def _chart(title: str, results: list[Result], metric: str, x: Axis) -> Chart | None:
    lines: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if mean_of(result, metric) is not None:
            lines[_series_name(result, x.label)].append(result)
    series = [_line(name or metric, own, metric, x, hue) for hue, (name, own) in enumerate(lines.items())]
    if not series:
        return None
    heights = np.concatenate([part for s in series for part in (s.y, s.low, s.high) if part is not None])
    caption = "Bars are 95% intervals." if any(s.low is not None for s in series) else ""
    return Chart(title, x, Axis.over(metric, heights), tuple(series), caption)


def _line(name: str, results: list[Result], metric: str, x: Axis, hue: int) -> Series:
    """A pipeline that lacks the swept number is a level line."""
    if not isinstance(results[0].swept.get(x.label), int | float):
        level = np.full(2, results[0].metrics[metric].mean)
        return Series(name, np.array([x.low, x.high]), level, hue=hue)
    points = [(r.swept.get(x.label), e.mean, e.low, e.high) for r in results for e in [r.metrics[metric]]]
    table = np.array([point for point in points if isinstance(point[0], int | float)], np.float64)
    along, mean, low, high = table[table[:, 0].argsort()].T
    if np.isnan(low).any():
        return Series(name, along, mean, hue=hue)
    return Series(name, along, mean, "line", low, high, hue)


def _series_name(result: Result, parameter: str) -> str:
    """The result's label with the swept argument cut out, which is the same along one line."""
    argument = {argument.name: argument for argument in result.sweep}.get(parameter)
    if argument is None or isinstance(argument.value, str):
        return result.label
    matches = list(re.finditer(rf"\b{re.escape(argument.text)}(?![\w.%])", result.label))
    if not matches:
        return result.label
    before, after = result.label[: matches[-1].start()], result.label[matches[-1].end() :]
    name = before + after[2:] if after.startswith(", ") else before.removesuffix(", ") + after
    return re.sub(r" ?\(\)", "", name).strip(" |")
