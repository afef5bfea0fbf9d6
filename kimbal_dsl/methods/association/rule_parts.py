"""The candidates of `vote logistic`: mined rules, and the more general rules that are parts of them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kimbal_dsl.methods.association.mined_rules import ENOUGH_SHORT_RULES, SHORT_RULE_LENGTH, MinedRules
from kimbal_dsl.methods.scorecards.round_cuts import round_cuts
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, Conditions
from kimbal_dsl.rules.matcher import rule_bitsets
from kimbal_dsl.rules.table import offsets_from_lengths
from kimbal_dsl.table import Table

# Mined rules drawn of each length.
_RULES_PER_LENGTH = 400
# Parts drawn from those. With three times as many of both, the mean AUC on 12 real tables is the same.
_PARTS = 1000
# The chance that a part lacks any one condition of its rule.
_DROPPED_SHARE = 1 / 3
# Only so many of the most tested numbers get round cuts, which add some 60 candidates each.
_MAX_RECUT_COLUMNS = 200
# In place of a condition that was dropped.
_NONE = -1


@dataclass(frozen=True, eq=False)
class Candidates:
    """Rules without a class, shortest first. A row of `items` has positions in `conditions`, or -1."""

    conditions: Conditions
    items: np.ndarray

    @classmethod
    def of(cls, mined: MinedRules, real: Table) -> Self:
        """Every single condition of the rules, a sample of the rules, and a sample of their parts.

        A part drops conditions, or one end of a range, but still tests the columns that `with` named.
        A range alone is left out, as its two ends say the same and each must then show its own evidence.
        Automatic cuts move to round ones of the `real` rows, each of which is also a candidate.
        """
        rules, rng = mined.rules, np.random.default_rng(0)
        if len(short := np.flatnonzero(rules.length <= SHORT_RULE_LENGTH)) >= ENOUGH_SHORT_RULES:
            rules = rules.take(short)
        own, starts, items = rules.compact_conditions()
        if mined.has_automatic_cuts:
            own = _with_round_cuts(own, np.bincount(items), real)
        conditions, forms = _with_open_ranges(own)
        whole = _padded(starts, items, _spread_over_ranks(rules.length))
        drawn = whole[rng.integers(len(whole), size=_PARTS if len(whole) else 0)]
        parts = forms[drawn, rng.integers(forms.shape[1], size=drawn.shape)]
        parts[rng.random(parts.shape) < _DROPPED_SHARE] = _NONE
        singles = np.full((len(conditions), whole.shape[1]), _NONE)
        singles[:, 0] = np.arange(len(conditions))
        distinct, _ = _distinct_rows(np.sort(np.vstack([singles, forms[whole, 0], parts])))
        found = cls(conditions, distinct[distinct[:, -1] != _NONE])
        is_allowed = np.isin(found.columns, mined.required_columns).sum(1) == len(mined.required_columns)
        is_range = conditions.operator[found.items[:, -1]] == BETWEEN
        return cls(conditions, found.items[is_allowed & ~(is_range & (found.length == 1))])

    @property
    def columns(self) -> np.ndarray:
        """The column that each of `items` tests, or -1."""
        return np.append(self.conditions.column, _NONE)[self.items]

    @property
    def sides(self) -> np.ndarray:
        """1 for a lone `>`, -1 for a lone `<=`, and 0 for any other candidate."""
        operator = self.conditions.operator[self.items[:, -1]]
        return (self.length == 1) * ((operator == ABOVE).astype(int) - (operator == AT_MOST))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def length(self) -> np.ndarray:
        return np.count_nonzero(self.items != _NONE, axis=1)

    def bits(self, X: np.ndarray) -> np.ndarray:
        """Each candidate's bitset of matching rows: (n_candidates, n_words)."""
        items = self.items[self.items != _NONE].astype(np.int32)
        return rule_bitsets(self.conditions, offsets_from_lengths(self.length), items, X)

    def tests(self, i: int) -> list[tuple[Any, ...]]:
        """Candidate i's conditions in column order, as `Conditions.from_tuples` takes them."""
        own = self.conditions.take(self.items[i][self.items[i] != _NONE])
        return list(zip(*(a.tolist() for a in (own.column, own.operator, own.value, own.upper)), strict=True))


def _with_round_cuts(conditions: Conditions, uses: np.ndarray, real: Table) -> Conditions:
    """The conditions with each cut moved to the nearest round one, then `<=` and `>` at every round cut.

    `uses` is the number of rules that have each condition.
    """
    value, upper, added = conditions.value.copy(), conditions.upper.copy(), []
    is_cut = conditions.operator <= BETWEEN
    column_uses = np.bincount(conditions.column[is_cut], uses[is_cut])
    for column in np.argsort(-column_uses, kind="stable")[
        : min(np.count_nonzero(column_uses), _MAX_RECUT_COLUMNS)
    ]:
        cells = np.sort(real.X[:, column])
        cells = cells[: cells.searchsorted(np.nan)]
        if not len(cuts := round_cuts(cells, real.schema.columns[column])):
            continue
        own, rows_below = conditions.column == column, cells.searchsorted(cuts, "right")
        for bounds, moved in ((value, own), (upper, own & (conditions.operator == BETWEEN))):
            bounds[moved] = cuts[
                abs(cells.searchsorted(bounds[moved], "right")[:, None] - rows_below).argmin(1)
            ]
        added += [(column, operator, cut) for operator in (AT_MOST, ABOVE) for cut in cuts.tolist()]
    return Conditions.concatenate(
        [replace(conditions, value=value, upper=upper), Conditions.from_tuples(added)]
    )


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique(rows, axis=0, return_inverse=True)`, several times faster."""
    order = np.lexsort(rows.T[::-1])
    rows, is_first, inverse = rows[order], np.ones(len(rows), bool), np.empty_like(order)
    is_first[1:] = (rows[1:] != rows[:-1]).any(1)
    inverse[order] = is_first.cumsum() - 1
    return rows[is_first], inverse


def _with_open_ranges(conditions: Conditions) -> tuple[Conditions, np.ndarray]:
    """The conditions with both ends of each range, in column order, and each one's three forms among them.

    The forms are the condition itself, its lower end and its upper end. A last row is for `_NONE`.
    """
    whole = np.column_stack([conditions.column, conditions.operator, conditions.value, conditions.upper])
    lower, upper, is_range = whole.copy(), whole.copy(), conditions.operator == BETWEEN
    lower[is_range, 1], lower[is_range, 3] = ABOVE, 0
    upper[is_range, 1], upper[is_range, 2], upper[is_range, 3] = AT_MOST, whole[is_range, 3], 0
    distinct, forms = _distinct_rows(np.vstack([whole, lower, upper]))
    return Conditions.from_rows(distinct), np.vstack([forms.reshape(3, -1).T, np.full(3, _NONE)])


def _spread_over_ranks(lengths: np.ndarray) -> np.ndarray:
    """A systematic sample of the rules of each length; all the long ones count as one length."""
    groups = np.minimum(lengths, SHORT_RULE_LENGTH + 1)
    by_length = (np.flatnonzero(groups == length) for length in range(1, SHORT_RULE_LENGTH + 2))
    return np.concatenate([own[:: len(own) // _RULES_PER_LENGTH + 1] for own in by_length])


def _padded(starts: np.ndarray, items: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The items of the rules at these positions, a row each, filled out with `_NONE`."""
    lengths = starts[positions + 1] - starts[positions]
    is_item = np.arange(lengths.max(initial=1)) < lengths[:, None]
    padded = np.full(is_item.shape, _NONE)
    padded[is_item] = items[(starts[positions, None] + np.arange(is_item.shape[1]))[is_item]]
    return padded
