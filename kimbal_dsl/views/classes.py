"""Per-class tables: the confusion matrix, the classification report, and counts around resampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.results import numbers_text, score_text

# If the class names are longer than this in all, the confusion matrix numbers its columns.
_MAX_HEADER_LENGTH = 56


def confusion_counts(result: Result) -> np.ndarray:
    """The confusion matrix, summed over the runs, with a row for each true class; empty before any fold."""
    return np.array(result.confusion).reshape(len(result.confusion), len(result.confusion))


def count_text(count: float) -> str:
    """A number of rows, or a sum of their weights: whole from 100 up, and to three digits below."""
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def _summed_over_text(result: Result) -> str:
    """The end of a title that says over how many folds or runs the counts are summed."""
    if result.folds_done < result.folds:
        return f", summed over {result.folds_done:,} of {result.folds:,} folds"
    runs = result.eval_options.runs if result.eval_options else 1
    return f", summed over {runs} runs" if runs != 1 else ""


def confusion_grid(result: Result) -> Grid | None:
    """The confusion matrix as a table; None before any fold."""
    if not result.confusion:
        return None
    numbered = sum(map(len, result.classes)) > _MAX_HEADER_LENGTH
    rows = tuple(
        (f"{number}. {name}" if numbered else name, *map(count_text, row))
        for number, (name, row) in enumerate(zip(result.classes, result.confusion, strict=True), 1)
    )
    columns = range(1, len(rows) + 1)
    header = ("true \\ predicted", *(map(str, columns) if numbered else result.classes))
    return Grid(
        header, rows, frozenset(columns), f"Confusion matrix of held-out rows{_summed_over_text(result)}"
    )


class ClassScores(NamedTuple):
    """One class's support, true and false positives, and scores. A score is None if it would divide by 0."""

    rows: float
    found: float
    false_alarms: float
    recall: float | None
    precision: float | None
    f1: float


def per_class_scores(result: Result) -> dict[str, ClassScores]:
    """The classification report: scores for each class that was tested or predicted."""
    counts = confusion_counts(result)
    margins = (counts.diagonal().tolist(), counts.sum(1).tolist(), counts.sum(0).tolist())
    return {
        name: ClassScores(
            actual,
            correct,
            predicted - correct,
            correct / actual if actual else None,
            correct / predicted if predicted else None,
            2 * correct / (actual + predicted),
        )
        for name, correct, actual, predicted in zip(result.classes, *margins, strict=False)
        if actual + predicted
    }


def class_scores_grid(result: Result) -> Grid | None:
    """The classification report as a table; None before any fold."""
    rows = tuple(
        (name, *map(count_text, scores[:3]), *(score_text("", share) for share in scores[3:]))
        for name, scores in per_class_scores(result).items()
    )
    header = ("class", "rows", "found", "false alarms", "recall", "precision", "f1")
    return (
        Grid(header, rows, frozenset(range(1, 7)), f"Held-out rows by class{_summed_over_text(result)}")
        if rows
        else None
    )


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
