"""The scores, the comparisons and the notes of a run."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.params import percent_text
from kimbal_dsl.core.text import counted
from kimbal_dsl.evaluation.tally import Estimate
from kimbal_dsl.store.ranking import mean_of, metrics_of
from kimbal_dsl.store.record import Compared, Result, RunRecord

_MOST_NAMED, _LONGEST_SUBJECT = 3, 70


def figure_text(metric: str, value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.1f}".removesuffix(".0") if metric == "rules" else f"{value:.3f}"


def estimate_text(metric: str, estimate: Estimate | None) -> str:
    if estimate is None or estimate.low is None:
        return figure_text(metric, estimate.mean if estimate else None)
    mean, low, high = (figure_text(metric, value) for value in (estimate.mean, estimate.low, estimate.high))
    return f"{mean} [{low}, {high}]"


def experiments_of(record: RunRecord) -> list[list[int]]:
    """The positions of each experiment's results."""
    places: dict[int, list[int]] = {}
    for at, result in enumerate(record.results):
        places.setdefault(result.experiment, []).append(at)
    return list(places.values())


def protocol_text(result: Result) -> str:
    """How the scores were got, as in `10 folds × 20 runs, seed 0`."""
    options = result.eval_options
    if options is None:
        return "fitted on all rows, not evaluated"
    split = counted(options.cv, "fold")
    if options.labelled:
        split = f"{'a share' if 'labelled' in result.swept else percent_text(options.labelled)} labelled"
    if options.holdout:
        split = f"{'a share' if 'holdout' in result.swept else percent_text(options.holdout)} held out"
    columns = {"group": options.group, "time": options.time}
    split += " and".join(f" by {option} `{column}`" for option, column in columns.items() if column)
    if options.test:
        split = "a test file"
    return f"{split} × {counted(options.runs, 'run')}, seed {options.seed}"


def state_text(result: Result) -> str:
    if result.status in ("running", "cancelled") and result.folds:
        return f"{result.status}, {result.folds_done}/{result.folds} folds"
    return result.status


def scores_grid(record: RunRecord, places: Sequence[int]) -> Grid:
    """The results at these positions, numbered as `--pipeline` takes them."""
    results = [record.results[at] for at in places]
    metrics = metrics_of(results)
    unfinished = any(result.status != "done" for result in results)
    header = ("#", "data", "pipeline", *metrics, *["status"] * unfinished)
    rows = tuple(
        (
            str(at + 1),
            r.data,
            r.label,
            *(estimate_text(m, r.metrics.get(m)) for m in metrics),
            *[state_text(r)] * unfinished,
        )
        for at, r in zip(places, results, strict=True)
    )
    title = protocol_text(results[0]) + ("; mean [95% interval]" if metrics else "")
    return Grid(header, rows, frozenset([0, *range(3, 3 + len(metrics))]), title)


def scores_order(record: RunRecord, places: Sequence[int], column: int, descending: bool) -> list[int]:
    """The places sorted on a column of `scores_grid`. Results without that figure come last."""
    results = record.results
    name = ("#", "data", "pipeline", *metrics_of([results[at] for at in places]), "status")[column]
    if name == "#":
        return sorted(places, reverse=descending)
    if name in ("data", "pipeline", "status"):
        part = "label" if name == "pipeline" else name
        return sorted(places, key=lambda at: getattr(results[at], part).casefold(), reverse=descending)
    means = {at: mean for at in places if (mean := mean_of(results[at], name)) is not None}
    return sorted(means, key=means.__getitem__, reverse=descending) + [at for at in places if at not in means]


def comparison_grid(compared: Compared) -> Grid:
    verdict = compared.verdict
    rows = tuple(
        (
            standing.label,
            figure_text(compared.metric, standing.mean),
            f"{standing.rank:.2f}",
            "baseline"
            if standing.label == verdict.baseline
            else f"{standing.wins}/{standing.ties}/{standing.losses}",
            "" if standing.p is None else "<0.001" if standing.p < 0.001 else f"{standing.p:.3f}",
        )
        for standing in sorted(verdict.standings, key=lambda standing: standing.rank)
    )
    scope = (
        counted(len(compared.data), "data set")
        if compared.data[1:]
        else f"the folds of {', '.join(compared.data)}"
    )
    title = f"{verdict.test[:1].upper()}{verdict.test[1:]} over {scope}" + (
        f", {compared.setting}" if compared.setting else ""
    )
    header = ("pipeline", compared.metric, "rank", "wins/ties/losses", "p")
    return Grid(header, rows, frozenset({1, 2, 3, 4}), title, verdict.sentence)


def result_name(record: RunRecord, result: Result) -> str:
    return f"{result.data}: {result.label}" if record.datasets[1:] else result.label


def notes_of(record: RunRecord) -> list[str]:
    """Each note once, with all that it is about."""
    on_data: dict[str, list[str]] = {}
    for dataset in record.datasets:
        for note in dataset.report.notes:
            on_data.setdefault(note, []).append(dataset.name)
    on_results: dict[str, list[tuple[str, Result]]] = {}
    for result in record.results:
        for scoped in result.scoped_notes:
            on_results.setdefault(scoped.sentence, []).append((scoped.scope_text, result))
    notes = [*record.notes, *(f"{_some(names)}: {note}" for note, names in on_data.items())]
    for note, cases in on_results.items():
        scope = cases[0][0] if len({scope for scope, _ in cases}) == 1 else "some fits"
        subject = _subject(record, [result for _, result in cases])
        if subject and scope:
            notes.append(f"{subject}, in {scope}: {note}")
        elif scope:
            notes.append(f"In {scope}: {note}")
        else:
            notes.append(f"{subject}: {note}" if subject else note)
    return list(dict.fromkeys(notes))


def failures_of(record: RunRecord) -> list[str]:
    by_error: dict[str, list[Result]] = {}
    for result in record.results:
        if result.status == "failed":
            by_error.setdefault(result.error, []).append(result)
    failures = [
        f"{_subject(record, results) or result_name(record, results[0])} failed: {error}"
        for error, results in by_error.items()
    ]
    for expected in record.expectations:
        if not expected.holds:
            found = "it has no value" if expected.found is None else f"it is {expected.found:.6g}"
            name = result_name(record, record.results[expected.result])
            failures.append(f"`expect {expected.text}` does not hold for {name}: {found}")
    return failures


def numbers_text(numbers: Sequence[int]) -> str:
    """Rising numbers, as in `1–3, 7`."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda n: n[1] - n[0])]
    return ", ".join(f"{run[0]}–{run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs)


def _subject(record: RunRecord, results: Sequence[Result]) -> str:
    """By name or, where that is long, by their numbers in the table."""
    named, chosen = _named(record, results), {id(result) for result in results}
    if len(named) <= _LONGEST_SUBJECT:
        return named
    numbers = [at for at, result in enumerate(record.results, 1) if id(result) in chosen]
    return f"{'pipelines' if numbers[1:] else 'pipeline'} {numbers_text(numbers)}"


def _named(record: RunRecord, results: Sequence[Result]) -> str:
    """The shortest true name for these results; nothing where the run has only one."""
    chosen = {id(result) for result in results}
    if len(chosen) == len(record.results):
        return "every pipeline" if len(chosen) > 1 else ""
    data, labels = dict.fromkeys(r.data for r in results), dict.fromkeys(r.label for r in results)
    if len(chosen) > 1 and sum(r.data in data for r in record.results) == len(chosen):
        return _some(data)
    if sum(r.label in labels for r in record.results) == len(chosen):
        return _some(labels)
    if len(chosen) > 1 and sum(r.data in data and r.label in labels for r in record.results) == len(chosen):
        return f"{_some(labels)} on {_some(data)}"
    return _some(result_name(record, result) for result in results)


def _some(names: Iterable[str]) -> str:
    every = list(dict.fromkeys(names))
    if len(every) > _MOST_NAMED + 1:
        every[_MOST_NAMED:] = [f"{len(every) - _MOST_NAMED} more"]
    comma = "; " if any("," in name for name in every) else ", "
    return f"{comma.join(every[:-1])} and {every[-1]}" if every[1:] else every[0]
