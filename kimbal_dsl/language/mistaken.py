"""Advice for a file of one kind that was given in place of another."""

from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.shell import shell_quote


def refuse_other_kind(path: Path, wanted: str) -> None:
    """`wanted` is `a spec`, `a data file` or `a run`. Only a name that leaves no doubt is refused."""
    from kimbal_dsl.io.paths import PARQUET_ENDINGS, TEXT_ENDINGS, WORKBOOK_ENDINGS, ending

    kind, word = ending(path), shell_quote(path)
    if (path / "run.json").is_file():
        found, fix = "a run", f"`kimbal open {word}` shows it, and its spec is `{path / 'spec.kim'}`"
    elif not path.is_file() or kind in ("", ".txt"):
        return
    elif kind == ".kim":
        found, fix = "a spec", f"`kimbal run {word}` runs it, and writes the run folder"
    elif kind == ".kimbal":
        found, fix = "a model file", f"`kimbal predict {word} DATA` uses it"
    elif kind in (*TEXT_ENDINGS, *WORKBOOK_ENDINGS, *PARQUET_ENDINGS, ".graphml"):
        found = "a data file"
        fix = f"`kimbal new {word}` writes a spec for it; or run one on it: `kimbal run SPEC --data {word}`"
    else:
        return
    if found != wanted:
        raise KimbalError(f"`{path}` is {found}, not {wanted}", fix)
