"""A report's tables as CSV: one table a file, for every result, with figures as unrounded numbers."""

from collections.abc import Callable, Iterator
from functools import partial
from math import isnan
from typing import Any

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.render.markup import csv_text
from kimbal_dsl.report.outline import Outline
from kimbal_dsl.store.class_summaries import read_class_summary
from kimbal_dsl.store.record import Result
from kimbal_dsl.store.tables import subgroup_records
from kimbal_dsl.views.class_summary import class_summary_records
from kimbal_dsl.views.classes import confusion_counts, per_class_scores
from kimbal_dsl.views.model import ModelView
from kimbal_dsl.views.risks import risk_records

Records = Iterator[dict[str, Any]]


def _selected_results(outline: Outline) -> Iterator[tuple[Result, dict[str, Any]]]:
    """The chosen result, or all, each with the columns that identify it."""
    for number, result in enumerate(outline.record.results, 1):
        if outline.chosen is None or outline.chosen is result:
            yield result, {"number": number, "data": result.data, "pipeline": result.pipeline}


def _score_records(outline: Outline) -> Records:
    parts = {"": "mean", "_std": "std", "_low": "low", "_high": "high"}
    for result, key_columns in _selected_results(outline):
        estimates = {
            metric + suffix: getattr(estimate, part)
            for metric, estimate in result.metrics.items()
            for suffix, part in parts.items()
        }
        swept = {f"swept_{key}": value for key, value in result.swept.items()}
        yield key_columns | {"status": result.status} | swept | estimates


def _subgroup_records(outline: Outline) -> Records:
    for result, key_columns in _selected_results(outline):
        yield from (key_columns | row for row in subgroup_records(result))


def _comparison_records(outline: Outline) -> Records:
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


def _class_records(outline: Outline) -> Records:
    for result, key_columns in _selected_results(outline):
        yield from (
            key_columns | {"class": name} | row._asdict() for name, row in per_class_scores(result).items()
        )


def _confusion_records(outline: Outline) -> Records:
    for result, key_columns in _selected_results(outline):
        for actual, counts in zip(result.classes, confusion_counts(result).tolist(), strict=False):
            for prediction, rows in zip(result.classes, counts, strict=True):
                yield key_columns | {"actual": actual, "prediction": prediction, "rows": rows}


def _risk_records(table: str, outline: Outline) -> Records:
    for result, key_columns in _selected_results(outline):
        yield from (key_columns | row for row in risk_records(outline.folder, result, table))


def _column_records(outline: Outline) -> Records:
    for result in {result.dataset: result for result, _ in _selected_results(outline)}.values():
        summary = read_class_summary(outline.folder, result)
        yield from ({"data": result.data} | row for row in class_summary_records(summary))


def _resampling_records(outline: Outline) -> Records:
    for result, key_columns in _selected_results(outline):
        if (final := result.final) and final.resampled:
            for name, before in final.before.items():
                yield key_columns | {"class": name, "before": before, "after": final.after.get(name, 0)}


def _rule_records(outline: Outline) -> Records:
    """The leading rules, or all if their weights add up; of a model without rules, its own table."""
    featured = outline.featured(outline.readable())
    for result, key_columns in _selected_results(outline):
        if result not in featured:
            continue
        view = ModelView.load(outline.folder, result)
        if (rules := view.rules) is None:
            yield from (key_columns | record for record in view.records())
            continue
        shown = range(len(rules)) if rules.weight is not None else view.first_rules(outline.max_rules)
        columns = view.held_out.columns() if view.held_out else {}
        for i, row in zip(shown, rules.take(shown).to_frame().to_dict("records"), strict=True):
            held_out = {
                name: None if isnan(values[i]) else float(values[i]) for name, values in columns.items()
            }
            yield key_columns | {"rule": i + 1} | row | held_out


def _data_records(outline: Outline) -> Records:
    for dataset in outline.record.datasets:
        for name, rows in dataset.report.classes.items():
            yield {"data": dataset.name, "target": dataset.report.target, "class": name, "rows": rows}


def _version_records(outline: Outline) -> Records:
    yield from ({"package": name, "version": version} for name, version in outline.record.versions.items())


_SHEETS: dict[str, Callable[[Outline], Records]] = {
    "scores": _score_records,
    "subgroups": _subgroup_records,
    "comparison": _comparison_records,
    "classes": _class_records,
    "confusion": _confusion_records,
    "calibration": partial(_risk_records, "calibration"),
    "gains": partial(_risk_records, "gains"),
    "decision-curve": partial(_risk_records, "decision_curve"),
    "rules": _rule_records,
    "resampling": _resampling_records,
    "data": _data_records,
    "columns": _column_records,
    "versions": _version_records,
}


def csv(outline: Outline, topic: str | None = None) -> str:
    """By default the scores; of a run without any, its rules or its resampling."""
    unscored = () if any(r.eval_options for r in outline.record.results) else ("rules", "resampling")
    for name in [topic] if topic else [*unscored, "scores"]:
        if rows := list(_SHEETS[name](outline) if name in _SHEETS else ()):
            header = list(dict.fromkeys(key for row in rows for key in row))
            return csv_text(header, ([row.get(key) for key in header] for row in rows))
    present = [name for name, sheet in _SHEETS.items() if next(sheet(outline), None)]
    raise KimbalError(f"this run has no `{topic}` table as CSV", f"choose from {format_names(present)}")
