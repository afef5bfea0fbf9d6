"""The `prune` methods."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.association.mined import Mined, class_weights
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.rules.covering import cover_in_order
from kimbal_dsl.rules.redundancy import not_overshadowed


@method("prune")
def redundant(mined: Mined, context: Context) -> Mined:
    """Drop each rule that a more general rule equals or beats in rank.

    A rule is more general if its conditions are among the other's, or looser: `age > 40` is looser than
    `age > 50`. Its class does not matter. A dropped rule could never be the first to match, so
    `vote first` predicts exactly as before; the other votes may change.
    """
    return mined.take(not_overshadowed(mined.rules))


@method("prune", example="prune coverage(times=4)")
def coverage(
    mined: Mined,
    context: Context,
    *,
    times: Annotated[int, Count("How many kept rules must match a training row before it is set aside.")] = 1,
) -> Mined:
    """Keep only the rules needed to cover the training rows, as CBA's M1 does.

    Going down the ranks, a rule stays if it gets right a row that is not yet set aside; the rows that it
    matches are then set aside. The list ends at the first rule where it and a default class make the fewest
    training errors, with the classes weighed equally after `balance=true`.

    `times` above 1 is CMAR's repeated cover, meant for `vote weighted` and `vote chi2`. That list is not
    cut short.
    """
    chosen, ended = cover_in_order(mined.rules, mined.training, times)
    if times == 1 and len(chosen):
        chosen = chosen[: _errors(mined, chosen, ended).argmin() + 1]
    return replace(mined.take(chosen), pruned=True)


def _errors(mined: Mined, chosen: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """The weight of the training errors, less that of all rows, if the list ends at each chosen rule."""
    totals, edges, label = mined.table.class_counts, mined.training.edges * 64, mined.rules.label[chosen]
    right, default = np.zeros(len(chosen)), np.zeros(len(chosen))
    for own, weight in enumerate(class_weights(totals, mined.balanced).tolist()):
        deciders = ended[edges[own] : edges[own + 1]]
        taken = np.bincount(chosen.searchsorted(deciders[deciders >= 0]), minlength=len(chosen))
        right += weight * taken * (label == own)
        np.maximum(default, weight * (totals[own] - taken.cumsum()), out=default)
    return -(right.cumsum() + default)
