"""ROC and precision-recall curves of the held-out predictions.

Each fold's curve is drawn on its own and then averaged, as `auc` and `prauc` are: pooling the folds would
mix scores that different models put on different scales, and the area would not be the reported one.
"""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.evaluation.predictions import curve_counts
from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result

# Where each fold's curve is sampled, so that the curves can be averaged.
_GRID = np.linspace(0, 1, 201)
# With more classes than this, their curves are averaged into one line.
_MAX_CLASS_LINES = 8
# Bounds the time to draw: later runs are left out once this many predictions are in.
_MAX_ROWS = 200_000


def has_curves(result: Result) -> bool:
    """Whether the result has stored predictions, which are written when it ends."""
    return result.status in ("done", "cancelled") and result.folds_done > 0


def curve_charts(folder: RunFolder, results: Sequence[Result]) -> list[Chart]:
    """The ROC and the precision-recall chart of results on one data set, or nothing.

    A lone result with many classes has a line for each class. Otherwise each result has one line.
    """
    lines: dict[str, np.ndarray] = {}
    prevalences: list[float] = []
    subject = ""
    for result in filter(has_curves, results):
        binary = len(result.classes) == 2
        classes = [folder.record.positive_class(result)] if binary else result.classes
        by_class = _mean_curves_by_class(folder, result, classes)
        if not by_class:
            continue
        subject = f" for `{classes[0]}`" if binary else ", each class against the rest"
        if binary or len(results) > 1 or len(by_class) > _MAX_CLASS_LINES:
            lines[result.label] = np.mean([curves for curves, _ in by_class.values()], 0)
            prevalences = [float(np.mean([prevalence for _, prevalence in by_class.values()]))]
            subject += "" if binary else ", averaged"
        else:
            lines = {name: curves for name, (curves, _) in by_class.items()}
    if not lines:
        return []
    ends = np.array([0.0, 1.0])
    roc = [
        Series(name, np.append(0, _GRID), np.append(0, curves[0]), color_index=index)
        for index, (name, curves) in enumerate(lines.items())
    ]
    precision = [
        Series(name, _GRID, curves[1], color_index=index)
        for index, (name, curves) in enumerate(lines.items())
    ]
    caption = f"Held-out rows{subject}; the mean of the folds' curves."
    return [
        Chart(
            "ROC curve",
            Axis.from_values("false positive rate", ends),
            Axis.from_values("true positive rate", ends),
            (*roc, Series("chance", ends, ends, "guide")),
            caption,
        ),
        Chart(
            "Precision-recall curve",
            Axis.from_values("recall", ends),
            Axis.from_values("precision", ends),
            (
                *precision,
                *(Series("chance", ends, np.full(2, prevalence), "guide") for prevalence in prevalences),
            ),
            caption,
        ),
    ]


def _mean_curves_by_class(
    folder: RunFolder, result: Result, classes: Sequence[str]
) -> dict[str, tuple[np.ndarray, float]]:
    """For each class that has them, its mean curves (see `_interpolate_curves`) and its prevalence."""
    frame = folder.predictions(result)
    try:
        frame = frame[frame["run"] <= frame["run"].iloc[min(len(frame), _MAX_ROWS) - 1]]
        run, fold = frame["run"].to_numpy(np.int64), frame["fold"].to_numpy(np.int64)
        weight = frame["weight"].to_numpy(np.float64) if "weight" in frame else np.ones(len(frame))
        prefix = "score_" if f"score_{result.classes[0]}" in frame else "p_"
        columns = {
            name: ((frame["actual"] == name).to_numpy(np.bool_), frame[prefix + name].to_numpy(np.float64))
            for name in classes
        }
    except (LookupError, ValueError, TypeError):
        path = folder.scores_folder(result)
        raise KimbalError(f"the predictions in `{path}` are damaged", "run the spec again") from None
    run_starts = np.diff(run, prepend=-1) != 0
    by_class = {}
    for name, (actual, scores) in columns.items():
        # Folds of a single row have no curve, so then each run's rows are ranked together.
        for starts in (run_starts | (np.diff(fold, prepend=-1) != 0), run_starts):
            if curves := _interpolate_curves(actual, scores, weight, np.flatnonzero(starts)):
                by_class[name] = np.mean(curves, 0), float(np.average(actual, weights=weight))
                break
    return by_class


def _interpolate_curves(
    actual: np.ndarray, scores: np.ndarray, weight: np.ndarray, starts: np.ndarray
) -> list[np.ndarray]:
    """The ROC and precision-recall curves on `_GRID`, shape [2, points], of each fold with both classes.

    `starts` holds each fold's first row.
    """
    stops = np.append(starts[1:], len(actual))
    positives, negatives = (np.add.reduceat(weight * side, starts) for side in (actual, ~actual))
    has_both = (positives > 0) & (negatives > 0)
    curves = []
    for start, stop in zip(starts[has_both], stops[has_both], strict=True):
        true_positives, false_positives = curve_counts(
            actual[start:stop], scores[start:stop], weight[start:stop]
        )
        recall = true_positives / true_positives[-1]
        reached = np.searchsorted(recall, np.maximum(_GRID - 1e-12, 1e-12))
        precision = true_positives[reached] / (true_positives + false_positives)[reached]
        curves.append(np.stack([np.interp(_GRID, false_positives / false_positives[-1], recall), precision]))
    return curves
