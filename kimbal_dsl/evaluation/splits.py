"""Which rows each fold trains and tests on. A split depends only on the seed, the run and the labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.methods.model_selection import (
    NEVER_TESTED,
    rarest_class,
    stratified_fold_ids,
    stratified_holdout,
)

# Fewer periods than this cannot show how much neighbours in time are alike.
MIN_PERIODS = 5


@dataclass(frozen=True, eq=False)
class Splitter:
    """The cross-validator of `eval`: stratified k-fold or holdout, by group, by time, or with a test file.

    It splits `rows` of a table whose labels are `y`. `groups` and `times` hold a rank for every row of the
    table, and `test_rows` the rows of a separate test file. With both groups and times, a fold tests the
    groups that are new in its block of time. A panel has too few of those, so half of its groups are tested
    on what the other half did earlier, and the halves take turns. Blocks of time hold equal numbers of
    rows, or of the rows of `quantile_class`. A row whose time is -1 is in no fold.
    """

    evaluation: EvaluationOptions
    y: np.ndarray
    rows: np.ndarray
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    test_rows: np.ndarray | None = None
    is_panel: bool = False
    quantile_class: int | None = None

    @cached_property
    def _group_ids(self) -> np.ndarray:
        """For each of `rows`, its group's number from 0. Without `groups`, each row is a group."""
        if self.groups is None:
            return np.arange(len(self.rows))
        return np.unique(self.groups[self.rows], return_inverse=True)[1]

    @cached_property
    def _n_groups(self) -> int:
        return int(self._group_ids.max()) + 1

    @property
    def n_test_groups(self) -> int:
        """The number of groups that the test rows come from; 0 where each row stands alone."""
        return self._n_groups if self.groups is not None and self.test_rows is None else 0

    @property
    def test_groups(self) -> np.ndarray | None:
        """`groups`, if they bind the test rows too."""
        return self.groups if self.n_test_groups else None

    @property
    def _test_share(self) -> float | None:
        """The share of rows in a holdout's test set; None for k-fold."""
        labeled_share = self.evaluation.labelled
        return self.evaluation.holdout if labeled_share is None else 1 - labeled_share

    @cached_property
    def n_folds(self) -> int:
        """The number of folds in each run: fewer than `cv` where the data cannot fill them."""
        if self.times is not None:
            _, fold_ids = self._time_series_split
            return int(fold_ids.max()) + 1
        if self.test_rows is not None or self._test_share is not None:
            return 1
        return min(self.evaluation.cv, self._n_groups) if self._n_groups > 1 else 0

    @property
    def n_tested(self) -> int:
        """The number of rows that a run's folds test."""
        return sum(len(self.split(0, fold)[1]) for fold in range(self.n_folds))

    @property
    def reshuffles(self) -> bool:
        """Whether runs differ in their test rows."""
        return self.test_rows is None and self.times is None

    def check(self) -> None:
        """Raise a `KimbalError` if the split would leave nothing to test on."""
        if self.evaluation.copies and self.groups is not None and (self._n_groups < 2 or not self.n_folds):
            raise KimbalError(
                "with equal rows kept together, none is left to test on", "remove `copies=true`"
            )
        for column, ranks in ((self.evaluation.group, self.groups), (self.evaluation.time, self.times)):
            if ranks is not None and not np.ptp(ranks[self.rows]):
                raise KimbalError(
                    f"`{column}` holds a single value, so it cannot split the rows", "name another column"
                )
        if not self.n_folds:
            raise KimbalError(
                f"every `{self.evaluation.group}` occurs in the earliest rows, so none is new to test on",
                "remove `group=` to test on their later rows, or `time=` to test on whole groups",
            )
        if not len(self.split(0, 0)[1]):
            raise KimbalError("no row is left to test on", "use `cv=`, or bring more rows of each class")

    def inner_splitter(self, rows: np.ndarray) -> Self:
        """The inner cross-validation that `tune` runs on some training rows; it keeps groups and time too."""
        inner = replace(self.evaluation, cv=self.evaluation.inner, holdout=None, labelled=None, test=None)
        return replace(self, evaluation=inner, rows=rows, test_rows=None)

    def stratified_blocks(self, count: int) -> np.ndarray:
        """For each row of the table, one of `count` stratified blocks that are the same in every run.

        A significance test of a single split compares scores block by block. An untested row gets block 0.
        """
        rows = self.rows if self.reshuffles and self.evaluation.runs > 1 else self.split(0, 0)[1]
        groups = self.test_groups
        splitter = Splitter(EvaluationOptions(cv=count, seed=self.evaluation.seed + 1), self.y, rows, groups)
        block_ids = np.zeros(len(self.y), np.int64)
        block_ids[rows] = splitter._stratified_fold_ids(0)
        return block_ids

    def periods(self, count: int = MIN_PERIODS) -> np.ndarray | None:
        """For each row of the table, one of up to `count` stretches of time with equally many rare test rows.

        None unless the folds follow time, and those rows have `MIN_PERIODS` different times.
        """
        if self.times is None or self.test_rows is not None:
            return None
        tested = self.rows[self._time_series_split[1] != NEVER_TESTED]
        counts = np.bincount(self.y[tested])
        rare_rows = tested[self.y[tested] == rarest_class(counts)]
        starts = np.unique(np.quantile(self.times[rare_rows], np.arange(count) / count, method="lower"))
        return np.searchsorted(starts[1:], self.times, "right") if len(starts) >= MIN_PERIODS else None

    def split(self, run: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Training rows and test rows, each in table order."""
        if self.test_rows is not None:
            return self.rows, self.test_rows
        if self.times is not None:
            block_ids, fold_ids = self._time_series_split
            is_test = fold_ids == fold
            is_training = block_ids < block_ids[is_test.argmax()]
            if self.is_panel:
                is_training &= self._halves != self._halves[is_test.argmax()]
            return self.rows[is_training], self.rows[is_test]
        if run not in self._fold_id_cache:
            self._fold_id_cache.clear()
            self._fold_id_cache[run] = self._stratified_fold_ids(run)
        is_test = self._fold_id_cache[run] == fold
        return self.rows[~is_test], self.rows[is_test]

    @cached_property
    def _fold_id_cache(self) -> dict[int, np.ndarray]:
        """The fold ids of the latest run, by its number."""
        return {}

    def _stratified_fold_ids(self, run: int) -> np.ndarray:
        """The fold that tests each of `rows`. A group stays whole, and counts as its rarest class."""
        labels = self.y[self.rows]
        frequency_rank = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
        strata = np.full(self._n_groups, len(frequency_rank))
        np.minimum.at(strata, self._group_ids, frequency_rank[labels])
        rng = np.random.default_rng((self.evaluation.seed, run))
        if self._test_share is None:
            # A single group fills no fold, but still needs a block.
            return stratified_fold_ids(strata, max(self.n_folds, 1), rng)[self._group_ids]
        return stratified_holdout(strata, self._test_share, rng)[self._group_ids]

    @cached_property
    def _halves(self) -> np.ndarray:
        """For each of `rows`, the stratified half of the groups that it is in."""
        options = EvaluationOptions(cv=2, seed=self.evaluation.seed)
        return Splitter(options, self.y, self.rows, self.groups)._stratified_fold_ids(0)

    @cached_property
    def _time_series_split(self) -> tuple[np.ndarray, np.ndarray]:
        """Expanding-window split: for each of `rows`, its block of time and the fold that tests it.

        Equal times share a block. The earliest block is `NEVER_TESTED`, and so are a group's rows after the
        block that it began in.
        """
        assert self.times is not None
        times = self.times[self.rows]
        is_dated = times >= 0
        is_counted = (
            is_dated if self.quantile_class is None else is_dated & (self.y[self.rows] == self.quantile_class)
        )
        time_ids = np.unique(np.where(is_dated, times, times.max()), return_inverse=True)[1]
        counts = np.bincount(time_ids, is_counted).astype(np.int64)
        n_earlier, total = np.cumsum(counts) - counts, max(int(counts.sum()), 1)
        if self._test_share is None:
            time_blocks = np.minimum(n_earlier * (self.evaluation.cv + 1) // total, self.evaluation.cv)
        else:
            time_blocks = (n_earlier >= round(total * (1 - self._test_share), 6)).astype(np.int64)
        time_blocks[-1], time_blocks[0] = max(time_blocks[-1], 1), 0
        block_ids = np.where(is_dated, time_blocks[time_ids], time_blocks[-1] + 1)
        if self.is_panel:
            first_block = np.full(2, block_ids.max())
            np.minimum.at(first_block, self._halves, block_ids)
            is_tested = (self._halves == block_ids % 2) & (block_ids > first_block[1 - self._halves])
        else:
            first_block = np.full(self._n_groups, block_ids.max())
            np.minimum.at(first_block, self._group_ids, block_ids)
            is_tested = block_ids == first_block[self._group_ids]
        test_blocks = np.where(is_tested & is_dated, block_ids, 0)
        return block_ids, np.unique(test_blocks, return_inverse=True)[1] + NEVER_TESTED
