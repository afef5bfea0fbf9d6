"""The report as one HTML file, with no script and nothing to fetch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from itertools import groupby
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from kimbal_dsl.core.text import duration_text, one_line, pluralize, printable
from kimbal_dsl.core.version import VERSION
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.methods.display import Form
from kimbal_dsl.render.chart import Chart, Series
from kimbal_dsl.render.markup import code_spans
from kimbal_dsl.render.svg import chart_svg, swatch_svg
from kimbal_dsl.render.svg_diagrams import forest_plot_svg, rank_diagram_svg
from kimbal_dsl.report.blocks import IntervalsBlock, PlotsBlock, TableBlock
from kimbal_dsl.report.outline import Outline
from kimbal_dsl.store.ranking import metric_names
from kimbal_dsl.store.record import RunRecord
from kimbal_dsl.views.results import failure_messages, note_messages
from kimbal_dsl.views.verdicts import averaging_sentences, best_sentences, warning_sentences

# What tells a report, which may be replaced, from somebody's file.
SIGNATURE = (
    '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    '<meta name="generator" content="kimbal '
)
# A chart's width and height in pixels, by the number of charts in a row.
_CHART_SIZES = {1: (620, 360), 2: (388, 300), 3: (252, 220)}
_MAX_FINDINGS = 6
_MAX_TITLE_LENGTH = 100


@dataclass(frozen=True)
class Figure:
    """Charts that share a legend and a caption."""

    charts: Sequence[Chart]
    legend: Sequence[Series]
    caption: str
    size: tuple[int, int]


def render_html(outline: Outline) -> str:
    """Render the whole report from its template."""
    record, spec = outline.record, outline.folder.spec
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_sanitize
    )
    environment.filters["sentence"] = _sentence_html
    environment.tests["table"] = lambda block: isinstance(block, TableBlock)
    environment.tests["form"] = lambda block: isinstance(block, Form)
    environment.tests["plots"] = lambda block: isinstance(block, PlotsBlock)
    environment.tests["intervals"] = lambda block: isinstance(block, IntervalsBlock)
    package = files("kimbal_dsl.report")
    page = environment.from_string((package / "report.html.j2").read_text(encoding="utf-8")).render(
        version=VERSION,
        style=Markup((package / "report.css").read_text(encoding="utf-8")),
        title=_title(spec, record),
        byline=_byline(record),
        warning=_incomplete_warning(record),
        failures=failure_messages(record),
        findings=list(_findings(record)),
        has_saved_model=any(result.is_saved_model for result in record.results),
        only_result=record.results[0] if len(record.results) == 1 else None,
        metric_descriptions={name: METRICS[name].description for name in metric_names(record.results)},
        spec=spec.replace("\r\n", "\n").strip().split("\n"),
        pinned=_read_pinned_spec(outline),
        notes=note_messages(record),
        sections=outline.sections(),
        figures=_group_figures,
        chart_svg=chart_svg,
        swatch_svg=swatch_svg,
        intervals_svg=intervals_svg,
        rank_diagram_svg=rank_diagram_svg,
    )
    return page + "\n"


def _read_pinned_spec(outline: Outline) -> str:
    """The text of the run's pinned spec, or "" if it has none."""
    file = outline.folder.pinned_file
    return file.read_text(encoding="utf-8", errors="replace").strip() if file.is_file() else ""


def _sanitize(value: Any) -> Any:
    """Replace control characters in a string that the template is about to write."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _sentence_html(text: str) -> Markup:
    """Escape a sentence for HTML, with its code spans as `<code>`."""
    parts = code_spans(printable(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if code else part for part, code in parts)


def _title(spec: str, record: RunRecord) -> str:
    """The report's title: the spec's opening comment if that is one short line, else what was run."""
    heading = re.match(r"\s*#+ *(\S.*)\n(?![ \t]*#)", spec)
    if heading and len(heading[1]) <= _MAX_TITLE_LENGTH:
        return one_line(heading[1].strip())
    pipelines = len({(result.experiment, result.label) for result in record.results})
    if len(record.datasets) != 1:
        return f"{pluralize(pipelines, 'pipeline')} on {pluralize(len(record.datasets), 'data set')}"
    [dataset] = record.datasets
    if all(result.final and not result.final.has_model for result in record.results):
        return f"Preparing {dataset.name}"
    binary = len(dataset.report.classes) == 2
    outcome = f"{dataset.report.target} = {dataset.report.positive}" if binary else dataset.report.target
    return f"Predicting {outcome} in {dataset.name}"


def _byline(record: RunRecord) -> list[str]:
    """The items of the line under the title: spec file, start time, number of results and duration."""
    items = [] if record.spec_name.startswith("<") else [record.spec_name]
    items.append(f"{datetime.fromisoformat(record.started):%Y-%m-%d %H:%M %Z}")
    items.append(pluralize(len(record.results), "result"))
    if record.seconds:
        items.append(f"took {duration_text(record.seconds)}")
    return items


def _incomplete_warning(record: RunRecord) -> str:
    """The warning for a run that did not finish, or ""."""
    done = sum(result.folds_done for result in record.results)
    folds = sum(result.folds for result in record.results)
    if record.status == "cancelled":
        progress = f" after {done:,} of {pluralize(folds, 'fold')}" if folds else ""
        return f"This run was stopped{progress}. Unfinished results are scored on the folds that had ended."
    if record.status in ("running", "waiting"):
        return "This run had not ended when the report was made: it was still going, or had been killed."
    return ""


def _findings(record: RunRecord) -> Iterator[str]:
    """The summary's sentences: warnings, test verdicts and the leading pipeline, then the expectations."""
    verdicts = warning_sentences(record, record.results)
    for comparison in record.comparisons:
        prefix = f"{comparison.setting}: " if comparison.setting else ""
        if len(comparison.data) == 1 and len(record.datasets) > 1:
            prefix += f"{comparison.data[0]}: "
        verdicts.append(prefix + comparison.verdict.sentence)
    verdicts += [*best_sentences(record, record.results), *averaging_sentences(record.results)]
    yield from verdicts[:_MAX_FINDINGS]
    if len(verdicts) > _MAX_FINDINGS:
        yield f"There are {len(verdicts) - _MAX_FINDINGS} more findings below."
    if record.expectations and all(expected.holds for expected in record.expectations):
        texts = list(dict.fromkeys(expected.text for expected in record.expectations))
        listing = ", ".join(f"`{text}`" for text in texts) if len(texts) <= 3 else f"all {len(texts)} of them"
        yield f"The spec's expectations hold: {listing}."


def intervals_svg(block: IntervalsBlock) -> Markup:
    """Draw the forest plot, naming rows by pipeline or, if there is only one, by data set."""
    results = block.results
    several_pipelines = len({result.label for result in results}) > 1
    names = [result.label if several_pipelines else result.data for result in results]
    estimates = {metric: np.full((len(results), 3), np.nan) for metric in block.metrics}
    for metric, values in estimates.items():
        for row, result in enumerate(results):
            if estimate := result.metrics.get(metric):
                values[row] = estimate.mean, estimate.low, estimate.high
    return forest_plot_svg(names, estimates)


def _group_figures(plots: PlotsBlock) -> Iterator[Figure]:
    """Group neighboring charts that have the same legend and caption into figures."""
    charts = [chart for chart in plots.charts() if chart]
    if not charts:
        return
    size = _CHART_SIZES[2 if len(charts) == 4 else min(len(charts), 3)]

    def legend(chart: Chart) -> list[Series]:
        n_data_series = sum(series.mark != "guide" for series in chart.series)
        return list(chart.series) if n_data_series > 1 else []

    def figure_key(chart: Chart) -> tuple[Any, ...]:
        entries = [series for series in legend(chart) if series.mark != "guide"]
        return chart.caption, [(series.name, series.color_index, series.mark) for series in entries]

    for _, group in groupby(charts, figure_key):
        members = list(group)
        guides = [series for series in members[0].series if series.mark == "guide"]
        yield Figure(members, legend(members[0]) or guides, members[0].caption, size)
