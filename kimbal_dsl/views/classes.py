"""Figures for each class: what was predicted, and what resampling did."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.results import figure_text, numbers_text

_MOST_LETTERS = 56


def confusion_counts(result: Result) -> np.ndarray:
    """Held-out predictions summed over the runs, with a row for each true class; empty before any."""
    return np.array(result.confusion, np.int64).reshape(len(result.confusion), len(result.confusion))


def _summed(result: Result) -> str:
    if result.folds_done < result.folds:
        return f", summed over {result.folds_done:,} of {result.folds:,} folds"
    runs = result.eval_options.runs if result.eval_options else 1
    return f", summed over {runs} runs" if runs != 1 else ""


def confusion_grid(result: Result) -> Grid | None:
    if not result.confusion:
        return None
    # Long names would not fit side by side, so then each column goes by its row's number.
    numbered = sum(map(len, result.classes)) > _MOST_LETTERS
    rows = tuple(
        (f"{number}. {name}" if numbered else name, *(f"{cell:,}" for cell in row))
        for number, (name, row) in enumerate(zip(result.classes, result.confusion, strict=True), 1)
    )
    columns = range(1, len(rows) + 1)
    header = ("true \\ predicted", *(map(str, columns) if numbered else result.classes))
    return Grid(header, rows, frozenset(columns), f"Confusion matrix of held-out rows{_summed(result)}")


class ClassFigures(NamedTuple):
    """A share is None where it would divide by no rows."""

    rows: int
    found: int
    false_alarms: int
    recall: float | None
    precision: float | None
    f1: float


def class_figures(result: Result) -> dict[str, ClassFigures]:
    """For each class that was tested or predicted."""
    counts = confusion_counts(result)
    margins = (counts.diagonal().tolist(), counts.sum(1).tolist(), counts.sum(0).tolist())
    return {
        name: ClassFigures(
            actual,
            right,
            predicted - right,
            right / actual if actual else None,
            right / predicted if predicted else None,
            2 * right / (actual + predicted),
        )
        for name, right, actual, predicted in zip(result.classes, *margins, strict=False)
        if actual + predicted
    }


def class_scores_grid(result: Result) -> Grid | None:
    rows = tuple(
        (name, *(f"{count:,}" for count in own[:3]), *(figure_text("", share) for share in own[3:]))
        for name, own in class_figures(result).items()
    )
    header = ("class", "rows", "found", "false alarms", "recall", "precision", "f1")
    return (
        Grid(header, rows, frozenset(range(1, 7)), f"Held-out rows by class{_summed(result)}")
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


def resamplings_grid(record: RunRecord, places: Sequence[int]) -> Grid | None:
    """The same for several results, with a row for each different outcome and the results that had it."""
    numbers: dict[tuple[str, ...], list[int]] = {}
    for at in places:
        result = record.results[at]
        if (final := result.final) and final.resampled:
            stages = [step.call_text for step in result.steps if step.verb == "resample"]
            changes = ", ".join(
                f"{name} {before:,} → {final.after.get(name, 0):,}" for name, before in final.before.items()
            )
            numbers.setdefault((" | ".join(stages), changes, f"{final.removed:,}"), []).append(at + 1)
    rows = tuple((numbers_text(own), *outcome) for outcome, own in numbers.items())
    header = ("#", "resample", "rows before → after", "removed")
    return Grid(header, rows, frozenset({3}), "Resampling all rows") if rows else None
