"""The page that explains the keys."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from kimbal_dsl.render.styles import ACCENT, styled_line, styled_prose

KEYS = {
    "Start": {
        "enter": "Edit the spec, start one for the data, or open the run",
        "r": "Run the spec",
        "n": "Write a new spec",
    },
    "Editor": {
        "ctrl+r": "Save and run",
        "ctrl+s, F2": "Save; save under another name",
        "tab": "Complete the word; ↑ ↓ choose, esc closes the list",
        "F4": "Tidy the layout, as `kimbal fmt` does",
        "F8": "Go to the next fault",
        "F1": "All the help on the word at the cursor",
        "ctrl+z, ctrl+y": "Undo; redo",
        "esc": "Back to the start screen",
        "ctrl+q": "Quit; unsaved text is kept as a draft",
    },
    "Run": {
        "1 2 3 4": "Progress, results, rules, data",
        "[ ]": "The previous or next pipeline",
        "v": "The next view: a plot, a matrix, the scorecard",
        "z": "Give the box in focus the whole screen, and back",
        "+ -, > <": "In Results, move the cut-off to flag more or fewer rows; leap",
        "$, b, 0": "Set the cost of a miss; the best cut-off for it; the pipeline's own",
        "/": "Search nodes, or rules: `age and bmi`, `lift>2`, `-> yes`",
        "f": "Keep the rules of one class, then of the next",
        "c": "Cancel; finished folds are kept",
        "r": "Resume a cancelled run",
        "e": "Edit the spec",
        "esc": "Back; the run goes on",
    },
    "Tables": {
        "↑ ↓ ← →": "Move; so do k j h l, page up and down, home and end",
        "s, S": "Sort by the next column; reverse. Or click a heading",
        "enter": "Open the row; so does a double click",
        "tab": "The next box",
    },
    "Everywhere": {
        "t, ctrl+t": "Light or dark",
        "?, F1": "This page",
        "q, ctrl+q": "Quit, leaving the results in the terminal",
    },
}


def key_tables(first: str) -> Iterator[RenderableType]:
    """A table for each section of `KEYS`: `first`, then the general ones, then those of other screens."""
    for section in sorted(
        KEYS, key=lambda section: (section != first, section in ("Start", "Editor", "Run"))
    ):
        table = Table.grid(padding=(0, 2))
        table.add_column(width=14)
        table.add_row(styled_line(section, "bold"))
        for keys, description in KEYS[section].items():
            table.add_row(styled_line(keys, ACCENT), styled_prose(description))
        yield table
