"""Fits a grid to a width: long text wraps where it reads best, and a table too wide goes on below."""

import re

from rich.cells import cell_len, chop_cells

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import one_line

GAP = 2
_LEAST_TEXT, _EASY_TEXT, _LEAST_HEADING = 18, 36, 14
_BREAKS = tuple(map(re.compile, (r" (?=and |→ |\| )", r"(?<=[,;]) ", " ", r"(?<=[(_/])")))


def panels(grid: Grid, width: int | None) -> list[dict[int, int]]:
    """The tables to draw, one under another, each as the widths of its columns."""
    body = [
        max((cell_len(one_line(row[at])) for row in grid.rows), default=0) for at in range(len(grid.header))
    ]
    wanted = {at: max(cell_len(one_line(name)), body[at], 1) for at, name in enumerate(grid.header)}
    if width is None:
        return [wanted]
    for column in grid.spare:
        if _total({at: min(size, _EASY_TEXT) for at, size in wanted.items()}) > width:
            del wanted[column]
    least = {
        at: min(size, max(body[at], _LEAST_HEADING) if at in grid.figures else _LEAST_TEXT)
        for at, size in wanted.items()
    }
    # The columns before the first figures say what a row is, so each table repeats them.
    first = min(grid.figures - {0}, default=1)
    keys = {at: size for at, size in least.items() if at < first}
    found = [dict(keys)]
    for at in sorted(least.keys() - keys.keys()):
        if _total(found[-1] | {at: least[at]}) > width and len(found[-1]) > len(keys):
            found.append(dict(keys))
        found[-1][at] = least[at]
    for panel in found:
        for _ in range(width - _total(panel)):
            short = [at for at in panel if panel[at] < wanted[at]]
            if not short:
                break
            panel[min(short, key=lambda at: (at in grid.figures, panel[at]))] += 1
    return found


def _total(widths: dict[int, int]) -> int:
    return sum(widths.values()) + GAP * (len(widths) - 1)


def wrapped(text: str, width: int, level: int = 0) -> list[str]:
    """Lines that break between conditions or stages if they can, and inside a word only if they must."""
    if cell_len(text) <= width:
        return [text]
    if level == len(_BREAKS):
        return chop_cells(text, max(width, 2))
    joint = " " if level < len(_BREAKS) - 1 else ""
    lines: list[str] = []
    for part in _BREAKS[level].split(text):
        if lines and cell_len(lines[-1]) + len(joint) + cell_len(part) <= width:
            lines[-1] += joint + part
        else:
            lines += wrapped(part, width, level + 1)
    return lines
