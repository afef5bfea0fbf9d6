"""Tables as Markdown, LaTeX and CSV, in each of which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import one_line, printable, spreadsheet_text
from kimbal_dsl.render.column_widths import GAP, Widths, fit_columns, natural_widths, wrap_cell

# Only what could start markup is escaped, so that `age <= 40` and `blood_pressure` read well unrendered.
_MARKDOWN = re.compile(r"[\\`*|~$@]|<(?!=? )|&(?=\S)|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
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
# What an article's page holds in \footnotesize.
_LATEX_WIDTH, _LATEX_LINES = 80, 44


def code_spans(sentence: str) -> Iterator[tuple[str, bool]]:
    """The parts of one of kimbal's sentences, each with whether it stood in backticks."""
    for at, part in enumerate(re.split("`([^`]+)`", sentence)):
        if part:
            yield part, at % 2 == 1


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def markdown_sentence(sentence: str) -> str:
    parts = code_spans(one_line(sentence).strip())
    return "".join(f"`{part}`" if code else markdown_text(part) for part, code in parts)


def markdown_lines(grid: Grid) -> Iterator[str]:
    """The table alone, without its title or note."""
    yield f"| {' | '.join(map(markdown_text, grid.header))} |"
    yield f"|{'|'.join('--:' if at in grid.figures else '---' for at in range(len(grid.header)))}|"
    for place, row in enumerate(grid.rows):
        cells = (
            f"**{cell}**" if (place, at) in grid.strong else cell
            for at, cell in enumerate(map(markdown_text, row))
        )
        yield f"| {' | '.join(cells)} |"


def latex_text(text: str) -> str:
    escaped = re.sub("-(?=-)", "-\0", one_line(text)).translate(_LATEX)
    return escaped.replace("\0", "{}")


def latex_sentence(sentence: str) -> str:
    return "".join(latex_text(part) for part, _ in code_spans(sentence))


def latex_lines(grid: Grid) -> Iterator[str]:
    """`table` floats that need only booktabs. One too wide or too long for a page goes on in another."""
    caption = latex_sentence(" ".join(filter(None, [grid.title and f"{grid.title}.", grid.note])))
    natural = natural_widths(grid)
    for widths in fit_columns(grid, _LATEX_WIDTH):
        columns = "".join(
            rf"p{{{size / _LATEX_WIDTH:.2f}\linewidth}}" if size < natural[at] else "lr"[at in grid.figures]
            for at, size in widths.items()
        )
        for places in _pages(grid, widths):
            yield from (r"\begin{table}[htbp]", r"\centering\footnotesize", rf"\caption{{{caption}}}")
            yield rf"\smallskip\setlength{{\tabcolsep}}{{{2 * GAP}pt}}"
            yield from (rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule")
            for place in (-1, *places):
                row = grid.header if place < 0 else grid.rows[place]
                cells = (
                    _latex_cell(
                        row[at], (place, at) in grid.strong, size * (size < natural[at]), at in grid.figures
                    )
                    for at, size in widths.items()
                )
                yield " & ".join(cells) + r" \tabularnewline" + r" \midrule" * (place < 0)
            yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")
            caption = latex_sentence(f"{grid.title} (continued).")


def _latex_cell(text: str, strong: bool, wraps: int, figure: bool) -> str:
    """`wraps` is the width of a column that wraps, where a long word must be able to break; else 0."""
    words = (
        wrap_cell(word, wraps * 3 // 4) if wraps else [word]
        for word in text.replace(" <= ", " ≤ ").split(" ")
    )
    cell = " ".join(r"\allowbreak{}".join(map(latex_text, parts)) for parts in words)
    cell = re.sub(r"(?<![^ }])-(?=\d)", "$-$", cell) if figure else cell
    cell = rf"\textbf{{{cell}}}" if strong else cell
    return (r"\raggedleft " if figure else r"\raggedright ") + cell if wraps else cell


def _pages(grid: Grid, widths: Widths) -> list[list[int]]:
    pages: list[list[int]] = [[]]
    used = 0
    for place, row in enumerate(grid.rows):
        height = max(-(-len(row[at]) // size) for at, size in widths.items()) or 1
        if used + height > _LATEX_LINES and pages[-1]:
            pages.append([])
            used = 0
        pages[-1].append(place)
        used += height
    return pages


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Numbers keep every digit, and no text cell can run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [spreadsheet_text(printable(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()
