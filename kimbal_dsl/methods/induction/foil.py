"""What the covering learners share: sets of training rows, and FOIL's information gain.

A set of rows is a Python integer with a bit for each row, so `a & ~b` and `a.bit_count()` are set algebra.
A rule is a tuple of positions in the conditions.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.rules.bitsets import condition_bitsets, pack_bits, rows_by_class, unpack_bits
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.counting import MaskedCounter
from kimbal_dsl.table import Table

Rule = tuple[int, ...]

# Conditions times rows: 1 GiB of bitsets, as for `mine car`.
_MAX_BITS = 1 << 33


class RowSets:
    """The rows of a table that meet each condition, and `of_class`, those that have each class."""

    def __init__(self, conditions: Conditions, table: Table) -> None:
        if len(conditions) * len(table) > _MAX_BITS:
            raise KimbalError(
                f"{len(conditions):,} conditions on {len(table):,} rows are too many to mine",
                "cut the numbers into fewer bins with `discretize`, or keep fewer columns with `reduce`",
            )
        # With the rows sorted by class, a set of one class has few words to count.
        rows, _ = rows_by_class(table.y, table.class_counts)
        bits = condition_bitsets(conditions, table.X, rows)
        self.counter, self._n_words = MaskedCounter(bits), bits.shape[1]
        self.n_conditions = len(conditions)
        labels = np.append(table.y, -1)[rows]
        self.of_class = [self.from_flags(labels == label) for label in range(len(table.class_counts))]
        self.of_condition = cache(lambda item, count=self.counter: _as_integer(count.bitset(item)))

    def matching(self, rule: Iterable[int], rows: int) -> int:
        """Those of `rows` that match the rule."""
        for item in rule:
            rows &= self.of_condition(item)
        return rows

    def counts(self, row_sets: Sequence[int]) -> np.ndarray:
        """How many rows of each set meet each condition: (n_sets, n_conditions)."""
        raise_if_cancelled()
        return self.counter(self.as_words(row_sets))

    def to_flags(self, rows: int) -> np.ndarray:
        """A boolean for each bit."""
        return unpack_bits(self.as_words([rows])[0], 64 * self._n_words)

    def from_flags(self, flags: np.ndarray) -> int:
        return _as_integer(pack_bits(flags))

    def as_words(self, row_sets: Sequence[int]) -> np.ndarray:
        """The sets as bitsets (n_sets, n_words)."""
        data = bytearray().join(rows.to_bytes(8 * self._n_words, "little") for rows in row_sets)
        return np.frombuffer(data, np.uint64).reshape(len(row_sets), -1)


def _as_integer(words: np.ndarray) -> int:
    return int.from_bytes(words.tobytes(), "little")


def foil_gains(p: np.ndarray, n: np.ndarray, p_before: float, n_before: float) -> np.ndarray:
    """FOIL's gain in nats, for conditions that leave `p` of a rule's positives and `n` of its negatives."""
    # A condition that leaves no positive gains 0.
    return p * np.log((p + 1e-300) / (p + n + 1e-300) * ((p_before + n_before) / p_before))
