"""Tables and sentences as HTML for a notebook."""

from collections.abc import Iterable
from html import escape

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import printable


def blocks_to_html(blocks: Iterable[Grid | str]) -> str:
    """Plain elements, which take the notebook's own style. The classes keep `$` from starting a formula."""
    body = "".join(
        f"<p>{_escape(block)}</p>" if isinstance(block, str) else _table_html(block) for block in blocks
    )
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _escape(text: str) -> str:
    return escape(printable(text))


def _table_html(grid: Grid) -> str:
    def row_html(tag: str, cells: tuple[str, ...]) -> str:
        sides = ("right" if i in grid.numeric_columns else "left" for i in range(len(cells)))
        inner = "".join(
            f'<{tag} style="text-align:{s}">{_escape(c)}</{tag}>' for s, c in zip(sides, cells, strict=True)
        )
        return f"<tr>{inner}</tr>"

    title = f"<p><b>{_escape(grid.title)}</b></p>" if grid.title else ""
    note = "".join(f"<p>{_escape(line)}</p>" for line in grid.note.splitlines())
    body = "".join(row_html("td", cells) for cells in grid.rows)
    return f"{title}<table><thead>{row_html('th', grid.header)}</thead><tbody>{body}</tbody></table>{note}"
