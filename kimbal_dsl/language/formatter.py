"""The formatter: prints a spec in the canonical layout, with its comments kept."""

from bisect import bisect_left
from dataclasses import dataclass, field

from kimbal_dsl.expressions.tree import RowStep
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.lexer import tokenize
from kimbal_dsl.language.parser import parse
from kimbal_dsl.language.syntax_tree import Argument, Call, List, Node, SpecNode, Stage, Statement

# Mail programs leave lines of this length alone.
LINE_WIDTH = 78
_INDENT = "  "


@dataclass
class _Chunk:
    """Text that no line break may split. `item_width` is the length of the whole item that it opens.

    `start` is its offset in the source. An empty string among `leading_comments` is a blank line.
    """

    text: str
    start: int
    item_width: int
    separator: str = " "
    opens_stage: bool = False
    leading_comments: list[str] = field(default_factory=list)
    trailing_comment: str = ""


def format_source(source: SpecText) -> str:
    """Format source text; raises SpecError if it does not parse."""
    text = source.text
    statements = [_statement_chunks(statement) for statement in parse(source).statements]
    end = _Chunk("", len(text), 0)
    _attach_comments(text, [*statements, [end]])
    lines = [line for statement in statements for line in _break_lines(statement)] + end.leading_comments
    return "".join(f"{line}\n" for line in lines)


def _attach_comments(text: str, statements: list[list[_Chunk]]) -> None:
    """Attach each comment to its chunk, and keep a blank line where one stood between statements."""
    chunks = [chunk for statement in statements for chunk in statement]
    starts = [chunk.start for chunk in chunks]
    first_chunks = {id(statement[0]) for statement in statements}
    previous, breaks = "", 2
    for token in tokenize(text, keep_layout=True):
        index = bisect_left(starts, token.start_pos or 0)
        before, after = chunks[index - 1], chunks[index]
        keeps_blank = breaks > 1 and bool(previous) and id(after) in first_chunks
        if token.type == "COMMENT":
            if not breaks and not before.trailing_comment and not after.leading_comments:
                before.trailing_comment = token.rstrip()
            else:
                if keeps_blank:
                    after.leading_comments.append("")
                after.leading_comments.append(token.rstrip())
        elif keeps_blank and after.start == token.start_pos:
            after.leading_comments.append("")
        if token.type in ("_BREAK", "_CONTINUATION"):
            breaks += 1
        elif token.type != "SPACE":
            previous, breaks = token, 0


def format_ast(spec: SpecNode) -> str:
    """Format an AST, with an empty line between statements unless both are `let`s."""
    lines: list[str] = []
    for index, statement in enumerate(spec.statements):
        if index and not (statement.name and spec.statements[index - 1].name):
            lines.append("")
        lines += _break_lines(_statement_chunks(statement))
    return "".join(f"{line}\n" for line in lines)


def _break_lines(chunks: list[_Chunk]) -> list[str]:
    """One line if the statement fits and holds no comment; else a line or more for each stage."""
    single_line = "".join(chunk.separator + chunk.text for chunk in chunks).lstrip()
    has_comments = any(chunk.leading_comments for chunk in chunks[1:]) or any(
        chunk.trailing_comment for chunk in chunks[:-1]
    )
    is_multiline = has_comments or len(single_line) > LINE_WIDTH
    lines: list[str] = []
    line_ended = True
    for chunk in chunks:
        lines += [comment if chunk.opens_stage else _INDENT + comment for comment in chunk.leading_comments]
        # An item moves to the next line whole, unless it would not fit there either.
        needed = chunk.item_width if len(_INDENT) + chunk.item_width <= LINE_WIDTH else len(chunk.text)
        if chunk.opens_stage and (is_multiline or line_ended):
            lines.append(chunk.text)
        elif (
            line_ended
            or chunk.leading_comments
            or (is_multiline and len(lines[-1] + chunk.separator) + max(needed, len(chunk.text)) > LINE_WIDTH)
        ):
            lines.append(_INDENT + chunk.text)
        else:
            lines[-1] += chunk.separator + chunk.text
        if line_ended := bool(chunk.trailing_comment):
            lines[-1] += f"  {chunk.trailing_comment}"
    return lines


def _statement_chunks(statement: Statement) -> list[_Chunk]:
    first, *others = statement.stages
    chunks = _stage_chunks(first, f"let {statement.name} = " if statement.name else "")
    chunks[0].start = _start_offset(statement)
    return chunks + [chunk for stage in others for chunk in _stage_chunks(stage, "| ")]


def _stage_chunks(stage: Stage, prefix: str) -> list[_Chunk]:
    chunks = _comma_separated_chunks(stage.items) + [
        chunk for option in stage.options for chunk in _node_chunks(option)
    ]
    rest = f" {chunks.pop(0).text}" if chunks else ""
    return [_Chunk(f"{prefix}{stage.verb}{rest}", _start_offset(stage), 0, opens_stage=True), *chunks]


def _comma_separated_chunks(nodes: tuple[Node | RowStep, ...]) -> list[_Chunk]:
    return [
        chunk
        for index, node in enumerate(nodes, 1)
        for chunk in _node_chunks(node, "," if index < len(nodes) else "")
    ]


def _step_chunks(step: RowStep, suffix: str) -> list[_Chunk]:
    """An expression's chunks. A whole derivation, or all up to the next `and` or `or`, is one item."""
    chunks = [_Chunk(text, start, len(text)) for text, start in step.fragments()]
    chunks[-1].text += suffix
    item = chunks[0]
    for chunk in chunks[1:]:
        if chunk.text.startswith(("and ", "or ")):
            item = chunk
        else:
            item.item_width += 1 + len(chunk.text)
    return chunks


def _node_chunks(node: Node | RowStep, suffix: str = "") -> list[_Chunk]:
    """A node's chunks: calls and lists may break after each comma."""
    if isinstance(node, RowStep):
        return _step_chunks(node, suffix)
    value = node.value if isinstance(node, Argument) else node
    key = f"{node.key}=" if isinstance(node, Argument) and node.key else ""
    text = f"{node}{suffix}"
    if isinstance(value, Call) and value.arguments:
        head, inside, closer = f"{key}{value.name}(", _comma_separated_chunks(value.arguments), ")"
    elif isinstance(value, List) and value.items:
        head, inside, closer = f"{key}[", _comma_separated_chunks(value.items), "]"
    else:
        return [_Chunk(text, _start_offset(node), len(text))]
    inside[0].separator = ""
    inside[-1].text += closer + suffix
    return [_Chunk(head, _start_offset(node), len(text)), *inside]


def _start_offset(node: Node) -> int:
    return node.span.start if node.span else 0
