"""Diagnostics for syntax errors, in users' words."""

from lark import Token

from kimbal_dsl.core.text import character_text
from kimbal_dsl.language.diagnostics import Diagnostic
from kimbal_dsl.language.lexer import CLOSERS, OPENERS
from kimbal_dsl.language.syntax_tree import Span
from kimbal_dsl.language.verbs import VERBS

_QUOTES = "\"'“”„‘’"
_VALUE_END_TOKENS = ("NAME", "NUMBER", "STRING", *CLOSERS)


def span_of(first: Token, last: Token | None = None) -> Span:
    """The span of a token, or from `first` to `last`."""
    return Span(first.start_pos or 0, (last or first).end_pos or 0)


def describe_syntax_error(tokens: list[Token], stop: int, expected: set[str]) -> Diagnostic:
    """The diagnostic for a parse that failed at `tokens[stop]`, or at the end if `stop` is their number."""
    open_brackets: list[Token] = []
    for token in tokens[:stop]:
        if token.type in OPENERS:
            open_brackets.append(token)
        elif token.type in CLOSERS:
            open_brackets.pop()
    if stop == len(tokens):
        return _unexpected_end(tokens, open_brackets)
    token, previous = tokens[stop], tokens[stop - 1]
    # A name after a call can only begin an option, so without its `=` the name is what is misplaced.
    if (
        stop > 1
        and not open_brackets
        and token.type != "STRAY"
        and expected == {"EQUAL"}
        and tokens[0].type != "LET"
    ):
        return Diagnostic(span_of(previous), *_missing_separator(previous, tokens[: stop - 1]))
    return Diagnostic(span_of(token), *_unexpected_token(token, tokens[:stop], open_brackets))


def _unexpected_end(tokens: list[Token], open_brackets: list[Token]) -> Diagnostic:
    """The diagnostic for a stage that ends too early."""
    if open_brackets:
        opener = open_brackets[-1]
        return Diagnostic(
            span_of(opener), f"this `{opener}` is never closed", f"add `{OPENERS[opener.type]}`"
        )
    last = tokens[-1]
    if tokens[0].type == "LET" and len(tokens) <= 3:
        return Diagnostic(span_of(last), "this `let` is unfinished", "write `let name = stages`")
    if last.type == "NAME":
        return Diagnostic(span_of(last), *_missing_separator(last, tokens[:-1]))
    missing = {"EQUAL": "a value", "OPERATOR": "a number"}.get(last.type, "a call")
    return Diagnostic(span_of(last), f"{missing} must follow `{last}`", f"add {missing}, or remove `{last}`")


def _missing_separator(name: Token, before: list[Token]) -> tuple[str, str]:
    """The reason and fix for a name that lacks a `|` or `,` before it, or a `=` after it."""
    if name in VERBS:
        return f"`{name}` starts a new stage", f"put `|` before `{name}`"
    if any(token.type == "EQUAL" for token in before[-3:]):
        return f"the option `{name}` has no value", f"write `{name}=value`"
    return f"`{name}` is not joined to what stands before it", f"put `,` before it, or write `{name}=value`"


def _unexpected_token(token: Token, before: list[Token], open_brackets: list[Token]) -> tuple[str, str]:
    """The reason and fix for a token that cannot follow those `before` it."""
    previous = before[-1] if before else None
    if token.type == "STRAY":
        if token in _QUOTES:
            return "this quote is never closed", "close it on the same line"
        fix = "put paths, and names that hold such characters, in quotes"
        return f"{character_text(token)} cannot stand here", fix
    if previous is None:
        return f"a stage starts with a verb, not `{token}`", "write, for example, `mine car`"
    if token.type == "LET":
        return "`let` starts a statement", "move it to a line of its own, or quote it if it is a name"
    if before[0].type == "LET" and len(before) <= 3:
        return f"`{token}` cannot stand here in a `let`", "write `let name = stages`"
    if previous.type == "EQUAL":
        return "a value must follow `=`", "add a number, a name, quoted text or a list"
    if previous.type == "OPERATOR":
        return f"a number must follow `{previous}`", "write, for example, `expect gmean >= 0.8`"
    if token.type in CLOSERS:
        if open_brackets:
            opener = open_brackets[-1]
            return f"`{token}` does not close `{opener}`", f"write `{OPENERS[opener.type]}`"
        return f"this `{token}` closes nothing", "remove it"
    if token.type == "NUMBER" and previous.type == "COMMA":
        return f"`{token}` cannot follow a comma here", "write decimals with a point, and lists in `[ ]`"
    if token.type in _VALUE_END_TOKENS and previous.type in _VALUE_END_TOKENS:
        return (
            f"nothing joins `{token}` to `{previous}`",
            "put `,` or `=` between them, or quote a name with spaces",
        )
    return f"`{token}` cannot follow `{previous}`", "a stage reads `verb call(key=value), call option=value`"
