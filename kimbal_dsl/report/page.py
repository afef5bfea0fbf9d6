"""The report as one HTML file, with no script and nothing to fetch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.resources import files
from itertools import groupby
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from kimbal_dsl.core.text import counted, one_line, printable
from kimbal_dsl.core.version import VERSION
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.render.chart import Chart, Series
from kimbal_dsl.render.markup import code_spans
from kimbal_dsl.render.svg import chart_svg, swatch_svg
from kimbal_dsl.report.blocks import Plots
from kimbal_dsl.report.diagrams import intervals_svg, ranks_svg
from kimbal_dsl.report.outline import Outline
from kimbal_dsl.store.ranking import best_of, metrics_of
from kimbal_dsl.store.record import RunRecord
from kimbal_dsl.views.results import estimate_text, experiments_of, failures_of, notes_of, result_name
from kimbal_dsl.views.scores import by_data

# What tells a report, which may be replaced, from somebody's file.
SIGNATURE = (
    '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    '<meta name="generator" content="kimbal '
)
_SIZES = {1: (620, 360), 2: (388, 300), 3: (252, 220)}
_MOST_FINDINGS = 6
_LONGEST_TITLE = 100


@dataclass(frozen=True)
class Figure:
    """Charts that share a legend and a caption."""

    charts: Sequence[Chart]
    legend: Sequence[Series]
    caption: str
    size: tuple[int, int]


def report_html(outline: Outline) -> str:
    record, spec = outline.record, outline.folder.spec
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_harmless
    )
    environment.filters |= {"sentence": _sentence, "kind": lambda block: type(block).__name__}
    package = files("kimbal_dsl.report")
    page = environment.from_string((package / "report.html.j2").read_text(encoding="utf-8")).render(
        version=VERSION,
        style=Markup((package / "report.css").read_text(encoding="utf-8")),
        title=_title(spec, record),
        facts=_facts(record),
        warning=_warning(record),
        failures=failures_of(record),
        findings=list(_findings(record)),
        lone=record.results[0] if len(record.results) == 1 else None,
        meanings={name: METRICS[name].text for name in metrics_of(record.results)},
        spec=spec.replace("\r\n", "\n").strip().split("\n"),
        pinned=_pinned(outline),
        notes=notes_of(record),
        sections=outline.sections(),
        estimate_text=estimate_text,
        figures=_figures,
        chart_svg=chart_svg,
        swatch_svg=swatch_svg,
        intervals_svg=intervals_svg,
        ranks_svg=ranks_svg,
    )
    return page + "\n"


def _pinned(outline: Outline) -> str:
    file = outline.folder.pinned_file
    return file.read_text(encoding="utf-8", errors="replace").strip() if file.is_file() else ""


def _harmless(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _sentence(text: str) -> Markup:
    parts = code_spans(printable(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if code else part for part, code in parts)


def _title(spec: str, record: RunRecord) -> str:
    """The comment that opens the spec, if it is a line on its own; else what was run."""
    heading = re.match(r"\s*#+ *(\S.*)\n(?![ \t]*#)", spec)
    if heading and len(heading[1]) <= _LONGEST_TITLE:
        return one_line(heading[1].strip())
    pipelines = len({(result.experiment, result.label) for result in record.results})
    if len(record.datasets) != 1:
        return f"{counted(pipelines, 'pipeline')} on {counted(len(record.datasets), 'data set')}"
    [dataset] = record.datasets
    if all(result.final and not result.final.has_model for result in record.results):
        return f"Preparing {dataset.name}"
    binary = len(dataset.report.classes) == 2
    outcome = f"{dataset.report.target} = {dataset.report.positive}" if binary else dataset.report.target
    return f"Predicting {outcome} in {dataset.name}"


def _facts(record: RunRecord) -> list[str]:
    seconds = record.seconds
    took = f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
    return [
        *[record.spec_name] * (not record.spec_name.startswith("<")),
        f"{datetime.fromisoformat(record.started):%Y-%m-%d %H:%M %Z}",
        counted(len(record.results), "result"),
        *[f"took {took}"] * bool(seconds),
    ]


def _warning(record: RunRecord) -> str:
    done, folds = (sum(getattr(r, part) for r in record.results) for part in ("folds_done", "folds"))
    if record.status == "cancelled":
        far = f" after {done:,} of {counted(folds, 'fold')}" * bool(folds)
        return f"This run was stopped{far}. Unfinished results are scored on the folds that had ended."
    if record.status in ("running", "waiting"):
        return "This run had not ended when the report was made: it was still going, or had been killed."
    return ""


def _findings(record: RunRecord) -> Iterator[str]:
    """The verdicts or, without a comparison, which pipeline led."""
    verdicts = [
        f"{c.setting}: " * bool(c.setting)
        + f"{c.data[0]}: " * (len(c.data) == 1 and len(record.datasets) > 1)
        + c.verdict.sentence
        for c in record.comparisons
    ]
    for places in experiments_of(record):
        results = [record.results[at] for at in places]
        scored = [result for result in results if result.status == "done" and result.metrics]
        compared = any(c.experiment == results[0].experiment for c in record.comparisons)
        alike = all(result.evaluation == results[0].evaluation for result in scored)
        if scored[1:] and alike and not compared and len(by_data(results)) == 1:
            best, metric = best_of(scored), metrics_of(scored)[0]
            verdicts.append(
                f"Of {len(scored)} pipelines, `{result_name(record, best)}` led on {metric} with"
                f" {estimate_text(metric, best.metrics.get(metric))}. The lead was not tested, and the best"
                " of many scores tends to flatter its pipeline."
            )
    yield from verdicts[:_MOST_FINDINGS]
    if verdicts[_MOST_FINDINGS:]:
        yield f"There are {len(verdicts) - _MOST_FINDINGS} more findings below."
    if record.expectations and all(expected.holds for expected in record.expectations):
        texts = list(dict.fromkeys(expected.text for expected in record.expectations))
        named = ", ".join(f"`{text}`" for text in texts) if len(texts) <= 3 else f"all {len(texts)} of them"
        yield f"The spec's expectations hold: {named}."


def _figures(plots: Plots) -> Iterator[Figure]:
    charts = [chart for chart in plots.charts() if chart]
    size = _SIZES[len(charts) if len(charts) < 3 else 2 if len(charts) == 4 else 3] if charts else (0, 0)

    def legend(chart: Chart) -> list[Series]:
        return [series for series in chart.series if series.mark != "guide"][1:] and list(chart.series)

    def look(chart: Chart) -> tuple[Any, ...]:
        return chart.caption, [(s.name, s.hue, s.mark) for s in legend(chart) if s.mark != "guide"]

    for _, group in groupby(charts, look):
        alike = list(group)
        guides = [series for series in alike[0].series if series.mark == "guide"]
        yield Figure(alike, legend(alike[0]) or guides, alike[0].caption, size)
