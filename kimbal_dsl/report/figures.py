"""Writes each plot of a report as an SVG file of its own."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import atomic_write
from kimbal_dsl.render.chart import RankDiagram
from kimbal_dsl.render.svg_diagrams import rank_diagram_svg
from kimbal_dsl.render.svg_figure import chart_figure, diagram_figure
from kimbal_dsl.report.blocks import Block, IntervalsBlock, PlotsBlock
from kimbal_dsl.report.html_page import intervals_svg
from kimbal_dsl.report.outline import Outline

_MAX_NAME_LENGTH = 80
# Windows takes these names for devices, whatever their ending.
_RESERVED_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d")
# Far more than any figure, so that a larger file is not read.
_MAX_FIGURE_BYTES = 1 << 24


def render_figures(outline: Outline) -> dict[str, bytes]:
    """Each plot's file, by a name that is safe everywhere and comes from its title and its subject."""
    files: dict[str, bytes] = {}
    for part in (part for section in outline.sections() for part in section.parts):
        for title, svg in (figure for block in part.blocks for figure in _draw(block)):
            stem = _slug(f"{title} {part.subject}")
            names = (f"{stem}.svg" if number == 1 else f"{stem}-{number}.svg" for number in count(1))
            files[next(name for name in names if name not in files)] = _with_checksum(svg.encode())
    return files


def _draw(block: Block) -> Iterator[tuple[str, str]]:
    """The title and the SVG of each plot in a block."""
    if isinstance(block, PlotsBlock):
        yield from ((chart.title, chart_figure(chart)) for chart in block.charts() if chart)
    elif isinstance(block, IntervalsBlock):
        yield "Scores", diagram_figure(intervals_svg(block), "Scores", "Means with their 95% intervals.")
    elif isinstance(block, RankDiagram):
        yield block.title, diagram_figure(rank_diagram_svg(block), block.title, block.caption)


def _slug(text: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    slug = "-".join(re.findall("[a-z0-9]+", plain.lower()))[:_MAX_NAME_LENGTH].rstrip("-")
    return slug if slug and not _RESERVED_NAME.fullmatch(slug) else f"plot-{slug}".rstrip("-")


def _with_checksum(svg: bytes) -> bytes:
    """With a first line that holds its checksum, by which a figure that nobody has edited is known."""
    return f"<!-- Figure from kimbal, {hashlib.sha256(svg).hexdigest()[:16]} -->\n".encode() + svg


def _is_untouched_figure(path: Path) -> bool:
    if path.stat().st_size > _MAX_FIGURE_BYTES:
        return False
    content = path.read_bytes()
    return content == _with_checksum(content.partition(b"\n")[2])


def save_figures(files: dict[str, bytes], directory: Path, *, force: bool) -> list[Path]:
    """Write all the files or, if one would replace something of the user's, none."""
    fix = "give `--figures` another folder"
    paths = [directory / name for name in files]
    try:
        if directory.exists() and not directory.is_dir():
            raise KimbalError(f"`{directory}` is a file, and figures go in a folder", fix)
        for path in paths:
            if path.is_symlink() or (path.exists() and not path.is_file()):
                raise KimbalError(f"`{path}` is not a plain file, so no figure was written", fix)
            if path.exists() and not force and not _is_untouched_figure(path):
                raise KimbalError(
                    f"`{path}` was edited or is not kimbal's, so no figure was written",
                    f"{fix}, or add `--force` to replace it",
                )
        directory.mkdir(parents=True, exist_ok=True)
        for path in paths:
            with atomic_write(path) as partial:
                partial.write_bytes(files[path.name])
    except OSError as error:
        raise KimbalError(f"cannot write to `{directory}`: {error.strerror}", fix) from None
    return paths
