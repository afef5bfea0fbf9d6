"""A scorecard as people read it: points for each rule, and the table from total points to risk."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.display import Display, RiskCurve, risk_text


@dataclass(frozen=True)
class CardRule:
    """`points` has a figure for each of the card's `scored_classes`. `rows` are training rows matched."""

    conditions: str
    points: tuple[int, ...]
    rows: int


@dataclass(frozen=True)
class RiskBand:
    """Totals from `low` to `high`: the risk at each end, and the training rows that fell there."""

    low: int
    high: int
    low_risk: float
    high_risk: float
    prediction: str
    rows: int
    positives: int


@dataclass(frozen=True)
class Card:
    """`rules` are in the order of the model's rule table. Risks are true to the real class mix.

    With two classes, `scored_classes` is the positive class alone, `threshold` is the least total that
    predicts it, and `curve` is (total, risk) for every total. With more, every class is scored and begins
    at its intercept; the highest total wins, and there is no threshold, band or curve. `decision` is a
    sentence.
    """

    scored_classes: tuple[str, ...]
    rules: tuple[CardRule, ...]
    decision: str
    intercepts: tuple[int, ...] = ()
    threshold: int | None = None
    bands: tuple[RiskBand, ...] = ()
    curve: tuple[tuple[int, float], ...] = ()


def display_card(card: Card) -> Display:
    if card.threshold is None:
        return Display(_points_grid(card), details=[card.decision], details_name="risk")
    totals, risks = np.array(card.curve).T
    title = f"Risk of {card.scored_classes[0]} by total points"
    return Display(
        _points_grid(card),
        details=[_risk_grid(card), card.decision],
        details_name="risk",
        compact_details=[_compact_risk_grid(card)],
        curve=RiskCurve(title, "total points", totals, risks, card.threshold),
    )


def _points_grid(card: Card) -> Grid:
    rows = [
        (str(number), rule.conditions, *(f"{p:+d}" if p else "" for p in rule.points), f"{rule.rows:,}")
        for number, rule in enumerate(card.rules, 1)
    ]
    if card.intercepts:
        rows.append(("", "every row", *(f"{p:+d}" if p else "" for p in card.intercepts), ""))
    header = ("#", "conditions", *(card.scored_classes if card.intercepts else ("points",)), "rows")
    title = f"Scorecard of {pluralize(len(card.rules), 'rule')}: add the points of each that matches"
    return Grid(header, tuple(rows), frozenset({0, *range(2, len(header))}), title)


def _risk_grid(card: Card) -> Grid:
    rows = tuple(
        (
            _range_text(str(band.low), str(band.high)),
            _range_text(risk_text(band.low_risk), risk_text(band.high_risk)),
            band.prediction,
            f"{band.rows:,}",
            f"{band.positives:,}",
        )
        for band in card.bands
    )
    header = ("total", "risk", "prediction", "training rows", f"of them {card.scored_classes[0]}")
    return Grid(
        header, rows, frozenset({0, 1, 3, 4}), f"From total points to the risk of {card.scored_classes[0]}"
    )


def _compact_risk_grid(card: Card) -> Grid:
    """The risk table on its side, for where lines are few: each band's lowest total and its risk."""
    rows = (
        ("total", *(str(band.low) for band in card.bands)),
        ("risk", *(risk_text(band.low_risk) for band in card.bands)),
    )
    size = len(card.bands) + 1
    return Grid(("",) * size, rows, frozenset(range(1, size)), note=card.decision)


def _range_text(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
