"""A virtual table: it renders only the lines in view, so its cost does not grow with its rows.

Textual's `DataTable` takes 14 s to load 100,000 rows, against 0.02 s here. `fit_columns` cannot choose the
widths either: it measures every row and wraps text, where a row here is one line, read on demand.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import one_line
from kimbal_dsl.tui.look import line

Cell = str | Text
_GAP = 2
_LEAST_TEXT = 12
_ROWS_MEASURED = 40
_ROWS_REMEMBERED = 512


@dataclass(frozen=True)
class Rows:
    """`cells(i)` is called only for rows in view. A `Text` cell must already be printable.

    The columns in `figures` align right and are never cut. Column `wide` takes the room that is left.
    Those in `minor` are left out, in that order, where text would be cut to under `text_share` of a row.
    """

    header: tuple[str, ...] = ()
    count: int = 0
    cells: Callable[[int], Sequence[Cell]] = lambda at: ()
    figures: frozenset[int] = frozenset()
    wide: int | None = None
    minor: tuple[int, ...] = ()
    text_share: float = 0.55

    @classmethod
    def of(cls, grid: Grid) -> "Rows":
        return cls(grid.header, len(grid.rows), grid.rows.__getitem__, grid.figures)


class LineTable(ScrollView, can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--header", "table--cursor", "table--empty"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", "Up", show=False),
        Binding("down,j", "step(1)", "Down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home,g", "edge(False)", "First row", show=False),
        Binding("end,G", "edge(True)", "Last row", show=False),
        Binding("left,h", "slide(-1)", "Left", show=False),
        Binding("right,l", "slide(1)", "Right", show=False),
        Binding("enter", "choose", "Choose", show=False),
        Binding("s", "sort_next", "Sort"),
        Binding("S", "sort_back", "Reverse", show=False),
    ]

    @dataclass
    class Event(Message):
        table: "LineTable"

        @property
        def control(self) -> "LineTable":
            return self.table

    class Moved(Event):
        """The user put the cursor on another row."""

    class Chosen(Event):
        """Enter, or a double click."""

    class Sorted(Event):
        """`sorting` changed; the owner answers with rows in that order."""

    def __init__(self, *, id: str | None = None, sortable: bool = False, picks: bool = False) -> None:
        """A table that `picks` what other boxes show marks its cursor also without the focus."""
        super().__init__(id=id, classes="box")
        self.rows, self.cursor, self.empty = Rows(), 0, ""
        self._picks = picks
        self.sorting: tuple[int, bool] | None = None  # The column, and whether it descends.
        self.sortable, self._title = sortable, ""
        self._texts = self._reader(self.rows)
        self._natural: list[int] = []
        self._widths: dict[int, int] = {}

    def show(self, rows: Rows, cursor: int | None = None) -> None:
        if rows.header != self.rows.header:
            self.sorting = None
        self.rows, self._texts = rows, self._reader(rows)
        self._natural = [cell_len(one_line(name)) + self.sortable for name in rows.header]
        self._measure([*range(min(rows.count, _ROWS_MEASURED)), *[rows.count - 1] * bool(rows.count)])
        self._lay_out()
        self.place(self.cursor if cursor is None else cursor, reveal=cursor not in (None, self.cursor))

    def title(self, text: str) -> None:
        if text != self._title:
            self._title, self.border_title = text, line(text)

    @property
    def _head(self) -> int:
        """The lines that the header takes: none if no column has a name."""
        return int(any(self.rows.header))

    def place(self, row: int, *, reveal: bool = True) -> None:
        self.cursor = max(min(row, self.rows.count - 1), 0)
        if reveal:
            place = Region(self.scroll_offset.x, self.cursor, 1, 1 + self._head)  # The header covers a line.
            self.scroll_to_region(place, animate=False, immediate=True, force=True)
        self.refresh()

    @staticmethod
    def _reader(rows: Rows) -> Callable[[int], list[Text]]:
        @lru_cache(_ROWS_REMEMBERED)
        def texts(at: int) -> list[Text]:
            return [cell if isinstance(cell, Text) else line(cell) for cell in rows.cells(at)]

        return texts

    def _measure(self, places: Sequence[int]) -> None:
        for at in places:
            self._natural = [max(n, t.cell_len) for n, t in zip(self._natural, self._texts(at), strict=True)]

    def _measure_view(self) -> bool:
        """Whether a column has to grow for the rows now in view."""
        before, top = self._natural, self.scroll_offset.y
        self._measure(range(top, min(top + self.size.height, self.rows.count)))
        return self._natural != before

    def _lay_out(self) -> None:
        self._measure_view()
        widths, full = dict(enumerate(self._natural)), self.scrollable_content_region.width
        texts = [at for at in widths if at not in self.rows.figures]

        def spare() -> int:
            return full - sum(widths.values()) - _GAP * len(widths)

        for at in self.rows.minor:
            squeezed = (
                spare() < 0
                and max((widths[t] for t in texts), default=0) + spare() < full * self.rows.text_share
            )
            if squeezed and at != (self.sorting or (None,))[0]:
                del widths[at]
                texts = [text for text in texts if text != at]
        if spare() > 0 and self.rows.wide is not None:
            widths[self.rows.wide] += spare()
        elif spare() < 0:
            room = sum(widths[at] for at in texts) + spare()
            # A table that must scroll sideways in any case may as well be legible.
            least = _LEAST_TEXT * (1 if room >= sum(min(widths[at], _LEAST_TEXT) for at in texts) else 2)
            for left, at in zip(range(len(texts), 0, -1), sorted(texts, key=widths.__getitem__), strict=True):
                widths[at] = min(widths[at], max(room // left, least))
                room -= widths[at]
        self._widths = widths
        self.virtual_size = Size(full - spare(), max(self.rows.count, 1) + self._head)

    def on_resize(self) -> None:
        self._lay_out()
        self.place(self.cursor)

    def watch_show_vertical_scrollbar(self) -> None:
        self._lay_out()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        if self._measure_view():
            self._lay_out()
        super().watch_scroll_y(old_value, new_value)

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        width, base, at = self.scrollable_content_region.width, self.rich_style, top + y - self._head
        if y < self._head:
            style = base + self.get_component_rich_style("table--header")
            strip = self._strip([self._heading(c) for c in range(len(self.rows.header))], " ", style)
        elif 0 <= at < self.rows.count:
            here = at == self.cursor
            style = base + self.get_component_rich_style("table--cursor") if here else base
            strip = self._strip(
                self._texts(at), "▌" if here and (self._picks or self.has_focus) else " ", style
            )
        else:
            style = base + self.get_component_rich_style("table--empty")
            says = not self.rows.count and y == self._head
            strip = Strip([Segment(f" {one_line(self.empty)}" * says, style)])
        if self.virtual_size.width > left + width and at < self.rows.count:
            # A number that the edge cuts must not pass for a whole one.
            return Strip.join(
                [strip.crop_extend(left, left + width - 1, style), Strip([Segment("…", style)])]
            )
        return strip.crop_extend(left, left + width, style)

    def _heading(self, column: int) -> Text:
        arrow = "▴▾"[self.sorting[1]] if self.sorting and self.sorting[0] == column else ""
        name = one_line(self.rows.header[column])
        return Text(arrow + name if column in self.rows.figures else name + arrow)

    def _strip(self, texts: Sequence[Text], mark: str, style: Style) -> Strip:
        row = Text(mark, end="")
        for column, width in self._widths.items():
            cell = texts[column].copy()
            cell.truncate(width, overflow="ellipsis")
            cell.align("right" if column in self.rows.figures else "left", width)
            row.append_text(cell).append(" " * _GAP)
        return Strip(row.render(self.app.console)).apply_style(style)

    def _go(self, row: int) -> None:
        before = self.cursor
        self.place(row)
        if self.cursor != before:
            self.post_message(self.Moved(self))

    def action_step(self, rows: int) -> None:
        self._go(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self._go(self.cursor + pages * max(self.scrollable_content_region.height - 1, 1))

    def action_edge(self, last: bool) -> None:
        self._go(self.rows.count if last else 0)

    def action_slide(self, way: int) -> None:
        self.scroll_relative(x=way * self.size.width // 4, animate=False)

    def action_choose(self) -> None:
        if self.rows.count:
            self.post_message(self.Chosen(self))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.sortable or not action.startswith("sort")

    def action_sort_next(self) -> None:
        if self.rows.header:
            self._sort(((self.sorting or (0,))[0] + 1) % len(self.rows.header))

    def action_sort_back(self) -> None:
        self._sort((self.sorting or (0,))[0])

    def _sort(self, column: int) -> None:
        """Figures start with the largest, but the first column counts up. The same column again reverses."""
        current, descending = self.sorting or (0, False)
        descending = not descending if column == current else column in self.rows.figures and column > 0
        self.sorting = (column, descending)
        self.refresh()
        self.post_message(self.Sorted(self))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        x, y = offset + self.scroll_offset
        if offset.y < self._head:
            for column, width in self._widths.items():
                if (x := x - width - _GAP) < 0 and self.sortable:
                    self._sort(column)
                    break
        elif y - self._head < self.rows.count:
            self._go(y - self._head)
            if event.chain == 2:
                self.action_choose()
