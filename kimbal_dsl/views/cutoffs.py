"""What moving a result's cut-off would do: the cases found, the false alarms and their cost."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.evaluation.risk_tables import ThresholdCurve
from kimbal_dsl.methods.decisions.cutoffs import cutoff_for_cost
from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.store.record import Result
from kimbal_dsl.views.results import count_text
from kimbal_dsl.views.risks import HeldOutRisks

# The shares of the rows at which the cut-off stops: every 1%, and finer among the riskiest.
_SHARES = np.concatenate([np.arange(1, 10) / 10_000, np.arange(1, 20) / 1000, np.arange(2, 101) / 100])
# The ratios of the cut-offs that lie next to a risk of 1 and of 0.
_MIN_RATIO = 1e-6
_MAX_RATIO = 1e6


@dataclass(frozen=True, eq=False)
class CutoffView:
    """A cut-off on a result's held-out risks, beside the pipeline's own decision.

    Cut-offs are held as the ratio of the `decide cost` that gives them, so that the stage named is exact.
    `stops` are the rising ratios that `moved` steps through. `chosen` is None at the own decision, whose
    true and false positives are `own`. A missed case costs as much as `cost_ratio` false alarms.
    """

    risks: HeldOutRisks
    result: Result
    stops: np.ndarray
    own: tuple[float, float]
    cost_ratio: float
    chosen: float | None = None

    @classmethod
    def of(cls, risks: HeldOutRisks, result: Result) -> Self:
        curve, confusion = risks.curve, risks.rows.confusion_matrix()
        cost_ratio = _named_cost_ratio(result) or _rounded(1 / curve.prevalence - 1)
        return cls(risks, result, _stops(curve), (float(confusion[1, 1]), float(confusion[0, 1])), cost_ratio)

    def moved(self, steps: int) -> Self:
        """With the cut-off this many stops lower, which flags more rows; higher if `steps` is negative."""
        curve = self.risks.curve
        flagged = curve.flagged[curve.points_at(1 / (1 + self.stops))]
        now, margin = sum(self._counts(self.chosen)), 1e-9 * curve.total
        ahead = self.stops[flagged > now + margin] if steps > 0 else self.stops[flagged < now - margin][::-1]
        return replace(self, chosen=float(ahead[: abs(steps)][-1])) if len(ahead) else self

    def _counts(self, ratio: float | None) -> tuple[float, float]:
        """The true and false positives of `decide cost(ratio)`, or of the own decision."""
        if ratio is None:
            return self.own
        curve = self.risks.curve
        point = curve.points_at(cutoff_for_cost(ratio))
        return float(curve.true_positives[point]), float(curve.false_positives[point])

    def _cost(self, found: float, false_alarms: float) -> float:
        return self.cost_ratio * max(self.risks.curve.positives - found, 0) + false_alarms

    def grid(self) -> Grid:
        """The own decision and, once it has moved, the cut-off; the current one is bold."""
        curve, rows = self.risks.curve, []
        for ratio in dict.fromkeys([None, self.chosen]):
            found, false_alarms = self._counts(ratio)
            flagged = found + false_alarms
            rows.append(
                (
                    "own decision" if ratio is None else f"risk ≥ {100 * cutoff_for_cost(ratio):.3g}%",
                    _share_text(flagged / curve.total),
                    f"{count_text(found)} ({found / curve.positives:.0%})",
                    count_text(false_alarms),
                    f"{found / flagged:.0%}" if flagged else "",
                    count_text(self._cost(found, false_alarms)),
                )
            )
        header = ("cut-off", "flagged", "cases found", "false alarms", "precision", "cost")
        bold = frozenset((len(rows) - 1, column) for column in range(len(header)))
        return Grid(
            header, tuple(rows), frozenset(range(1, len(header))), bold_cells=bold, optional_columns=(4,)
        )

    def cost_sentence(self) -> str:
        cases = f"{count_text(self.risks.curve.positives)} cases of `{self.risks.outcome}`"
        weighted = "" if self.risks.rows.weight is None else ", weighted"
        return f"A miss costs {_plain(self.cost_ratio)} and a false alarm 1. There are {cases}{weighted}."

    def stages(self) -> list[str]:
        """The `decide` stage that gives the chosen cut-off, then those that aim at its share and recall."""
        if self.chosen is None:
            return []
        found, false_alarms = self._counts(self.chosen)
        aims = {
            "top": (found + false_alarms) / self.risks.curve.total,
            "recall": found / self.risks.curve.positives,
        }
        texts = {name: _share_text(share) for name, share in aims.items()}
        others = (f"decide {name}({text})" for name, text in texts.items() if text not in ("0%", "100%"))
        return [f"decide cost({_plain(self.chosen)})", *others]

    def stage_sentences(self) -> tuple[str, str]:
        """The stage that decides so, and any others that come close."""
        if stages := [f"`{stage}`" for stage in self.stages()]:
            others = f"Or aim at its figures: {' or '.join(stages[1:])}." if stages[1:] else ""
            return f"To fix this cut-off in the spec: {stages[0]}.", others
        own = [step.text for step in self.result.steps if step.verb == "decide"]
        return f"The pipeline decides by `{own[0]}`." if own else "The pipeline has no `decide` stage.", ""

    def chart(self) -> Chart:
        """The cost against the share of rows flagged, with the current decision marked."""
        counts = np.array([(0, 0), *map(self._counts, self.stops), self._counts(self.chosen)])
        shares, costs = counts.sum(1) / self.risks.curve.total, np.array([self._cost(*row) for row in counts])
        name = "own decision" if self.chosen is None else "this cut-off"
        return Chart(
            "Cost by cut-off",
            Axis.from_values("rows flagged", [0, 1], percent=True),
            Axis.from_values("cost", costs),
            (
                Series("every cut-off", shares[:-1], costs[:-1], "guide", color_index=1),
                Series(name, shares[-1:], costs[-1:]),
            ),
        )


def _stops(curve: ThresholdCurve) -> np.ndarray:
    """Rising cost ratios of three digits, whose cut-offs lie between risks and flag different rows."""
    points = np.unique(np.append(0, curve.points_reaching(_SHARES)))
    edges = np.concatenate([[1], curve.risks, [0]])
    cutoffs = ((edges[points] + edges[points + 1]) / 2).clip(cutoff_for_cost(_MAX_RATIO), 1)
    ratios = np.array([_rounded(max(1 / cutoff - 1, _MIN_RATIO)) for cutoff in cutoffs])
    return ratios[np.unique(curve.points_at(1 / (1 + ratios)), return_index=True)[1]]


def _named_cost_ratio(result: Result) -> float | None:
    """The cost ratio that the pipeline's last such stage names: `decide cost`, or a model's `cost=`."""
    facts = result.final.facts if result.final else ()
    for position, step in reversed(list(enumerate(result.steps))):
        is_decision = (step.verb, step.method) == ("decide", "cost")
        for argument in step.arguments:
            is_cost = is_decision or (step.verb, argument.name) == ("mine", "cost")
            if is_cost and isinstance(argument.value, float):
                return argument.value
        if is_decision and facts and (cutoff := facts[position].get("cutoff")):  # A default or a tuned one.
            return _rounded(1 / cutoff - 1)
    return None


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")


def _plain(number: float) -> str:
    """Without an exponent or a trailing zero."""
    return np.format_float_positional(number, trim="-")


def _share_text(share: float) -> str:
    return f"{_plain(_rounded(100 * share))}%"
