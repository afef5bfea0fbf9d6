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
from kimbal_dsl.language.diagnostics import SpecError
from kimbal_dsl.plan.study import prepare
from kimbal_dsl.reproduce.pinned_files import located
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.tui.background import Errand
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.tui.library import Entry, entries
from kimbal_dsl.tui.look import MUTED, WARN, fault, line, marked
from kimbal_dsl.tui.screens.base import LETTER_KEYS, FullScreen
from kimbal_dsl.tui.widgets.highlight import MOST_COLOURED, highlighted
from kimbal_dsl.tui.widgets.key_line import KeyLine
from kimbal_dsl.views.results import figure_text, result_name

_SECTIONS = {
    "spec": ("Specs in this folder", "none yet: n writes one"),
    "data": ("Data in this folder", ""),
    "example": ("Examples", ""),
    "run": ("Past runs", "none yet: r runs a spec"),
}
_RESULTS_PREVIEWED = 30


class Shelf(OptionList):
    """One click previews an entry, and a second opens it."""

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
    AUTO_FOCUS = "Shelf"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "run", "Run"),
        Binding("e", "edit", "Edit"),
        Binding("n", "new", "New spec"),
        *LETTER_KEYS,
    ]

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[int, Entry] = {}
        self._listing = Errand(self, lambda error: self.dashboard.notify_error(error))
        self._opening = Errand(self, self._refused)
        self._previewing = Errand(self, lambda error: self._preview((fault(error), Text())))

    def compose(self) -> ComposeResult:
        yield self.header_line(Static(line("honest scores and readable rules", MUTED), id="motto"))
        with Horizontal():
            yield Shelf(classes="box")
            with Vertical():
                yield VerticalScroll(Static(id="preview"), id="previews", classes="box")
                yield VerticalScroll(Static(id="outcome"), id="outcomes", classes="box")
        yield KeyLine()

    def on_screen_resume(self) -> None:
        self._listing.ask(entries, self._list)

    @property
    def entry(self) -> Entry | None:
        return self._entries.get(self.query_one(Shelf).highlighted or 0)

    def _list(self, found: list[Entry]) -> None:
        before, job = self.entry, self.dashboard.job
        options: list[Option] = []
        self._entries = {}
        for kind, (title, if_none) in _SECTIONS.items():
            members = [entry for entry in found if entry.kind == kind]
            if not (members or if_none):
                continue
            options.append(Option(Text("\n" * bool(options)) + line(title, "bold"), disabled=True))
            for entry in members:
                live = job and not job.state.ended and job.folder.path == entry.path
                self._entries[len(options)] = entry
                options.append(Option(_label(replace(entry, state="running") if live else entry)))
            options += [Option(line(f"  {if_none}", MUTED), disabled=True)] * (not members)
        same = (at for at, entry in self._entries.items() if before and entry.path == before.path)
        self.query_one(Shelf).set_options(options).highlighted = next(same, min(self._entries))
        self.query_one("#subject", Static).update(line(f"{Path.cwd().name}/", MUTED))
        self._highlighted()

    @on(OptionList.OptionHighlighted)
    def _highlighted(self) -> None:
        if entry := self.entry:
            self.query_one("#previews").border_title = line(entry.name)
            self._previewing.ask(lambda: _previews(entry), self._preview)

    def _preview(self, texts: tuple[Text, Text]) -> None:
        self.query_one("#preview", Static).update(texts[0])
        self.query_one("#outcome", Static).update(texts[1])
        outcomes = self.query_one("#outcomes")
        outcomes.display, outcomes.border_title = bool(texts[1]), "Results"

    @on(OptionList.OptionSelected)
    def _open(self) -> None:
        if self.entry and self.entry.kind == "run":
            self.dashboard.open_run(self.entry.path)
        else:
            self.action_edit()

    def action_edit(self) -> None:
        if entry := self.entry:
            self._opening.ask(entry.buffer, self.dashboard.edit)

    def action_new(self) -> None:
        self.dashboard.edit(Buffer.fresh("untitled", ""))

    def action_run(self) -> None:
        if self.entry and self.entry.kind == "run":
            self._open()
        elif entry := self.entry:
            self._opening.ask(lambda: prepare(located(entry.buffer().spec)), self.dashboard.run_study)

    def _refused(self, error: KimbalError) -> None:
        """Faults in a spec are best seen where they can be mended."""
        if isinstance(error, SpecError):
            self.action_edit()
        else:
            self.dashboard.notify_error(error)


def _label(entry: Entry) -> Text:
    if entry.state == "draft":
        return Text.assemble("  ", line(entry.name), line(" unsaved", WARN))
    return Text.assemble(marked(entry.state) if entry.state else " ", " ", line(entry.name))


def _previews(entry: Entry) -> tuple[Text, Text]:
    """The spec and, for a run, its scores."""
    if entry.kind == "data":
        return line("Enter reads this file and opens a starter spec that fits it.", MUTED), Text()
    lines = []
    if entry.kind == "run":
        record = RunFolder(entry.path).record
        for result in record.results[:_RESULTS_PREVIEWED]:
            scores = "  ".join(f"{name} {figure_text(name, e.mean)}" for name, e in result.metrics.items())
            lines.append(Text.assemble(marked(result.status), " ", line(result_name(record, result))))
            lines += [line(f"  {scores}", MUTED)] * bool(scores)
    return highlighted(entry.buffer().text[:MOST_COLOURED].rstrip()), Text("\n").join(lines)
