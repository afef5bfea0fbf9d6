"""A run at a glance: scores as they fill in, the chosen pipeline's stages, notes, and its first rules."""

from collections.abc import Sequence
from functools import lru_cache, partial

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from kimbal_dsl.core.text import one_line, pluralize
from kimbal_dsl.render.styles import (
    BAD,
    MUTED,
    STATUS_ICONS,
    WARN,
    status_label,
    styled_line,
    styled_prose,
    text_bar,
)
from kimbal_dsl.store.ranking import metric_names
from kimbal_dsl.store.record import RunRecord
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.panes.pane import Pane
from kimbal_dsl.tui.stages import StageState, stage_states
from kimbal_dsl.tui.widgets.highlight import highlight_spec
from kimbal_dsl.tui.widgets.rule_list import RuleList
from kimbal_dsl.tui.widgets.table import Cell, LineTable, RowSource
from kimbal_dsl.views.results import failure_messages, note_messages, score_text

_MAX_NOTES = 200
_MAX_NOTE_LINES = 8
# The fewest lines, with border and header, that make the box of rules worth showing.
_MIN_RULES_HEIGHT = 5
_BAR_WIDTH = 10


class ProgressPane(Pane):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._scores, self._plan = LineTable(id="scores", always_show_cursor=True), LineTable(id="plan")
        self._notes = Static()
        self._notes_box = VerticalScroll(self._notes, id="notes", classes="box")
        self._rules = RuleList(job.folder, sortable=False)
        self._shown: tuple[RunRecord, int] | None = None
        self._rule_count: int | None = 0
        self._note_texts: list[Text] = []
        self._stages: list[StageState] = []
        self._messages: tuple[list[str], list[str]] = ([], [])

    def compose(self) -> ComposeResult:
        yield from (self._scores, self._plan, self._notes_box, self._rules)

    def show(self, record: RunRecord, index: int) -> None:
        metrics = metric_names(record.results)
        header = ("#", "data", "pipeline", *metrics, "folds")
        numeric = frozenset([0, *range(3, len(header))])
        cells = partial(_score_cells, record, metrics)
        minor = () if record.datasets[1:] else (1,)
        self._scores.show(RowSource(header, len(record.results), cells, numeric, None, minor), index)
        self._scores.set_title("Scores" if self.job.state.ended else "Scores so far")

        stages = list(stage_states(self.job.spec, record, index))
        if stages != self._stages:
            self._stages = stages
            rows = [(_stage_name(s.status, s.text), styled_line(s.detail, MUTED)) for s in stages]
            self._plan.show(RowSource(("", ""), len(rows), rows.__getitem__, stretch_column=1))
        self._plan.set_title(f"Plan of pipeline {index + 1}" if record.results[1:] else "Plan")
        self._show_notes(record)
        result = record.results[index]
        self._rule_count = result.final.rules if result.final else 0
        self._allocate_heights()
        # Of a model without rules, only loading it tells whether it has a table to show.
        if self._rules.display or self._rule_count is None:
            self._rules.open(result)
        self._shown = (record, index)

    def on_resize(self) -> None:
        if self._shown:
            self.show(*self._shown)

    @on(RuleList.Opened)
    def _allocate_heights(self) -> None:
        """Each box gets a little, then more by need. The rules take the rest, if that is enough."""
        width = max(self.size.width - 5, 1)
        note_lines = sum(
            len(text.wrap(self.app.console, width)) for text in self._note_texts[:_MAX_NOTE_LINES]
        )
        source = self._rules.source
        has_table = self._rule_count is None and source is not None and source.display.table is not None
        needs: dict[Widget, int] = {
            self._scores: self._scores.rows.count + 3 + self._scores.show_horizontal_scrollbar,
            self._plan: self._plan.rows.count + 2,
            self._notes_box: min(note_lines, _MAX_NOTE_LINES) + 2 if note_lines else 0,
            self._rules: _MIN_RULES_HEIGHT if self._rule_count or has_table else 0,
        }
        heights, remaining = dict.fromkeys(needs, 0), self.size.height
        scores, plan, notes, rules = needs
        total = self.size.height
        # Each box in turn may grow to this height, while lines remain.
        turns = [(scores, 5), (notes, 4), (plan, total // 2), (scores, total // 3 + 2)]
        turns += [(rules, total), (notes, 6), (scores, total), (notes, total)]
        for box, limit in turns:
            more = min(max(min(needs[box], limit) - heights[box], 0), remaining)
            if box is rules and more < _MIN_RULES_HEIGHT:
                continue
            heights[box], remaining = heights[box] + more, remaining - more
        for box, height in heights.items():
            box.display = height > 0 or box is scores
            if box is not rules:
                box.styles.height = height

    def _show_notes(self, record: RunRecord) -> None:
        reused = self.job.state.reused
        resumed = [f"Resumed: the folder already held {pluralize(reused, 'fit')}."] if reused else []
        warning = [note] if (note := self.job.state.long_run_note) else []
        failures, notes = messages = failure_messages(record), warning + resumed + note_messages(record)
        if messages == self._messages:
            return
        self._messages = messages
        lines = [
            Text.assemble(status_label("failed"), " ", styled_prose(text, BAD))
            for text in failures[:_MAX_NOTES]
        ]
        lines += [Text.assemble(("! ", WARN), styled_prose(text)) for text in notes[:_MAX_NOTES]]
        self._notes.update(Text("\n").join(lines))
        counts = ((len(failures), "failure"), (len(notes), "note"))
        self._notes_box.border_title = ", ".join(pluralize(*count) for count in counts if count[0])
        self._note_texts = lines

    @on(LineTable.CursorMoved, "#scores")
    def _pick_result(self) -> None:
        self.post_message(self.ResultSelected(self._scores.cursor))

    @on(LineTable.RowActivated)
    async def _open_tab(self, event: LineTable.RowActivated) -> None:
        await self.run_action(f"screen.tab({'3 Rules' if event.table is self._rules else '2 Results'!r})")


@lru_cache(64)
def _stage_name(status: str, text: str) -> Text:
    return Text.assemble(status_label(status), " ", highlight_spec(one_line(text)))


def _score_cells(record: RunRecord, metrics: Sequence[str], index: int) -> list[Cell]:
    """A result's row: its names, mean scores and progress bar."""
    result = record.results[index]
    means = (result.metrics[name].mean if name in result.metrics else None for name in metrics)
    share = result.folds_done / result.folds if result.folds else float(result.status == "done")
    count = f"{result.folds_done:>{len(f'{result.folds:,}')},}/{result.folds:,}" if result.folds else "–"
    folds = Text.assemble(
        text_bar(share, _BAR_WIDTH, STATUS_ICONS[result.status][1]), f" {count} ", status_label(result.status)
    )
    scores = (styled_line(score_text(name, mean), "bold") for name, mean in zip(metrics, means, strict=True))
    return [styled_line(str(index + 1), MUTED), result.data, result.label, *scores, folds]
