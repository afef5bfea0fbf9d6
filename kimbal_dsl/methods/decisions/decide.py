"""The `decide` methods: threshold tuning on calibrated probabilities."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Real, Share, format_percent
from kimbal_dsl.methods.decisions.cutoffs import (
    cutoff_for_cost,
    cutoff_for_precision,
    cutoff_for_recall,
    cutoff_for_top,
)
from kimbal_dsl.methods.decisions.decision import Decision, Risks
from kimbal_dsl.methods.declare import Context, method

# A note says so where tied scores put a recall or a share further from its aim than this share of the aim.
_MAX_RELATIVE_MISS = 0.1
# Puts a cut-off clear of a risk that it would otherwise equal.
_ROUNDING_MARGIN = 1e-6
_FINER_MODELS = "`mine boost`, `fit logistic` and `fit forest` give finer risks"


@method("decide", takes_weights=True)
def balanced(risks: Risks, context: Context) -> Decision:
    """Weigh the classes equally: predict the positive class where its risk is above its share of the rows.

    It aims at the best balanced accuracy, as resampling does, and leaves the model and its risks alone. With
    over two classes, the one whose risk is highest for its share wins.
    """
    basis, prior = "balanced between the classes", risks.prior
    if len(prior) == 2:
        cutoff = float(prior[risks.schema.positive])
        if risks.is_constant():  # Its one risk is the share but for rounding, and no row stands out.
            risk = float(risks.typical().proba[:, risks.schema.positive].max())
            cutoff = min(max(cutoff, risk) * (1 + _ROUNDING_MARGIN), 1.0)
        return _decision(cutoff, basis, context)
    return Decision(basis, class_weights=np.divide(1, prior, out=np.zeros(len(prior)), where=prior > 0))


@method("decide", example="decide cost(9)", takes_weights=True)
def cost(
    risks: Risks,
    context: Context,
    *,
    ratio: Annotated[
        float, Real("How many false alarms cost as much as one missed positive", positional=True)
    ] = 9.0,
) -> Decision:
    """Make the expected cost least: predict the positive class from a risk of 1 / (1 + `ratio`).

    With over two classes, a row below the cut-off gets the likeliest other class.
    """
    return _decision(cutoff_for_cost(ratio), f"a missed case costs {ratio:g} times a false alarm", context)


@method("decide", example="decide recall(90%)", takes_weights=True)
def recall(
    risks: Risks,
    context: Context,
    *,
    aim: Annotated[float, Share("The share of the positive rows to find", positional=True)] = 0.9,
) -> Decision:
    """Find this share of the positive rows, with as few false alarms as the model allows.

    The cut-off is the highest that reaches the aim on held-out predictions inside the training rows. Rows of
    equal risk are flagged together, so a model with few different risks may find many more.
    """
    positive, basis = risks.schema.positive, f"set for a recall of {format_percent(aim)}"
    if not risks.prior[positive]:
        return Decision(basis, 1.0)
    # A coarse model's steps are not those of its refits, so its own rows must reach the aim too.
    typical = risks.typical()
    points = [
        cutoff_for_recall(rows.proba[:, positive], rows.y == positive, aim, rows.weight)
        for rows in (risks.held_out(), typical)
    ]
    cutoff, goal = min(point.cutoff for point in points), f"a recall of {format_percent(aim)}"
    n_positive = int(np.count_nonzero(typical.y == positive))
    if _misses_by_ties(max(point.achieved for point in points), aim, n_positive):
        flagged = np.average(typical.proba[:, positive] >= cutoff, weights=typical.weight)
        basis += f", but tied risks make it flag {flagged:.0%} of the training rows"
        outcome = "flags every row" if flagged == 1 else "finds more than that, and raises more false alarms"
        _note_ties(f"to reach {goal} `decide` {outcome}", context)
    return _decision(cutoff, basis, context)


@method("decide", example="decide precision(50%)", takes_weights=True)
def precision(
    risks: Risks,
    context: Context,
    *,
    aim: Annotated[float, Share("The share of flagged rows that should be positive", positional=True)] = 0.5,
) -> Decision:
    """Find as many positive rows as possible while this share of the flagged rows is positive.

    The cut-off is the lowest that reaches the aim on held-out predictions inside the training rows. If none
    does, it takes the most precise one and says so.
    """
    positive, goal = risks.schema.positive, f"a precision of {format_percent(aim)}"
    if not risks.prior[positive]:
        return Decision(f"set for {goal}", 1.0)
    rows = risks.held_out()
    point = cutoff_for_precision(rows.proba[:, positive], rows.y == positive, aim, rows.weight)
    if point.achieved > aim or np.isclose(point.achieved, aim):
        return _decision(point.cutoff, f"set for {goal}", context)
    context.note(
        f"No cut-off reaches {goal} on held-out training rows, so `decide` took the most precise one. "
        "Lower the aim, or use `decide top`."
    )
    basis = f"the most precise, at {point.achieved:.0%}: {goal} cannot be reached"
    return _decision(point.cutoff, basis, context)


@method("decide", example="decide top(5%)", takes_weights=True)
def top(
    risks: Risks,
    context: Context,
    *,
    share: Annotated[float, Share("The share of all rows to flag", positional=True)] = 0.05,
) -> Decision:
    """Flag this share of the rows, those of the highest risk, as a team with a fixed capacity would.

    The cut-off is a risk that is fixed in training, so a row's class never depends on the rows scored with
    it. Rows of equal risk are flagged together, and the share is the nearest that this allows.
    """
    rows, goal = risks.typical(), f"the top {format_percent(share)}"
    point = cutoff_for_top(rows.proba[:, risks.schema.positive], share, rows.weight)
    basis = f"set to flag {goal}"
    if _misses_by_ties(point.achieved, share, len(rows.y)):
        basis += f", but tied risks make that {point.achieved:.1%}"
        flagged = "more than" if point.achieved > share else "less than" if point.achieved else "no row for"
        _note_ties(f"`decide` flags {flagged} {goal}", context)
    return _decision(point.cutoff, basis, context)


def _decision(cutoff: float, basis: str, context: Context) -> Decision:
    context.facts["cutoff"] = cutoff
    return Decision(basis, cutoff)


def _misses_by_ties(achieved: float, aim: float, n_rows: int) -> bool:
    """Whether a share of `n_rows` rows is far from its aim, and further than one row could put it."""
    return abs(achieved - aim) > max(_MAX_RELATIVE_MISS * aim, 1 / max(n_rows, 1))


def _note_ties(outcome: str, context: Context) -> None:
    """The note holds no figure of the fit's own, so that all folds give the same one."""
    context.note(f"The model gives many rows the same risk, so {outcome}; {_FINER_MODELS}.")
