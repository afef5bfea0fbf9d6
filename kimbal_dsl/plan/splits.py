"""Which rows each fold trains and tests on. A split depends only on the seed, the run and the labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.language.verbs import Evaluation

_NEVER_TESTED = -1


@dataclass(frozen=True, eq=False)
class Splitter:
    """Splits `rows` of a table whose labels are `y`.

    `ranks` holds every row's group or time, and `test_rows` those of a separate test file.
    """

    evaluation: Evaluation
    y: np.ndarray
    rows: np.ndarray
    ranks: np.ndarray | None = None
    test_rows: np.ndarray | None = None

    @cached_property
    def _units(self) -> np.ndarray:
        """For each row, the number of what is split whole: its group, its moment in time, or itself."""
        if self.ranks is None:
            return np.arange(len(self.rows))
        return np.unique(self.ranks[self.rows], return_inverse=True)[1]

    @cached_property
    def units(self) -> int:
        return int(self._units.max()) + 1

    @property
    def _test_share(self) -> float | None:
        labelled = self.evaluation.labelled
        return self.evaluation.holdout if labelled is None else 1 - labelled

    @cached_property
    def folds(self) -> int:
        """Folds in each run: fewer than `cv` where the data cannot fill them."""
        if self.test_rows is not None or self._test_share is not None:
            return 1
        if self.evaluation.time:
            return int(self._blocks_in_time().max()) + 1
        return min(self.evaluation.cv, self.units)

    @property
    def reshuffles(self) -> bool:
        """Whether runs differ in their test rows."""
        return self.test_rows is None and not self.evaluation.time

    def check(self) -> None:
        column = self.evaluation.group or self.evaluation.time
        if column and self.units < 2:
            raise KimbalError(
                f"`{column}` holds a single value, so it cannot split the rows", "name another column"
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
        groups = self.ranks if self.evaluation.group else None
        dealer = Splitter(Evaluation(cv=count, seed=self.evaluation.seed + 1), self.y, rows, groups)
        blocks = np.zeros(len(self.y), np.int64)
        blocks[rows] = dealer._dealt(0)
        return blocks

    def split(self, run: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Training rows and test rows, each in table order."""
        if self.test_rows is not None:
            return self.rows, self.test_rows
        if run not in self._latest:
            self._latest.clear()
            self._latest[run] = self._blocks_in_time() if self.evaluation.time else self._dealt(run)
        tested_in = self._latest[run]
        trains = tested_in < fold if self.evaluation.time else tested_in != fold
        return self.rows[trains], self.rows[tested_in == fold]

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

    def _blocks_in_time(self) -> np.ndarray:
        """Each row's fold, where the earliest block is only trained on. Equal times stay together."""
        sizes = np.bincount(self._units)
        earlier = np.cumsum(sizes) - sizes
        if self._test_share is None:
            block = earlier * (self.evaluation.cv + 1) // len(self.rows)
        else:
            block = (earlier >= round(len(self.rows) * (1 - self._test_share), 6)).astype(np.int64)
        block[0], block[-1] = 0, max(block[-1], 1)
        return (np.unique(block, return_inverse=True)[1] + _NEVER_TESTED)[self._units]
