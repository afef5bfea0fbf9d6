"""A boosted model as points for each rule, and the table from total points to risk."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import counted
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.scorecards.scorecard import Scorecard

_MOST_BANDS = 8


@dataclass(frozen=True)
class CardRule:
    """`points` has a figure for each of the card's `scored` classes. `rows` are training rows matched."""

    conditions: str
    points: tuple[int, ...]
    rows: int


@dataclass(frozen=True)
class Band:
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

    With two classes, `scored` is the positive class alone, `threshold` is the least total that predicts it,
    and `curve` is (total, risk) for every total. With more, every class is scored and begins at its figure
    in `starts`; the highest total wins, and there is no threshold, band or curve. `decision` is a sentence.
    """

    scored: tuple[str, ...]
    rules: tuple[CardRule, ...]
    decision: str
    starts: tuple[int, ...] = ()
    threshold: int | None = None
    bands: tuple[Band, ...] = ()
    curve: tuple[tuple[int, float], ...] = ()


def scorecard(pipeline: FittedPipeline) -> Card | None:
    """The card of a pipeline that ends in `mine boost`, else None."""
    model = pipeline.model
    if not isinstance(model, Scorecard):
        return None
    classes, positive = model.rules.schema.classes, model.rules.schema.positive
    scored = [positive] if model.binary else list(range(len(classes)))
    rules = tuple(
        CardRule(model.rules.conditions_text(i), tuple(points), int(model.rules.covered[i]))
        for i, points in enumerate(model.points[:, scored].tolist())
    )
    if not model.binary:
        decision = f"The class with the highest total wins ({model.basis})."
        return Card(classes, rules, decision, tuple(model.head_start.tolist()))
    points, threshold = model.points[:, positive], model.threshold
    lowest, highest = int(points.clip(max=0).sum()), int(points.clip(min=0).sum())
    risk = _risks(pipeline, model, [*range(lowest, highest + 1), threshold])
    bands = []
    for low, stop in pairwise(_edges(model, lowest, highest)):
        counts = model.seen[(model.seen[:, 0] >= low) & (model.seen[:, 0] < stop), 1:].sum(0).tolist()
        label = classes[positive if low >= threshold else 1 - positive]
        bands.append(Band(low, stop - 1, risk[low], risk[stop - 1], label, sum(counts), counts[positive]))
    decision = (
        f"Predict {classes[positive]} from a total of {threshold}, "
        f"a risk of {risk_text(risk[threshold])} ({model.basis})."
    )
    curve = tuple((total, risk[total]) for total in range(lowest, highest + 1))
    return Card((classes[positive],), rules, decision, (), threshold, tuple(bands), curve)


def _risks(pipeline: FittedPipeline, model: Scorecard, totals: list[int]) -> dict[int, float]:
    positive = model.rules.schema.positive
    proba = model.probabilities(np.outer(np.arange(2) == positive, totals))
    if pipeline.reweighting is not None:
        proba = proba * pipeline.reweighting
    return dict(zip(totals, (proba[:, positive] / proba.sum(1)).tolist(), strict=True))


def _edges(model: Scorecard, lowest: int, highest: int) -> list[int]:
    """Bands of one width over the totals seen in training, with the threshold as an edge."""
    first, last = int(model.seen[:, 0].min(initial=highest)), int(model.seen[:, 0].max(initial=lowest))
    width = max(math.ceil((last - first) / _MOST_BANDS), 1)
    width = width if width < 4 else 5 * math.ceil(width / 5)
    inner = {edge for edge in range(first + 1, last + 1) if (edge - model.threshold) % width == 0}
    return [lowest, *sorted(e for e in {*inner, model.threshold} if lowest < e <= highest), highest + 1]


def risk_text(risk: float) -> str:
    """`37%`, with decimals only near the ends."""
    if min(risk, 1 - risk) < 0.0001:
        return "<0.01%" if risk < 0.5 else ">99.99%"
    return f"{risk:.{sum(min(risk, 1 - risk) < limit for limit in (0.1, 0.01))}%}"


def points_grid(card: Card) -> Grid:
    rows = [
        (str(at), rule.conditions, *(f"{p:+d}" if p else "" for p in rule.points), f"{rule.rows:,}")
        for at, rule in enumerate(card.rules, 1)
    ]
    if card.starts:
        rows.append(("", "every row", *(f"{p:+d}" if p else "" for p in card.starts), ""))
    header = ("#", "conditions", *(card.scored if card.starts else ("points",)), "rows")
    title = f"Scorecard of {counted(len(card.rules), 'rule')}: add the points of each that matches"
    return Grid(header, tuple(rows), frozenset({0, *range(2, len(header))}), title)


def risk_grid(card: Card) -> Grid:
    """It has no rows with over two classes."""
    rows = tuple(
        (
            _span(str(band.low), str(band.high)),
            _span(risk_text(band.low_risk), risk_text(band.high_risk)),
            band.prediction,
            f"{band.rows:,}",
            f"{band.positives:,}",
        )
        for band in card.bands
    )
    header = ("total", "risk", "prediction", "training rows", f"of them {card.scored[0]}")
    return Grid(header, rows, frozenset({0, 1, 3, 4}), f"From total points to the risk of {card.scored[0]}")


def risk_strip(card: Card) -> Grid:
    """The risk table on its side, for where lines are few: each band's lowest total and its risk."""
    rows = (
        ("total", *(str(band.low) for band in card.bands)),
        ("risk", *(risk_text(band.low_risk) for band in card.bands)),
    )
    size = len(card.bands) + 1
    return Grid(("",) * size, rows, frozenset(range(1, size)), note=card.decision)


def scorecard_blocks(card: Card) -> list[Grid | str]:
    """The whole card, in reading order."""
    return [points_grid(card), *([risk_grid(card)] if card.bands else []), card.decision]


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
