"""An experiment's scores in the shape that reads best for its size."""

from collections.abc import Sequence

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.store.ranking import best_results, mean_score, metric_names
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.results import (
    FIT_TIME,
    estimate_text,
    protocol_text,
    score_text,
    seconds_text,
    shared_protocol_text,
    state_text,
)


def group_by_dataset(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Group results by the name of their data set."""
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.data, []).append(result)
    return groups


def _best_to_highlight(results: Sequence[Result], metric: str) -> list[Result]:
    """The leaders among those evaluated alike. The smallest model is not the best, so `rules` has none."""
    if METRICS[metric].counts_rules:
        return []
    by_protocol: dict[EvaluationOptions | None, list[Result]] = {}
    for result in results:
        by_protocol.setdefault(result.eval_options, []).append(result)
    group_leaders = ((group, best_results(group, metric)) for group in by_protocol.values())
    return [result for group, best in group_leaders if len(best) < len(group) for result in best]


def can_pivot(results: Sequence[Result]) -> bool:
    """Whether several scored pipelines met several data sets."""
    return (
        len(group_by_dataset(results)) > 1
        and len({r.label for r in results}) > 1
        and bool(metric_names(results))
    )


def _single_result_title(result: Result) -> str:
    """Where the scores come from. A saved model's folds only part its rows, and it takes no time to fit."""
    options = result.eval_options
    state = "" if result.status == "done" else f" ({state_text(result)})"
    source = f"from {protocol_text(result)}"
    if options and options.test:
        source = f"on `{options.test}`" + (f" × {options.runs:,} runs" if options.runs > 1 else "")
        source += f", seed {options.seed}"
    elif options and result.is_saved_model and not (options.holdout or options.time):
        source = f"on `{result.data}`"
        source += f", grouped by `{options.group}`" if options.group else ""
    if result.is_saved_model:
        return f"Scores of the saved model {source}{state}"
    time = "" if result.fit_seconds is None else f"; {FIT_TIME} {seconds_text(result.fit_seconds)}"
    return f"Scores {source}{state}{time}"


def single_result_grid(result: Result) -> Grid:
    """The score table of one result, with a row for each metric."""
    rows = tuple(
        (
            name,
            score_text(name, estimate.mean),
            "–"
            if estimate.low is None
            else f"[{score_text(name, estimate.low)}, {score_text(name, estimate.high)}]",
        )
        for name, estimate in result.metrics.items()
    )
    return Grid(("metric", "mean", "95% interval"), rows, frozenset({1, 2}), _single_result_title(result))


def result_list_grid(record: RunRecord, positions: Sequence[int]) -> Grid:
    """A row for each result, numbered as `--pipeline` takes it. What all of them share is in the title."""
    results = [record.results[index] for index in positions]
    metrics, groups = metric_names(results), group_by_dataset(results)
    name_columns = {"#": [str(index + 1) for index in positions]}
    if len(groups) > 1:
        name_columns["data"] = [result.data for result in results]
    if len(groups) < len(results) or len(groups) == 1:
        name_columns["pipeline"] = [result.label for result in results]
    score_columns = {name: [estimate_text(name, r.metrics.get(name)) for r in results] for name in metrics}
    if not metrics and any(r.final and r.final.rules is not None for r in results):
        score_columns["rules"] = [score_text("rules", r.final.rules if r.final else None) for r in results]
    if any(result.fit_seconds is not None for result in results):
        score_columns[FIT_TIME] = [seconds_text(result.fit_seconds) for result in results]
    columns = name_columns | score_columns
    if any(result.status != "done" for result in results):
        columns["status"] = [state_text(result) for result in results]
    row_of = {id(result): row for row, result in enumerate(results)}
    bold = frozenset(
        (row_of[id(result)], column)
        for column, metric in enumerate(metrics, len(name_columns))
        for group in groups.values()
        for result in _best_to_highlight(group, metric)
    )
    subject = results[0].data if len(groups) == 1 else pluralize(len(groups), "data set")
    subject = subject if "pipeline" in name_columns else f"{results[0].pipeline} on {subject}"
    return Grid(
        tuple(columns),
        tuple(zip(*columns.values(), strict=True)),
        frozenset([0, *range(len(name_columns), len(name_columns) + len(score_columns))]),
        f"{subject}: {shared_protocol_text(results)}" + ("; mean [95% interval]" if metrics else ""),
        bold_cells=bold,
    )


def pivot_grid(results: Sequence[Result], metric: str) -> Grid:
    """One metric's means, with a row for each data set and a column for each pipeline."""
    labels = list(dict.fromkeys(result.label for result in results))
    rows, bold = [], set()
    for row, (data, group) in enumerate(group_by_dataset(results).items()):
        cells = {result.label: _pivot_cell(result, metric) for result in group}
        rows.append((data, *(cells.get(label, "–") for label in labels)))
        bold |= {(row, labels.index(result.label) + 1) for result in _best_to_highlight(group, metric)}
    has_partial = any(_is_partial(result, metric) for result in results)
    return Grid(
        ("data", *labels),
        tuple(rows),
        frozenset(range(1, len(labels) + 1)),
        f"Mean {metric}: {shared_protocol_text(results)}",
        "* From only some of the folds." if has_partial else "",
        frozenset(bold),
    )


def _is_partial(result: Result, metric: str) -> bool:
    """Whether its mean comes from only some of the folds."""
    return mean_score(result, metric) is not None and result.status != "done"


def _pivot_cell(result: Result, metric: str) -> str:
    if result.status == "failed":
        return "failed"
    text = score_text(metric, mean_score(result, metric))
    return f"{text}*" if _is_partial(result, metric) else text
