"""Where a spec is written."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.timer import Timer
from textual.widgets import OptionList, Static, TextArea

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import counted
from kimbal_dsl.language.completion import explain
from kimbal_dsl.language.diagnostics import Diagnostic, SpecText
from kimbal_dsl.language.format import formatted
from kimbal_dsl.language.reference import Topic, default_text
from kimbal_dsl.tui.background import Errand
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.tui.editing.checker import Checked, Checker
from kimbal_dsl.tui.keys import key_blocks
from kimbal_dsl.tui.look import ACCENT, BAD, MUTED, WARN, fault, line, marked, prose
from kimbal_dsl.tui.screens.base import FullScreen
from kimbal_dsl.tui.screens.dialogs import NamePrompt, Page, Question
from kimbal_dsl.tui.widgets.highlight import highlighted
from kimbal_dsl.tui.widgets.key_line import KeyLine
from kimbal_dsl.tui.widgets.spec_area import Offers, SpecArea

_PAUSE_SECONDS = 0.25
_MOST_FAULTS = 50
_FIRST_HELP = Topic(
    "a spec",
    "Stages joined by `|`, each a verb and what it calls. Tab lists what can stand at the cursor.",
    "data pima | mine car | eval gmean, auc",
)


class EditorScreen(FullScreen):
    help_section = "Editor"
    AUTO_FOCUS = "SpecArea"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+r", "run", "Run"),
        Binding("ctrl+s", "save", "Save"),
        Binding("f2", "save_as", show=False),
        Binding("f4", "tidy", "Tidy"),
        Binding("f8", "next_fault", "Fault"),
        Binding("f1", "keys", "Help"),
        Binding("escape", "leave", "Back"),
        Binding("ctrl+q", "app.quit", "Quit"),
    ]

    def __init__(self, buffer: Buffer) -> None:
        super().__init__()
        self.buffer = buffer
        self._offers = Offers()
        self.area = SpecArea(buffer.text, self._offers)
        self._checker, self._checking = Checker(), Errand(self, self._show_error)
        self._faults: tuple[Diagnostic, ...] = ()
        self._pause: Timer | None = None
        self._topic = _FIRST_HELP
        self._wants_run = False

    def compose(self) -> ComposeResult:
        yield self.header_line()
        with Container(id="desk"):
            with Container():
                yield self.area
                yield VerticalScroll(Static(id="check"), id="checks", classes="box", can_focus=False)
            yield VerticalScroll(Static(id="help"), id="helps", classes="box", can_focus=False)
        yield self._offers
        yield KeyLine()

    def on_mount(self) -> None:
        self.query_one("#checks").border_title = "checking…"
        if self.buffer.unsaved:
            self.notify("Your unsaved text is back.")
        self._show_name()
        self._show_help()
        self._check()

    @on(TextArea.Changed)
    def _changed(self) -> None:
        self._wants_run &= self.buffer.text == self.area.text
        self.buffer.text = self.area.text
        self._show_name()
        if self._pause:
            self._pause.stop()
        self._pause = self.set_timer(_PAUSE_SECONDS, self._paused)

    def _paused(self) -> None:
        self.buffer.keep_draft()
        self._check()

    def _show_name(self) -> None:
        buffer = self.buffer
        state = (
            line("● unsaved", WARN) if buffer.unsaved else line("new" if buffer.is_new else "saved", MUTED)
        )
        self.area.border_title = line(str(buffer.path))
        self.query_one("#subject", Static).update(state)

    def _check(self) -> None:
        buffer = self.buffer
        self._checking.ask(lambda: self._checker.check(buffer.spec), self._show_check)

    def _show_error(self, error: KimbalError) -> None:
        self.query_one("#checks").border_title = marked("failed", "not checked")
        self.query_one("#check", Static).update(fault(error))

    def _show_check(self, checked: Checked) -> None:
        self.area.learn(checked.names)
        if checked.text != self.area.text:
            return
        self._faults, study = checked.faults, checked.study
        self.area.underline(checked.faults)
        title = (
            marked("done", "ready to run") if study else marked("failed", counted(len(self._faults), "fault"))
        )
        self.query_one("#checks").border_title = title
        self.query_one("#check", Static).update(Text("\n").join(self._check_lines(checked)))
        if self._wants_run:
            self._wants_run = False
            if study:
                self.dashboard.run_study(study)
            else:
                self.action_next_fault()
                self.notify("Saved, but it cannot run with faults.", severity="warning")

    def _check_lines(self, checked: Checked) -> Iterator[Text]:
        if study := checked.study:
            folds = sum(trial.setting.folds for trial in study.trials)
            sizes = {"result": len(study.trials), "fold": folds, "fit": study.fits}
            yield line(", ".join(counted(size, noun) for noun, size in sizes.items()))
            yield from (prose(note, WARN) for note in study.notes)
            for label, report in {t.source.label: t.dataset.report for t in study.trials}.items():
                classes = ", ".join(f"{name} {rows:,}" for name, rows in report.classes.items())
                yield line(f"{label}: {counted(report.rows, 'row')}; {report.target}: {classes}", MUTED)
        for found in checked.faults[:_MOST_FAULTS]:
            row, column = self.area.location_of(found.span.start if found.span else 0)
            place = line(f"{row + 1}:{column + 1} " if found.span else "", BAD)
            yield Text.assemble(
                place, prose(found.reason), prose(f" → {found.fix}" if found.fix else "", MUTED)
            )

    @on(TextArea.SelectionChanged)
    def _show_help(self) -> None:
        self._topic = topic = explain(self.area.places, self.area.cursor_index) or _FIRST_HELP
        self.query_one("#helps").border_title = line(topic.title)
        self.query_one("#help", Static).update(Text("\n\n").join(_help_blocks(topic)))

    @on(OptionList.OptionSelected)
    def _clicked_offer(self) -> None:
        self.area.accept()

    def action_keys(self) -> None:
        blocks = [*_help_blocks(self._topic), *key_blocks(self.help_section)]
        self.app.push_screen(Page(self._topic.title, blocks))

    def action_next_fault(self) -> None:
        if starts := [found.span.start for found in self._faults if found.span]:
            start = next((start for start in starts if start > self.area.cursor_index), starts[0])
            self.area.move_cursor(self.area.location_of(min(start, len(self.area.text))))

    def action_tidy(self) -> None:
        """As `kimbal fmt` does; one undo takes it back."""
        area = self.area
        try:
            text = formatted(SpecText(area.text))
        except KimbalError as error:
            self.dashboard.notify_error(KimbalError(f"cannot tidy: {error.cause}", error.fix))
            return
        area.replace(text, (0, 0), area.document.end)

    def _save(self, path: Path, then: Callable[[], object] = lambda: None) -> None:
        self.buffer.text = self.area.text

        def write(answer: str | None = "Overwrite") -> None:
            if answer == "Overwrite":
                try:
                    self.buffer.save(path)
                except KimbalError as error:
                    self.dashboard.notify_error(error)
                    return
                self._show_name()
                then()

        if self.buffer.would_overwrite(path):
            question = f"`{path}` holds other text, which saving would replace."
            self.app.push_screen(Question(question, "Keep that file", "Overwrite"), write)
        else:
            write()

    def action_save(self) -> None:
        self._save(self.buffer.path)

    def action_save_as(self) -> None:
        def named(name: str | None) -> None:
            if name:
                self._save(Path(name if name.endswith(".kim") else f"{name}.kim"), self._check)

        self.app.push_screen(NamePrompt(str(self.buffer.path)), named)

    def action_run(self) -> None:
        def check_then_run() -> None:
            self._wants_run = True
            self._check()

        self._save(self.buffer.path, check_then_run)

    def action_leave(self) -> None:
        leave = self.dashboard.close_editor

        def answered(answer: str | None) -> None:
            if answer == "Save":
                self._save(self.buffer.path, leave)
            elif answer == "Discard":
                self.buffer.discard()
                leave()
            elif answer and self.buffer.keep_draft():
                leave()
            elif answer:
                self.dashboard.notify_error(
                    KimbalError("a draft cannot be written there", "F2 saves it somewhere else")
                )

        if self.buffer.unsaved:
            question = f"`{self.buffer.path}` has unsaved changes."
            self.app.push_screen(Question(question, "Save", "Keep a draft", "Discard"), answered)
        else:
            answered("Keep")


def _help_blocks(topic: Topic) -> Iterator[Text]:
    """What is looked up most comes first, as a small screen shows no more."""
    summary, *details = (" ".join(paragraph.split()) for paragraph in topic.text.split("\n\n"))
    yield Text.assemble(prose(summary), "\n", highlighted(topic.example))
    entries = [
        *topic.members,
        *((f"{p.name}={default_text(p)}", p.kind.text) for p in topic.parameters),
    ]
    if entries:
        yield Text("\n").join(
            Text.assemble(line(a, f"bold {ACCENT}"), " ", prose(b, MUTED)) for a, b in entries
        )
    yield from map(prose, details)
