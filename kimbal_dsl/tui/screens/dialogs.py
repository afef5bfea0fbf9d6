"""Short questions, and pages of help, over another screen."""

from collections.abc import Iterable
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from kimbal_dsl.parsing.spelling import parse_plain_number
from kimbal_dsl.render.styles import BAD, MUTED, styled_line, styled_prose


class ChoiceDialog(ModalScreen[str]):
    """A modal with a button for each answer. Returns the one clicked or typed by initial; None on Escape."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("left", "app.focus_previous"),
        Binding("right", "app.focus_next"),
    ]

    def __init__(self, question: str, *answers: str) -> None:
        super().__init__()
        self._question, self._answers = question, answers

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_subtitle = "esc goes back"
            yield Static(styled_prose(self._question))
            with Horizontal():
                for answer in self._answers:
                    yield Button(
                        Text.assemble((answer[0], "underline"), answer[1:]), name=answer, compact=True
                    )

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.name)

    def on_key(self, event: events.Key) -> None:
        if answer := next((text for text in self._answers if text[0].lower() == event.key), None):
            event.stop()
            self.dismiss(answer)


class SaveAsDialog(ModalScreen[str]):
    """The "Save as" modal. Returns the file name, or None on Escape."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, name: str) -> None:
        super().__init__()
        self._suggested = name

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = "Save as", "enter saves · esc goes back"
            yield Input(styled_line(self._suggested).plain, compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class CostDialog(ModalScreen[float]):
    """Asks for the cost ratio. Returns it, or None on Escape."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]
    _LEAST, _MOST = 0.001, 1_000_000

    def __init__(self, ratio: float) -> None:
        super().__init__()
        self._ratio = ratio
        self._prompt = Static("How many false alarms cost as much as one missed case?")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = "Cost of a miss", "enter sets · esc goes back"
            yield self._prompt
            yield Input(f"{self._ratio:g}", compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        ratio = parse_plain_number(event.value.strip())
        if ratio is not None and self._LEAST <= ratio <= self._MOST:
            self.dismiss(ratio)
        else:
            self._prompt.update(styled_line(f"Give a number from {self._LEAST} to {self._MOST}.", BAD))
            event.input.select_all()


class HelpDialog(ModalScreen[None]):
    """A modal of scrollable help text."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,f1,enter", "dismiss")]

    def __init__(self, title: str, blocks: Iterable[RenderableType]) -> None:
        super().__init__()
        self._heading, self._blocks = title, blocks

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog page") as box:
            box.border_title, box.border_subtitle = (
                styled_line(self._heading),
                styled_line("↑↓ scroll · esc closes", MUTED),
            )
            yield from map(Static, self._blocks)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss()
