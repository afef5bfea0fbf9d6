"""The calibration plot, gains and lift, and the decision curve, as charts and grids."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.evaluation.accumulator import Estimate
from kimbal_dsl.evaluation.risk_tables import DECILES
from kimbal_dsl.methods.display import risk_text
from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.views.results import count_text
from kimbal_dsl.views.risks import HeldOutRisks, load_risks

# The decision curve ends at the risk that only this share of the rows reaches, as few decide beyond it.
_LAST_SHARE = 0.01
# Near a threshold of 1, the weight of a false alarm has no bound.
_MAX_THRESHOLD = 0.99
_CURVE_POINTS = 101
# The decision curve's axis goes below 0 by this share of its height above.
_DEPTH = 0.2


def _percent_digits(risks: HeldOutRisks) -> int:
    """The decimals of a percentage that show the prevalence to two digits; from 1 to 4."""
    return int(np.clip(np.ceil(-np.log10(risks.curve.prevalence)) - 1, 1, 4))


def _with_risks(folder: RunFolder, results: Sequence[Result]) -> list[tuple[Result, HeldOutRisks]]:
    return [(result, risks) for result in results if (risks := load_risks(folder, result))]


def _subject(loaded: list[tuple[Result, HeldOutRisks]]) -> str:
    """What the rows of all these results are, as a caption begins."""
    subjects = {risks.subject(result) for result, risks in loaded}
    return subjects.pop() if len(subjects) == 1 else f"Risks of `{loaded[0][1].outcome}` on the test rows"


def calibration_charts(folder: RunFolder, results: Sequence[Result]) -> list[Chart]:
    """A calibration plot for each result, all on the same axes: error bars would hide one another."""
    loaded = _with_risks(folder, results)
    tops = [risks.calibration[name].max() for _, risks in loaded for name in ("predicted", "observed_high")]
    axis = Axis.from_values("predicted risk", [0, *tops], percent=True)
    ends = np.array([0, axis.high])
    charts = []
    for index, (result, risks) in enumerate(loaded):
        table = risks.calibration
        line = Series(
            result.label if loaded[1:] else "observed",
            table["predicted"],
            table["observed"],
            low=table["observed_low"],
            high=table["observed_high"],
            color_index=index,
        )
        charts.append(
            Chart(
                f"Calibration: {result.label}" if loaded[1:] else "Calibration",
                axis,
                replace(axis, label="observed risk"),
                (line, Series("ideal", ends, ends, "guide")),
                f"{_subject(loaded)}, in groups of rising risk, with 95% intervals."
                f"{_dependence_remark(folder, result)} Ideal risks have a slope of 1 and an intercept of 0.",
                _calibration_texts(result, risks),
            )
        )
    return charts


def _dependence_remark(folder: RunFolder, result: Result) -> str:
    """A sentence for rows that the folds kept in groups, which the run folder does not store."""
    structure = folder.record.datasets[result.dataset].report.structure
    group = (result.eval_options and result.eval_options.group) or (structure and structure.group)
    if not group or group == "none":
        return ""
    return f" They treat the rows of one `{group}` as independent, and so may be too narrow."


def _calibration_texts(result: Result, risks: HeldOutRisks) -> tuple[str, ...]:
    def text(estimate: Estimate) -> str:
        if estimate.mean is None:
            return "not estimable"
        interval = "" if estimate.low is None else f" [{estimate.low:z.2f}, {estimate.high:z.2f}]"
        return f"{estimate.mean:z.2f}{interval}"

    return tuple(f"{name} {text(value)}" for name, value in risks.calibration_estimates(result).items())


def calibration_grid(folder: RunFolder, result: Result) -> Grid | None:
    """The points of the calibration plot."""
    if not (risks := load_risks(folder, result)):
        return None
    digits = _percent_digits(risks)
    rows = tuple(
        (
            str(i),
            f"{n:,}",
            f"{cases:,}",
            f"{risk:.{digits}%}",
            f"{share:.{digits}%} [{low:.{digits}%}, {high:.{digits}%}]",
        )
        for i, n, cases, risk, share, low, high in zip(*risks.calibration.values(), strict=True)
    )
    header = ("group", "rows", "cases", "mean risk", "observed [95% interval]")
    note = f"{risks.subject(result)}: {', '.join(_calibration_texts(result, risks))}."
    note += " Rows are counted without their weights." if risks.rows.weight is not None else ""
    return Grid(header, rows, frozenset(range(len(header))), "Calibration by group of risk", note)


def gains_charts(folder: RunFolder, results: Sequence[Result]) -> list[Chart]:
    """The cumulative gains chart and the chart of lift by decile, with a line for each result, or nothing."""
    if not (loaded := _with_risks(folder, results)):
        return []
    gains, lifts = [], []
    shares, deciles = np.arange(DECILES + 1) / DECILES, np.arange(1.0, DECILES + 1)
    for index, (result, risks) in enumerate(loaded):
        gains.append(Series(result.label, shares, np.append(0, risks.gains["gain"]), color_index=index))
        lifts.append(Series(result.label, deciles, risks.gains["lift"], color_index=index))
    ends = np.array([0.0, 1.0])
    caption = f"{_subject(loaded)}. Lift is a decile's rate of cases over the rate in all rows."
    decile_axis = Axis(
        "decile of risk, highest first", 0.5, DECILES + 0.5, tuple((d, f"{d:g}") for d in deciles)
    )
    return [
        Chart(
            "Cumulative gains",
            Axis.from_values("rows flagged, riskiest first", ends, percent=True),
            Axis.from_values("cases found", ends, percent=True),
            (*gains, Series("chance", ends, ends, "guide")),
            caption,
        ),
        Chart(
            "Lift by decile",
            decile_axis,
            Axis.from_values("lift", [0, *(series.y.max() for series in lifts)]),
            (*lifts, Series("chance", np.array([decile_axis.low, decile_axis.high]), np.ones(2), "guide")),
            caption,
        ),
    ]


def gains_grid(folder: RunFolder, result: Result) -> Grid | None:
    """Gains and lift by decile of risk."""
    if not (risks := load_risks(folder, result)):
        return None
    rows = tuple(
        (
            str(decile),
            " to ".join(dict.fromkeys([risk_text(low), risk_text(high)])),
            count_text(n),
            count_text(cases),
            f"{rate:.{_percent_digits(risks)}%}",
            f"{lift:.2f}",
            f"{gain:.1%}",
            f"{cumulative_lift:.2f}",
        )
        for decile, low, high, n, cases, rate, lift, gain, cumulative_lift in zip(
            *risks.gains.values(), strict=True
        )
    )
    header = ("decile", "risk", "rows", "cases", "rate", "lift", "found so far", "lift so far")
    note = f"{risks.subject(result)}. Rows at the edge between two deciles are shared in proportion."
    numeric = frozenset(range(len(header)))
    return Grid(header, rows, numeric, "Gains and lift by decile", note, optional_columns=(2, 7))


def decision_curve_charts(folder: RunFolder, results: Sequence[Result]) -> list[Chart]:
    """The decision curve, with a line for each result, against treating all and none; or nothing."""
    if not (loaded := _with_risks(folder, results)):
        return []
    _, first = loaded[0]
    prevalence = first.curve.prevalence
    reach = [float(r.curve.risks[r.curve.points_reaching(_LAST_SHARE) - 1]) for _, r in loaded]
    x = Axis.from_values("threshold probability", [0, min(max(2 * prevalence, *reach), 1)], percent=True)
    thresholds = np.linspace(0, min(x.high, _MAX_THRESHOLD), _CURVE_POINTS)
    y = Axis.from_values("net benefit", [0, prevalence])
    y = replace(y, low=-_DEPTH * y.high)
    lines = [
        Series(result.label, thresholds, risks.curve.net_benefit(thresholds), color_index=index)
        for index, (result, risks) in enumerate(loaded)
    ]
    # Treating all leaves the plot where its net benefit falls to the foot of the axis.
    visible = np.linspace(0, min((prevalence - y.low) / (1 - y.low), thresholds[-1]), _CURVE_POINTS)
    guides = (
        Series("treat all", visible, first.curve.net_benefit_of_all(visible), "guide"),
        Series("treat none", np.array([0, x.high]), np.zeros(2), "guide", color_index=1),
    )
    caption = (
        f"A model is worth using at the thresholds where it lies above both others. {_subject(loaded)}. "
        "Net benefit is cases found per row, less false alarms weighted by the threshold's odds."
    )
    return [Chart("Decision curve", x, y, (*lines, *guides), caption)]
