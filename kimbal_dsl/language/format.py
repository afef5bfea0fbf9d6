"""The canonical layout of a spec, with its comments kept."""

from bisect import bisect_left
from dataclasses import dataclass, field

from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.parser import grammar, parse
from kimbal_dsl.language.tree import Argument, Call, List, Node, Spec, Stage, Statement

# Mail programs leave lines of this length alone.
WIDTH = 78
_INDENT = "  "


@dataclass
class _Piece:
    """Text that no line break may split. `reach` is the length of the whole item that it opens."""

    text: str
    start: int
    reach: int
    gap: str = " "
    opens_stage: bool = False
    above: list[str] = field(default_factory=list)
    beside: str = ""


def formatted(source: SpecText) -> str:
    """The same spec in the canonical layout, or a SpecError if it does not parse."""
    text = source.text
    statements = [_statement_pieces(statement) for statement in parse(source).statements]
    end = _Piece("", len(text), 0)
    pieces = [*(piece for statement in statements for piece in statement), end]
    starts = [piece.start for piece in pieces]
    firsts = {id(end), *(id(statement[0]) for statement in statements)}
    previous, breaks = "", 2
    for token in grammar().lex(text, dont_ignore=True):
        at = bisect_left(starts, token.start_pos or 0)
        follows_blank = breaks > 1 and bool(previous)
        if token.type == "COMMENT":
            if not breaks and not pieces[at - 1].beside and not pieces[at].above:
                pieces[at - 1].beside = token.rstrip()
            else:
                pieces[at].above += [""] * (follows_blank and id(pieces[at]) in firsts) + [token.rstrip()]
        elif follows_blank and starts[at] == token.start_pos and id(pieces[at]) in firsts:
            pieces[at].above.append("")
        if token.type == "_BREAK":
            breaks += 1
        elif token.type != "SPACE":
            previous, breaks = token, 0
    lines = [line for statement in statements for line in _lines(statement)] + end.above
    return "".join(f"{line}\n" for line in lines)


def laid_out(spec: Spec) -> str:
    """A tree in the canonical layout, with an empty line before each experiment."""
    blocks = [
        "\n" * (at > 0 and not (statement.name and spec.statements[at - 1].name))
        + "".join(f"{line}\n" for line in _lines(_statement_pieces(statement)))
        for at, statement in enumerate(spec.statements)
    ]
    return "".join(blocks)


def _lines(pieces: list[_Piece]) -> list[str]:
    """One line if the statement fits and holds no comment; else a line or more for each stage."""
    whole = "".join(piece.gap + piece.text for piece in pieces).lstrip()
    commented = any(piece.above for piece in pieces[1:]) or any(piece.beside for piece in pieces[:-1])
    broken = commented or len(whole) > WIDTH
    lines: list[str] = []
    closed = True
    for piece in pieces:
        lines += [comment if piece.opens_stage else _INDENT + comment for comment in piece.above]
        # An item moves to the next line whole, unless it would not fit there either.
        needed = piece.reach if len(_INDENT) + piece.reach <= WIDTH else len(piece.text)
        if piece.opens_stage and (broken or closed):
            lines.append(piece.text)
        elif (
            closed
            or piece.above
            or (broken and len(lines[-1] + piece.gap) + max(needed, len(piece.text)) > WIDTH)
        ):
            lines.append(_INDENT + piece.text)
        else:
            lines[-1] += piece.gap + piece.text
        if closed := bool(piece.beside):
            lines[-1] += f"  {piece.beside}"
    return lines


def _statement_pieces(statement: Statement) -> list[_Piece]:
    first, *others = statement.stages
    pieces = _stage_pieces(first, f"let {statement.name} = " if statement.name else "")
    pieces[0].start = _start(statement)
    return pieces + [piece for stage in others for piece in _stage_pieces(stage, "| ")]


def _stage_pieces(stage: Stage, lead: str) -> list[_Piece]:
    pieces = _listed(stage.items) + [piece for option in stage.options for piece in _pieces(option)]
    rest = f" {pieces.pop(0).text}" if pieces else ""
    return [_Piece(f"{lead}{stage.verb}{rest}", _start(stage), 0, opens_stage=True), *pieces]


def _listed(nodes: tuple[Node, ...]) -> list[_Piece]:
    return [piece for at, node in enumerate(nodes, 1) for piece in _pieces(node, "," * (at < len(nodes)))]


def _pieces(node: Node, tail: str = "") -> list[_Piece]:
    value = node.value if isinstance(node, Argument) else node
    key = f"{node.key}=" if isinstance(node, Argument) and node.key else ""
    whole = f"{node}{tail}"
    if isinstance(value, Call) and value.arguments:
        head, inside, closer = f"{key}{value.name}(", _listed(value.arguments), ")"
    elif isinstance(value, List) and value.items:
        head, inside, closer = f"{key}[", _listed(value.items), "]"
    else:
        return [_Piece(whole, _start(node), len(whole))]
    inside[0].gap = ""
    inside[-1].text += closer + tail
    return [_Piece(head, _start(node), len(whole)), *inside]


def _start(node: Node) -> int:
    return node.span.start if node.span else 0
