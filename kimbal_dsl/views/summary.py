"""A finished run in brief: what `kimbal run` prints, as text or as JSON."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.store.folder import RunFolder, shows_rules
from kimbal_dsl.store.ranking import best_of, metrics_of
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.classes import class_scores_grid, resampling_grid, resamplings_grid
from kimbal_dsl.views.held_out import held_out
from kimbal_dsl.views.leaves import readable_rules
from kimbal_dsl.views.results import comparison_grid, experiments_of, protocol_text, state_text
from kimbal_dsl.views.rules import default_text, leading_rules, rules_grid, with_figures
from kimbal_dsl.views.scorecard import scorecard, scorecard_blocks
from kimbal_dsl.views.scores import by_data, crossed_grid, is_crossed, listed_grid, single_grid

_MOST_RULES = 12
_MOST_LISTED = 16
_MOST_CLASSES = 12


def summary(folder: RunFolder) -> Iterator[Grid | str]:
    """Tables and sentences, in reading order."""
    record = folder.record
    for places in experiments_of(record):
        results = [record.results[at] for at in places]
        yield from _scores(record, places) if record.results[1:] else _lone_scores(record, results[0])
        for compared in record.comparisons:
            if compared.experiment == results[0].experiment:
                yield comparison_grid(compared)
        yield from _resampling(folder, places)
    yield from _model(folder)
    if any(dataset.report.graph for dataset in record.datasets):
        from kimbal_dsl.views.linked import linked_summary

        yield from linked_summary(folder)


def _lone_scores(record: RunRecord, result: Result) -> Iterator[Grid | str]:
    subject = f"{result.data}: {result.pipeline}"
    if result.metrics:
        yield subject
        yield single_grid(result)
    else:
        yield f"{subject} ({protocol_text(result) if result.status == 'done' else state_text(result)})"
    linked = record.datasets[result.dataset].report.graph  # Its summary has the classes.
    if not linked and (grid := class_scores_grid(result)) and len(grid.rows) <= _MOST_CLASSES:
        yield grid


def _scores(record: RunRecord, places: Sequence[int]) -> Iterator[Grid | str]:
    results = [record.results[at] for at in places]
    if len(results) > _MOST_LISTED and is_crossed(results):
        yield from (crossed_grid(results, metric) for metric in metrics_of(results))
        yield "The intervals are in the run folder's results.csv, and in its report."
    else:
        yield listed_grid(record, places)


def _resampling(folder: RunFolder, places: Sequence[int]) -> Iterator[Grid | str]:
    record = folder.record
    results = [record.results[at] for at in places]
    tables = [(at, r) for at, r in zip(places, results, strict=True) if r.final and not r.final.has_model]
    if tables or len(by_data(results)) == 1:
        grid = resamplings_grid(record, places) if record.results[1:] else resampling_grid(results[0])
        if grid:
            yield grid
    if tables:
        yield "\n".join(
            f"Table{f' {at + 1}' if record.results[1:] else ''}: {folder.model_folder(r) / 'resampled.csv'}"
            for at, r in tables
        )


def _model(folder: RunFolder) -> Iterator[Grid | str]:
    """The best pipeline's rules. Across data sets there is no best, so the command that shows any."""
    results = folder.record.results
    ruled = [r for r in results if shows_rules(r) and r.status != "failed"]
    if not ruled:
        return
    command = f"kimbal rules {shlex.quote(str(folder.path))}"
    if len(by_data(ruled)) > 1:
        yield f"`{command} --pipeline NAME` lists a pipeline's rules."
        return
    result = best_of(ruled)
    if results[1:]:
        number, metric = results.index(result) + 1, next(iter(result.metrics), "")
        among = "" if len(ruled) == len(results) else " of those with rules"
        why = f", the best on {metric}{among}" if metric and ruled[1:] else ""
        yield f"Pipeline {number}{why}: {result.pipeline}"
        command += f" --pipeline {number}"
    pipeline = folder.model(result)
    if card := scorecard(pipeline):
        yield from scorecard_blocks(card)
    elif (rules := readable_rules(pipeline)) is not None:
        if not len(rules):
            yield f"The fit has no rules. {default_text(result)}"
            return
        shown = leading_rules(rules, _MOST_RULES)
        grid, notes = rules_grid(result, rules, shown), [default_text(result)]
        # A filter can clean the rows until a poor rule looks perfect on them.
        if held := held_out(folder, result, pipeline):
            grid = with_figures(grid, ["held out"], (held.cells(at)[-1:] for at in shown))
            notes.append("`held out` is the confidence on test rows, in the folds that found the rule.")
        if len(shown) < len(rules):
            notes.append(f"These lead each class; `{command}` lists all.")
        yield replace(grid, note="\n".join(filter(None, notes)))


def summary_json(folder: RunFolder) -> dict[str, Any]:
    record = msgspec.to_builtins(folder.record)
    shown = (
        "data",
        "pipeline",
        "metrics",
        "label",
        "status",
        "error",
        "swept",
        "folds",
        "folds_done",
        "classes",
        "confusion",
        "notes",
        "final",
        "trace",
    )
    return {
        "folder": str(folder.path.absolute()),
        "results": [{key: result[key] for key in shown} for result in record["results"]],
        **{key: record[key] for key in ("status", "comparisons", "expectations", "notes")},
    }
