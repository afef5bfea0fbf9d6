"""Styles and styled text for terminals. Colors are ANSI names, which the dashboard's theme defines."""

import re

from rich.text import Text

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import one_line, printable

MUTED = "bright_black"
FAINT = "black"
ACCENT = "blue"
GOOD = "green"
WARN = "yellow"
BAD = "red"
# The color cycle of a chart's series.
SERIES_COLORS = ("blue", "yellow", "green", "magenta", "cyan", "white", "red")
# The icon and color of each status. The icons all differ, so none depends on color.
STATUS_ICONS = {
    "waiting": ("○", MUTED),
    "running": ("●", ACCENT),
    "done": ("✓", GOOD),
    "failed": ("✗", BAD),
    "cancelled": ("■", WARN),
}


def styled_line(text: str, style: str = "") -> Text:
    """Untrusted text as one styled line, with no markup read and no control character left."""
    return Text().append(one_line(text), style)


def styled_prose(text: str, style: str = "") -> Text:
    """Untrusted text with its line breaks kept, and code spans in backticks made bold."""
    styled = Text().append(printable(text), style)
    styled.highlight_regex(re.compile(r"`[^`\n]+`"), "bold")
    return styled


def status_label(status: str, message: str = "") -> Text:
    """A status icon and a message, in the color of the status."""
    icon, color = STATUS_ICONS[status]
    return styled_line(f"{icon} {message}".rstrip(), color)


def text_bar(fraction: float, width: int, color: str) -> Text:
    """A horizontal bar of `width` cells, filled to `fraction`."""
    filled = max(min(int(fraction * width), width), 0)
    return Text.assemble(("━" * filled, color), ("─" * (width - filled), FAINT))


def styled_error(error: KimbalError) -> Text:
    """An error's cause, and its fix on a second line."""
    fix = styled_prose(f"\n  fix: {error.fix}" if error.fix else "")
    return Text.assemble(status_label("failed"), " ", styled_prose(error.cause, BAD), fix)
