"""Chooses a report's format and place, and saves it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.outputs import first_line_pattern, write_output
from kimbal_dsl.report import documents, sheets
from kimbal_dsl.report.figures import render_figures, save_figures
from kimbal_dsl.report.html_page import SIGNATURE, render_html
from kimbal_dsl.report.outline import Outline
from kimbal_dsl.store.folder import RunFolder, find_results
from kimbal_dsl.store.ranking import best_result

_ENDINGS = {"html": ".html", "md": ".md", "latex": ".tex", "csv": ".csv"}
_IMAGE_ENDINGS = frozenset(
    [
        ".svg",
        ".svgz",
        ".png",
        ".jpg",
        ".jpeg",
        ".gif",
        ".webp",
        ".avif",
        ".heic",
        ".bmp",
        ".tif",
        ".tiff",
        ".ico",
        ".eps",
        ".ps",
        ".emf",
        ".wmf",
    ]
)
_MARKDOWN_MARK = "<!-- Tables from kimbal. -->\n\n"
_TABLES = {"md": documents.render_markdown, "latex": documents.render_latex, "csv": sheets.csv}


def choose_format(requested: str | None, out: str | None) -> str:
    """The format asked for, else that of the file's ending, else HTML."""
    ending = Path(out or "").suffix.lower()
    if ending in _IMAGE_ENDINGS:
        raise KimbalError(
            f"a report is a document, and cannot be written as a {ending} image",
            "use `--figures DIR` for an SVG file of each plot, or name a .html file, which has them all",
        )
    if ending in (".pdf", ".docx", ".xlsx"):
        fix = (
            "write HTML and print it from a browser"
            if ending == ".pdf"
            else "name a .html, .md, .tex or .csv file"
        )
        raise KimbalError(f"kimbal writes no {ending} report", fix)
    return requested or next((form for form, known in _ENDINGS.items() if known == ending), "html")


def render(
    folder: RunFolder,
    form: str = "html",
    *,
    table: str | None = None,
    pipeline: str | None = None,
    rules: int = 30,
) -> str:
    """The report's text. `table` keeps one topic, and `pipeline` names the result to show in detail."""
    if table and form == "html":
        raise KimbalError("`--table` picks a table to export", "add `--format md`, `latex` or `csv`")
    with _open_outline(folder, pipeline, rules) as outline:
        return render_html(outline) if form == "html" else _TABLES[form](outline, table)


def write_figures(folder: RunFolder, directory: Path, *, pipeline: str | None, force: bool) -> list[Path]:
    """Write each plot of the report as an SVG file in `directory`, and give their paths."""
    with _open_outline(folder, pipeline, 1) as outline:
        files = render_figures(outline)
    if not files:
        raise KimbalError("this run has no plots", "run a spec that ends in `eval`")
    return save_figures(files, directory, force=force)


@contextmanager
def _open_outline(folder: RunFolder, pipeline: str | None, rules: int) -> Iterator[Outline]:
    """The report's outline. Errors in drawing it are reported as damage to the folder."""
    try:
        chosen = None if pipeline is None else best_result(find_results(folder.record.results, pipeline))
        yield Outline(folder, rules, chosen)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # Each file is checked as it is read, but edited ones can still disagree with each other.
        if isinstance(error, KimbalError) or os.environ.get("KIMBAL_DEBUG"):
            raise
        fix = "run the spec again; if that does not help, report it with what KIMBAL_DEBUG=1 shows"
        raise KimbalError(f"the files in `{folder.path}` are damaged or do not fit together", fix) from error


def destination(folder: RunFolder, form: str, out: str | None) -> Path | None:
    """The file to write; None stands for standard output."""
    if out == "-" or (out is None and form != "html"):
        return None
    if out and not Path(out).is_dir() and not out.endswith(("/", os.sep)):
        return Path(out)
    path = Path(out or folder.path) / f"report{_ENDINGS[form]}"
    if path.is_symlink():
        raise KimbalError(f"`{path}` is a link, so it is left alone", "name the file to write with `--out`")
    return path


def save(text: str, form: str, path: Path, *, force: bool) -> None:
    """Without `force`, only an earlier report of the same kind is replaced."""
    content = (_MARKDOWN_MARK + text if form == "md" else text).encode()
    mark = re.escape(SIGNATURE.encode()) if form == "html" else first_line_pattern(content)
    what = "a kimbal report " + ("with these columns" if form == "csv" else "in this format")
    write_output(path, content, what, mark, force=force)
