"""The dark and light themes, and what the terminal's color names look like in each."""

import os

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

_DARK_COLORS = {
    "background": "#14171f",
    "panel": "#222735",
    "foreground": "#d9dee9",
    "muted": "#8b94a9",
    "faint": "#3b4358",
    "red": "#f47f88",
    "green": "#8fd08a",
    "yellow": "#e8bd6d",
    "blue": "#74aefa",
    "magenta": "#c9a0f5",
    "cyan": "#68d0d6",
}
_LIGHT_COLORS = {
    "background": "#fbfaf7",
    "panel": "#e9e8e2",
    "foreground": "#23272f",
    "muted": "#656c7a",
    "faint": "#c3c5c9",
    "red": "#bf2a3a",
    "green": "#23742f",
    "yellow": "#94600a",
    "blue": "#1b5fc1",
    "magenta": "#8140b8",
    "cyan": "#0b7280",
}


def _textual_theme(name: str, colors: dict[str, str]) -> Theme:
    return Theme(
        name,
        primary=colors["blue"],
        secondary=colors["cyan"],
        warning=colors["yellow"],
        error=colors["red"],
        success=colors["green"],
        accent=colors["magenta"],
        foreground=colors["foreground"],
        background=colors["background"],
        surface=colors["background"],
        panel=colors["panel"],
        dark=name == "dark",
        variables={
            "muted": colors["muted"],
            "faint": colors["faint"],
            "scrollbar": colors["faint"],
            "scrollbar-hover": colors["muted"],
            "scrollbar-active": colors["blue"],
            "scrollbar-background": colors["background"],
            "scrollbar-background-hover": colors["background"],
            "scrollbar-background-active": colors["background"],
            "scrollbar-corner-color": colors["background"],
        },
    )


def _ansi_palette(colors: dict[str, str]) -> TerminalTheme:
    """The 16 ANSI colors. Black stands for faint, bright black for muted, and white for the foreground."""
    rgb = {name: Color.parse(color).rgb for name, color in colors.items()}
    hues = [rgb[name] for name in ("red", "green", "yellow", "blue", "magenta", "cyan", "foreground")]
    return TerminalTheme(rgb["background"], rgb["foreground"], [rgb["faint"], *hues], [rgb["muted"], *hues])


DARK = _textual_theme("dark", _DARK_COLORS)
LIGHT = _textual_theme("light", _LIGHT_COLORS)
DARK_ANSI = _ansi_palette(_DARK_COLORS)
LIGHT_ANSI = _ansi_palette(_LIGHT_COLORS)


def initial_theme() -> str:
    """The theme that KIMBAL_THEME names, else the one that suits the background in COLORFGBG."""
    requested = os.environ.get("KIMBAL_THEME", "").lower()
    if requested in ("dark", "light"):
        return requested
    background = os.environ.get("COLORFGBG", "").rpartition(";")[2]
    return "light" if background in ("7", "15") else "dark"
