"""The two grammars: that of a spec, and that of the stages which hold expressions."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Tree


@cache
def spec_grammar() -> Lark:
    """The LALR parser and lexer of kim.lark."""
    return _load("kim.lark", ["start", "piece"])


@cache
def expression_grammar() -> Lark:
    """The LALR parser and lexer of expression.lark."""
    return _load("expression.lark", ["conditions", "derivations"])


def parse_tokens(grammar: Lark, tokens: Iterable[Token], rule: str) -> Tree[Token]:
    """Lark's parse tree of the tokens, from this start rule."""
    parser = grammar.parse_interactive(start=rule)
    for token in tokens:
        parser.feed_token(token)
    return parser.feed_eof()


def _load(name: str, start: list[str]) -> Lark:
    # Lark's own cache stays off: it unpickles a file from the shared temporary folder.
    path = files("kimbal_dsl.grammar").joinpath(name)
    return Lark(
        path.read_text(encoding="utf-8"),
        source_path=str(path),
        parser="lalr",
        lexer="basic",
        start=start,
        propagate_positions=True,
        postlex=_PassThroughPostLexer(),
    )


class _PassThroughPostLexer:
    """Keeps these tokens: Lark drops terminals that no rule uses, unless a post-lexer asks for them."""

    always_accept = ("STRAY", "VBAR", "_BREAK")

    def process(self, stream: Any) -> Any:
        return stream
