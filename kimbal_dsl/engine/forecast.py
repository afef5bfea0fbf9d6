"""Forecasts a run's time from its first fits, and finds the one change to the spec that saves the most."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kimbal_dsl.engine.events import LongRun
from kimbal_dsl.engine.tasks import TaskResult
from kimbal_dsl.plan.study import Trial
from kimbal_dsl.store.record import Failure

_LONG_SECONDS = 60
# The first tasks also load libraries and kernels, so nothing is forecast from less time than this.
_MIN_OBSERVED_SECONDS = 3
_FEWEST_FOLDS = 3


@dataclass
class _Cost:
    """The seconds of one task of trials that are fitted together, or 0 while unknown.

    Only the final fit and the first run are sure to be calibrated, so `later` runs may cost less.
    """

    trials: Sequence[Trial]
    first: float = 0.0
    later: float = 0.0
    is_measured: bool = False

    def total(self, runs: int | None = None) -> float:
        """The seconds of all tasks, or of as many `runs`."""
        setting = self.trials[0].setting
        runs, n_folds = min(setting.runs, runs or setting.runs), setting.splitter.n_folds
        return self.first * (1 + n_folds * min(runs, 1)) + self.later * n_folds * max(runs - 1, 0)


class Forecast:
    """`groups` lists the positions of the trials that share each task."""

    def __init__(self, trials: Sequence[Trial], groups: Sequence[Sequence[int]]) -> None:
        self._costs = [_Cost([trials[index] for index in group]) for group in groups]
        self._cost_of = {
            index: cost for group, cost in zip(groups, self._costs, strict=True) for index in group
        }
        self._observed_since = time.monotonic()
        self._n_modules, self._imported_until = len(sys.modules), -math.inf

    def restart(self) -> None:
        """Count no time before now, as it went on compiling."""
        self._observed_since = time.monotonic()

    def _skip_imports(self) -> None:
        """Count no time before now if a library has been loading, which a fit's own clock includes."""
        if len(sys.modules) != self._n_modules:
            self._n_modules, self._imported_until = len(sys.modules), time.monotonic()
            self.restart()

    def add(self, done: TaskResult) -> None:
        self._skip_imports()
        cost, seconds = self._cost_of[done.task.trials[0]], done.seconds
        fitting = max(0.0 if isinstance(o, Failure) else o.seconds or 0.0 for _, o in done.outcomes)
        if seconds > time.monotonic() - self._observed_since:  # A fit's own clock leaves compiling out.
            seconds = fitting
        if (since_import := time.monotonic() - self._imported_until) < done.seconds:
            cost.first, cost.later = (
                max(known, min(fitting, since_import)) for known in (cost.first, cost.later)
            )
            return
        if done.task.run > 0:
            cost.later = seconds
        else:
            cost.first, cost.later = seconds, fitting
        cost.is_measured = True

    def long_run(self, running: dict[int, float], share_left: float, n_workers: int) -> LongRun | None:
        """The warning, if it is due. `running` has the seconds so far of tasks, by one of their trials."""
        self._skip_imports()
        if (observed := time.monotonic() - self._observed_since) < _MIN_OBSERVED_SECONDS:
            return None
        for index, seconds in running.items():
            if not (cost := self._cost_of[index]).is_measured:
                cost.first = cost.later = min(seconds, observed)
        total = sum(cost.total() for cost in self._costs)
        seconds_left = total * share_left / max(n_workers, 1)
        if seconds_left < _LONG_SECONDS:
            return None
        saved, change = max(self._savings(), default=(0.0, ""))
        return LongRun(seconds_left, not all(cost.is_measured for cost in self._costs), change, saved / total)

    def _savings(self) -> Iterator[tuple[float, str]]:
        """The seconds that each possible change would save, and its wording."""
        costs = self._costs
        if any(cost.trials[0].setting.runs > 1 for cost in costs):
            yield sum(cost.total() - cost.total(runs=1) for cost in costs), "`runs=1` on `eval`"
        if saved := sum(cost.total() * _share_saved_by_fewer_folds(cost.trials[0]) for cost in costs):
            yield saved, f"`cv={_FEWEST_FOLDS}` on `eval`"
        if saved := sum(cost.total() * (1 - 1 / _tuning_fits(cost.trials)) for cost in costs):
            yield saved, "One value in place of each `tune`"
        # A pipeline that has not been timed may be the dearest.
        by_start: dict[str, float] = {}
        for cost in costs if all(cost.first for cost in costs) else ():
            pipeline = cost.trials[0].pipeline
            name = (
                f"the pipelines that begin `{pipeline.choices[0]}`"
                if cost.trials[1:]
                else f"`{pipeline.text}`"
            )
            by_start[name] = by_start.get(name, 0.0) + cost.total()
        if len(by_start) > 1:
            yield from ((seconds, f"Leaving out {name}") for name, seconds in by_start.items())


def _share_saved_by_fewer_folds(trial: Trial) -> float:
    """Time is taken to grow with the training rows: k folds hold k - 1 times the table's."""
    setting = trial.setting
    n_folds = setting.splitter.n_folds
    return setting.runs * max(n_folds - _FEWEST_FOLDS, 0) / (setting.runs * (n_folds - 1) + 1)


def _tuning_fits(trials: Sequence[Trial]) -> float:
    """How many times a task's work grows through `tune`."""
    inner = trials[0].setting.splitter.evaluation.inner
    grids = [math.prod(len(choice.candidates) for choice in trial.pipeline.choices) for trial in trials]
    return 1 + (inner - 1) * sum(size for size in grids if size > 1) / len(trials)
