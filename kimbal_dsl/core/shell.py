"""Quoting and splitting of command lines, as the user's shell does it."""

import os
import re
import shlex

IS_WINDOWS = os.name == "nt"

_WINDOWS_BARE_WORD = re.compile(r"[\w.:\\/-]+")
# PowerShell expands the first two between double quotes, and takes the others for double quotes.
_POWERSHELL_SPECIAL = re.compile('[$`"“”„]')


def shell_quote(argument: str | os.PathLike[str]) -> str:
    """One argument of a command that the user may paste: for a POSIX shell, or for cmd and PowerShell.

    No quoting keeps `$`, a backtick or `%NAME%` whole in both Windows shells; those get PowerShell's.
    """
    text = os.fspath(argument)
    if not IS_WINDOWS:
        return shlex.quote(text)
    if _WINDOWS_BARE_WORD.fullmatch(text):
        return text
    if _POWERSHELL_SPECIAL.search(text):
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
    # Backslashes before the closing quote would escape it, unless they are doubled.
    return '"' + re.sub(r"\\+\Z", r"\g<0>\g<0>", text) + '"'


def shell_split(line: str) -> list[str]:
    """A command line's words, or ValueError for an open quote. On Windows a backslash escapes nothing."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if IS_WINDOWS:
        lexer.escape = ""
    return list(lexer)
