"""A scorecard of boosted rules: `mine boost`."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count, Real, Share
from kimbal_dsl.methods.declare import Context, Step, method
from kimbal_dsl.methods.preprocessing.items import VALUES, Items
from kimbal_dsl.methods.scorecards.assembly import build_scorecard
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable, weighted_rows
from kimbal_dsl.methods.scorecards.constraints import (
    Constraints,
    Falling,
    Rising,
    Without,
    verify_constraints,
)
from kimbal_dsl.methods.scorecards.risk_scaling import boosted_scale, empty_card, fit_base_logits, shifted_to
from kimbal_dsl.methods.scorecards.scorecard import Scorecard, round_intercepts
from kimbal_dsl.methods.scorecards.screening import screen_columns
from kimbal_dsl.methods.scorecards.subsampling import informative_sample
from kimbal_dsl.methods.scorecards.training import fit_rule_ensemble
from kimbal_dsl.table import Table


@method(
    "mine",
    takes=("table", "items"),
    gives="model",
    example="mine boost(rules=8)",
    verify=verify_constraints,
    takes_weights=True,
)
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
    rising: Rising = None,
    falling: Falling = None,
    without: Without = None,
) -> Scorecard:
    """A scorecard of a dozen short rules, for intricate boundaries or very few rare rows.

    The classes weigh the same, so it needs no `resample` stage, and it finds its own thresholds unless
    `discretize` comes first. Risks are true to the real class mix. The decision is balanced between the
    classes; `cost` and `recall` are short for a `decide` stage. The method is ours: the rules are fitted
    to the real rows and to made-up ones that a forest and a kernel model label. They use only columns for
    which the data gives evidence, at most 100, and are chosen on at most 24,000 rows. With many classes,
    raise `rules`.
    """
    if cost is not None:
        context.decision = Step.of("decide", "cost", ratio=cost)
    elif recall is not None:
        context.decision = Step.of("decide", "recall", aim=recall)
    table = weighted_rows(data.table if isinstance(data, Items) else data)
    real = weighted_rows(context.unsampled()) if context.unsampled else table
    constraints = Constraints.of(table.schema, rising=rising, falling=falling, without=without)
    present = table.class_counts > 0
    if min(np.count_nonzero(present), np.count_nonzero(real.class_counts)) < 2 or not table.schema.columns:
        return empty_card(real, table, context)
    screening = screen_columns(
        informative_sample(BinnedTable.of(real, constraints, groups=context.row_groups))
    )
    if not len(screening.columns):
        return empty_card(real, table, context)
    if screening.is_untested:
        context.note("The rare rows are too few to show which columns matter, so the rules may be chance.")

    # A test for one value of a number could keep no direction.
    if isinstance(data, Items) and not (data.style == VALUES and constraints.directions.any()):
        data = replace(data, table=table)
    else:
        data = table
    ensemble = fit_rule_ensemble(
        data, real, screening.columns, screening.directions, rules, maxlen, context.rng
    )
    if not (lines := ensemble.round_to_points()):
        return empty_card(real, table, context)
    intercepts = ensemble.intercept / ensemble.logit_per_point
    never_wins = intercepts[present].min() - 2 * sum(abs(points).sum() for _, points in lines) - 2
    intercept = round_intercepts(np.where(present, intercepts, never_wins), table.schema.positive)
    card = build_scorecard(real, [], lines, 0.0, np.zeros(len(present)), intercept=intercept)
    totals = card.totals(real.X)
    scale = boosted_scale(totals, real, ensemble.logit_per_point, len(lines))
    card = replace(card, scale=scale, base_logits=fit_base_logits(totals, real, scale))
    return shifted_to(card, real, table)
