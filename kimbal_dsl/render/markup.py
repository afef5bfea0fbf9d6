"""Tables as Markdown, LaTeX and CSV, in each of which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import Any

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import escape_formula, one_line, printable
from kimbal_dsl.render.column_widths import GAP, Widths, fit_columns, natural_widths, wrap_cell

# Only what could start markup is escaped, so that `age <= 40` and `blood_pressure` read well unrendered.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*|~$@]|<(?!=? )|&(?=\S)|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
        "<": "$<$",
        ">": "$>$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "−": "$-$",
        "→": r"$\rightarrow$",
        "×": r"$\times$",
        "–": "--",
        "\ufffd": "?",
    }
)
# The characters across, and the lines down, that an article's page holds in \footnotesize.
_LATEX_WIDTH = 80
_LATEX_LINES = 44


def code_spans(sentence: str) -> Iterator[tuple[str, bool]]:
    """Split a sentence at its backticks, into (text, is_code) pairs."""
    for index, part in enumerate(re.split("`([^`]+)`", sentence)):
        if part:
            yield part, index % 2 == 1


def escape_markdown(text: str) -> str:
    """Escape text for Markdown, as one line."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))


def markdown_sentence(sentence: str) -> str:
    """Escape a sentence for Markdown, keeping its code spans."""
    parts = code_spans(one_line(sentence).strip())
    return "".join(f"`{part}`" if code else escape_markdown(part) for part, code in parts)


def markdown_lines(grid: Grid) -> Iterator[str]:
    """The lines of a Markdown table, without the grid's title or note."""
    yield f"| {' | '.join(map(escape_markdown, grid.header))} |"
    alignments = ("--:" if column in grid.numeric_columns else "---" for column in range(len(grid.header)))
    yield f"|{'|'.join(alignments)}|"
    for row, values in enumerate(grid.rows):
        cells = (
            f"**{cell}**" if (row, column) in grid.bold_cells else cell
            for column, cell in enumerate(map(escape_markdown, values))
        )
        yield f"| {' | '.join(cells)} |"


def escape_latex(text: str) -> str:
    """Escape text for LaTeX, as one line. Repeated hyphens do not become a dash."""
    escaped = re.sub("-(?=-)", "-\0", one_line(text)).translate(_LATEX_ESCAPES)
    return escaped.replace("\0", "{}")


def latex_sentence(sentence: str) -> str:
    """Escape a sentence for LaTeX, dropping its backticks."""
    return "".join(escape_latex(part) for part, _ in code_spans(sentence))


def latex_lines(grid: Grid) -> Iterator[str]:
    """The lines of `table` floats that need only booktabs. A grid too large for a page takes several."""
    caption = latex_sentence(" ".join(filter(None, [grid.title and f"{grid.title}.", grid.note])))
    natural = natural_widths(grid)
    for panel in fit_columns(grid, _LATEX_WIDTH):
        widths = {column: width for column, width in panel.items() if column != grid.bar_column}
        wrap_widths = {column: width for column, width in widths.items() if width < natural[column]}
        column_specs = "".join(
            _latex_column_spec(wrap_widths.get(column), column in grid.numeric_columns) for column in widths
        )
        for page in _paginate(grid, widths):
            yield from (r"\begin{table}[htbp]", r"\centering\footnotesize", rf"\caption{{{caption}}}")
            yield rf"\smallskip\setlength{{\tabcolsep}}{{{2 * GAP}pt}}"
            yield from (rf"\begin{{tabular}}{{@{{}}{column_specs}@{{}}}}", r"\toprule")
            for row in (-1, *page):
                values = grid.header if row < 0 else grid.rows[row]
                cells = (
                    _latex_cell(
                        values[column],
                        (row, column) in grid.bold_cells,
                        wrap_widths.get(column),
                        column in grid.numeric_columns,
                    )
                    for column in widths
                )
                ending = r" \tabularnewline \midrule" if row < 0 else r" \tabularnewline"
                yield " & ".join(cells) + ending
            yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")
            caption = latex_sentence(f"{grid.title} (continued).")


def _latex_column_spec(wrap_width: int | None, numeric: bool) -> str:
    if wrap_width:
        return rf"p{{{wrap_width / _LATEX_WIDTH:.2f}\linewidth}}"
    return "r" if numeric else "l"


def _latex_cell(text: str, bold: bool, wrap_width: int | None, numeric: bool) -> str:
    """Escape and style one cell. In a column that wraps, at `wrap_width`, long words may break."""
    words = (
        wrap_cell(word, wrap_width * 3 // 4) if wrap_width else [word]
        for word in text.replace(" <= ", " ≤ ").split(" ")
    )
    cell = " ".join(r"\allowbreak{}".join(map(escape_latex, parts)) for parts in words)
    cell = re.sub(r"(?<![^ }])-(?=\d)", "$-$", cell) if numeric else cell
    cell = rf"\textbf{{{cell}}}" if bold else cell
    return (r"\raggedleft " if numeric else r"\raggedright ") + cell if wrap_width else cell


def _paginate(grid: Grid, widths: Widths) -> list[list[int]]:
    """Paginate: the indices of the rows on each page."""
    pages: list[list[int]] = [[]]
    lines_used = 0
    for row, values in enumerate(grid.rows):
        height = max(ceil(len(values[column]) / width) for column, width in widths.items()) or 1
        if lines_used + height > _LATEX_LINES and pages[-1]:
            pages.append([])
            lines_used = 0
        pages[-1].append(row)
        lines_used += height
    return pages


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Format rows as CSV. Numbers keep every digit, and no text cell can run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [escape_formula(printable(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()
