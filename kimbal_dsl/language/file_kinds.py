"""Advice for a file of one kind that was given in place of another."""

from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.outputs import file_starts_with
from kimbal_dsl.core.shell import shell_quote

# How a card without its usual ending is known: by its `outcome` line, after any comments.
_CARD_START = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*+outcome[ \t][^\n]*:"


def is_card_file(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() == ".card" or file_starts_with(path, _CARD_START))


def check_file_kind(path: Path, expected: str) -> None:
    """Raise if the path is clearly not what is `expected`: `a spec`, `a data file` or `a run`."""
    from kimbal_dsl.io.paths import PARQUET_ENDINGS, TEXT_ENDINGS, WORKBOOK_ENDINGS, ending

    suffix, quoted = ending(path), shell_quote(path)
    if (path / "run.json").is_file():
        actual, fix = "a run", f"`kimbal open {quoted}` shows it, and its spec is `{path / 'spec.kim'}`"
    elif not path.is_file() or suffix in ("", ".txt"):
        return
    elif suffix == ".kim":
        actual, fix = "a spec", f"`kimbal run {quoted}` runs it, and writes the run folder"
    elif suffix in (".kimbal", ".card"):
        actual, fix = "a model file", f"`kimbal predict {quoted} DATA` uses it"
    elif suffix in (*TEXT_ENDINGS, *WORKBOOK_ENDINGS, *PARQUET_ENDINGS, ".graphml"):
        actual = "a data file"
        fix = (
            f"`kimbal new {quoted}` writes a spec for it; or run one on it: `kimbal run SPEC --data {quoted}`"
        )
    else:
        return
    if actual != expected:
        raise KimbalError(f"`{path}` is {actual}, not {expected}", fix)
