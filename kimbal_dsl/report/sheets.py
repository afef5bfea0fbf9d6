"""A report's tables as CSV: one table a file, for every result, with figures as unrounded numbers."""

from collections.abc import Callable, Iterator
from math import isnan
from typing import Any

from kimbal_dsl.core.errors import KimbalError, listed
from kimbal_dsl.render.markup import csv_text
from kimbal_dsl.report.outline import Outline
from kimbal_dsl.store.record import Result
from kimbal_dsl.views.classes import class_figures
from kimbal_dsl.views.held_out import held_out
from kimbal_dsl.views.leaves import readable_rules
from kimbal_dsl.views.rules import leading_rules

Rows = Iterator[dict[str, Any]]


def _results(outline: Outline) -> Iterator[tuple[Result, dict[str, Any]]]:
    for number, result in enumerate(outline.record.results, 1):
        if outline.chosen is None or outline.chosen is result:
            yield result, {"number": number, "data": result.data, "pipeline": result.pipeline}


def _scores(outline: Outline) -> Rows:
    parts = {"": "mean", "_std": "std", "_low": "low", "_high": "high"}
    for result, names in _results(outline):
        figures = {
            metric + suffix: getattr(estimate, part)
            for metric, estimate in result.metrics.items()
            for suffix, part in parts.items()
        }
        swept = {f"swept_{key}": value for key, value in result.swept.items()}
        yield names | {"status": result.status} | swept | figures


def _comparison(outline: Outline) -> Rows:
    for compared in outline.record.comparisons:
        verdict = compared.verdict
        for standing in verdict.standings:
            yield {
                "experiment": compared.experiment + 1,
                "data": ", ".join(compared.data),
                "setting": compared.setting,
                "metric": compared.metric,
                "test": verdict.test,
                "baseline": verdict.baseline,
                "pipeline": standing.label,
                **{part: getattr(standing, part) for part in ("mean", "rank", "wins", "ties", "losses", "p")},
            }


def _classes(outline: Outline) -> Rows:
    for result, names in _results(outline):
        yield from (names | {"class": name} | row._asdict() for name, row in class_figures(result).items())


def _confusion(outline: Outline) -> Rows:
    for result, names in _results(outline):
        for actual, counts in zip(result.classes, result.confusion, strict=False):
            for prediction, rows in zip(result.classes, counts, strict=True):
                yield names | {"actual": actual, "prediction": prediction, "rows": rows}


def _resampling(outline: Outline) -> Rows:
    for result, names in _results(outline):
        if (final := result.final) and final.resampled:
            for name, before in final.before.items():
                yield names | {"class": name, "before": before, "after": final.after.get(name, 0)}


def _rules(outline: Outline) -> Rows:
    featured = outline.featured(outline.with_rules())
    for result, names in _results(outline):
        if result in featured and (rules := readable_rules(outline.folder.model(result))) is not None:
            shown = (
                range(len(rules)) if rules.weight is not None else leading_rules(rules, outline.most_rules)
            )
            held = held_out(outline.folder, result)
            tested = held.columns() if held else {}
            for at, row in zip(shown, rules.take(shown).to_frame().to_dict("records"), strict=True):
                yield (
                    names
                    | {"rule": at + 1}
                    | row
                    | {name: None if isnan(own[at]) else float(own[at]) for name, own in tested.items()}
                )


def _data(outline: Outline) -> Rows:
    for dataset in outline.record.datasets:
        for name, rows in dataset.report.classes.items():
            yield {"data": dataset.name, "target": dataset.report.target, "class": name, "rows": rows}


def _versions(outline: Outline) -> Rows:
    yield from ({"package": name, "version": version} for name, version in outline.record.versions.items())


_SHEETS: dict[str, Callable[[Outline], Rows]] = {
    sheet.__name__.removeprefix("_"): sheet
    for sheet in (_scores, _comparison, _classes, _confusion, _rules, _resampling, _data, _versions)
}


def csv(outline: Outline, topic: str | None = None) -> str:
    """By default the scores; of a run without any, its rules or its resampling."""
    unscored = () if any(r.evaluation for r in outline.record.results) else ("rules", "resampling")
    for name in [topic] if topic else [*unscored, "scores"]:
        if rows := list(_SHEETS[name](outline) if name in _SHEETS else ()):
            header = list(dict.fromkeys(key for row in rows for key in row))
            return csv_text(header, ([row.get(key) for key in header] for row in rows))
    present = [name for name, sheet in _SHEETS.items() if next(sheet(outline), None)]
    raise KimbalError(f"this run has no `{topic}` table as CSV", f"choose from {listed(present)}")
