"""A scorecard as people read it: its points, the table from total points to risk, and a form to fill in."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.display import (
    Calibrate,
    Display,
    FoldEvidence,
    Form,
    RiskCurve,
    class_heading,
    risk_text,
)
from kimbal_dsl.methods.scorecards.form import form_sections
from kimbal_dsl.methods.scorecards.points_model import PointsModel
from kimbal_dsl.methods.scorecards.wording import bin_texts, column_title, has_whole_bins, points_text

# The totals seen in training are cut into about this many rows of the risk table, and of the form's.
_MAX_BANDS = 8
_MAX_FORM_BANDS = 12
# Totals at which the risk curve is drawn.
_MAX_CURVE_POINTS = 500
# Characters that the bars span, from the least points to the most.
_BAR_WIDTH = 10
_RISK_HEADER = ("total", "risk", "prediction")
_EMPTY = "The scorecard is empty: the data gave evidence for no column and no rule."


@dataclass(frozen=True)
class CardRule:
    """`points` has a figure for each scored class. `rows` are training rows matched."""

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

    def cells(self) -> tuple[str, ...]:
        risks = _range_text(risk_text(self.low_risk), risk_text(self.high_risk))
        return _range_text(str(self.low), str(self.high)), risks, self.prediction


@dataclass(frozen=True, eq=False)
class Card:
    """A model with its pipeline's calibration and, in a run, what its folds found.

    Only a card of two classes has a threshold, and only one that `has_risks` has bands and a curve.
    """

    model: PointsModel
    calibrate: Calibrate
    folds: FoldEvidence | None = None

    def display(self) -> Display:
        if not self.rules:
            return Display(details=[self.decision], details_name="risk", empty=_EMPTY, decision=self.decision)
        display = Display(
            self.points_grid(),
            details=[self.decision, *filter(None, [self.model.caveat])],
            details_name="risk",
            decision=self.decision,
            form=self.form(),
            replaces_rules=bool(self.model.blocks) or not self.has_counts,
            with_folds=lambda folds: replace(self, folds=folds).display(),
        )
        if not self.has_risks:
            is_tested = self.model.is_binary and self._held_out_cells()
            return replace(display, details=[self.risk_grid(), *display.details]) if is_tested else display
        totals, risks = np.array(self.curve).T
        title = f"Risk of {self.outcome} by total points"
        return replace(
            display,
            details=[self.risk_grid(), *display.details],
            compact_details=[self.compact_risk_grid()],
            curve=RiskCurve(title, "total points", totals, risks, self.threshold),
        )

    @cached_property
    def rules(self) -> tuple[CardRule, ...]:
        """In the order of the model's rule table."""
        table, points = self.model.rules, map(tuple, self.model.points[:, self.scored].tolist())
        return tuple(map(CardRule, table.conditions_texts(), points, table.covered.tolist()))

    @property
    def threshold(self) -> int:
        return self.model.threshold

    @cached_property
    def bands(self) -> list[RiskBand]:
        return self._risk_bands(_MAX_BANDS)

    @property
    def curve(self) -> list[tuple[int, float]]:
        """Totals, each with its risk."""
        totals = np.unique(np.linspace(*self.model.total_range, _MAX_CURVE_POINTS).round().astype(int))
        return list(zip(totals.tolist(), self.risks(totals).tolist(), strict=True))

    @cached_property
    def scored(self) -> list[int]:
        """The classes that have points."""
        schema = self.model.rules.schema
        return [schema.positive] if self.model.is_binary else list(range(len(schema.classes)))

    @cached_property
    def names(self) -> list[str]:
        return [self.model.rules.schema.classes[label] for label in self.scored]

    @property
    def outcome(self) -> str:
        """What a card of two classes gives the risk of."""
        return class_heading(self.model.rules.schema.target, self.names[0])

    @property
    def has_counts(self) -> bool:
        return bool(self.model.rules.covered.any())

    @property
    def has_risks(self) -> bool:
        return self.model.is_binary and self.model.has_probabilities

    def risks(self, totals: np.ndarray | list[float] | list[int]) -> np.ndarray:
        proba = self.model.probabilities(np.outer(np.arange(2) == self.scored[0], totals))
        return self.calibrate(proba)[:, self.scored[0]]

    @cached_property
    def decision(self) -> str:
        card = self.model
        basis = f" ({card.decision_basis})" if card.decision_basis else ""
        if not len(card.rules):
            label = card.rules.schema.classes[card.intercept.argmax()]
            risk = (
                f", and a risk of {self.outcome} of {risk_text(self.risks([0])[0])}" if self.has_risks else ""
            )
            return f"Every row gets the class {label}{risk}."
        if not card.is_binary:
            return f"The class with the highest total wins{basis}."
        risk = f", a risk of {risk_text(self.risks([card.threshold])[0])}" if self.has_risks else ""
        return f"Predict {self.names[0]} from a total of {card.threshold}{risk}{basis}."

    def points_grid(self) -> Grid:
        """Row i is rule i. With blocks, a column is named on its first line alone."""
        card, rules = self.model, self.model.rules
        header, cells = self._naming_columns()
        for name, points in zip(self.names, card.points[:, self.scored].T.tolist(), strict=True):
            header.append("points" if card.is_binary else name)
            cells.append([points_text(p) if p or card.is_binary else "" for p in points])
        bar = len(header) if card.is_binary else None
        if bar is not None:
            header.append("")
            cells.append(_bars(card.points[:, self.scored[0]]))
        statistics = self._statistics()
        first_statistic = len(header)
        header += [name for name, _ in statistics]
        rows = list(zip(*cells, *(texts for _, texts in statistics), strict=True))
        if not card.is_binary:
            starts = ("", "every row", *(points_text(p) if p else "" for p in card.intercept.tolist()))
            rows.append(starts + ("",) * len(statistics))
        if card.blocks:
            size = pluralize(len(card.blocks), "column")
            size += f" and {pluralize(len(card.free_rules), 'rule')}" if card.free_rules else ""
            title = f"Scorecard of {size}: add the points of each line that matches"
        else:
            title = f"Scorecard of {pluralize(len(rules), 'rule')}: add the points of each that matches"
        return Grid(
            tuple(header),
            tuple(rows),
            frozenset({*range(2, len(header)), *([] if card.blocks else [0])} - {bar}),
            title,
            self._points_note(),
            optional_columns=()
            if card.blocks or bar is None
            else (bar, first_statistic)[: 1 + bool(statistics)],
            bar_column=bar,
            is_grouped=bool(card.blocks),
        )

    def _naming_columns(self) -> tuple[list[str], list[list[str]]]:
        """The headers and cells of the two columns that say which line a row is."""
        card, rules = self.model, self.model.rules
        names, bins = [""] * len(rules), [rule.conditions for rule in self.rules]
        if not card.blocks:
            return ["#", "conditions"], [[str(i + 1) for i in range(len(rules))], bins]
        for block in card.blocks:
            names[block.start] = column_title(rules.schema.columns[block.column])
            bins[block.start : block.stop] = bin_texts(rules, block)
        for number, rule in enumerate(card.free_rules, 1):
            names[rule] = f"rule {number}"
        return ["column", "value"], [names, bins]

    def _statistics(self) -> list[tuple[str, list[str]]]:
        """The header and cells of each of: rows, event rate, and the folds that chose it."""
        card, rules, statistics = self.model, self.model.rules, []
        if self.has_counts:
            statistics.append(("rows", [f"{rows:,}" if rows else "" for rows in rules.covered.tolist()]))
        if self.has_counts and card.is_binary:
            statistics.append(("rate", list(map(_rate_text, card.event_rates.tolist()))))
        if self.folds and self.folds.count > 1:
            chosen = [""] * len(rules)
            for block in card.blocks:
                name = rules.schema.columns[block.column].name
                chosen[block.start] = f"{self.folds.columns.get(name, 0)}/{self.folds.count}"
            for rule in card.free_rules:
                if not math.isnan(share := self.folds.rules[rule]):
                    chosen[rule] = f"{round(share * self.folds.count)}/{self.folds.count}"
            statistics.append(("folds", chosen))
        return statistics

    def _points_note(self) -> str:
        card, notes = self.model, []
        if self.has_counts and card.is_binary:
            notes.append(
                f"`rate` is the share of training rows with {card.rules.schema.target} = {self.names[0]}."
            )
        if self.folds and self.folds.count > 1:
            notes.append(f"`folds` is how many chose the {'column or rule' if card.blocks else 'rule'} too.")
        if card.is_binary and (unlisted := [b for b in card.blocks if card.terms.otherwise_text(b)]):
            names = [card.rules.schema.columns[block.column].name for block in unlisted]
            points = [points_text(block.otherwise[self.scored[0]]) for block in unlisted]
            listed = ", ".join(map(" ".join, zip(names, points, strict=True)))
            notes.append(f"With no line of its own, a gap or a new category gets: {listed}.")
        if any(has_whole_bins(card.rules, block) for block in card.blocks):
            notes.append("A fraction between two lines takes the higher one.")
        return " ".join(notes)

    def _risk_bands(self, count: int) -> list[RiskBand]:
        """About `count` equal-width bins over the totals of training, with the threshold as an edge."""
        card, (lowest, highest) = self.model, self.model.total_range
        observed = card.training_totals[:, 0].tolist() or [lowest, highest]
        first, last = min(observed), max(observed)
        width = max(math.ceil((last - first) / count), 1)
        width = width if width < 4 else 5 * math.ceil(width / 5)
        inner = [total for total, _ in card.risk_table[1:]] or range(
            first + 1 + (card.threshold - first - 1) % width, last + 1, width
        )
        edges = sorted(edge for edge in {*inner, card.threshold} if lowest < edge <= highest)
        bands, totals, positive = [], card.training_totals, self.scored[0]
        for low, stop in pairwise([lowest, *edges, highest + 1]):
            counts = totals[(totals[:, 0] >= low) & (totals[:, 0] < stop), 1:].sum(0).tolist()
            label = card.rules.schema.classes[positive if low >= self.threshold else 1 - positive]
            low_risk, high_risk = self.risks([low, stop - 1]).tolist()
            bands.append(RiskBand(low, stop - 1, low_risk, high_risk, label, sum(counts), counts[positive]))
        return bands

    def risk_grid(self) -> Grid:
        """With each band's held-out rows or, failing those, its training rows."""
        name, note = self.names[0], ""
        header, rows = list(_RISK_HEADER), [band.cells() for band in self.bands]
        if held_out := self._held_out_cells():
            header += ["held-out rows", f"of them {name}"]
            rows = [row + more for row, more in zip(rows, held_out, strict=True)]
            if self.folds and self.folds.count > 1:
                note = "A held-out row counts in the band of the risk that its own fold's card gave it."
        elif len(self.model.training_totals):
            header += ["training rows", f"of them {name}"]
            rows = [(*band.cells(), f"{band.rows:,}", f"{band.positives:,}") for band in self.bands]
        if not self.has_risks:
            header, rows = [header[0], *header[2:]], [(row[0], *row[2:]) for row in rows]
        numeric = frozenset(range(len(header))) - {header.index("prediction")}
        title = f"From total points to the risk of {self.outcome}"
        return Grid(tuple(header), tuple(rows), numeric, title, note)

    def _held_out_cells(self) -> list[tuple[str, str]]:
        """Each band's held-out rows in one run, and their event rate.

        Every fold's card has points of its own, so rows are placed by risk, which they all share.
        """
        folds, card = self.folds, self.model
        risks = np.array([band.low_risk for band in self.bands])
        if folds is None or not len(folds.risk) or len(set(risks)) < len(risks):
            return []
        if card.risk_table:
            band = abs(folds.risk[:, None] - risks).argmin(1)
        else:
            band = self.risks([band.low - 0.5 for band in self.bands[1:]]).searchsorted(folds.risk)
        rows, weights, events = (
            np.bincount(band, weight, len(self.bands)).tolist()
            for weight in (None, folds.weight, folds.weight * folds.is_positive)
        )
        return [
            (f"{math.ceil(count / folds.runs):,}", _rate_text(event / weight if weight else math.nan))
            for count, weight, event in zip(rows, weights, events, strict=True)
        ]

    def compact_risk_grid(self) -> Grid:
        """The risk table on its side, for where lines are few: each band's lowest total and its risk."""
        rows = (
            ("total", *(str(band.low) for band in self.bands)),
            ("risk", *(risk_text(band.low_risk) for band in self.bands)),
        )
        size = len(self.bands) + 1
        return Grid(("",) * size, rows, frozenset(range(1, size)), note=self.decision)

    def form(self) -> Form:
        lookup = None
        if self.has_risks:
            rows = tuple(band.cells() for band in self._risk_bands(_MAX_FORM_BANDS))
            lookup = Grid(_RISK_HEADER, rows, frozenset({0, 1}))
        sections = tuple(form_sections(self.model, self.scored))
        return Form(self.model.rules.schema.target, tuple(self.names), sections, self.decision, lookup)


def _bars(points: np.ndarray) -> list[str]:
    """Bars from a common zero, to half a character: leftward for points below it."""
    low, high = min(points.min(), 0), max(points.max(), 0)
    unit = _BAR_WIDTH / (high - low or 1)
    zero = math.ceil(-low * unit)
    bars = []
    for value in points.tolist():
        whole, half = divmod(max(round(2 * abs(value) * unit), 1), 2)
        bar = " " * zero + "━" * whole + "╸" * half if value > 0 else ("╺" * half + "━" * whole).rjust(zero)
        bars.append(bar if value else "")
    return bars


def _rate_text(rate: float) -> str:
    return "" if math.isnan(rate) else f"{rate:.1%}"


def _range_text(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
