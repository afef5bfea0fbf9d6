"""The text of a spec: coloured, with its faults underlined, and with a list of completions at the cursor."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Offset
from textual.widgets import OptionList, TextArea
from textual.widgets.text_area import Location

from kimbal_dsl.language.completion import Completion, Names, Place, complete, places
from kimbal_dsl.language.diagnostics import Diagnostic
from kimbal_dsl.tui.look import BAD, MUTED, line
from kimbal_dsl.tui.widgets.highlight import MOST_COLOURED, highlighted

_MOST_OFFERED = 200
_OFFERED_IN_VIEW = 7
_OFFERS_WIDTH = 64


class Offers(OptionList, can_focus=False):
    """Lies over the screen, while the keys stay with the text."""


class SpecArea(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab,ctrl+@,ctrl+space", "complete", "Complete")]

    def __init__(self, text: str, offers: Offers) -> None:
        self._names = Names()
        self._offers, self._offered = offers, list[Completion]()
        self._faults: Sequence[Diagnostic] = ()
        self._coloured: tuple[str, list[Place], Sequence[Text]] | None = None
        self._engaged = self._typing = False
        super().__init__(text, show_line_numbers=True, highlight_cursor_line=False)
        self.cursor_blink = False

    def _read(self) -> tuple[str, list[Place], Sequence[Text]]:
        if self._coloured is None:
            text = self.text
            found = places(text[:MOST_COLOURED])
            shown = highlighted(text, found)
            for fault in self._faults:
                if fault.span:
                    shown.stylize(f"underline {BAD}", *fault.span)
            self._coloured = (text, found, list(shown.split("\n", allow_blank=True)))
        return self._coloured

    @property
    def places(self) -> list[Place]:
        return self._read()[1]

    def update_suggestion(self) -> None:
        """Textual calls this after every change of the text."""
        self._coloured, self._faults = None, ()

    def get_line(self, line_index: int) -> Text:
        text = self._read()[2][line_index].copy()
        text.end, text.no_wrap = "", True
        return text

    def underline(self, faults: Sequence[Diagnostic]) -> None:
        self._coloured, self._faults = None, faults
        self.notify_style_update()  # Empties the cache of drawn lines.
        self.refresh()

    @property
    def cursor_index(self) -> int:
        row, column = self.cursor_location
        return sum(len(text) + 1 for text in self.document.lines[:row]) + column

    def location_of(self, index: int) -> Location:
        text = self.text
        return text.count("\n", 0, index), index - text.rfind("\n", 0, index) - 1

    def on_key(self, event: events.Key) -> None:
        key, listed = event.key, bool(self._offered)
        if listed and key in ("up", "down"):
            self._engaged = True
            self._offers.highlighted = ((self._offers.highlighted or 0) + (key == "down" or -1)) % len(
                self._offered
            )
        elif listed and key == "enter" and self._engaged:
            self.accept()
        elif listed and key == "escape":
            self.close_offers()
        else:
            if event.is_printable or (listed and key == "backspace"):
                self.call_later(self._offer_unasked)
            elif key != "tab":
                self.close_offers()
            return
        event.stop()
        event.prevent_default()

    def _completions(self) -> list[Completion]:
        text = self.text
        return complete(text, self.cursor_index, self._names) if len(text) <= MOST_COLOURED else []

    def learn(self, names: Names) -> None:
        """Names come with a check, which may end after the key that called for them."""
        before, self._names = self._names, names
        if self._typing and not self._offered and names != before:
            self._offer_unasked()

    def _offer_unasked(self) -> None:
        """Only within a word, or where one must follow, so that the list is seldom in the way."""
        self._typing = True
        text, index = self.text, self.cursor_index
        found = self._completions()
        typed = text[found[0].span.start : index] if found else ""
        wanted = typed or text[index - 1 : index] in ("(", "=", "[")
        self._list(
            found if wanted and all(offer.text != typed for offer in found) else [], engaged=bool(typed)
        )

    def action_complete(self) -> None:
        if self._offered:
            self.accept()
            return
        self._list(self._completions(), engaged=True)
        if len(self._offered) == 1:
            self.accept()

    def _list(self, found: list[Completion], *, engaged: bool) -> None:
        self._offered, self._engaged, offers = found[:_MOST_OFFERED], engaged, self._offers
        offers.display = bool(found)
        if not found:
            return
        words = [line(offer.text, "bold") for offer in self._offered]
        widest = max(word.cell_len for word in words)
        rows = [
            Text.assemble(word, " " * (widest + 2 - word.cell_len), line(offer.meaning, MUTED))
            for word, offer in zip(words, self._offered, strict=True)
        ]
        offers.set_options(rows).highlighted = 0
        room, (x, y) = self.screen.size, self.cursor_screen_offset
        width = min(max(row.cell_len for row in rows) + 5, _OFFERS_WIDTH, room.width)
        height = min(len(rows), _OFFERED_IN_VIEW) + 2
        x -= self.cursor_index - found[0].span.start + 2
        offers.styles.width, offers.styles.height = width, height
        offers.offset = Offset(
            max(min(x, room.width - width), 0), y + 1 if y + height < room.height else max(y - height, 0)
        )

    def accept(self) -> None:
        chosen = self._offered[self._offers.highlighted or 0]
        done = self.replace(chosen.text, *map(self.location_of, chosen.span))
        self.move_cursor(done.end_location)
        self._list(self._completions() if chosen.text.endswith(("=", "(")) else [], engaged=False)

    def close_offers(self) -> None:
        self._typing = False
        self._list([], engaged=False)

    def on_mouse_down(self) -> None:
        self.close_offers()

    def on_paste(self) -> None:
        self.close_offers()
