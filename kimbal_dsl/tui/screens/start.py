"""The first screen: what there is to run or to read."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.language.completion import MAX_ANALYZED_LENGTH
from kimbal_dsl.language.diagnostics import SpecError
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.render.styles import MUTED, WARN, status_label, styled_error, styled_line
from kimbal_dsl.reproduce.pinned_files import resolve_pinned_files
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.tui.background import BackgroundWorker
from kimbal_dsl.tui.catalog import CatalogEntry, list_entries
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.tui.screens.base import LETTER_KEYS, FullScreen
from kimbal_dsl.tui.widgets.footer import KeyFooter
from kimbal_dsl.tui.widgets.highlight import highlight_spec
from kimbal_dsl.views.results import result_name, score_text

# By kind of entry: the heading, and the text if there is none. With no such text, the section is hidden.
_SECTIONS = {
    "spec": ("Specs in this folder", "none yet: n writes one"),
    "data": ("Data in this folder", ""),
    "example": ("Examples", ""),
    "run": ("Past runs", "none yet: r runs a spec"),
}
_MAX_RESULTS_PREVIEWED = 30


class EntryList(OptionList):
    """The list of specs, data and runs. One click previews an entry, and a second opens it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "select", "Open"),
        Binding("k", "cursor_up", show=False),
        Binding("j", "cursor_down", show=False),
    ]

    # Set only while a click is being handled.
    _highlighted_before_click: int | None = None

    def on_click(self) -> None:
        """Runs before OptionList's own handler, which highlights the clicked entry and selects it."""
        self._highlighted_before_click = self.highlighted
        self.call_next(self._end_click)

    def _end_click(self) -> None:
        self._highlighted_before_click = None

    def action_select(self) -> None:
        if self._highlighted_before_click in (None, self.highlighted):
            super().action_select()


class StartScreen(FullScreen):
    help_section = "Start"
    AUTO_FOCUS = "EntryList"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "run", "Run"),
        Binding("e", "edit", "Edit"),
        Binding("n", "new", "New spec"),
        *LETTER_KEYS,
    ]

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[int, CatalogEntry] = {}
        self._list_worker = BackgroundWorker(self, lambda error: self.dashboard.notify_error(error))
        self._open_worker = BackgroundWorker(self, self._open_failed)
        self._preview_worker = BackgroundWorker(
            self, lambda error: self._show_preview((styled_error(error), Text()))
        )

    def compose(self) -> ComposeResult:
        yield self.header_line(Static(styled_line("honest scores and readable rules", MUTED), id="motto"))
        with Horizontal():
            yield EntryList(classes="box")
            with Vertical():
                yield VerticalScroll(Static(id="preview"), id="preview-box", classes="box")
                yield VerticalScroll(Static(id="results-preview"), id="results-box", classes="box")
        yield KeyFooter()

    def on_screen_resume(self) -> None:
        self._list_worker.submit(list_entries, self._show_entries)

    @property
    def entry(self) -> CatalogEntry | None:
        """The highlighted entry."""
        return self._entries.get(self.query_one(EntryList).highlighted or 0)

    def _show_entries(self, entries: list[CatalogEntry]) -> None:
        """Rebuild the list by section, keeping the highlight on the same entry."""
        previous, job = self.entry, self.dashboard.job
        options: list[Option] = []
        self._entries = {}
        for kind, (title, placeholder) in _SECTIONS.items():
            members = [entry for entry in entries if entry.kind == kind]
            if not (members or placeholder):
                continue
            options.append(Option(Text("\n" if options else "") + styled_line(title, "bold"), disabled=True))
            for entry in members:
                live = job and not job.state.ended and job.folder.path == entry.path
                self._entries[len(options)] = entry
                options.append(Option(_entry_label(replace(entry, state="running") if live else entry)))
            if not members:
                options.append(Option(styled_line(f"  {placeholder}", MUTED), disabled=True))
        matches = (
            index for index, entry in self._entries.items() if previous and entry.path == previous.path
        )
        self.query_one(EntryList).set_options(options).highlighted = next(matches, min(self._entries))
        self.query_one("#subject", Static).update(styled_line(f"{Path.cwd().name}/", MUTED))
        self._request_preview()

    @on(OptionList.OptionHighlighted)
    def _request_preview(self) -> None:
        if entry := self.entry:
            self.query_one("#preview-box").border_title = styled_line(entry.name)
            self._preview_worker.submit(lambda: _load_preview(entry), self._show_preview)

    def _show_preview(self, texts: tuple[Text, Text]) -> None:
        self.query_one("#preview", Static).update(texts[0])
        self.query_one("#results-preview", Static).update(texts[1])
        results_box = self.query_one("#results-box")
        results_box.display, results_box.border_title = bool(texts[1]), "Results"

    @on(OptionList.OptionSelected)
    def _open_entry(self) -> None:
        if self.entry and self.entry.kind == "run":
            self.dashboard.open_run(self.entry.path)
        else:
            self.action_edit()

    def action_edit(self) -> None:
        if entry := self.entry:
            self._open_worker.submit(entry.open_buffer, self.dashboard.edit)

    def action_new(self) -> None:
        self.dashboard.edit(Buffer.new("untitled", ""))

    def action_run(self) -> None:
        if self.entry and self.entry.kind == "run":
            self._open_entry()
        elif entry := self.entry:
            self._open_worker.submit(
                lambda: prepare_study(resolve_pinned_files(entry.open_buffer().spec)),
                self.dashboard.run_study,
            )

    def _open_failed(self, error: KimbalError) -> None:
        """Handle a failure to open or run. A faulty spec opens in the editor, where it can be mended."""
        if isinstance(error, SpecError):
            self.action_edit()
        else:
            self.dashboard.notify_error(error)


def _entry_label(entry: CatalogEntry) -> Text:
    if entry.state == "draft":
        return Text.assemble("  ", styled_line(entry.name), styled_line(" unsaved", WARN))
    return Text.assemble(status_label(entry.state) if entry.state else " ", " ", styled_line(entry.name))


def _load_preview(entry: CatalogEntry) -> tuple[Text, Text]:
    """The entry's highlighted spec and, for a run, its scores."""
    if entry.kind == "data":
        return styled_line("Enter reads this file and opens a starter spec that fits it.", MUTED), Text()
    lines = []
    if entry.kind == "run":
        record = RunFolder(entry.path).record
        for result in record.results[:_MAX_RESULTS_PREVIEWED]:
            scores = "  ".join(
                f"{name} {score_text(name, estimate.mean)}" for name, estimate in result.metrics.items()
            )
            lines.append(
                Text.assemble(status_label(result.status), " ", styled_line(result_name(record, result)))
            )
            if scores:
                lines.append(styled_line(f"  {scores}", MUTED))
    return highlight_spec(entry.open_buffer().text[:MAX_ANALYZED_LENGTH].rstrip()), Text("\n").join(lines)
