"""The inner cross-validation behind calibration and `decide`: folds of one fit's own training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.evaluation.splits import Splitter

# Each fold is one more fit of the pipeline. With two, a fit on half the rows is too unlike the real one.
_INNER_FOLDS = 3
# With fewer groups in each, folds of whole groups are too unlike each other for a method to tune itself on.
_MIN_GROUPS_PER_FOLD = 5


@dataclass(frozen=True, eq=False)
class InnerFolds:
    """Splits of the rising `rows` of a table that `outer` splits. They keep its groups and its time order."""

    outer: Splitter
    rows: np.ndarray
    _splits: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def stratified(cls, y: np.ndarray) -> Self:
        """For rows with no structure."""
        rows = np.arange(len(y))
        return cls(Splitter(EvaluationOptions(), y, rows), rows)

    @property
    def rows_are_independent(self) -> bool:
        """Whether one row may be left out by itself, as an out-of-bag estimate does."""
        return self.outer.groups is None and self.outer.times is None

    def group_folds(self, n_folds: int) -> np.ndarray | None:
        """Each row's fold of whole groups. None unless groups alone bind the rows, and there are enough."""
        groups, y = self.outer.groups, self.outer.y
        if groups is None or self.outer.times is not None:
            return None
        splitter = Splitter(EvaluationOptions(cv=n_folds), y, self.rows, groups)
        if splitter.n_test_groups < _MIN_GROUPS_PER_FOLD * n_folds:
            return None
        fold_ids = np.empty(len(self.rows), np.int64)
        for fold in range(n_folds):
            training, held_out = splitter.split(0, fold)
            if not len(held_out) or not np.ptp(y[training]):
                return None
            fold_ids[self.rows.searchsorted(held_out)] = fold
        return fold_ids

    @cached_property
    def _splitter(self) -> Splitter:
        inner = self.outer.inner_splitter(self.rows)
        inner = replace(inner, evaluation=replace(inner.evaluation, cv=_INNER_FOLDS))
        # Rows of one group or one time cannot be split so, and folds that ignore it still beat none.
        return inner if inner.n_folds else Splitter(EvaluationOptions(cv=_INNER_FOLDS), inner.y, self.rows)

    def __iter__(self) -> Iterator[int]:
        """The folds, last first: in time order, that one trains on the most rows."""
        return reversed(range(self._splitter.n_folds))

    def split(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The fold's training and held-out rows, as positions in `rows`."""
        if fold not in self._splits:
            training, held_out = self._splitter.split(0, fold)
            self._splits[fold] = self.rows.searchsorted(training), self.rows.searchsorted(held_out)
        return self._splits[fold]
