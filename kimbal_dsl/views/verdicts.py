"""What qualifies a run's scores: guessing, the choice of the best, a G-mean of 0, and who earned them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.significance import ALPHA
from kimbal_dsl.store.ranking import Selection, mean_score, metric_names, select_best
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.readability import readability_sentence
from kimbal_dsl.views.results import estimate_text, result_name, subject_text

# A benchmark of many data sets could otherwise bury its table.
_MAX_WARNINGS = 6


def verdict_sentences(record: RunRecord, results: Sequence[Result] | None = None) -> list[str]:
    """All that a reader must know beside the scores of these results, or of the whole run."""
    results = record.results if results is None else results
    return [
        *warning_sentences(record, results),
        *best_sentences(record, results),
        *provenance_sentences(record, results),
        *averaging_sentences(results),
    ]


def with_verdicts(grid: Grid, record: RunRecord, results: Sequence[Result]) -> Grid:
    """The table of these results' scores, with the verdicts as its note."""
    return replace(grid, note="\n".join(filter(None, [grid.note, *verdict_sentences(record, results)])))


def warning_sentences(record: RunRecord, results: Sequence[Result]) -> list[str]:
    """Each warning once, after the names of the results that it is about."""
    by_warning: dict[str, list[Result]] = {}
    for warn in _WARNINGS:
        for result in results:
            if warning := warn(result):
                by_warning.setdefault(warning, []).append(result)
    sentences = [_about(subject_text(record, concerned), text) for text, concerned in by_warning.items()]
    if more := len(sentences[_MAX_WARNINGS + 1 :]):
        sentences[_MAX_WARNINGS:] = [f"`kimbal run --json` has {more + 1:,} more such warnings."]
    return sentences


def _about(subject: str, text: str) -> str:
    """A sentence, after the results that it is about, if any are named."""
    return f"For {subject}, {text[0].lower()}{text[1:]}" if subject else text[0].upper() + text[1:]


def result_warnings(result: Result) -> list[str]:
    """The warnings about one result, for a place that has already named it."""
    warnings = filter(None, (warn(result) for warn in _WARNINGS))
    return [warning[0].upper() + warning[1:] for warning in warnings]


def _seen_rows_warning(result: Result) -> str:
    if result.is_held_out:
        return ""
    return "the scores are too good, as the saved model was trained on rows that test it."


def _guessing_warning(result: Result) -> str:
    if (guessing := result.guessing) is None:
        return ""
    if result.confusion and sum(map(any, result.confusion)) == 1:
        return "the test rows hold one class, so they cannot show whether the predictions beat guessing."
    if not guessing.beats:
        allowing = f", allowing for the {guessing.pipelines:,} tried" if guessing.pipelines > 1 else ""
        return f"the predictions do not beat guessing{allowing}: such scores can come from chance alone."
    if guessing.p_classes >= ALPHA:
        fix = "; `decide` sets another cut-off" if len(result.classes) == 2 else ""
        predicted = np.flatnonzero(np.sum(result.confusion, axis=0))
        if len(predicted) == 1:
            only = result.classes[predicted[0]]
            fix = fix and "; `decide balanced` or `decide top(10%)` sets a cut-off that parts them"
            return f"the risks tell the classes apart, but every held-out row is predicted as `{only}`{fix}."
        return f"the risks tell the classes apart, but the predicted classes do not beat guessing{fix}."
    return ""


def _zero_gmean_warning(result: Result) -> str:
    if result.status != "done" or mean_score(result, "gmean") != 0 or not result.confusion:
        return ""
    counts = np.array(result.confusion)
    tested = np.flatnonzero(counts.sum(1))
    recalls = counts.diagonal()[tested] / counts.sum(1)[tested]
    names = format_names([result.classes[label] for label in tested[recalls == recalls.min()]])
    if recalls.min() > 0:
        return f"`gmean` is 0 because each run misses some class altogether; {names} is found least."
    return f"`gmean` is 0 because no row of {names} is ever found."


_WARNINGS = (_seen_rows_warning, _guessing_warning, _zero_gmean_warning)


def selections(results: Sequence[Result]) -> Iterator[Selection]:
    """The best of each set of finished results that share an experiment, a data set and a protocol."""
    rivals: dict[object, list[Result]] = {}
    for result in results:
        if result.status == "done" and result.metrics:
            rivals.setdefault((result.experiment, result.dataset, result.eval_options), []).append(result)
    return filter(None, map(select_best, rivals.values()))


def best_sentences(record: RunRecord, results: Sequence[Result]) -> list[str]:
    """For each experiment with one data set and one protocol: the best, and the cost of being readable."""
    by_experiment: dict[int, list[Result]] = {}
    for result in results:
        by_experiment.setdefault(result.experiment, []).append(result)
    sentences = []
    for group in by_experiment.values():
        if len({(result.dataset, result.eval_options) for result in group}) == 1:
            sentences += [_leader_text(record, selection) for selection in selections(group)]
            sentences += filter(None, [readability_sentence(group)])
    return sentences


def _leader_text(record: RunRecord, selection: Selection) -> str:
    metric = selection.metric
    lead = f"`{result_name(record, selection.result)}` led on {metric}"
    if selection.corrected is None:
        return f"{lead}. {selection_text(selection)}"
    score = estimate_text(metric, selection.corrected)
    return f"{lead}: {score}, allowing for the choice among {selection.among:,}."


def selection_text(selection: Selection) -> str:
    """The chosen pipeline's score, with the choosing allowed for where the run folder permits."""
    metric = selection.metric
    if selection.corrected is None:
        own = estimate_text(metric, selection.result.metrics[metric])
        return f"Its {metric} is {own}, but the best of many scores tends to flatter its pipeline."
    corrected = estimate_text(metric, selection.corrected)
    return f"Allowing for the choice among {selection.among:,}, its {metric} is {corrected}."


def averaging_sentences(results: Sequence[Result]) -> list[str]:
    """The scores that a reader would take for the positive class's, although they are macro averages."""
    scored = metric_names([result for result in results if len(result.classes) > 2])
    names = [name for name in scored if name in METRICS and METRICS[name].macro_averaged]
    if not names:
        return []
    verb = "are means" if names[1:] else "is a mean"
    return [f"With over two classes, {format_names(names)} {verb} over all the classes."]


def provenance_sentences(record: RunRecord, results: Sequence[Result]) -> list[str]:
    """Which models earned the scores. With several ways of testing, each names its results."""
    by_text: dict[str, list[Result]] = {}
    for result in results:
        if text := scored_model_text(result):
            by_text.setdefault(text, []).append(result)
    if len(by_text) == 1:
        return list(by_text)
    return [_about(subject_text(record, concerned), text) for text, concerned in by_text.items()]


def scored_model_text(result: Result) -> str:
    """Which model earned the result's scores; empty without scores or a final model."""
    options = result.eval_options
    if options is None or not result.metrics or not (result.final and result.final.has_model):
        return ""
    if result.is_saved_model:
        return "A saved model is scored as it is, without refitting."
    if options.test:
        whose = "The scores are" if options.runs == 1 else "The first run's scores are"
        return f"{whose} those of the final model, which never saw the test file."
    models = "a model" if result.folds == 1 else "models"
    training = "earlier rows" if options.time else "other rows"
    final = "all, the later test rows included," if options.time else "all,"
    return f"Scores are from {models} fitted on {training}; the final one, fitted on {final} is not scored."
