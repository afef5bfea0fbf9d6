"""A fitted pipeline's model for reading: the one way from `Model` to the terminal, dashboard and report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.display import Display
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.views.fold_evidence import fold_evidence
from kimbal_dsl.views.held_out import HeldOutEstimates, estimate_held_out
from kimbal_dsl.views.rules import (
    DECIDED_HEADER,
    RULE_HEADER,
    RULE_NUMERIC_COLUMNS,
    DecidedRows,
    append_columns,
    leading_rules,
    rule_cells,
)


@dataclass(frozen=True, eq=False)
class ModelView:
    """`run` is None for a model file. Each part is built on first use."""

    pipeline: FittedPipeline
    run: tuple[RunFolder, Result] | None = None

    @classmethod
    def load(cls, folder: RunFolder, result: Result) -> Self:
        return cls(folder.model(result), (folder, result))

    @cached_property
    def rules(self) -> RuleTable | None:
        return self.pipeline.model.rule_table()

    @cached_property
    def display(self) -> Display:
        """The model's own. Its `table`, if there are rules, is sure to have a row for each."""
        display = self.pipeline.display()
        if display.with_folds and self.run and self.held_out:
            folds = fold_evidence(*self.run, self.pipeline.schema, self.held_out.found)
            if folds is not None:
                full = display.with_folds(folds)
                display = replace(display, table=full.table) if self.pipeline.decision else full
        if display.table and self.rules is not None and len(display.table.rows) < len(self.rules):
            return replace(display, table=None, details=[display.table, *display.details])
        return display

    @cached_property
    def held_out(self) -> HeldOutEstimates | None:
        return estimate_held_out(*self.run, self.pipeline) if self.run else None

    @cached_property
    def decided(self) -> DecidedRows | None:
        """For a run's list of mined rules, counted on the data before any resampling."""
        if self.run is None or not self.rules or not self.pipeline.model.has_mined_rules:
            return None
        folder, result = self.run
        table = folder.data(result).table
        if table.schema.columns != self.pipeline.schema.columns:
            return None
        decided = DecidedRows.of(
            self.rules, self.rules.first_match(self.pipeline.transform(table.X)), table.y
        )
        return decided if decided.rows.any() else None

    def first_rules(self, max_rules: int) -> list[int]:
        """The rules to show first: those that decide the most rows, or else those that lead their classes."""
        assert self.rules is not None
        if self.decided and len(self.rules) > max_rules:
            return self.decided.busiest(max_rules)
        return leading_rules(self.rules, max_rules)

    def first_rules_grid(self, shown: list[int]) -> Grid:
        """As `rules_grid`, for `first_rules`, with the rows that each decides where that is known."""
        grid = self.rules_grid(shown)
        if self.decided is None:
            return grid
        grid = append_columns(grid, DECIDED_HEADER, map(self.decided.cells, shown))
        return replace(grid, note=f"{self.decided.sentence(shown)} {grid.note}".strip())

    @property
    def is_readable(self) -> bool:
        """Whether there is anything to show."""
        return self.rules is not None or bool(self.display.table or self.display.details)

    @property
    def counts_resampled_rows(self) -> bool:
        """Whether the rules' figures count resampled rows. A scorecard counts the real ones regardless."""
        final = self.run[1].final if self.run else None
        if self.rules is None or final is None or not final.resampled:
            return False
        totals = dict(zip(self.rules.schema.classes, self.rules.totals.tolist(), strict=True))
        return totals == final.after or totals != final.before

    @property
    def rules_title(self) -> str:
        """Says that these rules are not those of any one fold."""
        if self.run is None or self.rules is None:
            return ""
        title = pluralize(len(self.rules), "rule")
        if subtitle := self.display.rules_subtitle:
            title += f", {subtitle},"
        title += " from the final fit on all rows"
        return f"{title}, counted on the resampled rows" if self.counts_resampled_rows else title

    def rules_grid(self, positions: Iterable[int]) -> Grid:
        """The rules at these positions. The note says what becomes of unmatched rows."""
        assert self.rules is not None
        rows = tuple(rule_cells(self.rules, i) for i in positions)
        return Grid(RULE_HEADER, rows, RULE_NUMERIC_COLUMNS, self.rules_title, self.display.unmatched)

    def table_head(self, max_rows: int, command: str) -> Grid | None:
        """The model's own table. Unless its rows are rules it is cut, and says that `command` lists all."""
        table = self.display.table
        if table is None or self.rules is not None or len(table.rows) <= max_rows:
            return table
        note = f"{table.note} These are the first {max_rows} of {len(table.rows):,}; `{command}` lists all."
        return replace(table, rows=table.rows[:max_rows], note=note.strip())

    def records(self) -> list[dict[str, Any]]:
        """The rows of the model's own table by column name, unrounded if the model gives them so."""
        table = self.display.table
        if self.display.records or table is None:
            return [dict(record) for record in self.display.records]
        return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def interpretable_results(folder: RunFolder, results: Sequence[Result]) -> list[Result]:
    """Those with rules or, if there are none, those whose models show something else."""
    finals = [(r, r.final) for r in results if r.final and r.final.has_model and r.status != "failed"]
    with_rules = [result for result, final in finals if final.rules is not None]
    return with_rules or [result for result, _ in finals if _is_interpretable(folder, result)]


def _is_interpretable(folder: RunFolder, result: Result) -> bool:
    try:
        return ModelView.load(folder, result).is_readable
    except KimbalError:  # Such as the model of a plugin that is absent. The scores can still be shown.
        return False
