"""Validation curves: scores against a parameter that the spec sweeps."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kimbal_dsl.render.chart import Axis, Chart, Series, format_tick
from kimbal_dsl.store.ranking import mean_score, metric_names
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.scores import group_by_dataset

_MAX_TICKS = 8


def sweep_charts(record: RunRecord, positions: Sequence[int]) -> list[Chart]:
    """For each metric and data set of one experiment, a chart along the parameter with the most values."""
    results = [record.results[index] for index in positions]
    values: dict[str, set[float]] = defaultdict(set)
    groups = group_by_dataset(results)
    for result in results:
        for parameter, value in result.swept.items():
            if not isinstance(value, str):
                values[parameter].add(value)
    parameter = max(values, key=lambda parameter: len(values[parameter]), default="")
    if len(values[parameter]) < 2:
        return []
    percent = parameter in ("labelled", "holdout") or any(
        argument.is_percent for result in results for argument in result.sweep if argument.name == parameter
    )
    x = _swept_axis(parameter, sorted(values[parameter]), percent)
    charts = (
        _sweep_chart(
            f"{metric} against {parameter}" + (f" on {data}" if len(groups) > 1 else ""), group, metric, x
        )
        for metric in metric_names(results)
        for data, group in groups.items()
    )
    return [chart for chart in charts if chart]


def _swept_axis(parameter: str, values: list[float], percent: bool) -> Axis:
    """The x axis for sorted values: logarithmic if they bunch at the low end, with ticks kept apart."""
    low, high = values[0], values[-1]
    log = low > 0 and high / low >= 20 and float(np.median(values)) < low + (high - low) / 4
    axis = Axis(parameter, low, high, (), log)
    ticks = [low]
    for value in values[1:]:
        if axis.normalize(value) - axis.normalize(ticks[-1]) >= 1 / (_MAX_TICKS + 2):
            ticks.append(value)
    return Axis(parameter, low, high, tuple((value, format_tick(value, percent)) for value in ticks), log)


def _sweep_chart(title: str, results: list[Result], metric: str, x: Axis) -> Chart | None:
    """One metric's chart, with a line for each set of results that differ only along `x`."""
    lines: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if mean_score(result, metric) is not None:
            lines[_series_name(result, x.label)].append(result)
    series = [
        _sweep_series(name or metric, group, metric, x, hue)
        for hue, (name, group) in enumerate(lines.items())
    ]
    if not series:
        return None
    y_values = np.concatenate([part for s in series for part in (s.y, s.low, s.high) if part is not None])
    caption = "Bars are 95% intervals." if any(s.low is not None for s in series) else ""
    return Chart(title, x, Axis.from_values(metric, y_values), tuple(series), caption)


def _sweep_series(name: str, results: list[Result], metric: str, x: Axis, hue: int) -> Series:
    """One line, with intervals if every point has one. A pipeline without the parameter is level."""
    if not isinstance(results[0].swept.get(x.label), int | float):
        level = np.full(2, results[0].metrics[metric].mean)
        return Series(name, np.array([x.low, x.high]), level, color_index=hue)
    points = [(r.swept.get(x.label), e.mean, e.low, e.high) for r in results for e in [r.metrics[metric]]]
    table = np.array([point for point in points if isinstance(point[0], int | float)], np.float64)
    swept_values, mean, low, high = table[table[:, 0].argsort()].T
    if np.isnan(low).any():
        return Series(name, swept_values, mean, color_index=hue)
    return Series(name, swept_values, mean, "line", low, high, hue)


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
