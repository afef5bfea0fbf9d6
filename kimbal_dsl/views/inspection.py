"""How a source was read: what `kimbal inspect` prints, as text or as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.profiling.leakage import leak_notes
from kimbal_dsl.profiling.report import ColumnReport, DataReport, Role, Structure
from kimbal_dsl.profiling.target import TargetGuess
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.views.columns import contents_grid, contents_text
from kimbal_dsl.views.linking_columns import linking_advice, linking_columns
from kimbal_dsl.views.outcomes import outcome_advice
from kimbal_dsl.views.structure import structure_notes

_MAX_COLUMNS = 200


@dataclass(frozen=True)
class Inspection:
    """A data set's profile and leakage checks. `guess` is set if the default target looks wrong."""

    report: DataReport
    leaky_columns: dict[str, str]
    repeated_rows: int
    guess: TargetGuess | None = None
    linking_columns: tuple[str, ...] = ()
    contents: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset, guess: TargetGuess | None = None) -> Self:
        # A run's note on the target names `target=`; `warnings` has one that names the flag.
        run_note = guess.note if guess else None
        report = replace(
            dataset.report, notes=tuple(note for note in dataset.report.notes if note != run_note)
        )
        table, links = dataset.table, tuple(linking_columns(dataset))
        contents = {
            column.name: contents_text(column, table.X[:, position])
            for position, column in enumerate(table.schema.columns[:_MAX_COLUMNS])
        }
        return cls(report, dataset.leaky_columns, dataset.repeated_rows, guess, links, contents)

    @classmethod
    def without_target(cls, report: DataReport, fields: Sequence[Field], guess: TargetGuess | None) -> Self:
        used = {column.name for column in report.columns[:_MAX_COLUMNS] if column.used}
        contents = {one.name: contents_text(one.column, one.cells) for one in fields if one.name in used}
        return cls(report, {}, 0, guess, contents=contents)

    @property
    def ratio(self) -> float | None:
        """The imbalance ratio: rows of the largest class for each row of the smallest."""
        counts = self.report.classes.values()
        return max(counts) / max(min(counts), 1) if counts else None

    @property
    def warnings(self) -> list[str]:
        """Sentences on target leakage, the folds and a missing target."""
        warnings = [*leak_notes(self.leaky_columns, ()), *structure_notes(self.report)]
        if self.guess:
            warnings.append(_guess_text(self.guess, self.report.target))
        elif not self.report.target:
            warnings.append("No column holds classes, so there is nothing to predict. Add one that does.")
        return warnings

    def as_json(self) -> dict[str, Any]:
        """What `kimbal inspect --json` prints."""
        report, structure = self.report, self.report.structure or Structure()
        return {
            "rows": report.rows,
            "target": report.target or None,
            "classes": report.classes,
            "columns": [self._column_json(column) for column in report.columns],
            "positive": report.positive or None,
            "ratio": self.ratio,
            "rows_without_target": report.rows_without_target,
            "repeated_rows": self.repeated_rows,
            "folds": {"group": structure.group, "time": structure.time, "copies": structure.copies},
            "likely_targets": list(self.guess.candidates) if self.guess else [],
            **({"linking_columns": list(self.linking_columns)} if self.linking_columns else {}),
            "notes": [*report.notes, *self.warnings],
            **({"graph": report.graph} if report.graph else {}),
        }

    def _column_json(self, column: ColumnReport) -> dict[str, Any]:
        return {
            "name": column.name,
            "kind": column.kind,
            "missing": column.missing,
            "used": column.used,
            "reason": column.reason,
            "gives_away": column.name in self.leaky_columns or column.role is Role.LEAK,
            "order": column.order and list(column.order),
            "unit": column.unit or None,
            "notations": column.notations,
        }

    def blocks(self) -> Iterator[Grid | str]:
        """What `kimbal inspect` prints: tables and sentences, in reading order."""
        report = self.report
        used = sum(column.used for column in report.columns)
        words = report.graph["words"] if report.graph else 0
        parts = []
        if used or not words:
            parts.append(f"{used:,} of {pluralize(len(report.columns), 'column')}")
        if words:
            parts.append(pluralize(words, "word"))
        yield f"{pluralize(report.rows, 'row')}; {' and '.join(parts)} used."
        if report.columns:
            is_cut = len(report.columns) > _MAX_COLUMNS
            note = f"The first {_MAX_COLUMNS} columns. --json lists all." if is_cut else ""
            yield contents_grid(report.columns[:_MAX_COLUMNS], self.contents, note)
        if report.classes:
            total = sum(report.classes.values())
            classes = tuple(
                (name, f"{count:,}", f"{count / total:.1%}") for name, count in report.classes.items()
            )
            note = f"The ratio is {self.ratio:.1f} to 1. The positive class is `{report.positive}`."
            note += " `--positive` names another." if len(classes) > 2 else ""
            yield Grid(
                ("class", "rows", "share"), classes, frozenset({1, 2}), f"Target: {report.target}", note
            )
        if advice := outcome_advice(report):
            yield advice
        if report.graph:
            from kimbal_dsl.views.graphs import graph_blocks

            yield from graph_blocks(report.graph)
        yield from (*report.notes, *self.warnings)
        if self.linking_columns:
            yield linking_advice(self.linking_columns)


def _guess_text(guess: TargetGuess, shown_target: str) -> str:
    """Say why the last column looks wrong, and how to name the target."""
    candidates = f"Likeliest first: {guess.shortlist}."
    if guess.is_clear and shown_target:
        return (
            f"The target is a guess, as {guess.reason}. A run takes the last column unless `target=` names "
            f"another; here, use `--target`. {candidates}"
        )
    return f"As {guess.reason}, name the column to predict with `--target`. {candidates}"
