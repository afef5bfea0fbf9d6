"""The points table that lenders and clinicians know: `mine scorecard`."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.params import Count, Names
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.scorecards.assembly import build_scorecard
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable, weighted_rows
from kimbal_dsl.methods.scorecards.card_training import CardSize, fit_lines, refit_on_resampled
from kimbal_dsl.methods.scorecards.constraints import (
    Constraints,
    Falling,
    Rising,
    Without,
    verify_constraints,
)
from kimbal_dsl.methods.scorecards.points import card_lines, round_to_points, total_points
from kimbal_dsl.methods.scorecards.risk_scaling import empty_card, fit_base_logits, shifted_to, shrunk_scale
from kimbal_dsl.methods.scorecards.scorecard import Scorecard
from kimbal_dsl.table import Table

# A card of 12 columns of 10 bins has at most so many lines, which fit on a page. A larger one has more.
_MAX_LINES = 50


@method(
    "mine",
    takes=("table", "items"),
    gives="model",
    example="mine scorecard(columns=8)",
    verify=verify_constraints,
    takes_weights=True,
)
def scorecard(
    data: Table | Items,
    context: Context,
    *,
    columns: Annotated[int, Count("The most columns that the card may use", most=100)] = 12,
    bins: Annotated[int, Count("The most bins of a column, beside missing cells", least=2, most=30)] = 10,
    rules: Annotated[int, Count("The most rules for interactions", least=0, most=50)] = 4,
    rising: Rising = None,
    falling: Falling = None,
    with_: Annotated[tuple[str, ...] | None, Names("Columns that the card must show", of="column")] = None,
    without: Without = None,
) -> Scorecard:
    """A points table: a few bins for each column, and a few rules, whose whole points add up to a risk.

    A column, a bin or a rule appears only if the data gives evidence for it. Cuts are round, categories are
    grouped, and missing cells have their own line. A number's points only rise or only fall, unless the
    evidence for a bend is strong. Nothing is random, and it needs no `resample` or `discretize` stage. The
    decision is balanced between the classes, until a `decide` stage sets another.
    """
    table = weighted_rows(data.table if isinstance(data, Items) else data)
    real = weighted_rows(context.unsampled()) if context.unsampled else table
    constraints = Constraints.of(table.schema, rising=rising, falling=falling, with_=with_, without=without)
    if np.count_nonzero(real.class_counts) < 2 or not table.schema.columns:
        return empty_card(real, table, context)
    binned = BinnedTable.of(real, constraints, data if isinstance(data, Items) else None, context.row_groups)
    n_lines = max(_MAX_LINES, _MAX_LINES * columns * bins // (12 * 10)) + max(rules - 4, 0)
    fit = fit_lines(binned, CardSize(columns, bins, rules, n_lines))
    scored = refit_on_resampled(binned, fit, table) if context.unsampled else fit
    points = round_to_points(binned, scored)
    blocks, interactions = card_lines(binned, fit.terms, points)

    scoring = {block.column for block in blocks if np.ptp(np.array(block.points), axis=0).any()}
    if idle := [
        table.schema.columns[j].name for j in np.flatnonzero(constraints.required) if j not in scoring
    ]:
        context.note(f"The values of {format_names(idle)}, named in `with`, change no total.")
    if not blocks and not interactions:
        return empty_card(real, table, context)
    totals = total_points(fit.terms, points)
    scale = shrunk_scale(binned, fit, totals[binned.outputs])
    card = build_scorecard(real, blocks, interactions, scale, fit_base_logits(totals, real, scale))
    return shifted_to(card, real, table)
