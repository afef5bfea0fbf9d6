"""The scores, the comparisons and the notes of a run."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.params import format_percent
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.evaluation.accumulator import Estimate
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.significance import ALPHA
from kimbal_dsl.store.ranking import mean_score, metric_names
from kimbal_dsl.store.record import ComparisonRecord, Result, RunRecord

# The header of the column that holds `Result.fit_seconds`.
FIT_TIME = "fit time"
# A note names this many results or data sets, and counts the rest.
_MAX_NAMED = 3
# Past this many characters, results go by their numbers.
_MAX_SUBJECT_LENGTH = 70
# Over fewer data sets, one that wins on every set can still be called no different.
_MIN_DATASETS = 6


def score_text(metric: str, value: float | None) -> str:
    """Format a score: three decimals, a count for `rules`, or a dash for none."""
    if value is None:
        return "–"
    if metric in METRICS and METRICS[metric].counts_rules:
        return f"{value:,.1f}".removesuffix(".0")
    return f"{value:z.3f}"


def estimate_text(metric: str, estimate: Estimate | None) -> str:
    """Format a mean with its interval, as in `0.812 [0.790, 0.834]`."""
    if estimate is None or estimate.low is None:
        return score_text(metric, estimate.mean if estimate else None)
    mean, low, high = (score_text(metric, value) for value in (estimate.mean, estimate.low, estimate.high))
    return f"{mean} [{low}, {high}]"


def count_text(count: float) -> str:
    """A count, which weights and ties can make fractional: whole from 100 up, and to three digits below."""
    return f"{count:,.0f}" if count >= 100 else f"{round(count, 9):.3g}"


def seconds_text(seconds: float | None) -> str:
    """Format a time to two or three digits, as in `4.1ms`, `250ms` or `12s`; a dash for none."""
    if seconds is None:
        return "–"
    value, unit = (seconds * 1000, "ms") if seconds < 0.9995 else (seconds, "s")
    return f"{value:,.{int(value < 9.95)}f}{unit}"


def group_by_experiment(record: RunRecord) -> list[list[int]]:
    """The positions of each experiment's results."""
    positions: dict[int, list[int]] = {}
    for index, result in enumerate(record.results):
        positions.setdefault(result.experiment, []).append(index)
    return list(positions.values())


def protocol_text(result: Result) -> str:
    """How the scores were got, as in `10 folds × 20 runs, seed 0`."""
    options = result.eval_options
    if options is None:
        return "fitted on all rows, not evaluated"
    split = pluralize(options.cv, "fold")
    if options.labelled:
        split = f"{'a share' if 'labelled' in result.swept else format_percent(options.labelled)} labelled"
    if options.holdout:
        split = f"{'a share' if 'holdout' in result.swept else format_percent(options.holdout)} held out"
    columns = {"group": options.group, "time": options.time}
    split += " and".join(f" by {option} `{column}`" for option, column in columns.items() if column)
    if options.copies:
        split += ", copies together"
    if options.test:
        split = "a test file"
    return f"{split} × {pluralize(options.runs, 'run')}, seed {options.seed}"


def shared_protocol_text(results: Sequence[Result]) -> str:
    """How these results were evaluated: the usual way, then that of each data set which differs."""
    data_by_text: dict[str, list[str]] = {}
    for data, text in dict.fromkeys((result.data, protocol_text(result)) for result in results):
        data_by_text.setdefault(text, []).append(data)
    if sum(map(len, data_by_text.values())) > len({result.data for result in results}):
        return "evaluated as each pipeline's name says"
    usual, *others = sorted(data_by_text, key=lambda text: -len(data_by_text[text]))
    return usual + "".join(f" ({_join_names(data_by_text[text])}: {text})" for text in others)


def state_text(result: Result) -> str:
    """The result's status, with its count of folds if it is part-way."""
    if result.status in ("running", "cancelled") and result.folds:
        return f"{result.status}, {result.folds_done}/{result.folds} folds"
    return result.status


def scores_grid(record: RunRecord, positions: Sequence[int]) -> Grid:
    """The score table of the results at these positions, numbered as `--pipeline` takes them."""
    results = [record.results[index] for index in positions]
    metrics = metric_names(results)
    unfinished = any(result.status != "done" for result in results)
    header = ["#", "data", "pipeline", *metrics, FIT_TIME]
    rows = [
        [
            str(index + 1),
            r.data,
            r.label,
            *(estimate_text(m, r.metrics.get(m)) for m in metrics),
            seconds_text(r.fit_seconds),
        ]
        for index, r in zip(positions, results, strict=True)
    ]
    if unfinished:
        header.append("status")
        for row, result in zip(rows, results, strict=True):
            row.append(state_text(result))
    title = shared_protocol_text(results) + ("; mean [95% interval]" if metrics else "")
    return Grid(tuple(header), tuple(map(tuple, rows)), frozenset([0, *range(3, 4 + len(metrics))]), title)


def scores_order(record: RunRecord, positions: Sequence[int], column: int, descending: bool) -> list[int]:
    """The positions sorted on a column of `scores_grid`. Results without that figure come last."""
    results = record.results
    metrics = metric_names([results[index] for index in positions])
    name = ("#", "data", "pipeline", *metrics, FIT_TIME, "status")[column]
    if name == "#":
        return sorted(positions, reverse=descending)
    if name in ("data", "pipeline", "status"):
        part = "label" if name == "pipeline" else name
        return sorted(
            positions, key=lambda index: getattr(results[index], part).casefold(), reverse=descending
        )
    figures = {
        i: results[i].fit_seconds if name == FIT_TIME else mean_score(results[i], name) for i in positions
    }
    means = {index: figure for index, figure in figures.items() if figure is not None}
    return sorted(means, key=means.__getitem__, reverse=descending) + [
        index for index in positions if index not in means
    ]


def comparison_grid(comparison: ComparisonRecord) -> Grid:
    """The table of a significance test: each pipeline's mean, rank, wins and p-value."""
    verdict = comparison.verdict
    rows = tuple(
        (
            standing.label,
            score_text(comparison.metric, standing.mean),
            f"{standing.rank:.2f}",
            "baseline"
            if standing.label == verdict.baseline
            else f"{standing.wins}/{standing.ties}/{standing.losses}",
            "" if standing.p is None else "<0.001" if standing.p < 0.001 else f"{standing.p:.3f}",
        )
        for standing in sorted(verdict.standings, key=lambda standing: standing.rank)
    )
    scope = (
        pluralize(len(comparison.data), "data set")
        if comparison.data[1:]
        else f"the folds of {', '.join(comparison.data)}"
    )
    title = f"{verdict.test[:1].upper()}{verdict.test[1:]} over {scope}" + (
        f", {comparison.setting}" if comparison.setting else ""
    )
    header = ("pipeline", comparison.metric, "rank", "wins/ties/losses", "p")
    return Grid(header, rows, frozenset({1, 2, 3, 4}), title, comparison_note([comparison]))


def comparison_note(comparisons: Sequence[ComparisonRecord]) -> str:
    """The verdicts of tests on the same data sets, and a caution if those are too few to show much."""
    lines = [comparison.verdict.sentence for comparison in comparisons]
    p_values = [entry.p for comparison in comparisons for entry in comparison.verdict.standings]
    if 1 < len(comparisons[0].data) < _MIN_DATASETS and any(p is not None and p >= ALPHA for p in p_values):
        lines.append("So few data sets can hide a large difference; `compare each=true` tests within each.")
    return "\n".join(lines)


def result_name(record: RunRecord, result: Result) -> str:
    """The result's label, after its data set's name if the run has several."""
    return f"{result.data}: {result.label}" if record.datasets[1:] else result.label


def note_messages(record: RunRecord) -> list[str]:
    """The run's notes as text: each once, with the data sets or results, and the fits, that it is about."""
    datasets_by_note: dict[str, list[str]] = {}
    for dataset in record.datasets:
        for note in dataset.report.notes:
            datasets_by_note.setdefault(note, []).append(dataset.name)
    results_by_note: dict[str, list[tuple[str, Result]]] = {}
    for result in record.results:
        for scoped in result.scoped_notes:
            results_by_note.setdefault(scoped.sentence, []).append((scoped.scope_text, result))
    notes = [*record.notes, *(f"{_join_names(names)}: {note}" for note, names in datasets_by_note.items())]
    for note, cases in results_by_note.items():
        scope = cases[0][0] if len({scope for scope, _ in cases}) == 1 else "some fits"
        subject = subject_text(record, [result for _, result in cases])
        if subject and scope:
            notes.append(f"{subject}, in {scope}: {note}")
        elif scope:
            notes.append(f"In {scope}: {note}")
        else:
            notes.append(f"{subject}: {note}" if subject else note)
    return list(dict.fromkeys(notes))


def failure_messages(record: RunRecord) -> list[str]:
    """A message for each distinct failure, and for each `expect` that does not hold."""
    by_error: dict[str, list[Result]] = {}
    for result in record.results:
        if result.status == "failed":
            by_error.setdefault(result.error, []).append(result)
    failures = [
        f"{subject_text(record, results) or result_name(record, results[0])} failed: {error}"
        for error, results in by_error.items()
    ]
    for expected in record.expectations:
        if not expected.holds:
            found = "it has no value" if expected.found is None else f"it is {expected.found:.6g}"
            name = result_name(record, record.results[expected.result])
            failures.append(f"`expect {expected.text}` does not hold for {name}: {found}")
    return failures


def numbers_text(numbers: Sequence[int]) -> str:
    """Format rising numbers with ranges, as in `1–3, 7`."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda n: n[1] - n[0])]
    return ", ".join(f"{run[0]}–{run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs)


def subject_text(record: RunRecord, results: Sequence[Result]) -> str:
    """Refer to results by name or, where that is long, by their numbers in the table."""
    named, chosen = _shortest_name(record, results), {id(result) for result in results}
    if len(named) <= _MAX_SUBJECT_LENGTH:
        return named
    numbers = [index for index, result in enumerate(record.results, 1) if id(result) in chosen]
    return f"{'pipelines' if numbers[1:] else 'pipeline'} {numbers_text(numbers)}"


def _shortest_name(record: RunRecord, results: Sequence[Result]) -> str:
    """The shortest true name for these results; nothing where the run has only one."""
    chosen = {id(result) for result in results}
    if len(chosen) == len(record.results):
        return "every pipeline" if len(chosen) > 1 else ""
    data, labels = dict.fromkeys(r.data for r in results), dict.fromkeys(r.label for r in results)
    if len(chosen) > 1 and sum(r.data in data for r in record.results) == len(chosen):
        return _join_names(data)
    if sum(r.label in labels for r in record.results) == len(chosen):
        return _join_names(labels)
    if len(chosen) > 1 and sum(r.data in data and r.label in labels for r in record.results) == len(chosen):
        return f"{_join_names(labels)} on {_join_names(data)}"
    return _join_names(result_name(record, result) for result in results)


def _join_names(names: Iterable[str]) -> str:
    """Join names as in `a, b and c`, or `a, b, c and 4 more`."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MAX_NAMED + 1:
        distinct[_MAX_NAMED:] = [f"{len(distinct) - _MAX_NAMED} more"]
    comma = "; " if any("," in name for name in distinct) else ", "
    return f"{comma.join(distinct[:-1])} and {distinct[-1]}" if distinct[1:] else distinct[0]
