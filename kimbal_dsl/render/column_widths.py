"""Column widths and cell wrapping for grids in the terminal, the dashboard and LaTeX.

`rich.Table` is not left to choose widths. Given four scores with intervals in 80 columns, it dropped the
pipeline's name and cut each score short, as in `0.100 [0.100, 0.9…`.
"""

import re
from statistics import median_low

from rich.cells import cell_len, chop_cells

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import one_line

# Widths are in terminal cells.
GAP = 2
# Text and headers do not wrap to less than these; the table splits into panels instead.
_MIN_TEXT_WIDTH = 18
_MIN_HEADER_WIDTH = 14
# An optional column is dropped sooner than wrap text to less than this.
_COMFORTABLE_TEXT_WIDTH = 36
# Where nothing wraps, a cell juts out of its column if it is longer than this, and than so many median cells.
_MIN_JUTTING_WIDTH = 80
_JUTTING_RATIO = 3
# Where a line may break, best first: between conditions or stages, after a comma, at a space, inside a name.
_BREAK_PATTERNS = tuple(map(re.compile, (r" (?=and |→ |\| )", r"(?<=[,;]) ", " ", r"(?<=[(_/])")))

# The width of each column that is shown, by its index in the grid.
Widths = dict[int, int]


def natural_widths(grid: Grid) -> Widths:
    """The widths at which nothing wraps."""
    return {
        column: max(cell_len(one_line(name)), _body_width(grid, column), 1)
        for column, name in enumerate(grid.header)
    }


def unwrapped_widths(grid: Grid) -> Widths:
    """The widths for rows of one line each, without the few long cells that would pad all the others."""
    widths = natural_widths(grid)
    for column, name in enumerate(grid.header):
        if widths[column] > _MIN_JUTTING_WIDTH and grid.rows:
            lengths = [cell_len(one_line(row[column])) for row in grid.rows]
            limit = max(_MIN_JUTTING_WIDTH, _JUTTING_RATIO * median_low(lengths))
            widths[column] = max(cell_len(one_line(name)), *(n for n in lengths if n <= limit), 1)
    return widths


def fit_columns(grid: Grid, max_width: int, *, compact: bool = False) -> list[Widths]:
    """Fit a grid into `max_width`, as one or more panels to be drawn one under another.

    Optional columns are dropped first, then text wraps, then the remaining columns move to further panels.
    A numeric column is never narrower than its cells. With `compact`, its header may wrap at every
    word to make room.
    """
    natural = natural_widths(grid)
    for optional in grid.optional_columns:
        comfortable = {column: min(width, _COMFORTABLE_TEXT_WIDTH) for column, width in natural.items()}
        if total_width(comfortable) > max_width:
            del natural[optional]
    minimum = {column: min(width, _min_width(grid, column, compact)) for column, width in natural.items()}
    panels = _split_into_panels(grid, minimum, max_width)
    for panel in panels:
        for _ in range(max_width - total_width(panel)):
            wrapping = [column for column in panel if panel[column] < natural[column]]
            if not wrapping:
                break
            panel[min(wrapping, key=lambda column: (column in grid.numeric_columns, panel[column]))] += 1
    return panels


def total_width(widths: Widths) -> int:
    """The width of the columns and the gaps between them."""
    return sum(widths.values()) + GAP * (len(widths) - 1)


def _body_width(grid: Grid, column: int) -> int:
    return max((cell_len(one_line(row[column])) for row in grid.rows), default=0)


def _min_width(grid: Grid, column: int, compact: bool) -> int:
    if column not in grid.numeric_columns:
        return _MIN_TEXT_WIDTH
    header_width = _MIN_HEADER_WIDTH
    if compact:
        words = one_line(grid.header[column]).replace("/", "/ ").split()
        header_width = min(header_width, max(map(cell_len, words), default=1))
    return max(_body_width(grid, column), header_width)


def _split_into_panels(grid: Grid, widths: Widths, max_width: int) -> list[Widths]:
    """Each panel repeats the key columns: those before the first numeric one, which name the row."""
    first_numeric = min(grid.numeric_columns - {0}, default=1)
    keys = {column: width for column, width in widths.items() if column < first_numeric}
    panels = [dict(keys)]
    for column in sorted(widths.keys() - keys.keys()):
        if total_width(panels[-1] | {column: widths[column]}) > max_width and len(panels[-1]) > len(keys):
            panels.append(dict(keys))
        panels[-1][column] = widths[column]
    return panels


def wrap_cell(text: str, width: int, level: int = 0) -> list[str]:
    """Wrap between conditions or stages if possible, and inside a word only as a last resort.

    `level` is the index of the first break pattern to try.
    """
    if cell_len(text) <= width:
        return [text]
    if level == len(_BREAK_PATTERNS):
        return chop_cells(text, max(width, 2))
    separator = " " if level < len(_BREAK_PATTERNS) - 1 else ""
    lines: list[str] = []
    for part in _BREAK_PATTERNS[level].split(text):
        if lines and cell_len(lines[-1]) + len(separator) + cell_len(part) <= width:
            lines[-1] += separator + part
        else:
            lines += wrap_cell(part, width, level + 1)
    return lines
