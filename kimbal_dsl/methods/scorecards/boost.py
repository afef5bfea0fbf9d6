"""`mine boost`."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count, Real, Share, percent_text
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.scorecards.decision import (
    calibrated,
    flagged_share,
    for_recall,
    head_starts,
    shortfalls,
    totals_of,
)
from kimbal_dsl.methods.scorecards.learning import Learnt, learn
from kimbal_dsl.methods.scorecards.scorecard import Scorecard
from kimbal_dsl.table import Table


@method("mine", takes=("table", "items"), gives="model", example="mine boost(rules=8)")
def boost(
    given: Table | Items,
    context: Context,
    *,
    rules: Annotated[int, Count("The most rules that the model may have", most=200)] = 12,
    maxlen: Annotated[int, Count("The most conditions that a rule may have", most=8)] = 3,
    cost: Annotated[
        float | None, Real("How many false alarms cost as much as one missed positive", excludes="recall")
    ] = None,
    recall: Annotated[float | None, Share("The share of positives to find", excludes="cost")] = None,
) -> Scorecard:
    """A scorecard: a dozen short rules whose points add up to a risk.

    The classes weigh the same, so it needs no `resample` stage, and it finds its own thresholds unless
    `discretize` comes first. Risks are true to the real class mix. The decision is balanced between the
    classes, or set by `cost` or `recall` from the training rows. The method is ours: the rules are fitted
    to the real rows and to made-up ones that a forest and a kernel model label. The rules are chosen on at
    most 24,000 rows and the 100 most telling columns. With many classes, raise `rules`.
    """
    table = given.table if isinstance(given, Items) else given
    real = context.unsampled() if context.unsampled else table
    positive, present = table.schema.positive, table.class_counts > 0
    alone = np.count_nonzero(present) < 2
    learnt = (
        Learnt([], np.zeros((len(present), 1)))
        if alone
        else learn(given, rules, maxlen, context.rng, real.class_counts)
    )
    (found, points), unit = learnt.in_points(table), learnt.unit
    if len(found) == 0:
        context.note("No rule tells the classes apart, so every row gets the same class.")
    totals = totals_of(found, points, real.X)
    base, scale = calibrated(totals, real.y, learnt.weights[:, 0], unit, len(found))

    offsets, basis = learnt.weights[:, 0] / unit, "balanced between the classes"
    if cost is not None:
        offsets = (base + np.log(cost) * (np.arange(len(base)) == positive)) / scale
        basis = f"a missed {table.schema.classes[positive]} costs {cost:g} times a false alarm"
    hopeless = offsets[present].min() - 2 * abs(points).sum() - 2
    starts = head_starts(np.where(present, offsets, hopeless), positive)
    if recall is not None and present[positive]:
        flagged = flagged_share(given, real, recall, rules, maxlen, context.rng)
        needed = shortfalls(totals, starts, positive)
        starts[positive] = for_recall(needed, real.y == positive, recall, flagged)
        basis = f"set for a recall of {percent_text(recall)}"

    # A model's probabilities are those of the table it was given; the pipeline undoes this shift.
    shift = np.log(np.where(present, table.class_counts / np.maximum(real.class_counts, 1), 1.0))
    return Scorecard(found, points, starts, base + shift, scale, basis, _seen(totals, real))


def _seen(totals: np.ndarray, real: Table) -> np.ndarray:
    if len(totals) != 2:
        return np.empty((0, 3), np.int64)
    values, which = np.unique(totals[real.schema.positive].astype(np.int64), return_inverse=True)
    return np.column_stack(
        [values, np.bincount(2 * which + real.y, minlength=2 * len(values)).reshape(-1, 2)]
    )
