"""Lays a card out: lines indented under their column, points and counts aligned, and long lines wrapped.

Only white space changes, so comments and the checksum are kept.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.cells import cell_len

from kimbal_dsl.language.cards.syntax import QUOTED, CardLine, parse_lines
from kimbal_dsl.language.diagnostics import DiagnosticCollector, SpecText

_INDENT = "  "
_CONTINUATION = "    "
# The values of a line, and any other statement, wrap after a comma to stay within these.
_VALUES_WIDTH = 44
_LINE_WIDTH = 100
# A longer rule does not push the points of the others to the right.
_MAX_RULE_WIDTH = 76
_QUOTED_OR_SPACE = re.compile(rf"({QUOTED})|(,)?\s+")


def format_card(source: SpecText) -> str:
    """The card in the canonical layout, or a SpecError if it has a fault of syntax."""
    faults = DiagnosticCollector(source)
    lines = parse_lines(faults)
    faults.raise_if_any()
    aligned = {
        **_aligned([line for line in lines if line.kind == "bin"], _INDENT, _VALUES_WIDTH),
        **_aligned([line for line in lines if line.kind == "rule"], "", _MAX_RULE_WIDTH),
    }
    texts = []
    for line, following in zip(lines, _next_kinds(lines), strict=True):
        code = aligned.get(line) or "\n".join(_wrapped(line.code, "", _LINE_WIDTH))
        comments = "  ".join(line.comments)
        margin = "  " if code else _INDENT if following == "bin" else ""
        texts.append(code + margin + comments if comments else code)
    kept = (text for text, same in groupby(texts) for text in (same if text else [""]))
    return "\n".join(kept).strip("\n") + "\n"


def _next_kinds(lines: Sequence[CardLine]) -> list[str]:
    """For each line, the kind of the first statement from there on."""
    kinds = [""]
    for line in reversed(lines):
        kinds.append(kinds[-1] if line.kind == "blank" else line.kind)
    return kinds[:0:-1]


def _aligned(lines: Sequence[CardLine], indent: str, width: int) -> dict[CardLine, str]:
    """Bins or rules, with their points in columns, and then their counts."""
    heads = {line: list(_wrapped(line.code[: line.parts[1].meta.start_pos], indent, width)) for line in lines}
    lengths = [cell_len(head[-1]) for head in heads.values()]
    head_width = max((length for length in lengths if length <= width), default=0)
    points_width = max((len(token) for line in lines for token in line.parts[1].children), default=0)
    texts = {}
    for line, head in heads.items():
        points = " ".join(token.rjust(points_width) for token in line.parts[1].children)
        tail = " ".join(_pieces(line.code[line.parts[1].meta.end_pos :]))
        padding = " " * max(head_width - cell_len(head[-1]), 0)
        texts[line] = "\n".join(head) + f"{padding}  {points}   {tail}".rstrip()
    return texts


def _pieces(code: str) -> list[str]:
    """The code with single spaces, split after each comma that a space follows."""
    return _QUOTED_OR_SPACE.sub(lambda found: found[1] or (",\n" if found[2] else " "), code.strip()).split(
        "\n"
    )


def _wrapped(code: str, indent: str, width: int) -> Iterator[str]:
    first, *rest = _pieces(code)
    line = indent + first
    for piece in rest:
        if cell_len(line) + 1 + cell_len(piece) > width:
            yield line
            line = _CONTINUATION + piece
        else:
            line += f" {piece}"
    yield line
