"""How a source was read: what `kimbal inspect` prints, as text or as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from kimbal_dsl.core.errors import listed
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import counted
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.profiling.leakage import giveaway_notes
from kimbal_dsl.profiling.report import ColumnReport, DataReport

_COLUMNS_SHOWN = 200


@dataclass(frozen=True)
class Inspection:
    report: DataReport
    giveaways: dict[str, str]
    repeated_rows: int
    likely_targets: tuple[str, ...] = ()

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(dataset.report, dataset.giveaways, dataset.repeated_rows)

    @property
    def ratio(self) -> float | None:
        """Rows of the largest class for each row of the smallest."""
        counts = self.report.classes.values()
        return max(counts) / max(min(counts), 1) if counts else None

    @property
    def warnings(self) -> list[str]:
        found = giveaway_notes(self.giveaways, ())
        if self.repeated_rows:
            found.append(
                f"Repeats of an earlier row, in the class and every column used: {self.repeated_rows:,}. "
                "If they are copies of one case, they flatter the score: remove them, or use `group=`."
            )
        if self.likely_targets:
            found.append(
                "The last column holds no classes, so name the one to predict with `--target`. "
                f"Likeliest first: {listed(self.likely_targets)}."
            )
        elif not self.report.target:
            found.append("No column holds classes, so there is nothing to predict. Add one that does.")
        return found

    def as_json(self) -> dict[str, Any]:
        report = self.report
        return {
            "rows": report.rows,
            "target": report.target or None,
            "classes": report.classes,
            "columns": [self._column_json(column) for column in report.columns],
            "positive": report.positive or None,
            "ratio": self.ratio,
            "rows_without_target": report.rows_without_target,
            "repeated_rows": self.repeated_rows,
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
            "gives_away": column.name in self.giveaways,
        }

    def blocks(self) -> Iterator[Grid | str]:
        report = self.report
        used = sum(column.used for column in report.columns)
        words = report.graph["words"] if report.graph else 0
        parts = [f"{used:,} of {counted(len(report.columns), 'column')}"] * bool(used or not words)
        parts += [counted(words, "word")] * bool(words)
        yield f"{counted(report.rows, 'row')}; {' and '.join(parts)} used."
        rows = tuple(
            (one.name, one.kind, f"{one.missing:,}", "yes" if one.used else f"no: {one.reason}")
            for one in report.columns[:_COLUMNS_SHOWN]
        )
        cut = (
            f"The first {_COLUMNS_SHOWN} columns. --json lists all."
            if len(rows) < len(report.columns)
            else ""
        )
        if rows:
            yield Grid(("column", "kind", "missing", "used"), rows, frozenset({2}), note=cut)
        if report.classes:
            total = sum(report.classes.values())
            classes = tuple(
                (name, f"{count:,}", f"{count / total:.1%}") for name, count in report.classes.items()
            )
            note = f"The ratio is {self.ratio:.1f} to 1. The positive class is `{report.positive}`."
            yield Grid(
                ("class", "rows", "share"), classes, frozenset({1, 2}), f"Target: {report.target}", note
            )
        if report.graph:
            from kimbal_dsl.views.linked import graph_blocks

            yield from graph_blocks(report.graph)
        yield from (*report.notes, *self.warnings)
