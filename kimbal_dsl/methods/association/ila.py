"""`mine ila`: the shortest rules that make no mistake, chosen class by class."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.core.text import counted
from kimbal_dsl.methods.association.mined import Mined
from kimbal_dsl.methods.association.ranking import ranked, stable_order
from kimbal_dsl.methods.association.search import NEVER, Goal, Search
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.rules.bitsets import condition_bits, unpack
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.covering import cover_greedily
from kimbal_dsl.rules.matcher import Training, in_blocks, real_bits
from kimbal_dsl.rules.table import RuleTable, starts_of
from kimbal_dsl.table import Table

_MOST_CANDIDATES, _BLOCK_CELLS = 10_000_000, 1 << 21


@method("mine", example="mine ila(mincount=2, maxlen=4)")
def ila(
    items: Items,
    context: Context,
    *,
    mincount: Annotated[int, Count("The least number of new rows that a rule must cover.")] = 1,
    maxlen: Annotated[int | str, Count("The most conditions in a rule.", words=("auto",))] = "auto",
    limit: Annotated[
        int, Count("The most sets of conditions to try for one class and length.", most=10**10)
    ] = 20_000_000,
) -> Mined:
    """Cover each class with short rules that match no row of another class, by Tolun and Abu-Soud's ILA.

    For each class it takes the one-condition rule that covers most rows not yet covered, until none is
    left, and then goes on with two conditions, and so on. Every rule is right on all its training rows, so
    noisy data gives many narrow rules; `mincount` curbs that.

    Our choices: ties go to the earlier columns and then values; rules rank by support and then fewer
    conditions; a missing cell matches no condition; and rows that cannot be told from another class's are
    left to the default class. Where a length passes `limit`, the class keeps its shorter rules and a note
    says so.
    """
    table, conditions = items.table, items.common(mincount)
    longest = len(table.schema.columns) if isinstance(maxlen, str) else maxlen
    rules: list[list[int]] = []
    labels: list[int] = []
    for label in np.flatnonzero(table.class_counts).tolist():
        found, finished = _cover_class(table, conditions, label, mincount, longest, limit)
        rules, labels = rules + found, labels + [label] * len(found)
        if not finished:
            context.note(
                f"Some rows of `{table.schema.classes[label]}` have no rule, because longer rules pass the "
                f"limit of {counted(limit, 'set')} of conditions. Raise `limit`, or set `maxlen`."
            )
    measured = RuleTable.measured(table, conditions, rules, labels)
    eased = ["a lower `mincount`"] * (mincount > 1) + ["a greater `maxlen`"] * (maxlen != "auto")
    remedy = ", or ".join([*eased, "`mine car(balance=true)`, whose rules may make mistakes"])
    return Mined(measured.take(np.lexsort([measured.length, -measured.count])), table, remedy=remedy)


def _cover_class(
    table: Table, conditions: Conditions, label: int, least: int, longest: int, limit: int
) -> tuple[list[list[int]], bool]:
    """One class's rules, as positions in `conditions`, and whether the search stayed within its limit."""
    rules: list[list[int]] = []
    left, others = np.flatnonzero(table.y == label), np.flatnonzero(table.y != label)
    goal = Goal(np.array([least, NEVER]), np.ones(2), 1.0, (), _MOST_CANDIDATES)
    two_sided = replace(
        table,
        y=(table.y != label).astype(np.int32),
        schema=replace(table.schema, classes=("", ""), positive=0),
    )
    for length in range(1, longest + 1):
        if length == 3:  # Shorter rules are cheaper than this check, and leave it fewer rows.
            left = left[_distinguishable(conditions, table.X[left], two_sided.take(others))]
        if len(left) < least:
            break
        contest = two_sided.take(np.concatenate([left, others]))
        search = Search(contest, conditions, goal)
        if length > search.columns:
            break
        if (batches := search.general(length, limit)) is None:
            return rules, False
        # A shorter rule with enough rows would have been taken already, so all are of this length.
        found, _ = ranked(batches, search, contest, False)
        if len(found) == 0:
            continue
        candidates = found.items.reshape(-1, length)
        order = stable_order([*candidates.T[::-1], *search.conditions.column[candidates].T[::-1]])
        candidates, waiting = candidates[order], real_bits(left)
        blocks = in_blocks(condition_bits(search.conditions, table.X, left))
        chosen = cover_greedily(blocks, waiting, candidates, found.count[order], least)
        rules += search.positions[candidates[chosen]].tolist()
        left = left[unpack(waiting.ravel(), len(left))]
    return rules, True


def _distinguishable(conditions: Conditions, X: np.ndarray, others: Table) -> np.ndarray:
    """For each row, whether no row of `others` meets every condition that it does."""
    training, alone = Training.of(conditions, others), np.empty(len(X), np.bool_)
    step = max(_BLOCK_CELLS // max(len(conditions), 1), 64)
    for first in range(0, len(X), step):
        part = X[first : first + step]
        met = unpack(condition_bits(conditions, part), len(part)).T
        counts = training.class_counts(starts_of(met.sum(1)), met.nonzero()[1].astype(np.int32))
        alone[first : first + step] = ~counts.any(1)
    return alone
