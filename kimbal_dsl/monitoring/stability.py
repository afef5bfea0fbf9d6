"""The population stability index (PSI) of two histograms, and whether sampling noise explains it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# The usual limits in credit scoring: under the first is stable, and the second calls for action.
WATCH_PSI = 0.1
ACT_PSI = 0.25
# The chance that noise alone raises any alarm on a file; it is shared among the tests (Bonferroni).
FALSE_ALARM_RATE = 0.01
# An empty bin would make the index infinite, so it is given this many rows.
_EMPTY_BIN_ROWS = 0.5


@dataclass(frozen=True)
class Stability:
    """`noise` is the `psi` expected of two samples of one population, and `p_value` that of a G-test."""

    psi: float
    noise: float
    p_value: float

    @classmethod
    def of(cls, trained: np.ndarray, n_trained: float, new: np.ndarray) -> Self:
        """`trained` holds counts or weights, from a sample of `n_trained` rows; `new` holds counts."""
        from scipy.special import chdtrc, rel_entr

        is_used, n_new = (trained > 0) | (new > 0), new.sum()
        expected, actual = trained[is_used] / trained.sum(), new[is_used] / n_new
        pooled = (n_trained * expected + n_new * actual) / (n_trained + n_new)
        g = 2 * (n_trained * rel_entr(expected, pooled) + n_new * rel_entr(actual, pooled)).sum()
        degrees = len(pooled) - 1
        expected = np.where(expected > 0, expected, np.minimum(_EMPTY_BIN_ROWS / n_trained, actual))
        actual = np.where(actual > 0, actual, np.minimum(_EMPTY_BIN_ROWS / n_new, expected))
        return cls(
            float(((actual - expected) * np.log(actual / expected)).sum()),
            float(degrees * (1 / n_trained + 1 / n_new)),
            float(chdtrc(degrees, max(g, 0))) if degrees else 1.0,
        )

    def is_significant(self, n_tests: int) -> bool:
        return self.p_value < FALSE_ALARM_RATE / n_tests

    def reaches(self, limit: float, n_tests: int) -> bool:
        """Whether the shift is real, and the index less its noise is at least `limit`."""
        return self.psi - self.noise >= limit and self.is_significant(n_tests)
