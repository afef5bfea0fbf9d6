"""The `prune` methods: non-redundant rules, and database coverage."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.association.mined_rules import MinedRules, class_weights
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.rules.coverage import database_coverage
from kimbal_dsl.rules.redundancy import non_redundant_rules


@method("prune")
def redundant(mined: MinedRules, context: Context) -> MinedRules:
    """Drop each rule that a more general rule equals or beats in rank.

    A rule is more general if its conditions are among the other's, or looser: `age > 40` is looser than
    `age > 50`. Its class does not matter. A dropped rule could never be the first to match, so
    `vote first` predicts exactly as before; the other votes may change.
    """
    return mined.take(non_redundant_rules(mined.rules))


@method("prune", example="prune coverage(times=4)")
def coverage(
    mined: MinedRules,
    context: Context,
    *,
    times: Annotated[int, Count("How many kept rules must match a training row before it is set aside.")] = 1,
) -> MinedRules:
    """Keep only the rules needed to cover the training rows, as CBA's M1 does.

    Going down the ranks, a rule stays if it gets right a row that is not yet set aside; the rows that it
    matches are then set aside. The list ends at the first rule where it and a default class make the fewest
    training errors, with the classes weighed equally after `balance=true`.

    `times` above 1 is CMAR's repeated cover, meant for `vote weighted` and `vote chi2`. That list is not
    cut short.
    """
    selected, covering_rule = database_coverage(mined.rules, mined.bitset_index, times)
    if times == 1 and len(selected):
        selected = selected[: _prefix_errors(mined, selected, covering_rule).argmin() + 1]
    return replace(mined.take(selected), pruned=True)


def _prefix_errors(mined: MinedRules, selected: np.ndarray, covering_rule: np.ndarray) -> np.ndarray:
    """The weighted training error of each prefix of `selected` with its best default class, less a constant.

    `covering_rule` has the rule that decides each row of the bitset index, or -1.
    """
    totals = mined.table.class_counts
    row_edges = mined.bitset_index.class_edges * 64
    label = mined.rules.label[selected]
    correct, default_correct = np.zeros(len(selected)), np.zeros(len(selected))
    for class_index, weight in enumerate(class_weights(totals, mined.balanced).tolist()):
        class_rules = covering_rule[row_edges[class_index] : row_edges[class_index + 1]]
        n_covered = np.bincount(selected.searchsorted(class_rules[class_rules >= 0]), minlength=len(selected))
        correct += weight * n_covered * (label == class_index)
        np.maximum(default_correct, weight * (totals[class_index] - n_covered.cumsum()), out=default_correct)
    return -(correct.cumsum() + default_correct)
