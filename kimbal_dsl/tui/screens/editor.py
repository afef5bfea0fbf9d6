"""The spec editor, with live checking and help on the word at the cursor."""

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
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.language.completion import hover_help
from kimbal_dsl.language.diagnostics import Diagnostic, SpecText
from kimbal_dsl.language.formatter import format_source
from kimbal_dsl.language.reference import Topic, default_text
from kimbal_dsl.render.styles import (
    ACCENT,
    BAD,
    MUTED,
    WARN,
    status_label,
    styled_error,
    styled_line,
    styled_prose,
)
from kimbal_dsl.tui.background import BackgroundWorker
from kimbal_dsl.tui.editing.buffer import Buffer
from kimbal_dsl.tui.keys import key_tables
from kimbal_dsl.tui.screens.base import FullScreen
from kimbal_dsl.tui.screens.dialogs import ChoiceDialog, HelpDialog, SaveAsDialog
from kimbal_dsl.tui.widgets.footer import KeyFooter
from kimbal_dsl.tui.widgets.highlight import highlight_spec
from kimbal_dsl.tui.widgets.spec_area import CompletionMenu, SpecArea
from kimbal_dsl.views.spec_checker import CheckResult, SpecChecker

# How long typing must pause before the draft is saved and the spec is checked.
_DEBOUNCE_SECONDS = 0.25
_MAX_FAULTS_SHOWN = 50
_DEFAULT_TOPIC = Topic(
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
        Binding("f4", "format", "Tidy"),
        Binding("f8", "next_fault", "Fault"),
        Binding("f1", "keys", "Help"),
        Binding("escape", "leave", "Back"),
        Binding("ctrl+q", "app.quit", "Quit"),
    ]

    def __init__(self, buffer: Buffer) -> None:
        super().__init__()
        self.buffer = buffer
        self._completion_menu = CompletionMenu()
        self.area = SpecArea(buffer.text, self._completion_menu)
        self._checker = SpecChecker()
        self._check_worker = BackgroundWorker(self, self._show_error)
        self._faults: tuple[Diagnostic, ...] = ()
        self._debounce_timer: Timer | None = None
        self._topic = _DEFAULT_TOPIC
        self._run_pending = False

    def compose(self) -> ComposeResult:
        yield self.header_line()
        with Container(id="workspace"):
            with Container():
                yield self.area
                yield VerticalScroll(Static(id="check"), id="check-box", classes="box", can_focus=False)
            yield VerticalScroll(Static(id="help"), id="help-box", classes="box", can_focus=False)
        yield self._completion_menu
        yield KeyFooter()

    def on_mount(self) -> None:
        self.query_one("#check-box").border_title = "checking…"
        if self.buffer.unsaved:
            self.notify("Your unsaved text is back.")
        self._show_file_state()
        self._show_help()
        self._check()

    @on(TextArea.Changed)
    def _text_changed(self) -> None:
        """Copy the text to the buffer, call off a pending run, and restart the debounce timer."""
        self._run_pending &= self.buffer.text == self.area.text
        self.buffer.text = self.area.text
        self._show_file_state()
        if self._debounce_timer:
            self._debounce_timer.stop()
        self._debounce_timer = self.set_timer(_DEBOUNCE_SECONDS, self._save_draft_and_check)

    def _save_draft_and_check(self) -> None:
        self.buffer.save_draft()
        self._check()

    def _show_file_state(self) -> None:
        """Show the file's path and whether it is saved."""
        buffer = self.buffer
        state = (
            styled_line("● unsaved", WARN)
            if buffer.unsaved
            else styled_line("new" if buffer.is_new else "saved", MUTED)
        )
        self.area.border_title = styled_line(str(buffer.path))
        self.query_one("#subject", Static).update(state)

    def _check(self) -> None:
        buffer = self.buffer
        self._check_worker.submit(lambda: self._checker.check(buffer.spec), self._show_check)

    def _show_error(self, error: KimbalError) -> None:
        self.query_one("#check-box").border_title = status_label("failed", "not checked")
        self.query_one("#check", Static).update(styled_error(error))

    def _show_check(self, result: CheckResult) -> None:
        """Show a check's result unless the text has changed since, and start a run that waited for it."""
        self.area.set_completion_names(result.names)
        if result.text != self.area.text:
            return
        self._faults, study = result.faults, result.study
        self.area.underline(result.faults)
        title = (
            status_label("done", "ready to run")
            if study
            else status_label("failed", pluralize(len(self._faults), "fault"))
        )
        self.query_one("#check-box").border_title = title
        self.query_one("#check", Static).update(Text("\n").join(self._check_lines(result)))
        if self._run_pending:
            self._run_pending = False
            if study:
                self.dashboard.run_study(study)
            else:
                self.action_next_fault()
                self.notify("Saved, but it cannot run with faults.", severity="warning")

    def _check_lines(self, result: CheckResult) -> Iterator[Text]:
        """The check box's lines: the study's size, notes and data, or else the faults."""
        if study := result.study:
            folds = sum(trial.setting.folds for trial in study.trials)
            sizes = {"result": len(study.trials), "fold": folds, "fit": study.fits}
            yield styled_line(", ".join(pluralize(size, noun) for noun, size in sizes.items()))
            yield from (styled_prose(note, WARN) for note in study.notes)
            for label, report in {trial.source.label: trial.dataset.report for trial in study.trials}.items():
                classes = ", ".join(f"{name} {rows:,}" for name, rows in report.classes.items())
                yield styled_line(
                    f"{label}: {pluralize(report.rows, 'row')}; {report.target}: {classes}", MUTED
                )
        for diagnostic in result.faults[:_MAX_FAULTS_SHOWN]:
            row, column = self.area.location_of(diagnostic.span.start if diagnostic.span else 0)
            position = styled_line(f"{row + 1}:{column + 1} " if diagnostic.span else "", BAD)
            yield Text.assemble(
                position,
                styled_prose(diagnostic.reason),
                styled_prose(f" → {diagnostic.fix}" if diagnostic.fix else "", MUTED),
            )

    @on(TextArea.SelectionChanged)
    def _show_help(self) -> None:
        self._topic = topic = hover_help(self.area.words, self.area.cursor_index) or _DEFAULT_TOPIC
        self.query_one("#help-box").border_title = styled_line(topic.title)
        self.query_one("#help", Static).update(Text("\n\n").join(_help_blocks(topic)))

    @on(OptionList.OptionSelected)
    def _accept_completion(self) -> None:
        self.area.accept_completion()

    def action_keys(self) -> None:
        """Open the full help on the word at the cursor, followed by the keys."""
        blocks = [*_help_blocks(self._topic), *key_tables(self.help_section)]
        self.app.push_screen(HelpDialog(self._topic.title, blocks))

    def action_next_fault(self) -> None:
        if starts := [diagnostic.span.start for diagnostic in self._faults if diagnostic.span]:
            start = next((start for start in starts if start > self.area.cursor_index), starts[0])
            self.area.move_cursor(self.area.location_of(min(start, len(self.area.text))))

    def action_format(self) -> None:
        """Format the spec as `kimbal fmt` does; one undo takes it back."""
        area = self.area
        try:
            text = format_source(SpecText(area.text))
        except KimbalError as error:
            self.dashboard.notify_error(KimbalError(f"cannot tidy: {error.cause}", error.fix))
            return
        area.replace(text, (0, 0), area.document.end)

    def _save(self, path: Path, on_saved: Callable[[], object] = lambda: None) -> None:
        """Save to `path`, asking before other text is overwritten, and call `on_saved` on success."""
        self.buffer.text = self.area.text

        def write(answer: str | None = "Overwrite") -> None:
            if answer == "Overwrite":
                try:
                    self.buffer.save(path)
                except KimbalError as error:
                    self.dashboard.notify_error(error)
                    return
                self._show_file_state()
                on_saved()

        if self.buffer.would_overwrite(path):
            question = f"`{path}` holds other text, which saving would replace."
            self.app.push_screen(ChoiceDialog(question, "Keep that file", "Overwrite"), write)
        else:
            write()

    def action_save(self) -> None:
        self._save(self.buffer.path)

    def action_save_as(self) -> None:
        def on_name(name: str | None) -> None:
            if name:
                self._save(Path(name if name.endswith(".kim") else f"{name}.kim"), self._check)

        self.app.push_screen(SaveAsDialog(str(self.buffer.path)), on_name)

    def action_run(self) -> None:
        def check_then_run() -> None:
            self._run_pending = True
            self._check()

        self._save(self.buffer.path, check_then_run)

    def action_leave(self) -> None:
        """Close the editor, asking what to do with unsaved text."""
        leave = self.dashboard.close_editor

        def on_answer(answer: str | None) -> None:
            if answer == "Save":
                self._save(self.buffer.path, leave)
            elif answer == "Discard":
                self.buffer.discard()
                leave()
            elif answer and self.buffer.save_draft():
                leave()
            elif answer:
                self.dashboard.notify_error(
                    KimbalError("a draft cannot be written there", "F2 saves it somewhere else")
                )

        if self.buffer.unsaved:
            question = f"`{self.buffer.path}` has unsaved changes."
            self.app.push_screen(ChoiceDialog(question, "Save", "Keep a draft", "Discard"), on_answer)
        else:
            on_answer("Keep")


def _help_blocks(topic: Topic) -> Iterator[Text]:
    """A topic's summary, example, parameters and details, in that order: a small screen shows the first."""
    summary, *details = (" ".join(paragraph.split()) for paragraph in topic.text.split("\n\n"))
    yield Text.assemble(styled_prose(summary), "\n", highlight_spec(topic.example))
    entries = [
        *topic.members,
        *(
            (f"{parameter.name}={default_text(parameter)}", parameter.kind.text)
            for parameter in topic.parameters
        ),
    ]
    if entries:
        yield Text("\n").join(
            Text.assemble(styled_line(name, f"bold {ACCENT}"), " ", styled_prose(description, MUTED))
            for name, description in entries
        )
    yield from map(styled_prose, details)
