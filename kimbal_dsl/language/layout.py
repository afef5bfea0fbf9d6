"""Which line breaks end a statement."""

from collections.abc import Iterable

from lark import Token

OPENERS = {"LPAR": ")", "LSQB": "]"}
CLOSERS = ("RPAR", "RSQB")
_CONTINUED_AFTER = ("VBAR", "COMMA", "EQUAL")


def significant(tokens: Iterable[Token]) -> list[Token]:
    """The tokens without the breaks that end nothing."""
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


def _ends_statement(before: Token, ahead: list[Token], depth: int) -> bool:
    kinds = [token.type for token in ahead]
    if not kinds or kinds[0] in ("_BREAK", "VBAR"):
        return False
    if kinds[0] == "LET":
        return True
    if depth:  # A verb and its call cannot stand in brackets: these were left open.
        return kinds in (["NAME", "NAME"], ["NAME", "STRING"])
    starts_with_option = kinds == ["NAME", "EQUAL"]
    return before.type not in _CONTINUED_AFTER and not starts_with_option
