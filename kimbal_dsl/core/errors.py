"""The one error that users see, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 20


class KimbalError(ValueError):
    """A fault in what the user gave: its cause, and what to do about it."""

    exit_status = 2

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}\n  fix: {self.fix}" if self.fix else self.cause

    def message(self) -> str:
        """The text as a command prints it."""
        return f"error: {self}"


class RunFailure(KimbalError):
    """A run that could not go on, through no fault of the spec or the data."""

    exit_status = 1


def format_names(names: Iterable[str], limit: int = _MAX_LISTED_NAMES) -> str:
    """Format names for a message: in backticks, and cut short where there are many."""
    all_names = list(names)
    shown = ", ".join(f"`{name}`" for name in all_names[:limit])
    return shown if len(all_names) <= limit else f"{shown} and {len(all_names) - limit} more"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The question that offers the choice nearest to a misspelt word; empty if none is near."""
    by_casefold = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), by_casefold, n=1, cutoff=0.65)
    return f"did you mean `{by_casefold[matches[0]]}`?" if matches else ""


def suggest(word: str, choices: Iterable[str], advice: str = "") -> str:
    """The fix for an unknown name: the nearest choice, else all of them and then any further `advice`."""
    names = {choice.casefold(): choice for choice in choices}.values()
    return did_you_mean(word, names) or f"choose from {format_names(names)}{advice and ', or '}{advice}"
