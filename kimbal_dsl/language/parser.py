"""Text to tree."""

import re
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import accumulate
from typing import Any

from lark import Lark, Token, Transformer, Tree, UnexpectedToken, v_args
from lark.tree import Meta

from kimbal_dsl.language.diagnostics import Diagnostic, Faults, SpecText
from kimbal_dsl.language.layout import CLOSERS, OPENERS, significant
from kimbal_dsl.language.syntax_faults import explain, span_of
from kimbal_dsl.language.tree import (
    Argument,
    Call,
    Comparison,
    List,
    Number,
    Span,
    Spec,
    Stage,
    Statement,
    Word,
)

MOST_NESTING = 20


@cache
def grammar() -> Lark:
    # Lark's own cache stays off: it unpickles a file from the shared temporary folder.
    text = files("kimbal_dsl.grammar").joinpath("kim.lark").read_text(encoding="utf-8")
    return Lark(
        text,
        parser="lalr",
        lexer="basic",
        start=["start", "piece"],
        propagate_positions=True,
        postlex=_KeepStrays(),
    )


class _KeepStrays:
    """Lark drops terminals that no rule uses, unless a post-lexer asks for them."""

    always_accept = ("STRAY",)

    def process(self, stream: Any) -> Any:
        return stream


def parse(source: SpecText) -> Spec:
    """The tree, or a SpecError with every syntax fault."""
    faults = Faults(source)
    spec = parse_leniently(faults)
    faults.raise_any()
    return spec


def parse_leniently(faults: Faults) -> Spec:
    """The tree of whatever parses; the other stages are reported and left out."""
    mended: list[Token] = []
    piece: list[Token] = []
    opener: Token | None = None
    for token in [*significant(grammar().lex(faults.source.text)), None]:
        if token is not None and token.type not in ("VBAR", "_BREAK"):
            piece.append(token)
            continue
        if piece or opener or token:
            mended += _mended(piece, opener, token, faults)
        mended += [token] if token else []
        piece, opener = [], token
    return _Builder().transform(_feed(mended, "start"))


def _mended(piece: list[Token], before: Token | None, after: Token | None, faults: Faults) -> list[Token]:
    """The tokens of one stage or, if it is faulty, a placeholder."""
    follows_bar = before is not None and before.type == "VBAR"
    if not piece:
        bar = before if follows_bar else after
        assert bar is not None
        faults.add(span_of(bar), "a stage is missing beside this `|`", "add one, or remove the bar")
        return [Token.new_borrow_pos("FAULTY", "", bar)]
    fault = _fault_in(piece, follows_bar)
    if fault is None:
        return piece
    faults.add(fault.span, fault.reason, fault.fix)
    names_a_let = not follows_bar and [token.type for token in piece[:3]] == ["LET", "NAME", "EQUAL"]
    return [*(piece[:3] if names_a_let else []), Token.new_borrow_pos("FAULTY", "", piece[-1])]


def _fault_in(piece: list[Token], follows_bar: bool) -> Diagnostic | None:
    if follows_bar and piece[0].type == "LET":
        return Diagnostic(span_of(piece[0]), "`let` starts a statement", "remove the `|` before it")
    depths = accumulate((token.type in OPENERS) - (token.type in CLOSERS) for token in piece)
    for token, depth in zip(piece, depths, strict=True):
        if depth > MOST_NESTING:
            reason = f"brackets nest more than {MOST_NESTING} deep, which is the limit"
            return Diagnostic(span_of(token), reason, "flatten the value")
    try:
        _feed(piece, "piece")
    except UnexpectedToken as error:
        stop = next((at for at, token in enumerate(piece) if token is error.token), len(piece))
        return explain(piece, stop, set(error.expected))
    return None


def _feed(tokens: list[Token], rule: str) -> Tree[Token]:
    parser = grammar().parse_interactive(start=rule)
    for token in tokens:
        parser.feed_token(token)
    return parser.feed_eof()


def _span(meta: Meta) -> Span:
    return Span(meta.start_pos, meta.end_pos)


@v_args(meta=True)
class _Builder(Transformer[Token, Spec]):
    def NAME(self, token: Token) -> Word:
        return Word(str(token), span=span_of(token))

    def STRING(self, token: Token) -> Word:
        text = token[1:-1]
        if token[0] in "\"'":
            text = re.sub(rf"\\([\\{token[0]}])", r"\1", text)
        return Word(text, quoted=True, span=span_of(token))

    def NUMBER(self, token: Token) -> Number:
        return Number.read(token, span_of(token))

    def list(self, meta: Meta, items: Any) -> List:
        return List(tuple(items), span=_span(meta))

    def keyword(self, meta: Meta, children: Any) -> Argument:
        return Argument(*children, span=_span(meta))

    def call(self, meta: Meta, children: Any) -> Call:
        name, *rest = children
        arguments = (
            item if isinstance(item, Argument) else Argument(None, item, span=item.span) for item in rest
        )
        return Call(name, tuple(arguments), span=_span(meta))

    def nested(self, meta: Meta, children: Any) -> Call | Word:
        return self.call(meta, children) if children[1:] else children[0]

    def comparison(self, meta: Meta, children: Any) -> Comparison:
        metric, operator, bound = children
        return Comparison(
            metric, {"≥": ">=", "≤": "<="}.get(operator, str(operator)), bound, span=_span(meta)
        )

    def stage(self, meta: Meta, children: Any) -> Stage:
        verb, *rest = children
        items = tuple(item for item in rest if not isinstance(item, Argument))
        return Stage(verb, items, tuple(rest[len(items) :]), span=_span(meta))

    def pipeline(self, meta: Meta, parts: Any) -> Statement:
        stages = tuple(part for part in parts if isinstance(part, Stage))
        return Statement(stages, whole=len(stages) == len(parts), span=_span(meta))

    def definition(self, meta: Meta, children: Any) -> Statement:
        _, name, statement = children
        return replace(statement, name=name, span=_span(meta))

    def start(self, meta: Meta, statements: Any) -> Spec:
        return Spec(tuple(statements))
