"""Colours. Text is styled with the terminal's colour names, and each theme says what those look like."""

import os
import re
from collections.abc import Iterable

from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual.color import Color
from textual.theme import Theme

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import one_line, printable

MUTED, FAINT, ACCENT, GOOD, WARN, BAD = "bright_black", "black", "blue", "green", "yellow", "red"
SERIES = ("blue", "yellow", "green", "magenta", "cyan", "white", "red")
# Each status has a shape of its own, so none depends on colour.
STATUS = {
    "waiting": ("○", MUTED),
    "running": ("●", ACCENT),
    "done": ("✓", GOOD),
    "failed": ("✗", BAD),
    "cancelled": ("■", WARN),
}


def _look(name: str, colours: str) -> tuple[Theme, TerminalTheme]:
    back, panel, fore, muted, faint, red, green, yellow, blue, magenta, cyan = colours.split()
    theme = Theme(
        name, blue, cyan, yellow, red, green, magenta, fore, back, back, panel,
        dark=name == "dark",
        variables={
            "muted": muted, "faint": faint,
            "scrollbar": faint, "scrollbar-hover": muted, "scrollbar-active": blue,
            "scrollbar-background": back, "scrollbar-background-hover": back,
            "scrollbar-background-active": back, "scrollbar-corner-color": back,
        },
    )  # fmt: skip
    inks = [Color.parse(ink).rgb for ink in (faint, red, green, yellow, blue, magenta, cyan, fore, muted)]
    return theme, TerminalTheme(Color.parse(back).rgb, inks[7], inks[:8], [inks[8], *inks[1:8]])


DARK, DARK_INKS = _look(
    "dark", "#14171f #222735 #d9dee9 #8b94a9 #3b4358 #f47f88 #8fd08a #e8bd6d #74aefa #c9a0f5 #68d0d6"
)
LIGHT, LIGHT_INKS = _look(
    "light", "#fbfaf7 #e9e8e2 #23272f #656c7a #c3c5c9 #bf2a3a #23742f #94600a #1b5fc1 #8140b8 #0b7280"
)


def first_theme() -> str:
    """As KIMBAL_THEME says, else as the terminal describes its background."""
    on_light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
    wanted = os.environ.get("KIMBAL_THEME", "").lower()
    return wanted if wanted in ("dark", "light") else "light" if on_light else "dark"


def line(text: str, style: str = "") -> Text:
    """Anyone's text as one line that holds no markup and no control character."""
    return Text().append(one_line(text), style)


def prose(text: str, style: str = "") -> Text:
    """As `line`, but breaks are kept, and what stands in backticks stands out."""
    shown = Text().append(printable(text), style)
    shown.highlight_regex(re.compile(r"`[^`\n]+`"), "bold")
    return shown


def marked(status: str, words: str = "") -> Text:
    mark, ink = STATUS[status]
    return line(f"{mark} {words}".rstrip(), ink)


def bar(share: float, width: int, ink: str) -> Text:
    filled = max(min(int(share * width), width), 0)
    return Text.assemble(("━" * filled, ink), ("─" * (width - filled), FAINT))


def label_at(labels: Iterable[tuple[str, Text]], x: int) -> str | None:
    """Of named labels laid side by side, the name of the one at this cell."""
    for name, text in labels:
        if 0 <= x < text.cell_len:
            return name
        x -= text.cell_len
    return None


def choice_label(name: str, chosen: str) -> Text:
    return line(f" {name} ", f"bold reverse {ACCENT}" if name == chosen else MUTED)


def fault(error: KimbalError) -> Text:
    fix = prose(f"\n  fix: {error.fix}" if error.fix else "")
    return Text.assemble(marked("failed"), " ", prose(error.cause, BAD), fix)
