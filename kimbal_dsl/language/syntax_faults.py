"""Says, in users' words, why a stage did not parse."""

from lark import Token

from kimbal_dsl.language.diagnostics import Diagnostic
from kimbal_dsl.language.layout import CLOSERS, OPENERS
from kimbal_dsl.language.tree import Span
from kimbal_dsl.language.verbs import VERBS

_QUOTES = "\"'“”„‘’"
_VALUES = ("NAME", "NUMBER", "STRING", *CLOSERS)


def span_of(first: Token, last: Token | None = None) -> Span:
    return Span(first.start_pos or 0, (last or first).end_pos or 0)


def explain(tokens: list[Token], stop: int, expected: set[str]) -> Diagnostic:
    """`stop` is the position of the token that did not fit, or the length where the stage ended early."""
    still_open: list[Token] = []
    for token in tokens[:stop]:
        if token.type in OPENERS:
            still_open.append(token)
        elif token.type in CLOSERS:
            still_open.pop()
    if stop == len(tokens):
        return _ended_early(tokens, still_open)
    token, previous = tokens[stop], tokens[stop - 1]
    # A name after a call can only begin an option, so without its `=` the name is what is misplaced.
    if (
        stop > 1
        and not still_open
        and token.type != "STRAY"
        and expected == {"EQUAL"}
        and tokens[0].type != "LET"
    ):
        return Diagnostic(span_of(previous), *_unjoined(previous, tokens[: stop - 1]))
    return Diagnostic(span_of(token), *_misplaced(token, tokens[:stop], still_open))


def _ended_early(tokens: list[Token], still_open: list[Token]) -> Diagnostic:
    if still_open:
        opener = still_open[-1]
        return Diagnostic(
            span_of(opener), f"this `{opener}` is never closed", f"add `{OPENERS[opener.type]}`"
        )
    last = tokens[-1]
    if tokens[0].type == "LET" and len(tokens) <= 3:
        return Diagnostic(span_of(last), "this `let` is unfinished", "write `let name = stages`")
    if last.type == "NAME":
        return Diagnostic(span_of(last), *_unjoined(last, tokens[:-1]))
    wanted = {"EQUAL": "a value", "OPERATOR": "a number"}.get(last.type, "a call")
    return Diagnostic(span_of(last), f"{wanted} must follow `{last}`", f"add {wanted}, or remove `{last}`")


def _unjoined(name: Token, before: list[Token]) -> tuple[str, str]:
    if name in VERBS:
        return f"`{name}` starts a new stage", f"put `|` before `{name}`"
    if any(token.type == "EQUAL" for token in before[-3:]):
        return f"the option `{name}` has no value", f"write `{name}=value`"
    return f"`{name}` is not joined to what stands before it", f"put `,` before it, or write `{name}=value`"


def _misplaced(token: Token, before: list[Token], still_open: list[Token]) -> tuple[str, str]:
    previous = before[-1] if before else None
    if token.type == "STRAY":
        if token in _QUOTES:
            return "this quote is never closed", "close it on the same line"
        shown = f"`{token}`" if token.isprintable() else f"the character U+{ord(token):04X}"
        return f"{shown} cannot stand here", "put paths, and names that hold such characters, in quotes"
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
        if still_open:
            opener = still_open[-1]
            return f"`{token}` does not close `{opener}`", f"write `{OPENERS[opener.type]}`"
        return f"this `{token}` closes nothing", "remove it"
    if token.type == "NUMBER" and previous.type == "COMMA":
        return f"`{token}` cannot follow a comma here", "write decimals with a point, and lists in `[ ]`"
    if token.type in _VALUES and previous.type in _VALUES:
        return (
            f"nothing joins `{token}` to `{previous}`",
            "put `,` or `=` between them, or quote a name with spaces",
        )
    return f"`{token}` cannot follow `{previous}`", "a stage reads `verb call(key=value), call option=value`"
