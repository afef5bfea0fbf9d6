"""Judges finished results against guessing, and keeps what correcting the best one's score needs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from kimbal_dsl.engine.progress import TrialProgress
from kimbal_dsl.evaluation.guessing import GuessingResult, guessing_p_values
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.evaluation.selection_bias import MAX_BLOCKS, block_deviations
from kimbal_dsl.evaluation.significance import holm_correction
from kimbal_dsl.evaluation.splits import Splitter
from kimbal_dsl.methods.model_selection import rarest_class
from kimbal_dsl.plan.study import TrainingSetup

# Further runs test the same rows again, and add little but time.
_MAX_RUNS = 5
# Runs after the first are read only up to this many predictions.
_MAX_PREDICTIONS = 200_000
# More periods of time are shorter, and then less independent of their neighbours.
_MAX_PERIODS = 10
# Fewer folds than this cannot show their own spread: a t-test on them would hardly ever pass.
_MIN_FOLD_CLUSTERS = 4


class HeldOutRows:
    """How the test rows of one setting hang together. Arrays have an entry for each row of its table."""

    def __init__(self, setting: TrainingSetup) -> None:
        self._splitter = splitter = setting.splitter
        self._rows = np.concatenate([splitter.split(0, fold)[1] for fold in range(splitter.n_folds)])
        runs = min(setting.runs, _MAX_RUNS, max(_MAX_PREDICTIONS // len(self._rows), 1))
        self.n_folds = runs * splitter.n_folds
        self.reciprocal = splitter.reshuffles and self.n_folds > 1
        if splitter.reshuffles and runs > 1:
            self._rows = splitter.rows
        counts = np.bincount(splitter.y[self._rows])
        rarest = rarest_class(counts)
        self._rare_rows = self._rows[splitter.y[self._rows] == rarest]
        self._groups = splitter.test_groups

    @cached_property
    def _periods(self) -> np.ndarray | None:
        return self._splitter.periods(_MAX_PERIODS)

    @cached_property
    def clusterings(self) -> list[np.ndarray]:
        """Each way in which rows may be alike. Under a slow drift, a whole fold is one piece of luck."""
        ways = self._groups, self._periods, self._splitter.periods(), self._folds_in_time()
        return [ids for ids in ways if ids is not None]

    def _folds_in_time(self) -> np.ndarray | None:
        splitter = self._splitter
        if splitter.times is None or splitter.n_folds < _MIN_FOLD_CLUSTERS:
            return None
        return _fold_ids(splitter)

    @cached_property
    def blocks(self) -> np.ndarray:
        """Blocks that the bootstrap may treat as independent."""
        if self._periods is not None and self._groups is None:
            return self._periods
        rare = self._rare_rows if self._groups is None else np.unique(self._groups[self._rare_rows])
        # With many classes, a tiny one must not leave all the others in two blocks.
        fewest = 2 if self._splitter.y.max() < 2 else MAX_BLOCKS // 2
        options = EvaluationOptions(
            cv=int(np.clip(len(rare), fewest, MAX_BLOCKS)), seed=self._splitter.evaluation.seed + 1
        )
        return _fold_ids(Splitter(options, self._splitter.y, self._rows, self._groups))


def _fold_ids(splitter: Splitter) -> np.ndarray:
    """For each row of the table, the first run's fold that tests it, or else 0."""
    ids = np.zeros(len(splitter.y), np.int64)
    for fold in range(splitter.n_folds):
        ids[splitter.split(0, fold)[1]] = fold
    return ids


def assess(trials: Sequence[TrialProgress]) -> None:
    """Fill in `guessing` and, if there are several to choose from, `block_deviations` of finished results."""
    scored = [trial for trial in trials if trial.result.status == "done" and trial.result.metrics]
    by_setting: dict[TrainingSetup, list[TrialProgress]] = {}
    for trial in scored:
        by_setting.setdefault(trial.trial.setting, []).append(trial)
    first_metrics = {setting.metrics[0] for setting in by_setting} if scored[1:] else set()
    by_dataset: dict[int, dict[TrialProgress, tuple[float, float]]] = {}
    for setting, group in by_setting.items():
        test_rows = HeldOutRows(setting)
        for trial in group:
            row_parts, parts = zip(*islice(trial.predictions(), test_rows.n_folds), strict=True)
            rows, predictions = np.concatenate(row_parts), HeldOutPredictions.concatenate(parts)
            folds = np.repeat(np.arange(len(parts)), [len(part) for part in row_parts])
            by_dataset.setdefault(trial.result.dataset, {})[trial] = guessing_p_values(
                rows, folds, predictions, test_rows.clusterings, test_rows.reciprocal
            )
            deviations = {
                name: block_deviations(METRICS[name], predictions, test_rows.blocks[rows])
                for name in setting.metrics
                if name in first_metrics
            }
            trial.result = replace(trial.result, block_deviations=deviations)
    for p_values in by_dataset.values():
        raw = np.array(list(p_values.values()))
        corrected = np.column_stack([holm_correction(column, len(raw)) for column in raw.T])
        for trial, (p, p_classes) in zip(p_values, corrected.tolist(), strict=True):
            trial.guessing_p_values = p_values[trial]
            trial.result = replace(trial.result, guessing=GuessingResult(p, max(p, p_classes), len(raw)))
