"""The Results tab's views of one result's held-out risks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kimbal_dsl.render.styles import MUTED, styled_line
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.tui.widgets.cutoff import CutoffPanel
from kimbal_dsl.tui.widgets.view_switcher import View
from kimbal_dsl.views import risk_plots
from kimbal_dsl.views.curves import has_curves
from kimbal_dsl.views.cutoffs import CutoffView
from kimbal_dsl.views.risks import NO_RISKS, load_risks

CUTOFF_VIEW = "cut-off"


def risk_views(folder: RunFolder, result: Result) -> dict[str, View]:
    """The views by name. Until the result has risks, each says why."""
    version = (result.scores_key, has_curves(result), result.folds_done)

    def view(load: Callable[[], Any]) -> View:
        return View(
            lambda: load() if load_risks(folder, result) else [styled_line(_reason(result), MUTED)], version
        )

    return {
        "calibration": view(lambda: risk_plots.calibration_charts(folder, [result])[0]),
        "gains": view(lambda: risk_plots.gains_charts(folder, [result])[0]),
        "lift": view(lambda: risk_plots.gains_charts(folder, [result])[1]),
        "deciles": view(
            lambda: [risk_plots.gains_grid(folder, result), risk_plots.calibration_grid(folder, result)]
        ),
        "decision curve": view(lambda: risk_plots.decision_curve_charts(folder, [result])[0]),
        CUTOFF_VIEW: View(partial(_cutoff, folder, result), version, CutoffPanel),
    }


def _cutoff(folder: RunFolder, result: Result) -> CutoffView | str:
    risks = load_risks(folder, result)
    return CutoffView.of(risks, result) if risks else _reason(result)


def _reason(result: Result) -> str:
    if result.is_open:
        return "Its risks are shown when its last fold ends."
    return NO_RISKS if has_curves(result) else "It has no held-out risks."
