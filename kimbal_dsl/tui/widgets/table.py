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
from kimbal_dsl.render.column_widths import GAP
from kimbal_dsl.render.styles import styled_line

Cell = str | Text
# Text is not cut to fewer cells than this, doubled if the table has to scroll sideways in any case.
_MIN_TEXT_WIDTH = 12
# Widths start from the first rows and the last, and grow as others come into view.
_ROWS_MEASURED = 40
_ROWS_CACHED = 512


@dataclass(frozen=True)
class RowSource:
    """A lazy row source: `cells(row)` is called only for rows in view. A `Text` cell must be printable.

    `numeric_columns` align right and are never cut. `stretch_column` fills the table.
    `optional_columns` are dropped in order where text would get under `text_share` of the width.
    """

    header: tuple[str, ...] = ()
    count: int = 0
    cells: Callable[[int], Sequence[Cell]] = lambda row: ()
    numeric_columns: frozenset[int] = frozenset()
    stretch_column: int | None = None
    optional_columns: tuple[int, ...] = ()
    text_share: float = 0.55

    @classmethod
    def from_grid(cls, grid: Grid) -> "RowSource":
        return cls(grid.header, len(grid.rows), grid.rows.__getitem__, grid.numeric_columns)


class LineTable(ScrollView, can_focus=True):
    """A scrollable table with a row cursor, drawn through Textual's Line API."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--header", "table--cursor", "table--empty"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", "Up", show=False),
        Binding("down,j", "step(1)", "Down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home,g", "jump(False)", "First row", show=False),
        Binding("end,G", "jump(True)", "Last row", show=False),
        Binding("left,h", "scroll_sideways(-1)", "Left", show=False),
        Binding("right,l", "scroll_sideways(1)", "Right", show=False),
        Binding("enter", "choose", "Choose", show=False),
        Binding("s", "sort_next", "Sort"),
        Binding("S", "reverse_sort", "Reverse", show=False),
    ]

    @dataclass
    class Event(Message):
        table: "LineTable"

        @property
        def control(self) -> "LineTable":
            return self.table

    class CursorMoved(Event):
        """Posted when the user moves the cursor to another row."""

    class RowActivated(Event):
        """Posted when the user activates a row, with Enter or a double click."""

    class SortChanged(Event):
        """Posted when `sorting` has changed. The owner answers by showing rows in that order."""

    def __init__(
        self, *, id: str | None = None, sortable: bool = False, always_show_cursor: bool = False
    ) -> None:
        """With `always_show_cursor`, the cursor stays marked without the focus, as other boxes follow it."""
        super().__init__(id=id, classes="box")
        self.rows = RowSource()
        self.cursor = 0
        self.placeholder = ""  # The text shown when there are no rows.
        self._always_show_cursor = always_show_cursor
        self.sorting: tuple[int, bool] | None = None  # The column, and whether it descends.
        self.sortable = sortable
        self._title = ""
        self._row_texts = self._cached_row_texts(self.rows)
        self._natural_widths: list[int] = []
        self._widths: dict[int, int] = {}

    def show(self, rows: RowSource, cursor: int | None = None) -> None:
        """Replace the rows. The cursor stays where it is unless `cursor` is given."""
        if rows.header != self.rows.header:
            self.sorting = None
        self.rows, self._row_texts = rows, self._cached_row_texts(rows)
        arrow_width = 1 if self.sortable else 0
        self._natural_widths = [cell_len(one_line(name)) + arrow_width for name in rows.header]
        if rows.count:
            self._measure([*range(min(rows.count, _ROWS_MEASURED)), rows.count - 1])
        self._fit_columns()
        self.move_cursor(self.cursor if cursor is None else cursor, reveal=cursor not in (None, self.cursor))

    def set_title(self, text: str) -> None:
        """Set the title in the border."""
        if text != self._title:
            self._title, self.border_title = text, styled_line(text)

    @property
    def _header_height(self) -> int:
        """The header's height in lines: 0 if no column has a name."""
        return int(any(self.rows.header))

    def move_cursor(self, row: int, *, reveal: bool = True) -> None:
        """Move the cursor without posting a message. With `reveal`, scroll it into view."""
        self.cursor = max(min(row, self.rows.count - 1), 0)
        if reveal:
            # The header covers a line.
            region = Region(self.scroll_offset.x, self.cursor, 1, 1 + self._header_height)
            self.scroll_to_region(region, animate=False, immediate=True, force=True)
        self.refresh()

    @staticmethod
    def _cached_row_texts(rows: RowSource) -> Callable[[int], list[Text]]:
        """A cached function from a row's index to its cells as `Text`."""

        @lru_cache(_ROWS_CACHED)
        def texts(row: int) -> list[Text]:
            return [cell if isinstance(cell, Text) else styled_line(cell) for cell in rows.cells(row)]

        return texts

    def _measure(self, rows: Sequence[int]) -> None:
        """Grow the natural column widths to hold these rows."""
        for row in rows:
            self._natural_widths = [
                max(width, text.cell_len)
                for width, text in zip(self._natural_widths, self._row_texts(row), strict=True)
            ]

    def _measure_view(self) -> bool:
        """Measure the rows in view. Returns whether any column grew."""
        previous, top = self._natural_widths, self.scroll_offset.y
        self._measure(range(top, min(top + self.size.height, self.rows.count)))
        return self._natural_widths != previous

    def _fit_columns(self) -> None:
        """Set the widths: drop optional columns, then stretch one column or shrink the text columns."""
        self._measure_view()
        widths, available = dict(enumerate(self._natural_widths)), self.scrollable_content_region.width
        text_columns = [column for column in widths if column not in self.rows.numeric_columns]

        def free_width() -> int:
            return available - sum(widths.values()) - GAP * len(widths)

        for column in self.rows.optional_columns:
            squeezed = (
                free_width() < 0
                and max((widths[text] for text in text_columns), default=0) + free_width()
                < available * self.rows.text_share
            )
            if squeezed and column != (self.sorting or (None,))[0]:
                del widths[column]
                text_columns = [text for text in text_columns if text != column]
        if free_width() > 0 and self.rows.stretch_column is not None:
            widths[self.rows.stretch_column] += free_width()
        elif free_width() < 0:
            room = sum(widths[column] for column in text_columns) + free_width()
            # A table that must scroll sideways in any case may as well be legible.
            min_width = _MIN_TEXT_WIDTH * (
                1 if room >= sum(min(widths[column], _MIN_TEXT_WIDTH) for column in text_columns) else 2
            )
            for n_remaining, column in zip(
                range(len(text_columns), 0, -1), sorted(text_columns, key=widths.__getitem__), strict=True
            ):
                widths[column] = min(widths[column], max(room // n_remaining, min_width))
                room -= widths[column]
        self._widths = widths
        self.virtual_size = Size(available - free_width(), max(self.rows.count, 1) + self._header_height)

    def on_resize(self) -> None:
        self._fit_columns()
        self.move_cursor(self.cursor)

    def watch_show_vertical_scrollbar(self) -> None:
        self._fit_columns()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        if self._measure_view():
            self._fit_columns()
        super().watch_scroll_y(old_value, new_value)

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        width, base, row = (
            self.scrollable_content_region.width,
            self.rich_style,
            top + y - self._header_height,
        )
        if y < self._header_height:
            style = base + self.get_component_rich_style("table--header")
            strip = self._render_cells(
                [self._header_text(column) for column in range(len(self.rows.header))], " ", style
            )
        elif 0 <= row < self.rows.count:
            is_cursor = row == self.cursor
            style = base + self.get_component_rich_style("table--cursor") if is_cursor else base
            strip = self._render_cells(
                self._row_texts(row),
                "▌" if is_cursor and (self._always_show_cursor or self.has_focus) else " ",
                style,
            )
        else:
            style = base + self.get_component_rich_style("table--empty")
            show_placeholder = not self.rows.count and y == self._header_height
            strip = Strip([Segment(f" {one_line(self.placeholder)}" if show_placeholder else "", style)])
        if self.virtual_size.width > left + width and row < self.rows.count:
            # A number that the edge cuts must not pass for a whole one.
            return Strip.join(
                [strip.crop_extend(left, left + width - 1, style), Strip([Segment("…", style)])]
            )
        return strip.crop_extend(left, left + width, style)

    def _header_text(self, column: int) -> Text:
        arrow = ""
        if self.sorting and self.sorting[0] == column:
            arrow = "▾" if self.sorting[1] else "▴"
        name = one_line(self.rows.header[column])
        return Text(arrow + name if column in self.rows.numeric_columns else name + arrow)

    def _render_cells(self, texts: Sequence[Text], mark: str, style: Style) -> Strip:
        """Render one line: the cursor mark, then each cell cut and padded to its column."""
        row = Text(mark, end="")
        for column, width in self._widths.items():
            cell = texts[column].copy()
            cell.truncate(width, overflow="ellipsis")
            cell.align("right" if column in self.rows.numeric_columns else "left", width)
            row.append_text(cell).append(" " * GAP)
        return Strip(row.render(self.app.console)).apply_style(style)

    def _select_row(self, row: int) -> None:
        """Move the cursor for the user, and post `CursorMoved` if it changed rows."""
        previous = self.cursor
        self.move_cursor(row)
        if self.cursor != previous:
            self.post_message(self.CursorMoved(self))

    def action_step(self, rows: int) -> None:
        self._select_row(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self._select_row(self.cursor + pages * max(self.scrollable_content_region.height - 1, 1))

    def action_jump(self, to_end: bool) -> None:
        self._select_row(self.rows.count if to_end else 0)

    def action_scroll_sideways(self, direction: int) -> None:
        self.scroll_relative(x=direction * self.size.width // 4, animate=False)

    def action_choose(self) -> None:
        if self.rows.count:
            self.post_message(self.RowActivated(self))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.sortable or action not in ("sort_next", "reverse_sort")

    def action_sort_next(self) -> None:
        if self.rows.header:
            self._sort(((self.sorting or (0,))[0] + 1) % len(self.rows.header))

    def action_reverse_sort(self) -> None:
        self._sort((self.sorting or (0,))[0])

    def _sort(self, column: int) -> None:
        """Sort by a column, or reverse if already so. Numeric columns but the first start descending."""
        current, descending = self.sorting or (0, False)
        descending = (
            not descending if column == current else column in self.rows.numeric_columns and column > 0
        )
        self.sorting = (column, descending)
        self.refresh()
        self.post_message(self.SortChanged(self))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        x, y = offset + self.scroll_offset
        if offset.y < self._header_height:
            for column, width in self._widths.items():
                if (x := x - width - GAP) < 0 and self.sortable:
                    self._sort(column)
                    break
        elif y - self._header_height < self.rows.count:
            self._select_row(y - self._header_height)
            if event.chain == 2:
                self.action_choose()
