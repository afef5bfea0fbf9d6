"""A finished run in brief: what `kimbal run` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.shell import shell_quote
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.ranking import Selection, best_result, mean_score, metric_names, select_best
from kimbal_dsl.store.record import ComparisonRecord, Result, RunRecord
from kimbal_dsl.views.classes import class_scores_grid, resampling_grid, resamplings_grid
from kimbal_dsl.views.model import ModelView, interpretable_results
from kimbal_dsl.views.results import (
    comparison_grid,
    comparison_note,
    group_by_experiment,
    protocol_text,
    state_text,
)
from kimbal_dsl.views.rules import RULE_HEADER, append_columns
from kimbal_dsl.views.scores import (
    can_pivot,
    group_by_dataset,
    pivot_grid,
    result_list_grid,
    single_result_grid,
)
from kimbal_dsl.views.subgroups import subgroup_summary
from kimbal_dsl.views.verdicts import selection_text, verdict_sentences, with_verdicts

# What a terminal shows before it points to the full list.
_MAX_RULES = 12
_MAX_TABLE_ROWS = 20
_MAX_LISTED_RESULTS = 16
_MAX_CLASSES = 12
# A second correction for choosing is shown only if it exceeds this share of the score.
_NEGLIGIBLE_BIAS = 0.02


def summary(folder: RunFolder) -> Iterator[Grid | str]:
    """Tables and sentences, in reading order."""
    record = folder.record
    for positions in group_by_experiment(record):
        results = [record.results[i] for i in positions]
        yield from (
            _score_blocks(record, positions)
            if record.results[1:]
            else _single_result_blocks(record, results[0])
        )
        yield from subgroup_summary(record, results)
        yield from _comparison_blocks(
            [c for c in record.comparisons if c.experiment == results[0].experiment]
        )
        yield from _resampling_blocks(folder, positions)
    yield from _model_blocks(folder)
    if any(dataset.report.graph for dataset in record.datasets):
        from kimbal_dsl.views.graphs import graph_summary

        yield from graph_summary(folder)


def _comparison_blocks(comparisons: Sequence[ComparisonRecord]) -> Iterator[Grid]:
    """The test's table for the first metric, with every metric's verdict. The report has the other tables."""
    by_scope: dict[object, list[ComparisonRecord]] = {}
    for compared in comparisons:
        by_scope.setdefault((compared.setting, compared.data), []).append(compared)
    for group in by_scope.values():
        yield replace(comparison_grid(group[0]), note=comparison_note(group))


def _single_result_blocks(record: RunRecord, result: Result) -> Iterator[Grid | str]:
    subject = f"{result.data}: {result.pipeline}"
    if result.metrics:
        yield subject
        yield with_verdicts(single_result_grid(result), record, [result])
    else:
        yield f"{subject} ({protocol_text(result) if result.status == 'done' else state_text(result)})"
    linked = record.datasets[result.dataset].report.graph  # Its summary has the classes.
    if not linked and (grid := class_scores_grid(result)) and len(grid.rows) <= _MAX_CLASSES:
        yield grid


def _score_blocks(record: RunRecord, positions: Sequence[int]) -> Iterator[Grid | str]:
    results = [record.results[i] for i in positions]
    if len(results) > _MAX_LISTED_RESULTS and can_pivot(results):
        yield from (pivot_grid(results, metric) for metric in metric_names(results))
        yield "The intervals are in the run folder's results.csv, and in its report."
        yield from filter(None, ["\n".join(verdict_sentences(record, results))])
    else:
        yield with_verdicts(result_list_grid(record, positions), record, results)


def _resampling_blocks(folder: RunFolder, positions: Sequence[int]) -> Iterator[Grid | str]:
    """The class counts before and after, and the file of each pipeline that ends in a table."""
    record = folder.record
    results = [record.results[i] for i in positions]
    tables = [(i, r) for i, r in zip(positions, results, strict=True) if r.final and not r.final.has_model]
    if tables or len(group_by_dataset(results)) == 1:
        grid = resamplings_grid(record, positions) if record.results[1:] else resampling_grid(results[0])
        if grid:
            yield grid
    if tables:
        yield "\n".join(
            f"Table{f' {i + 1}' if record.results[1:] else ''}: {folder.model_folder(r) / 'resampled.csv'}"
            for i, r in tables
        )


def _model_blocks(folder: RunFolder) -> Iterator[Grid | str]:
    """The best readable model. Across data sets there is no best, so the command that shows any."""
    results = folder.record.results
    readable = interpretable_results(folder, results)
    if not readable:
        return
    command = f"kimbal rules {shell_quote(folder.path)}"
    result = best_result(readable)
    has_rules = result.final is not None and result.final.rules is not None
    if len(group_by_dataset(readable)) > 1:
        yield f"`{command} --pipeline NAME` lists a pipeline's {'rules' if has_rules else 'model'}."
        return
    if results[1:]:
        number, metric = results.index(result) + 1, next(iter(result.metrics), "")
        among = " of those with rules" if has_rules else " of those that can be read"
        why = f", the best on {metric}{among if len(readable) < len(results) else ''}"
        yield f"Pipeline {number}{why if metric and readable[1:] else ''}: {result.pipeline}"
        command += f" --pipeline {number}"
        # A choice among all of one experiment's results is already allowed for, under its scores.
        is_told = len(readable) == len(results) and len(group_by_experiment(folder.record)) == 1
        if not is_told and (selection := select_best(readable)) and _is_flattered(selection):
            yield selection_text(selection)
    view = ModelView.load(folder, result)
    if table := view.table_head(_MAX_TABLE_ROWS, command):
        yield table
    elif view.rules is not None:
        yield _leading_rules_block(view, view.rules, command)
    yield from view.display.details


def _is_flattered(selection: Selection) -> bool:
    """Whether allowing for the choice may change its score by enough to be worth a sentence."""
    own, corrected = mean_score(selection.result, selection.metric), selection.corrected
    if own is None or corrected is None or corrected.mean is None:
        return True
    return abs(own - corrected.mean) > _NEGLIGIBLE_BIAS * abs(own)


def _leading_rules_block(view: ModelView, rules: RuleTable, command: str) -> Grid | str:
    if not len(rules):
        return view.display.empty or f"The fit has no rules. {view.display.unmatched}"
    shown = view.first_rules(_MAX_RULES)
    grid = view.first_rules_grid(shown)
    notes = [grid.note]
    # A filter can clean the rows until a poor rule looks perfect on them.
    if held_out := view.held_out:
        grid = append_columns(grid, ["held out"], (held_out.cells(i)[-1:] for i in shown))
        notes.append("`held out` is the confidence on test rows, in the folds that found the rule.")
    if len(shown) < len(rules):
        notes.append(
            f"`{command}` lists all." if view.decided else f"These lead each class; `{command}` lists all."
        )
    spare = tuple(
        map(RULE_HEADER.index, ("support", "lift", "count") if view.decided else ("support", "lift"))
    )
    return replace(grid, note="\n".join(filter(None, notes)), optional_columns=spare)
