"""The significance tests of `compare`, and the checks of `expect`, on finished results."""

import operator
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice, product

import numpy as np

from kimbal_dsl.engine.progress import TrialProgress
from kimbal_dsl.evaluation.guessing import GuessingResult
from kimbal_dsl.evaluation.metrics import DESCRIPTIVE_METRICS, METRICS, Aggregation, Metric, part_scores
from kimbal_dsl.evaluation.significance import SignificanceResult, SignificanceTest, holm_correction
from kimbal_dsl.plan.model import EvalProtocol, Expectation, Experiment
from kimbal_dsl.store.record import ComparisonRecord, ExpectationRecord

# With a single split, the test rows are cut into this many blocks to measure their variance.
_ROW_BLOCKS = 10
_ORDER_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def comparisons(
    number: int, experiment: Experiment, trials: Sequence[TrialProgress], notes: list[str]
) -> Iterator[ComparisonRecord]:
    """Yield a test for each metric under each protocol. What had to be left out is added to `notes`."""
    for protocol in experiment.protocols if experiment.compares else ():
        under_protocol = [trial for trial in trials if trial.trial.protocol is protocol]
        width = len(experiment.pipelines)
        grid = [under_protocol[start : start + width] for start in range(0, len(under_protocol), width)]
        parts = [[row] for row in grid] if experiment.compares_each else [grid]
        for part, metric in product(parts, experiment.metrics):
            if comparison := _compare(number, experiment, protocol, part, metric, notes):
                yield comparison


def _mean_score(trial: TrialProgress, metric: str) -> float:
    """The mean of a finished trial; NaN if it has none."""
    estimate = trial.result.metrics.get(metric) if trial.result.status == "done" else None
    return np.nan if estimate is None or estimate.mean is None else estimate.mean


def _compare(
    number: int,
    experiment: Experiment,
    protocol: EvalProtocol,
    grid: list[list[TrialProgress]],
    metric: str,
    notes: list[str],
) -> ComparisonRecord | None:
    """Test one metric on a (data sets, pipelines) grid of trials; None if too few have a score."""
    means = np.array([[_mean_score(trial, metric) for trial in row] for row in grid])
    columns = np.flatnonzero(~np.isnan(means).all(0))
    rows = np.flatnonzero(~np.isnan(means[:, columns]).any(1))
    left_out = [row[0].result.data for index, row in enumerate(grid) if index not in rows]
    left_out += [p.label for index, p in enumerate(experiment.pipelines) if index not in columns]
    notes += [f"`compare` leaves out `{name}`, which lacks a figure for {metric}." for name in left_out]
    if len(columns) < 2 or not len(rows) or experiment.baseline not in (None, *columns):
        return None
    means = means[np.ix_(rows, columns)]
    labels = tuple(experiment.pipelines[index].label for index in columns)
    baseline = None if experiment.baseline is None else columns.tolist().index(experiment.baseline)
    declared, compared = METRICS[metric], [[grid[row][column] for column in columns] for row in rows]
    guessing_p = _guessing_p_values(declared, compared)
    test = SignificanceTest(
        metric, declared.higher_is_better, labels, means.mean(0), baseline, declared.ideal, guessing_p
    )
    verdict = test.test_data_sets(means) if len(rows) > 1 else _test_on_one_dataset(test, compared[0])
    return ComparisonRecord(
        number, metric, protocol.label, tuple(grid[index][0].result.data for index in rows), verdict
    )


def _guessing_p_values(metric: Metric, grid: list[list[TrialProgress]]) -> np.ndarray | None:
    """Each pipeline's adjusted p-value against guessing; None for a metric that describes the model.

    A metric of counts judges the predicted classes. Several data sets are joined by Fisher's method.
    """
    if metric.name in DESCRIPTIVE_METRICS:
        return None
    of_classes = metric.aggregation is Aggregation.CONFUSION or metric.name == "net_benefit"
    if len(grid) == 1:
        tests = [trial.result.guessing or GuessingResult(1.0, 1.0) for trial in grid[0]]
        return np.array([test.p_classes if of_classes else test.p for test in tests])
    from scipy.special import chdtrc

    raw = np.array([[trial.guessing_p_values[of_classes] for trial in row] for row in grid])
    joined = chdtrc(2 * len(grid), -2 * np.log(raw.clip(np.finfo(float).tiny)).sum(0))
    return holm_correction(joined, len(joined))


def _test_on_one_dataset(test: SignificanceTest, trials: list[TrialProgress]) -> SignificanceResult:
    """The corrected resampled t-test over folds or, for a single split, a test over runs and rows."""
    splitter = trials[0].trial.setting.splitter
    scores = np.column_stack([_fold_scores(trial, test.metric) for trial in trials])
    splits = (splitter.split(0, fold) for fold in range(splitter.n_folds))
    n_train, n_test = np.sum([(len(training), len(testing)) for training, testing in splits], 0)
    # Nadeau and Bengio guess what runs share through their test rows, which fails when that is nearly all.
    if splitter.n_folds == 1 and (len(scores) == 1 or n_test > n_train or not splitter.reshuffles):
        # Rows close in time err together, so a few long periods show the variance that random blocks hide.
        periods = splitter.periods()
        blocks = splitter.stratified_blocks(_ROW_BLOCKS) if periods is None else periods
        by_block = np.column_stack([_block_scores(trial, test.metric, blocks) for trial in trials])
        # The training period has its luck too, which the test rows cannot show: Nadeau and Bengio's term.
        inflation = 1.0 if periods is None else 1 + n_test / n_train
        return test.test_runs_and_rows(
            _drop_nan_rows(scores), _drop_nan_rows(by_block), n_train / len(splitter.rows), inflation
        )
    if not splitter.reshuffles:  # Further runs test the very same rows, so they add no evidence.
        scores = scores.reshape(-1, splitter.n_folds, len(trials)).mean(0)
    return test.test_folds(_drop_nan_rows(scores), n_test / n_train)


def _drop_nan_rows(scores: np.ndarray) -> np.ndarray:
    return scores[~np.isnan(scores).any(1)]


def _fold_scores(trial: TrialProgress, metric: str) -> np.ndarray:
    """The metric for each fold of each run, of shape (runs * folds,)."""
    folds = trial.trial.setting.splitter.n_folds
    if folds == 1 or not METRICS[metric].needs_jackknife:
        return trial.tally.scores_by_fold()[metric]
    predictions = (scored for _, scored in trial.predictions())
    runs = range(trial.trial.setting.runs)
    return np.concatenate([part_scores(METRICS[metric], list(islice(predictions, folds))) for _ in runs])


def _block_scores(trial: TrialProgress, metric: str, blocks: np.ndarray) -> np.ndarray:
    """The metric on each block of rows, averaged over the runs that can give it."""
    sums, runs = np.zeros((2, _ROW_BLOCKS))
    for rows, scored in trial.predictions():
        own = blocks[rows]
        present = np.flatnonzero(np.bincount(own))
        values = part_scores(
            METRICS[metric], [scored.take(np.flatnonzero(own == block)) for block in present]
        )
        sums[present] += np.nan_to_num(values)
        runs[present] += ~np.isnan(values)
    return sums / np.where(runs > 0, runs, np.nan)


def expectations(
    experiment: Experiment, trials: Sequence[TrialProgress], first: int
) -> Iterator[ExpectationRecord]:
    """Check each `expect`. `first` is the position in the record of the experiment's first result."""
    for expectation in experiment.expectations:
        positions = range(len(trials)) if expectation.result is None else [expectation.result - 1]
        for position in positions:
            mean = _mean_score(trials[position], expectation.comparison.metric.text)
            known = not np.isnan(mean)
            yield ExpectationRecord(
                str(expectation.comparison),
                first + position,
                mean if known else None,
                known and _holds(expectation, mean),
            )


def _holds(expectation: Expectation, mean: float) -> bool:
    """Whether a mean score meets the expectation."""
    comparison = expectation.comparison
    bound = comparison.bound
    if comparison.operator in _ORDER_OPERATORS:
        # Rounded, as a mean of equal figures can be off in its last bit.
        return _ORDER_OPERATORS[comparison.operator](round(mean, 12), bound.value)
    within = _rounding_tolerance(bound.lexeme) if expectation.within is None else expectation.within
    return (abs(mean - bound.value) <= within + 1e-12) == (comparison.operator == "==")


def _rounding_tolerance(written: str) -> float:
    """Half a unit of the number's last written digit; 0 for a whole number."""
    exponent = int(Decimal(written.removesuffix("%")).as_tuple().exponent) - 2 * written.endswith("%")
    return 0.5 * 10.0**exponent if exponent < 0 else 0.0
