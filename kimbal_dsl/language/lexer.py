"""The lexer's second pass: decides which line breaks end a statement."""

from collections.abc import Iterable

from lark import Token

# Token types of the opening brackets, each with the character that closes it.
OPENERS = {"LPAR": ")", "LSQB": "]"}
CLOSERS = ("RPAR", "RSQB")
_CONTINUED_AFTER = ("VBAR", "COMMA", "EQUAL")


def join_continued_lines(tokens: Iterable[Token]) -> list[Token]:
    """The tokens without the line breaks that lie inside a statement, or on blank lines."""
    stream = list(tokens)
    kept: list[Token] = []
    depth = 0
    for index, token in enumerate(stream):
        if token.type != "_BREAK":
            # A bar never stands inside brackets, so it also ends the reach of an unclosed one.
            change = (token.type in OPENERS) - (token.type in CLOSERS)
            depth = 0 if token.type == "VBAR" else max(depth + change, 0)
            kept.append(token)
        elif kept and _ends_statement(kept[-1], stream[index + 1 : index + 3], depth):
            depth = 0
            kept.append(token)
    return kept


def _ends_statement(previous: Token, lookahead: list[Token], depth: int) -> bool:
    """Whether a line break ends the statement, given the next two tokens and the depth of brackets."""
    kinds = [token.type for token in lookahead]
    if not kinds or kinds[0] in ("_BREAK", "VBAR"):
        return False
    if kinds[0] == "LET":
        return True
    if depth:  # A verb and its call cannot stand in brackets: these were left open.
        return kinds in (["NAME", "NAME"], ["NAME", "STRING"])
    starts_with_option = kinds == ["NAME", "EQUAL"]
    return previous.type not in _CONTINUED_AFTER and not starts_with_option
