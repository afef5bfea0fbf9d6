"""The lexer: switches between the two grammars' tokens, and decides which line breaks end a statement."""

import re
from collections.abc import Generator, Iterable, Iterator

from lark import Lark, Token

from kimbal_dsl.language.grammars import expression_grammar, spec_grammar

# Token types of the opening brackets, each with the character that closes it.
OPENERS = {"LPAR": ")", "LSQB": "]"}
CLOSERS = ("RPAR", "RSQB")
EXPRESSION_VERBS = ("where", "derive")
# `_CONTINUATION` is a line break inside an expression.
_LAYOUT_TOKENS = ("SPACE", "COMMENT", "_CONTINUATION")
_CONTINUED_AFTER = ("VBAR", "COMMA", "EQUAL")
_OPERATOR_TOKENS = ("AND", "OR", "NOT", "IN", "IS", "COMPARATOR", "PLUS", "MINUS", "TIMES", "DIVIDE", "POWER")
_BLANK_LINES = re.compile(r"(?:\s|#[^\n]*)*+")
_OPTION_SIGN = re.compile(r"[^\S\n]*=")
# The start of a line that can only go on with an expression, and of one that can only begin a statement.
_CONTINUING_LINE = re.compile(r"(?i:and|or)\b|[-+*/^<>=!≥≤≠−×]|[\w.]+[^\S\n]*=")
_STARTING_LINE = re.compile(r"""(?!(?i:and|or|not)\b)\w+[^\S\n]+(?!(?i:and|or|not|in|is)\b)[\w"']""")


def tokenize(text: str, *, keep_layout: bool = False) -> Iterator[Token]:
    """The tokens; with `keep_layout`, spaces and comments too.

    The verb of a `where` or `derive` stage has the type EXPRESSION_VERB, and the tokens from there to the
    stage's end are those of expression.lark.
    """
    tokens = _all_tokens(text)
    return tokens if keep_layout else (token for token in tokens if token.type not in _LAYOUT_TOKENS)


def _all_tokens(text: str) -> Iterator[Token]:
    start = yield from _spec_tokens(text, 0)
    while start is not None:
        end = yield from _expression_tokens(text, start)
        start = yield from _spec_tokens(text, end)


def _lex_from(grammar: Lark, text: str, start: int) -> Iterator[Token]:
    for token in grammar.lex(text[start:], dont_ignore=True):
        token.start_pos, token.end_pos = (token.start_pos or 0) + start, (token.end_pos or 0) + start
        yield token


def _spec_tokens(text: str, start: int) -> Generator[Token, None, int | None]:
    """Yield tokens up to the verb of an expression stage, and return where that verb ends."""
    stage: list[str] = []  # The types of the stage's tokens so far.
    depth = 0
    for token in _lex_from(spec_grammar(), text, start):
        is_verb = token.type == "NAME" and stage in ([], ["LET", "NAME", "EQUAL"])
        if is_verb and token in EXPRESSION_VERBS and not _OPTION_SIGN.match(text, token.end_pos or 0):
            token.type = "EXPRESSION_VERB"
            yield token
            return token.end_pos
        yield token
        if token.type == "VBAR" or (
            token.type == "_BREAK" and depth <= 0 and not (stage and stage[-1] in _CONTINUED_AFTER)
        ):
            stage, depth = [], 0
        elif token.type not in (*_LAYOUT_TOKENS, "_BREAK"):
            stage.append(token.type)
            depth += (token.type in OPENERS) - (token.type in CLOSERS)
    return None


def _expression_tokens(text: str, start: int) -> Generator[Token, None, int]:
    """Yield tokens up to the bar or the line break that ends the stage, and return where that stands."""
    previous, depth, next_line = "", 0, 0
    for token in _lex_from(expression_grammar(), text, start):
        position = token.start_pos or 0
        if token.type == "VBAR":
            return position
        if token.type == "_BREAK":
            if position >= next_line and (blank := _BLANK_LINES.match(text, position)):
                next_line = blank.end()
            is_unfinished = depth > 0 or previous in ("", *_CONTINUED_AFTER, *_OPERATOR_TOKENS)
            goes_on = is_unfinished and not _STARTING_LINE.match(text, next_line)
            if not (goes_on or _CONTINUING_LINE.match(text, next_line)):
                return position
            token.type = "_CONTINUATION"
        elif token.type not in _LAYOUT_TOKENS:
            previous = token.type
            depth += (token.type in OPENERS) - (token.type in CLOSERS)
        yield token
    return len(text)


def string_text(token: Token) -> str:
    """The text in a STRING token. Curly quotes have no escapes."""
    text = token[1:-1]
    return re.sub(rf"\\([\\{token[0]}])", r"\1", text) if token[0] in "\"'" else text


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
    if kinds[0] in ("LET", "EXPRESSION_VERB"):
        return True
    if depth:  # A verb and its call cannot stand in brackets: these were left open.
        return kinds in (["NAME", "NAME"], ["NAME", "STRING"])
    starts_with_option = kinds == ["NAME", "EQUAL"]
    return previous.type not in _CONTINUED_AFTER and not starts_with_option
