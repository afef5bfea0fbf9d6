"""ROC and precision-recall curves of the held-out predictions.

Each fold's curve is drawn on its own and then averaged, as `auc` and `prauc` are: pooling the folds would
mix scores that different models put on different scales, and the area would not be the reported one.
"""

from collections.abc import Sequence

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.evaluation.metrics import curve_counts
from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result

_STEPS = np.linspace(0, 1, 201)
_MOST_CLASSES = 8
_ENOUGH_ROWS = 200_000


def has_curves(result: Result) -> bool:
    """Predictions are written when a result ends."""
    return result.status in ("done", "cancelled") and result.folds_done > 0


def curve_charts(folder: RunFolder, results: Sequence[Result]) -> list[Chart]:
    """The ROC and the precision-recall chart of results on one data set, or nothing.

    A lone result with many classes has a line for each class. Otherwise each result has one line.
    """
    lines: dict[str, np.ndarray] = {}
    shares: list[float] = []
    subject = ""
    for result in filter(has_curves, results):
        binary = len(result.classes) == 2
        wanted = [folder.record.datasets[result.dataset].report.positive] if binary else result.classes
        found = _by_class(folder, result, wanted)
        if not found:
            continue
        subject = f" for `{wanted[0]}`" if binary else ", each class against the rest"
        if binary or results[1:] or len(found) > _MOST_CLASSES:
            lines[result.label] = np.mean([curves for curves, _ in found.values()], 0)
            shares = [float(np.mean([share for _, share in found.values()]))]
            subject += "" if binary else ", averaged"
        else:
            lines = {name: curves for name, (curves, _) in found.items()}
    if not lines:
        return []
    ends = np.array([0.0, 1.0])
    roc = [
        Series(name, np.append(0, _STEPS), np.append(0, curves[0]), hue=at)
        for at, (name, curves) in enumerate(lines.items())
    ]
    precision = [Series(name, _STEPS, curves[1], hue=at) for at, (name, curves) in enumerate(lines.items())]
    caption = f"Held-out rows{subject}; the mean of the folds' curves."
    return [
        Chart(
            "ROC curve",
            Axis.over("false positive rate", ends),
            Axis.over("true positive rate", ends),
            (*roc, Series("chance", ends, ends, "guide")),
            caption,
        ),
        Chart(
            "Precision-recall curve",
            Axis.over("recall", ends),
            Axis.over("precision", ends),
            (*precision, *(Series("chance", ends, np.full(2, share), "guide") for share in shares)),
            caption,
        ),
    ]


def _by_class(
    folder: RunFolder, result: Result, classes: Sequence[str]
) -> dict[str, tuple[np.ndarray, float]]:
    """For each class that has them, its two mean curves and its share of the rows."""
    frame = folder.predictions(result)
    try:
        frame = frame[frame["run"] <= frame["run"].iloc[min(len(frame), _ENOUGH_ROWS) - 1]]
        run, fold = frame["run"].to_numpy(np.int64), frame["fold"].to_numpy(np.int64)
        columns = {
            name: ((frame["actual"] == name).to_numpy(np.bool_), frame[f"p_{name}"].to_numpy(np.float64))
            for name in classes
        }
    except (LookupError, ValueError, TypeError):
        path = folder.scores_folder(result)
        raise KimbalError(f"the predictions in `{path}` are damaged", "run the spec again") from None
    run_starts = np.diff(run, prepend=-1) != 0
    found = {}
    for name, (actual, scores) in columns.items():
        # Folds of a single row have no curve, so then each run's rows are ranked together.
        for starts in (run_starts | (np.diff(fold, prepend=-1) != 0), run_starts):
            if curves := _curves(actual, scores, np.flatnonzero(starts)):
                found[name] = np.mean(curves, 0), float(actual.mean())
                break
    return found


def _curves(actual: np.ndarray, scores: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """For each part with both kinds of row: recall by false positive rate, and precision by recall."""
    stops = np.append(starts[1:], len(actual))
    positives = np.add.reduceat(actual, starts, dtype=np.int64)
    mixed = (positives > 0) & (positives < stops - starts)
    curves = []
    for start, stop in zip(starts[mixed], stops[mixed], strict=True):
        hits, misses = curve_counts(actual[start:stop], scores[start:stop])
        recall = hits / hits[-1]
        reached = np.searchsorted(recall, np.maximum(_STEPS - 1e-12, 1e-12))
        precision = hits[reached] / (hits + misses)[reached]
        curves.append(np.stack([np.interp(_STEPS, misses / misses[-1], recall), precision]))
    return curves
