"""The parts of a scorecard beside its rule table: a column's block of bins, and a rule's fallback."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, stored

# A file with more points than this is damaged: totals must stay exact in a float64.
MAX_POINTS = 1 << 40


@stored("scorecard block")
@dataclass(frozen=True)
class Block:
    """One column's bins: the card's rules `start` to `stop`, of which a row matches at most one.

    A row that matches none, for a gap or an unseen category, gets `otherwise`: whole points for each class.
    """

    column: int
    start: int
    stop: int
    otherwise: tuple[int, ...]

    def check(self) -> None:
        numbers = (self.column, self.start, self.stop, *self.otherwise)
        require(all(isinstance(number, int) and abs(number) < MAX_POINTS for number in numbers), "block")
        require(0 <= self.start < self.stop, "block")


@stored("scorecard fallback")
@dataclass(frozen=True)
class Fallback:
    """What a rule gives a row that meets its other conditions, and whose `column` is unknown.

    That is `percent` of its points: the share of such training rows that matched it. An unseen category is
    unknown, and so is a gap if `covers_gaps`, which is where training had none.
    """

    rule: int
    column: int
    percent: int
    covers_gaps: bool = True

    def points(self, rule_points: np.ndarray) -> np.ndarray:
        """Its whole points for each class. A half is rounded away from zero."""
        return np.sign(rule_points) * ((abs(rule_points) * self.percent + 50) // 100)

    def check(self) -> None:
        require(all(isinstance(number, int) for number in (self.rule, self.column, self.percent)), "fallback")
        require(0 <= self.percent <= 100 and isinstance(self.covers_gaps, bool), "fallback")
