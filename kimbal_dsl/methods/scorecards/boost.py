"""A scorecard of boosted rules: `mine boost`."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count, Real, Share, format_percent
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.scorecards.decision import (
    calibrate_totals,
    cross_val_flagged_share,
    intercept_for_recall,
    intercept_to_win,
    round_intercepts,
    total_points,
)
from kimbal_dsl.methods.scorecards.scorecard import Scorecard
from kimbal_dsl.methods.scorecards.training import RuleEnsemble, fit_rule_ensemble
from kimbal_dsl.table import Table


@method("mine", takes=("table", "items"), gives="model", example="mine boost(rules=8)")
def boost(
    data: Table | Items,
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
    table = data.table if isinstance(data, Items) else data
    real = context.unsampled() if context.unsampled else table
    positive, present = table.schema.positive, table.class_counts > 0
    if np.count_nonzero(present) < 2:
        ensemble = RuleEnsemble([], np.zeros((len(present), 1)))
    else:
        ensemble = fit_rule_ensemble(data, rules, maxlen, context.rng, real.class_counts)
    rule_table, points = ensemble.round_to_points(table)
    if len(rule_table) == 0:
        context.note("No rule tells the classes apart, so every row gets the same class.")
    totals = total_points(rule_table, points, real.X)
    base, scale = calibrate_totals(
        totals, real.y, ensemble.intercept, ensemble.logit_per_point, len(rule_table)
    )

    if cost is None:
        intercepts, basis = ensemble.intercept / ensemble.logit_per_point, "balanced between the classes"
    else:
        log_costs = np.zeros(len(base))
        log_costs[positive] = np.log(cost)
        intercepts = (base + log_costs) / scale
        basis = f"a missed {table.schema.classes[positive]} costs {cost:g} times a false alarm"
    never_wins = intercepts[present].min() - 2 * abs(points).sum() - 2  # For a class with no rows.
    intercepts = round_intercepts(np.where(present, intercepts, never_wins), positive)
    if recall is not None and present[positive]:
        flagged_share = cross_val_flagged_share(data, real, recall, rules, maxlen, context.rng)
        needed = intercept_to_win(totals, intercepts, positive)
        intercepts[positive] = intercept_for_recall(needed, real.y == positive, recall, flagged_share)
        basis = f"set for a recall of {format_percent(recall)}"

    # A model's probabilities are those of the table it was given; the pipeline undoes this shift.
    prior_shift = np.log(np.where(present, table.class_counts / np.maximum(real.class_counts, 1), 1.0))
    return Scorecard(
        rule_table, points, intercepts, base + prior_shift, scale, basis, _count_totals(totals, real)
    )


def _count_totals(totals: np.ndarray, real: Table) -> np.ndarray:
    """For each distinct total: its value, then each class's rows with it. Empty with over two classes."""
    if len(totals) != 2:
        return np.empty((0, 3), np.int64)
    values, inverse = np.unique(totals[real.schema.positive].astype(np.int64), return_inverse=True)
    counts = np.bincount(2 * inverse + real.y, minlength=2 * len(values)).reshape(-1, 2)
    return np.column_stack([values, counts])
