"""The scores, the comparisons and the notes of a run."""

from collections.abc import Sequence

from kimbal_dsl.core.params import percent_text
from kimbal_dsl.core.text import counted
from kimbal_dsl.runs.record import Compared, Final, Result, RunRecord
from kimbal_dsl.scoring.tally import Estimate
from kimbal_dsl.views.grid import Grid


def figure_text(metric: str, value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.1f}".removesuffix(".0") if metric == "rules" else f"{value:.3f}"


def estimate_text(metric: str, estimate: Estimate | None) -> str:
    if estimate is None or estimate.low is None:
        return figure_text(metric, estimate.mean if estimate else None)
    mean, low, high = (figure_text(metric, value) for value in (estimate.mean, estimate.low, estimate.high))
    return f"{mean} [{low}, {high}]"


def metrics_of(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(name for result in results for name in result.metrics))


def experiments_of(record: RunRecord) -> list[list[int]]:
    """The positions of each experiment's results."""
    places: dict[int, list[int]] = {}
    for at, result in enumerate(record.results):
        places.setdefault(result.experiment, []).append(at)
    return list(places.values())


def protocol_text(result: Result) -> str:
    """How the scores were got, as in `10 folds × 20 runs, seed 0`."""
    options = result.evaluation
    if options is None:
        return "fitted on all rows, not evaluated"
    split = counted(options.get("cv", 0), "fold")
    for name, words in (("labelled", "labelled"), ("holdout", "held out")):
        if options.get(name):
            split = f"{'a share' if name in result.swept else percent_text(options[name])} {words}"
    if options.get("test"):
        split = "a test file"
    by = "".join(f" by {name} `{options[name]}`" for name in ("group", "time") if options.get(name))
    return f"{split}{by} × {counted(options.get('runs', 1), 'run')}, seed {options.get('seed')}"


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
    means = {at: e.mean for at in places if (e := results[at].metrics.get(name)) and e.mean is not None}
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
    return Grid(
        ("pipeline", compared.metric, "rank", "wins/ties/losses", "p"), rows, frozenset({1, 2, 3, 4}), title
    )


def resampling_text(final: Final) -> str:
    changes = ", ".join(
        f"{name} {before:,} → {final.after.get(name, 0):,}" for name, before in final.before.items()
    )
    return f"{changes}; {counted(final.removed, 'original row')} removed"


def result_name(record: RunRecord, result: Result) -> str:
    return f"{result.data}: {result.label}" if record.datasets[1:] else result.label


def notes_of(record: RunRecord) -> list[str]:
    """Notes on the run, its data and its results, each saying what it is about."""
    notes = list(record.notes)
    for dataset in record.datasets:
        notes += [f"{dataset.name}: {note}" for note in dataset.report.notes]
    for result in record.results:
        subject = f"{result_name(record, result)}: " if record.results[1:] else ""
        notes += [subject + note for note in result.notes]
    return notes


def failures_of(record: RunRecord) -> list[str]:
    failures = [f"{result_name(record, r)} failed: {r.error}" for r in record.results if r.status == "failed"]
    for expected in record.expectations:
        if not expected.holds:
            found = "it has no value" if expected.found is None else f"it is {expected.found:.6g}"
            name = result_name(record, record.results[expected.result])
            failures.append(f"`expect {expected.text}` does not hold for {name}: {found}")
    return failures
