"""What `compare` and `expect` make of finished results."""

import operator
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import product

import numpy as np

from kimbal_dsl.engine.progress import Progress
from kimbal_dsl.plan.model import Expectation, Experiment, Protocol
from kimbal_dsl.runs.record import Compared, Expected
from kimbal_dsl.scoring.compare import Contest, Verdict
from kimbal_dsl.scoring.metrics import METRICS

_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def comparisons(
    number: int, experiment: Experiment, members: Sequence[Progress], notes: list[str]
) -> Iterator[Compared]:
    """One for each metric under each protocol. What had to be left out is added to `notes`."""
    for protocol in experiment.protocols if experiment.compares else ():
        own = [member for member in members if member.trial.protocol is protocol]
        width = len(experiment.pipelines)
        grid = [own[start : start + width] for start in range(0, len(own), width)]
        parts = [[row] for row in grid] if experiment.compares_each else [grid]
        for part, metric in product(parts, experiment.metrics):
            if compared := _compare(number, experiment, protocol, part, metric, notes):
                yield compared


def _mean(member: Progress, metric: str) -> float:
    estimate = member.result.metrics.get(metric) if member.result.status == "done" else None
    return np.nan if estimate is None or estimate.mean is None else estimate.mean


def _compare(
    number: int,
    experiment: Experiment,
    protocol: Protocol,
    grid: list[list[Progress]],
    metric: str,
    notes: list[str],
) -> Compared | None:
    means = np.array([[_mean(member, metric) for member in row] for row in grid])
    columns = np.flatnonzero(~np.isnan(means).all(0))
    rows = np.flatnonzero(~np.isnan(means[:, columns]).any(1))
    left_out = [row[0].result.data for at, row in enumerate(grid) if at not in rows]
    left_out += [p.label for at, p in enumerate(experiment.pipelines) if at not in columns]
    notes += [f"`compare` leaves out `{name}`, which lacks a figure for {metric}." for name in left_out]
    if len(columns) < 2 or not len(rows) or experiment.baseline not in (None, *columns):
        return None
    means = means[np.ix_(rows, columns)]
    labels = tuple(experiment.pipelines[at].label for at in columns)
    baseline = None if experiment.baseline is None else columns.tolist().index(experiment.baseline)
    contest = Contest(metric, METRICS[metric].higher_is_better, labels, means.mean(0), baseline)
    verdict = (
        contest.on_data_sets(means)
        if len(rows) > 1
        else _on_folds(contest, [grid[rows[0]][at] for at in columns])
    )
    return Compared(number, metric, protocol.label, tuple(grid[at][0].result.data for at in rows), verdict)


def _on_folds(contest: Contest, members: list[Progress]) -> Verdict:
    splitter = members[0].trial.setting.splitter
    scores = np.column_stack([member.tally.by_fold()[contest.metric] for member in members])
    if not splitter.reshuffles:  # Further runs test the very same rows, so they add no evidence.
        scores = scores.reshape(-1, splitter.folds, len(members)).mean(0)
    sizes = np.array([[len(part) for part in splitter.split(0, fold)] for fold in range(splitter.folds)]).sum(
        0
    )
    return contest.on_folds(scores[~np.isnan(scores).any(1)], sizes[1] / sizes[0])


def expectations(experiment: Experiment, members: Sequence[Progress], first: int) -> Iterator[Expected]:
    """`first` is the position in the record of the experiment's first result."""
    for expectation in experiment.expectations:
        places = range(len(members)) if expectation.result is None else [expectation.result - 1]
        for place in places:
            found = _mean(members[place], expectation.comparison.metric.text)
            known = not np.isnan(found)
            yield Expected(
                str(expectation.comparison),
                first + place,
                found if known else None,
                known and _holds(expectation, found),
            )


def _holds(expectation: Expectation, found: float) -> bool:
    comparison = expectation.comparison
    bound = comparison.bound
    if comparison.operator in _ORDERS:
        return _ORDERS[comparison.operator](
            round(found, 12), bound.value
        )  # A mean of equal figures can be an ulp off.
    within = expectation.within
    if within is None:
        decimals = -int(
            Decimal(bound.written.removesuffix("%")).as_tuple().exponent
        ) + 2 * bound.written.endswith("%")
        within = 0.5 * 10.0**-decimals if decimals > 0 else 0.0
    return (abs(found - bound.value) <= within + 1e-12) == (comparison.operator == "==")
