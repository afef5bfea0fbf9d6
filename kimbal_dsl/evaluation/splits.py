"""Which rows each fold trains and tests on. A split depends only on the seed, the run and the labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.evaluation.options import Evaluation

_NEVER_TESTED = -1


@dataclass(frozen=True, eq=False)
class Splitter:
    """Splits `rows` of a table whose labels are `y`.

    `groups` and `times` hold a rank for every row, and `test_rows` the rows of a separate test file.
    """

    evaluation: Evaluation
    y: np.ndarray
    rows: np.ndarray
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    test_rows: np.ndarray | None = None

    @cached_property
    def _units(self) -> np.ndarray:
        """For each row, the number of its group, or its own."""
        if self.groups is None:
            return np.arange(len(self.rows))
        return np.unique(self.groups[self.rows], return_inverse=True)[1]

    @cached_property
    def units(self) -> int:
        return int(self._units.max()) + 1

    @property
    def tested_groups(self) -> int:
        """The number of groups that the test rows come from; 0 where each row stands alone."""
        return self.units if self.groups is not None and self.test_rows is None else 0

    @property
    def _test_share(self) -> float | None:
        labelled = self.evaluation.labelled
        return self.evaluation.holdout if labelled is None else 1 - labelled

    @cached_property
    def folds(self) -> int:
        """Folds in each run: fewer than `cv` where the data cannot fill them."""
        if self.times is not None:
            return int(self._in_time[1].max()) + 1
        if self.test_rows is not None or self._test_share is not None:
            return 1
        return min(self.evaluation.cv, self.units) if self.units > 1 else 0

    @property
    def reshuffles(self) -> bool:
        """Whether runs differ in their test rows."""
        return self.test_rows is None and self.times is None

    def check(self) -> None:
        for column, ranks in ((self.evaluation.group, self.groups), (self.evaluation.time, self.times)):
            if ranks is not None and not np.ptp(ranks[self.rows]):
                raise KimbalError(
                    f"`{column}` holds a single value, so it cannot split the rows", "name another column"
                )
        if not self.folds:
            raise KimbalError(
                f"every `{self.evaluation.group}` occurs in the earliest rows, so none is new to test on",
                "remove `group=` to test on their later rows, or `time=` to test on whole groups",
            )
        if not len(self.split(0, 0)[1]):
            raise KimbalError("no row is left to test on", "use `cv=`, or bring more rows of each class")

    def inside(self, rows: np.ndarray) -> Self:
        """The cross-validation that `tune` runs on some training rows; it keeps groups and time apart too."""
        inner = replace(self.evaluation, cv=self.evaluation.inner, holdout=None, labelled=None, test=None)
        return replace(self, evaluation=inner, rows=rows, test_rows=None)

    def blocks(self, count: int) -> np.ndarray:
        """A block for each row that can be tested: like folds, but the same in every run."""
        rows = self.rows if self.reshuffles and self.evaluation.runs > 1 else self.split(0, 0)[1]
        groups = self.groups if self.tested_groups else None
        dealer = Splitter(Evaluation(cv=count, seed=self.evaluation.seed + 1), self.y, rows, groups)
        blocks = np.zeros(len(self.y), np.int64)
        blocks[rows] = dealer._dealt(0)
        return blocks

    def split(self, run: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Training rows and test rows, each in table order."""
        if self.test_rows is not None:
            return self.rows, self.test_rows
        if self.times is not None:
            block, tested_in = self._in_time
            tested = tested_in == fold
            return self.rows[block < block[tested.argmax()]], self.rows[tested]
        if run not in self._latest:
            self._latest.clear()
            self._latest[run] = self._dealt(run)
        tested = self._latest[run] == fold
        return self.rows[~tested], self.rows[tested]

    @cached_property
    def _latest(self) -> dict[int, np.ndarray]:
        return {}

    def _dealt(self, run: int) -> np.ndarray:
        """Each row's fold, with every class spread evenly. A group counts as its rarest class."""
        labels = self.y[self.rows]
        rarity = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
        strata = np.full(self.units, len(rarity))
        np.minimum.at(strata, self._units, rarity[labels])
        shuffled = np.random.default_rng((self.evaluation.seed, run)).permutation(self.units)
        order = shuffled[np.argsort(strata[shuffled], kind="stable")]
        tested_in = np.empty(self.units, np.int64)
        if self._test_share is None:
            tested_in[order] = np.arange(self.units) % self.folds
        else:
            sizes = np.bincount(strata)
            wanted = np.minimum(np.maximum(np.rint(sizes * self._test_share), 1), sizes - 1)
            place = np.arange(self.units) - (np.cumsum(sizes) - sizes)[strata[order]]
            tested_in[order] = np.where(place < wanted[strata[order]], 0, _NEVER_TESTED)
        return tested_in[self._units]

    @cached_property
    def _in_time(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's block of time, and its fold. Equal times share a block.

        The earliest block is only trained on, and so are a group's rows after the block that it began in.
        """
        assert self.times is not None
        _, moment, sizes = np.unique(self.times[self.rows], return_inverse=True, return_counts=True)
        earlier = np.cumsum(sizes) - sizes
        if self._test_share is None:
            block = earlier * (self.evaluation.cv + 1) // len(self.rows)
        else:
            block = (earlier >= round(len(self.rows) * (1 - self._test_share), 6)).astype(np.int64)
        block[-1], block[0] = max(block[-1], 1), 0
        block = block[moment]
        began = np.full(self.units, block.max())
        np.minimum.at(began, self._units, block)
        tested = np.where(block == began[self._units], block, 0)
        return block, np.unique(tested, return_inverse=True)[1] + _NEVER_TESTED
