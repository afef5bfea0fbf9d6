"""The spec's text area, with syntax highlighting, underlined faults and a completion menu."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Offset
from textual.widgets import OptionList, TextArea
from textual.widgets.text_area import Location

from kimbal_dsl.language.completion import (
    MAX_ANALYZED_LENGTH,
    Completion,
    CompletionScope,
    WordContext,
    analyze_words,
    complete,
)
from kimbal_dsl.language.diagnostics import Diagnostic
from kimbal_dsl.render.styles import BAD, MUTED, styled_line
from kimbal_dsl.tui.widgets.highlight import highlight_spec

_MAX_COMPLETIONS = 200
# The menu's size, in lines and cells.
_MAX_MENU_HEIGHT = 7
_MAX_MENU_WIDTH = 64


class CompletionMenu(OptionList, can_focus=False):
    """The completion menu. It floats over the screen, while the focus stays with the text."""


class SpecArea(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab,ctrl+@,ctrl+space", "complete", "Complete")]

    def __init__(self, text: str, menu: CompletionMenu) -> None:
        self._names = CompletionScope()
        self._menu = menu
        self._completions: list[Completion] = []
        self._faults: Sequence[Diagnostic] = ()
        self._highlight_cache: tuple[str, list[WordContext], Sequence[Text]] | None = None
        self._enter_accepts = False
        self._typing = False
        super().__init__(text, show_line_numbers=True, highlight_cursor_line=False)
        self.cursor_blink = False

    def _highlight(self) -> tuple[str, list[WordContext], Sequence[Text]]:
        """The text, its analyzed words and its highlighted lines, cached until the text changes."""
        if self._highlight_cache is None:
            text = self.text
            parsed = analyze_words(text[:MAX_ANALYZED_LENGTH])
            styled = highlight_spec(text, parsed)
            for fault in self._faults:
                if fault.span:
                    styled.stylize(f"underline {BAD}", *fault.span)
            self._highlight_cache = (text, parsed, list(styled.split("\n", allow_blank=True)))
        return self._highlight_cache

    @property
    def words(self) -> list[WordContext]:
        return self._highlight()[1]

    def update_suggestion(self) -> None:
        """Textual calls this after every change of the text."""
        self._highlight_cache, self._faults = None, ()

    def get_line(self, line_index: int) -> Text:
        """The highlighted line that Textual draws."""
        text = self._highlight()[2][line_index].copy()
        text.end, text.no_wrap = "", True
        return text

    def underline(self, faults: Sequence[Diagnostic]) -> None:
        self._highlight_cache, self._faults = None, faults
        self.notify_style_update()  # Empties the cache of drawn lines.
        self.refresh()

    @property
    def cursor_index(self) -> int:
        """The cursor's character offset in the text."""
        row, column = self.cursor_location
        return sum(len(text) + 1 for text in self.document.lines[:row]) + column

    def location_of(self, index: int) -> Location:
        """Convert a character offset to (row, column)."""
        text = self.text
        return text.count("\n", 0, index), index - text.rfind("\n", 0, index) - 1

    def on_key(self, event: events.Key) -> None:
        """Steer an open menu with the arrows, Enter and Escape. Other keys go on to the text."""
        key, menu_open = event.key, bool(self._completions)
        if menu_open and key in ("up", "down"):
            self._enter_accepts = True
            step = 1 if key == "down" else -1
            self._menu.highlighted = ((self._menu.highlighted or 0) + step) % len(self._completions)
        elif menu_open and key == "enter" and self._enter_accepts:
            self.accept_completion()
        elif menu_open and key == "escape":
            self.close_menu()
        else:
            if event.is_printable or (menu_open and key == "backspace"):
                self.call_later(self._autocomplete)
            elif key != "tab":
                self.close_menu()
            return
        event.stop()
        event.prevent_default()

    def _find_completions(self) -> list[Completion]:
        text = self.text
        return complete(text, self.cursor_index, self._names) if len(text) <= MAX_ANALYZED_LENGTH else []

    def set_completion_names(self, names: CompletionScope) -> None:
        """Set the names to complete. They come from a check, which may end after the key that needed them."""
        previous, self._names = self._names, names
        if self._typing and not self._completions and names != previous:
            self._autocomplete()

    def _autocomplete(self) -> None:
        """Open the menu while typing, but only within a word or where one must follow."""
        self._typing = True
        text, index = self.text, self.cursor_index
        completions = self._find_completions()
        typed = text[completions[0].span.start : index] if completions else ""
        expects_word = typed or text[index - 1 : index] in ("(", "=", "[")
        self._show_menu(
            completions
            if expects_word and all(completion.text != typed for completion in completions)
            else [],
            enter_accepts=bool(typed),
        )

    def action_complete(self) -> None:
        if self._completions:
            self.accept_completion()
            return
        self._show_menu(self._find_completions(), enter_accepts=True)
        if len(self._completions) == 1:
            self.accept_completion()

    def _show_menu(self, completions: list[Completion], *, enter_accepts: bool) -> None:
        """Show these completions at the cursor, or hide the menu if there are none."""
        self._completions = completions[:_MAX_COMPLETIONS]
        self._enter_accepts = enter_accepts
        menu = self._menu
        menu.display = bool(completions)
        if not completions:
            return
        words = [styled_line(completion.text, "bold") for completion in self._completions]
        widest = max(word.cell_len for word in words)
        rows = [
            Text.assemble(
                word, " " * (widest + 2 - word.cell_len), styled_line(completion.description, MUTED)
            )
            for word, completion in zip(words, self._completions, strict=True)
        ]
        menu.set_options(rows).highlighted = 0
        screen_size, (x, y) = self.screen.size, self.cursor_screen_offset
        width = min(max(row.cell_len for row in rows) + 5, _MAX_MENU_WIDTH, screen_size.width)
        height = min(len(rows), _MAX_MENU_HEIGHT) + 2
        x -= self.cursor_index - completions[0].span.start + 2
        menu.styles.width, menu.styles.height = width, height
        menu.offset = Offset(
            max(min(x, screen_size.width - width), 0),
            y + 1 if y + height < screen_size.height else max(y - height, 0),
        )

    def accept_completion(self) -> None:
        """Insert the highlighted completion. After `=` or `(`, the menu opens again."""
        chosen = self._completions[self._menu.highlighted or 0]
        edit = self.replace(chosen.text, *map(self.location_of, chosen.span))
        self.move_cursor(edit.end_location)
        self._show_menu(
            self._find_completions() if chosen.text.endswith(("=", "(")) else [], enter_accepts=False
        )

    def close_menu(self) -> None:
        self._typing = False
        self._show_menu([], enter_accepts=False)

    def on_mouse_down(self) -> None:
        self.close_menu()

    def on_paste(self) -> None:
        self.close_menu()
