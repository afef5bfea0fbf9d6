"""A report's tables as Markdown and LaTeX."""

from collections.abc import Iterator
from dataclasses import replace

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.render.markup import latex_lines, markdown_lines, markdown_sentence
from kimbal_dsl.report.blocks import TableBlock
from kimbal_dsl.report.outline import Outline
from kimbal_dsl.views.results import FIT_TIME


def _with_optional_time(grid: Grid) -> Grid:
    """In a paper, the fitting time is not worth a second table."""
    if FIT_TIME not in grid.header:
        return grid
    return replace(grid, optional_columns=(grid.header.index(FIT_TIME), *grid.optional_columns))


def _select_grids(outline: Outline, topic: str | None) -> Iterator[tuple[str, Grid]]:
    """(section title, grid) for each table of `topic`, or of every topic.

    A grid's title gains its subject, as it may be pasted alone.
    """
    if topic == "decision-curve":
        raise KimbalError("the decision curve's points are written only as CSV", "use `--format csv`")
    topics = []
    for section in outline.sections():
        for part in section.parts:
            for table in (block for block in part.blocks if isinstance(block, TableBlock)):
                topics.append(table.topic)
                if topic in (None, table.topic):
                    title = ". ".join(filter(None, [part.subject, table.grid.title]))
                    yield section.title, replace(table.grid, title=title)
    if topic and topic not in topics:
        raise KimbalError(
            f"this report has no `{topic}` table",
            f"choose from {format_names(dict.fromkeys(topics))}, or name a result with `--pipeline`",
        )


def render_markdown(outline: Outline, topic: str | None = None) -> str:
    """Render the tables of `topic`, or all of them under section headings, as Markdown."""
    blocks, heading = [], ""
    for section, grid in _select_grids(outline, topic):
        if section != heading and not topic:
            heading = section
            blocks.append(f"## {heading}")
        if grid.title:
            blocks.append(f"**{markdown_sentence(grid.title)}**")
        blocks.append("\n".join(markdown_lines(grid)))
        if grid.note:
            blocks.append(markdown_sentence(grid.note))
    return "\n\n".join(blocks) + "\n"


def render_latex(outline: Outline, topic: str | None = None) -> str:
    """Render the tables of `topic`, or all of them, as LaTeX floats."""
    floats = ("\n".join(latex_lines(_with_optional_time(grid))) for _, grid in _select_grids(outline, topic))
    return "\n\n".join([r"% Tables from kimbal. They need \usepackage{booktabs}.", *floats]) + "\n"
