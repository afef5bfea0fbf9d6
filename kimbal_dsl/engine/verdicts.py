"""What `compare` and `expect` make of finished results."""

import operator
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice, product

import numpy as np

from kimbal_dsl.engine.progress import Progress
from kimbal_dsl.evaluation.metrics import METRICS, part_scores
from kimbal_dsl.evaluation.significance import Contest, Verdict
from kimbal_dsl.plan.model import Expectation, Experiment, Protocol
from kimbal_dsl.store.record import Compared, ExpectationRecord

_ROW_BLOCKS = 10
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
        else _on_one_set(contest, [grid[rows[0]][at] for at in columns])
    )
    return Compared(number, metric, protocol.label, tuple(grid[at][0].result.data for at in rows), verdict)


def _on_one_set(contest: Contest, members: list[Progress]) -> Verdict:
    splitter = members[0].trial.setting.splitter
    scores = np.column_stack([_by_fold(member, contest.metric) for member in members])
    splits = (splitter.split(0, fold) for fold in range(splitter.folds))
    trained, tested = np.sum([(len(training), len(test)) for training, test in splits], 0)
    # Nadeau and Bengio guess what runs share through their test rows, which fails when that is nearly all.
    if splitter.folds == 1 and (len(scores) == 1 or tested > trained or not splitter.reshuffles):
        blocks = splitter.blocks(_ROW_BLOCKS)
        by_block = np.column_stack([_by_block(member, contest.metric, blocks) for member in members])
        return contest.on_runs_and_rows(_complete(scores), _complete(by_block), trained / len(splitter.rows))
    if not splitter.reshuffles:  # Further runs test the very same rows, so they add no evidence.
        scores = scores.reshape(-1, splitter.folds, len(members)).mean(0)
    return contest.on_folds(_complete(scores), tested / trained)


def _complete(scores: np.ndarray) -> np.ndarray:
    return scores[~np.isnan(scores).any(1)]


def _by_fold(member: Progress, metric: str) -> np.ndarray:
    folds = member.trial.setting.splitter.folds
    if folds == 1 or not METRICS[metric].collapses:
        return member.tally.by_fold()[metric]
    predictions = (scored for _, scored in member.predictions())
    runs = range(member.trial.setting.runs)
    return np.concatenate([part_scores(METRICS[metric], list(islice(predictions, folds))) for _ in runs])


def _by_block(member: Progress, metric: str, blocks: np.ndarray) -> np.ndarray:
    """The metric on each block of rows, averaged over the runs that can give it."""
    sums, runs = np.zeros((2, _ROW_BLOCKS))
    for rows, scored in member.predictions():
        present = np.unique(blocks[rows])
        values = part_scores(METRICS[metric], [scored.take(blocks[rows] == block) for block in present])
        sums[present] += np.nan_to_num(values)
        runs[present] += ~np.isnan(values)
    return sums / np.where(runs > 0, runs, np.nan)


def expectations(
    experiment: Experiment, members: Sequence[Progress], first: int
) -> Iterator[ExpectationRecord]:
    """`first` is the position in the record of the experiment's first result."""
    for expectation in experiment.expectations:
        places = range(len(members)) if expectation.result is None else [expectation.result - 1]
        for place in places:
            found = _mean(members[place], expectation.comparison.metric.text)
            known = not np.isnan(found)
            yield ExpectationRecord(
                str(expectation.comparison),
                first + place,
                found if known else None,
                known and _holds(expectation, found),
            )


def _holds(expectation: Expectation, found: float) -> bool:
    comparison = expectation.comparison
    bound = comparison.bound
    if comparison.operator in _ORDERS:
        # Rounded, as a mean of equal figures can be off in its last bit.
        return _ORDERS[comparison.operator](round(found, 12), bound.value)
    within = _half_a_last_digit(bound.written) if expectation.within is None else expectation.within
    return (abs(found - bound.value) <= within + 1e-12) == (comparison.operator == "==")


def _half_a_last_digit(written: str) -> float:
    """0 for a whole number."""
    exponent = int(Decimal(written.removesuffix("%")).as_tuple().exponent) - 2 * written.endswith("%")
    return 0.5 * 10.0**exponent if exponent < 0 else 0.0
