"""Per-class tables: the confusion matrix, the classification report, and counts around resampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.results import count_text, numbers_text, score_text

# If the class names are longer than this in all, the confusion matrix numbers its columns.
_MAX_HEADER_LENGTH = 56


def _runs_counted(result: Result) -> float:
    """The runs that `confusion` sums; a fraction if one is unfinished, but at least 1."""
    runs = result.eval_options.runs if result.eval_options else 1
    return max(runs * result.folds_done / max(result.folds, 1), 1)


def _summed_counts(result: Result) -> np.ndarray:
    return np.array(result.confusion).reshape(len(result.confusion), len(result.confusion))


def confusion_counts(result: Result) -> np.ndarray:
    """The confusion matrix of an average run, with a row for each true class; empty before any fold.

    Counts of rows stay whole, and add up to the rows of their class.
    """
    summed = _summed_counts(result)
    mean = summed / _runs_counted(result)
    if summed.dtype.kind == "f":
        return mean
    # The largest remainder method.
    counts = np.floor(mean).astype(np.int64)
    shortfalls = np.rint(mean.sum(1)) - counts.sum(1)
    return counts + (np.argsort(counts - mean, kind="stable").argsort() < shortfalls[:, None])


def _scope_text(result: Result) -> str:
    """The end of a title that says which folds the counts come from."""
    scope = ", in an average run" if _runs_counted(result) > 1 else ""
    if result.folds_done < result.folds:
        scope += f", from {result.folds_done:,} of {result.folds:,} folds"
    return scope


def confusion_grid(result: Result) -> Grid | None:
    """The confusion matrix as a table; None before any fold."""
    if not result.confusion:
        return None
    numbered = sum(map(len, result.classes)) > _MAX_HEADER_LENGTH
    rows = tuple(
        (f"{number}. {name}" if numbered else name, *map(count_text, row))
        for number, (name, row) in enumerate(zip(result.classes, confusion_counts(result), strict=True), 1)
    )
    columns = range(1, len(rows) + 1)
    header = ("true \\ predicted", *(map(str, columns) if numbered else result.classes))
    return Grid(header, rows, frozenset(columns), f"Confusion matrix of held-out rows{_scope_text(result)}")


class ClassScores(NamedTuple):
    """One class's support, true positives, false negatives and false positives in a run, and its scores.

    A score is None if it would divide by 0.
    """

    rows: float
    found: float
    missed: float
    mistaken_for_it: float
    recall: float | None
    precision: float | None
    f1: float


def _margins(counts: np.ndarray) -> list[tuple[float, float, float]]:
    """For each class: its rows, those predicted rightly, and the rows predicted as it."""
    return list(zip(counts.sum(1).tolist(), counts.diagonal().tolist(), counts.sum(0).tolist(), strict=True))


def per_class_scores(result: Result) -> dict[str, ClassScores]:
    """The classification report of each class that was tested or predicted. Only its counts are rounded."""
    margins = _margins(confusion_counts(result)), _margins(_summed_counts(result))
    return {
        name: ClassScores(
            rows,
            found,
            rows - found,
            flagged - found,
            correct / actual if actual else None,
            correct / predicted if predicted else None,
            2 * correct / (actual + predicted),
        )
        for name, (rows, found, flagged), (actual, correct, predicted) in zip(
            result.classes, *margins, strict=False
        )
        if actual + predicted
    }


def class_scores_grid(result: Result) -> Grid | None:
    """The classification report as a table; None before any fold."""
    rows = tuple(
        (name, *map(count_text, scores[:4]), *(score_text("", share) for share in scores[4:]))
        for name, scores in per_class_scores(result).items()
    )
    header = ("class", "rows", "found", "missed", "mistaken for it", "recall", "precision", "f1")
    title = f"Held-out rows by class{_scope_text(result)}"
    return Grid(header, rows, frozenset(range(1, len(header))), title) if rows else None


def resampling_grid(result: Result) -> Grid | None:
    """Class counts before and after the final fit's resampling, if that changed any row."""
    final = result.final
    if final is None or not final.resampled:
        return None
    totals = [max(sum(counts.values()), 1) for counts in (final.before, final.after)]
    rows = tuple(
        (name, f"{before:,}", f"{before / totals[0]:.1%}", f"{after:,}", f"{after / totals[1]:.1%}")
        for name, before in final.before.items()
        for after in [final.after.get(name, 0)]
    )
    title = f"Resampling all rows, which removed {final.removed:,} of the original ones"
    return Grid(
        ("class", "before", "share", "after", "share"),
        rows,
        frozenset({1, 2, 3, 4}),
        title if final.removed else "Resampling all rows",
    )


def resamplings_grid(record: RunRecord, positions: Sequence[int]) -> Grid | None:
    """Class counts around resampling for several results, with a row for each distinct outcome."""
    numbers: dict[tuple[str, ...], list[int]] = {}
    for index in positions:
        result = record.results[index]
        if (final := result.final) and final.resampled:
            stages = [step.call_text for step in result.steps if step.verb == "resample"]
            changes = ", ".join(
                f"{name} {before:,} → {final.after.get(name, 0):,}" for name, before in final.before.items()
            )
            numbers.setdefault((" | ".join(stages), changes, f"{final.removed:,}"), []).append(index + 1)
    rows = tuple((numbers_text(group), *outcome) for outcome, group in numbers.items())
    header = ("#", "resample", "rows before → after", "removed")
    return Grid(header, rows, frozenset({3}), "Resampling all rows") if rows else None
