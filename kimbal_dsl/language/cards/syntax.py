"""Splits a card's text into lines, parses each, and words its syntax errors."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from kimbal_dsl.core.errors import KimbalError, did_you_mean
from kimbal_dsl.core.text import character_text
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.language.syntax_tree import Span

# How each statement is written, by its first word.
STATEMENTS = {
    "outcome": "outcome default: no, yes",
    "predict": "predict yes from 12",
    "risk": "risk log odds -4.2 plus 0.15 per point",
    "column": "column age",
    "rule": "rule age > 60 and sex = f  +3",
    "derive": "derive ltv = amount / price",
    "read": "read grade as order [A, B, C]",
    "input": "input price as number",
    "data": "data dates=dmy",
    "training": "training rows=[900, 100]",
}
QUOTED = r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|`[^`\n]*`|[“„”][^“”"\n]*[“”"]|[‘’][^‘’\n]*[‘’]"""
_QUOTED_OR_COMMENT = re.compile(rf"{QUOTED}|(#.*)")
_DERIVE = re.compile(r"derive\s")
# A bracket more than this deep is no card's, and would exhaust the recursion of what reads it.
_MAX_BRACKETS = 8
# The lines that are no part of the model's points or decision.
_UNCHECKED = re.compile(r"(read|input|data|training)\s")
_CHECKSUM_DIGITS = 8
_BIN_EXAMPLES = "a line gives values and then points, as in `< 65  0`, `65 to 74  +1` or `rent, other  +2`"


@cache
def card_grammar() -> Lark:
    """The LALR parser of card.lark. Lark's cache stays off, as it does for specs."""
    text = files("kimbal_dsl.grammar").joinpath("card.lark").read_text(encoding="utf-8")
    return Lark(text, parser="lalr", start="line", propagate_positions=True)


def parts_of(tree: Tree[Any] | None) -> list[Any]:
    """Its tokens and subtrees, in the grammar's order, with None for each optional part that is absent."""
    return tree.children if tree else []


class CardFault(Exception):
    """A fault at a token or a part of the line being read, or in the whole line if `place` is None."""

    def __init__(self, place: Token | Tree[Any] | None, reason: str, fix: str) -> None:
        super().__init__(reason)
        self.place, self.reason, self.fix = place, reason, fix


@dataclass(frozen=True, eq=False)
class CardLine:
    """A statement, which begins at offset `start`. In `code` its comments are blanked, so offsets hold.

    `kind` is its rule in the grammar, `derive`, `faulty`, or `blank` where there is at most a comment.
    """

    start: int
    code: str
    comments: tuple[str, ...]
    kind: str
    tree: Tree[Any] | None = None

    @property
    def parts(self) -> list[Any]:
        return parts_of(self.tree)

    def span(self, place: Token | Tree[Any] | None = None) -> Span:
        """Where a part of it stands in the file."""
        if place is None:
            return Span(self.start, self.start + len(self.code))
        position = place.meta if isinstance(place, Tree) else place
        return Span(self.start + (position.start_pos or 0), self.start + (position.end_pos or 0))

    @contextmanager
    def reporting(self, faults: DiagnosticCollector) -> Iterator[None]:
        """Report a fault that the block raises as one of this line, and go on."""
        try:
            yield
        except CardFault as fault:
            faults.add(self.span(fault.place), fault.reason, fault.fix)
        except KimbalError as error:
            faults.add(self.span(), error.cause, error.fix)


def parse_lines(faults: DiagnosticCollector) -> list[CardLine]:
    """Every line of `faults.source`. Those with a syntax error are reported, and marked `faulty`."""
    lines = []
    for start, code, comments in _split(faults.source.text):
        tree, kind = None, "derive" if code else "blank"
        if code and not _DERIVE.match(code):
            try:
                tree = card_grammar().parse(code)
                kind = str(tree.data)
            except UnexpectedInput as error:
                (first, stop), reason, fix = _syntax_error(code, error)
                faults.add(Span(start + first, start + stop), reason, fix)
                kind = "faulty"
        line = CardLine(start, code, comments, kind, tree)
        if re.search(rf"(\[\s*){{{_MAX_BRACKETS}}}", code) or (tree and _depth(tree) > _MAX_BRACKETS):
            faults.add(line.span(), "these lists nest too deeply", "flatten them")
        lines.append(line)
    return lines


def checksum(codes: Iterable[str]) -> str:
    """A digest of the statements, whatever their layout."""
    text = "\n".join("".join(code.split()) for code in codes if code)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_CHECKSUM_DIGITS]


def points_checksum(codes: Iterable[str]) -> str:
    """That of the statements that set points and decisions. A card's `checksum=` begins with it."""
    return checksum(code for code in codes if not _UNCHECKED.match(code))


def _depth(tree: Tree[Any]) -> int:
    level, depth = [tree], 0
    while level := [child for node in level for child in node.children if isinstance(child, Tree)]:
        depth += 1
    return depth


def _split(text: str) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """Each statement's offset, code and comments. A line that ends in a comma goes on in the next."""
    start, codes, comments = 0, [], []
    physical = text.removesuffix("\n").split("\n")
    for number, line in enumerate(physical, 1):
        comment = next((found[1] for found in _QUOTED_OR_COMMENT.finditer(line) if found[1]), "")
        codes.append(line.removesuffix(comment).ljust(len(line)))
        comments += [comment.rstrip()] if comment else []
        if not codes[-1].rstrip().endswith(",") or number == len(physical):
            code = "\n".join(codes)
            yield start + len(code) - len(code.lstrip()), code.strip(), tuple(comments)
            start, codes, comments = start + len(code) + 1, [], []


def _syntax_error(code: str, error: UnexpectedInput) -> tuple[tuple[int, int], str, str]:
    """The offsets within `code`, the reason and the fix."""
    word = code.split()[0]
    fix = _BIN_EXAMPLES
    if word in STATEMENTS:
        fix = f"write it like `{STATEMENTS[word]}`; a category called `{word}` goes in quotes"
    elif (nearest := did_you_mean(word, STATEMENTS)) and word.isalpha():
        fix = f"{nearest} Else, {fix}"
    if isinstance(error, UnexpectedCharacters):
        at = error.pos_in_stream or 0
        if code[at] in "\"'`“”„‘’":
            return (at, at + 1), "this quote is never closed", "close it on the same line"
        fix = "write a range as `65 to 74` or `>= 75`, and put a name with such characters in quotes"
        return (at, at + 1), f"{character_text(code[at])} cannot stand here", fix
    assert isinstance(error, UnexpectedToken)
    token, needs_number = error.token, "NUMBER" in error.expected and "NAME" not in error.expected
    span = token.start_pos or 0, token.end_pos or 0
    if token.type == "$END":
        return span, "a number must follow this" if needs_number else "this line is unfinished", fix
    if token == "," and code[span[1] : span[1] + 1].isdecimal():
        fix = "write numbers with a decimal point and no separators, as in `1200.5`"
    elif token.type == "NAME" and (fix == _BIN_EXAMPLES or word == "column"):
        fix = f"put a name with spaces in quotes; {fix}"
    return span, f"`{token}` cannot stand here", fix
