"""`mine ila`: the shortest rules that make no mistake, chosen class by class."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.params import Count
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.association.mined_rules import MinedRules
from kimbal_dsl.methods.association.miner import UNREACHABLE, MiningConstraints, RuleMiner
from kimbal_dsl.methods.association.ranking import fast_lexsort, rank_rules
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.rules.bitsets import condition_bitsets, unpack_bits
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.coverage import greedy_set_cover
from kimbal_dsl.rules.matcher import BitsetIndex, non_padding_bits, to_blocks
from kimbal_dsl.rules.table import RuleTable, offsets_from_lengths
from kimbal_dsl.table import Table

# The most candidate rules of one class and length: the default `limit` of `mine car`.
_MAX_CANDIDATES = 10_000_000
# Rows times conditions unpacked at once, at a byte each.
_BLOCK_CELLS = 1 << 21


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
) -> MinedRules:
    """Cover each class with short rules that match no row of another class, by Tolun and Abu-Soud's ILA.

    For each class it takes the one-condition rule that covers most rows not yet covered, until none is
    left, and then goes on with two conditions, and so on. Every rule is right on all its training rows, so
    noisy data gives many narrow rules; `mincount` curbs that.

    Our choices: ties go to the earlier columns and then values; rules rank by support and then fewer
    conditions; a missing cell matches no condition; and rows that cannot be told from another class's are
    left to the default class. Where a length passes `limit`, the class keeps its shorter rules and a note
    says so.
    """
    table, conditions = items.table, items.frequent_conditions(mincount)
    max_length = len(table.schema.columns) if isinstance(maxlen, str) else maxlen
    rules: list[list[int]] = []
    labels: list[int] = []
    for label in np.flatnonzero(table.class_counts).tolist():
        found, finished = _cover_class(table, conditions, label, mincount, max_length, limit)
        rules, labels = rules + found, labels + [label] * len(found)
        if not finished:
            context.note(
                f"Some rows of `{table.schema.classes[label]}` have no rule, because longer rules pass the "
                f"limit of {pluralize(limit, 'set')} of conditions. Raise `limit`, or set `maxlen`."
            )
    rule_table = RuleTable.from_item_lists(table, conditions, rules, labels)
    remedies = []
    if mincount > 1:
        remedies.append("a lower `mincount`")
    if maxlen != "auto":
        remedies.append("a greater `maxlen`")
    remedy = ", or ".join([*remedies, "`mine car(balance=true)`, whose rules may make mistakes"])
    ranked = rule_table.take(np.lexsort([rule_table.length, -rule_table.count]))
    return MinedRules(ranked, table, remedy=remedy, has_automatic_cuts=items.is_automatic)


def _cover_class(
    table: Table, conditions: Conditions, label: int, min_count: int, max_length: int, limit: int
) -> tuple[list[list[int]], bool]:
    """Sequential covering of one class against the rest, shortest rules first.

    Returns the rules, as positions in `conditions`, and whether the search stayed within its limit.
    """
    rules: list[list[int]] = []
    uncovered, negatives = np.flatnonzero(table.y == label), np.flatnonzero(table.y != label)
    constraints = MiningConstraints(np.array([min_count, UNREACHABLE]), np.ones(2), 1.0, (), _MAX_CANDIDATES)
    one_vs_rest = replace(
        table,
        y=(table.y != label).astype(np.int32),
        schema=replace(table.schema, classes=("", ""), positive=0),
    )
    for length in range(1, max_length + 1):
        raise_if_cancelled()
        if length == 3:  # Shorter rules are cheaper than this check, and leave it fewer rows.
            uncovered = uncovered[_is_separable(conditions, table.X[uncovered], one_vs_rest.take(negatives))]
        if len(uncovered) < min_count:
            break
        remaining = one_vs_rest.take(np.concatenate([uncovered, negatives]))
        miner = RuleMiner(remaining, conditions, constraints)
        if length > miner.n_columns:
            break
        if (batches := miner.mine_general(length, limit)) is None:
            return rules, False
        # A shorter rule with enough rows would have been taken already, so all are of this length.
        found, _ = rank_rules(batches, miner, remaining, False)
        if len(found) == 0:
            continue
        candidates = found.items.reshape(-1, length)
        order = fast_lexsort([*candidates.T[::-1], *miner.conditions.column[candidates].T[::-1]])
        candidates, uncovered_bits = candidates[order], non_padding_bits(uncovered)
        blocks = to_blocks(condition_bitsets(miner.conditions, table.X, uncovered))
        selected = greedy_set_cover(blocks, uncovered_bits, candidates, found.count[order], min_count)
        rules += miner.positions[candidates[selected]].tolist()
        uncovered = uncovered[unpack_bits(uncovered_bits.ravel(), len(uncovered))]
    return rules, True


def _is_separable(conditions: Conditions, X: np.ndarray, negatives: Table) -> np.ndarray:
    """For each row of `X`, whether no row of `negatives` meets every condition that it does."""
    index, separable = BitsetIndex.of(conditions, negatives), np.empty(len(X), np.bool_)
    step = max(_BLOCK_CELLS // max(len(conditions), 1), 64)
    for first in range(0, len(X), step):
        chunk = X[first : first + step]
        met = unpack_bits(condition_bitsets(conditions, chunk), len(chunk)).T
        counts = index.class_counts(offsets_from_lengths(met.sum(1)), met.nonzero()[1].astype(np.int32))
        separable[first : first + step] = ~counts.any(1)
    return separable
