"""`vote logistic`: a few of the mined rules, weighted together into a scorecard."""

from collections import Counter
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.association.mined_rules import MinedRules
from kimbal_dsl.methods.association.rule_parts import Candidates
from kimbal_dsl.methods.association.stepwise import select_rules
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model_selection import sample_by_class
from kimbal_dsl.methods.scorecards.additive import Outcomes
from kimbal_dsl.methods.scorecards.assembly import Test, build_scorecard
from kimbal_dsl.methods.scorecards.binned_table import scored_classes, weighted_rows
from kimbal_dsl.methods.scorecards.points import point_size
from kimbal_dsl.methods.scorecards.risk_scaling import boosted_scale, empty_card, fit_base_logits, shifted_to
from kimbal_dsl.methods.scorecards.scorecard import Scorecard
from kimbal_dsl.rules.bitsets import condition_bitsets, unpack_bits
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, EQUAL, Conditions
from kimbal_dsl.table import Table

# Rules are chosen on at most so many rows, shared equally among the classes.
_MAX_ROWS = 40_000
# A class keeps at most so many rows for each of the second largest; more controls add next to nothing.
_MAX_CONTROLS_PER_CASE = 12
# No class is cut to fewer rows than this.
_MIN_CLASS_ROWS = 2_000
# The points of the strongest rule, at most.
_MAX_POINTS = 30

Line = tuple[list[Test], np.ndarray]


@method("vote", example="vote logistic(rules=12)", takes_weights=True)
def logistic(
    mined: MinedRules,
    context: Context,
    *,
    rules: Annotated[int, Count("The most rules that the card may have.", most=200)] = 25,
) -> Scorecard:
    """Pick a few of the rules and weigh them together, as a scorecard whose points add up to a risk.

    Rules enter a ridge logistic regression one at a time, while a score test gives evidence for them, and
    leave if later ones make them needless. It is fitted to the real training rows, as they were before any
    `resample`, and the decision is balanced between the classes until a `decide` stage sets another.

    The method is ours, and a relative of RCAR. The candidates are a sample of the mined rules and their
    parts, down to single conditions; a longer rule needs more evidence. Rules of over three conditions
    count only where shorter ones are few. Cuts move to round numbers that suit the real rows, unless a
    `discretize` stage other than `auto` set them.
    """
    table = weighted_rows(mined.table)
    real = weighted_rows(context.unsampled()) if context.unsampled else table
    if not len(mined.rules):
        context.note(f"No rule was found, so the card is empty. Try {mined.rare_remedy or mined.remedy}.")
        return empty_card(real, table, Context())
    if np.count_nonzero(real.class_counts) < 2:
        return empty_card(real, table, context)
    sample, outputs = _case_control_sample(real), scored_classes(real)
    candidates = Candidates.of(mined, real)
    outcomes = Outcomes.of(sample.y, outputs, sample.weight)
    chosen, coef = select_rules(
        candidates.bits(sample.X), candidates.columns, candidates.sides, outcomes, rules
    )
    logits_per_point = point_size(abs(coef).max(initial=0), _MAX_POINTS)
    points = np.zeros((len(chosen), len(real.schema.classes)), np.int64)
    points[:, outputs] = np.rint(coef / logits_per_point)
    lines = [(candidates.tests(i), own) for i, own in zip(chosen, points, strict=True) if own.any()]
    if not lines:
        return empty_card(real, table, context)
    lines = _in_reading_order(_as_risk_factors(lines, real))
    totals = _totals(lines, real)
    scale = boosted_scale(totals, real, logits_per_point, len(lines))
    card = build_scorecard(real, [], lines, scale, fit_base_logits(totals, real, scale))
    return shifted_to(card, real, table)


def _case_control_sample(table: Table) -> Table:
    """With fewer rows of any large class, which changes only the intercepts of a logistic regression."""
    counts = np.sort(table.class_counts[table.class_counts > 0])
    size = max(min(_MAX_ROWS // len(counts), _MAX_CONTROLS_PER_CASE * counts[-2]), _MIN_CLASS_ROWS)
    return table.take(np.concatenate(sample_by_class(table.y, size)))


def _as_risk_factors(lines: list[Line], real: Table) -> list[Line]:
    """Each single condition that takes points away as its opposite, which adds them, if it has an exact one.

    Lines that are then the same become one.
    """
    merged: dict[tuple[Test, ...], np.ndarray] = {}
    for tests, points in lines:
        column, operator, value, upper = tests[0]
        if len(tests) == 1 and points.max() <= 0 and not np.isnan(real.X[:, column]).any():
            if operator in (AT_MOST, ABOVE):
                tests, points = [(column, ABOVE if operator == AT_MOST else AT_MOST, value, upper)], -points
            elif operator == EQUAL and real.schema.levels[column] == 2:
                tests, points = [(column, EQUAL, 1 - value, upper)], -points
        merged[tuple(tests)] = merged.get(tuple(tests), 0) + points
    return [(list(tests), points) for tests, points in merged.items()]


def _in_reading_order(lines: list[Line]) -> list[Line]:
    """Single conditions by column, the columns with most points first; then the longer rules."""
    column_points = Counter[tuple[int, ...]]()
    for tests, points in lines:
        column_points[tuple(test[0] for test in tests)] += int(np.ptp(points))

    def position(line: Line) -> tuple[object, ...]:
        columns = tuple(test[0] for test in line[0])
        return len(columns) > 1, -column_points[columns], columns, [test[2] for test in line[0]]

    return sorted(lines, key=position)


def _totals(lines: list[Line], real: Table) -> np.ndarray:
    """The rows' total points, as classes × rows."""
    totals = np.zeros((len(real.schema.classes), len(real)))
    for tests, points in lines:
        matches = np.bitwise_and.reduce(condition_bitsets(Conditions.from_tuples(tests), real.X))
        totals += np.outer(points, unpack_bits(matches, len(real)))
    return totals
