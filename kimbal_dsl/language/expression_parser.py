"""Parses the tokens of `where` and `derive` into expression trees, and words their syntax errors."""

from dataclasses import replace
from typing import Any

from lark import Token, UnexpectedToken, v_args
from lark.tree import Meta
from lark.visitors import Transformer_NonRecursive

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import character_text
from kimbal_dsl.expressions.tree import (
    KEYWORDS,
    Derivation,
    Expression,
    ExpressionError,
    RowStep,
    expression_of,
    size_fault,
)
from kimbal_dsl.io.raw import tidy_name
from kimbal_dsl.language.grammars import expression_grammar, parse_tokens
from kimbal_dsl.language.lexer import CLOSERS, OPENERS, join_continued_lines, string_text, tokenize
from kimbal_dsl.language.syntax_errors import span_of
from kimbal_dsl.language.verbs import VERBS

_START_RULES = {"where": "conditions", "derive": "derivations"}
_SPELLINGS = {"≥": ">=", "≤": "<=", "≠": "!=", "<>": "!=", "**": "^", "−": "-", "×": "*"}
_VALUE_TOKENS = ("NAME", "QUOTED_NAME", "NUMBER", "STRING")
# The fix for a character that other languages use in expressions.
_STRAY_FIXES = {
    "&": "write `and`",
    "!": "write `not`",
    "~": "write `not`",
    "%": "write `mod(x, y)` for a remainder, and a share without a space, as in `10%`",
    "$": "write a number without its currency",
    "`": "close it on the same line, round a column's name",
    **dict.fromkeys("\"'“”„‘’", "close the quote on the same line"),
}


def parse_steps(verb: Token, tokens: list[Token]) -> tuple[RowStep, ...]:
    """The condition of `where` or the derivations of `derive`, or an ExpressionError."""
    if not tokens:
        fix = f"write, for example, `{VERBS[verb].example}`"
        raise ExpressionError(f"`{verb}` needs something to work with", fix, span_of(verb))
    try:
        tree = parse_tokens(expression_grammar(), tokens, _START_RULES[verb])
    except UnexpectedToken as error:
        stop = next((index for index, token in enumerate(tokens) if token is error.token), len(tokens))
        raise _syntax_error(verb, tokens, stop) from None
    steps: tuple[RowStep, ...] = _TreeBuilder().transform(tree)
    if fault := next(filter(None, (size_fault(expression_of(step)) for step in steps)), None):
        raise fault
    return steps


def parse_derivations(text: str) -> tuple[Derivation, ...]:
    """The derivations in text such as `ltv = amount / price`, which may end in a comment."""
    verb, *tokens = join_continued_lines(tokenize(f"derive {text}"))
    if verb.type != "EXPRESSION_VERB" or any(token.type in ("VBAR", "_BREAK") for token in tokens):
        raise KimbalError(f"`{text[:60]}` is not one `derive` stage", "write `name = expression`")
    return tuple(step for step in parse_steps(verb, tokens) if isinstance(step, Derivation))


def name_text(token: Token) -> str:
    """The column's name in a NAME or QUOTED_NAME token."""
    return token[1:-1].replace("``", "`") if token.type == "QUOTED_NAME" else str(token)


def _syntax_error(verb: Token, tokens: list[Token], stop: int) -> ExpressionError:
    """The error for a parse that failed at `tokens[stop]`, or at the end if `stop` is their number."""
    open_brackets: list[Token] = []
    for token in tokens[:stop]:
        open_brackets = open_brackets[:-1] if token.type in CLOSERS else open_brackets
        open_brackets += [token] if token.type in OPENERS else []
    starts_item = stop < 2 or (tokens[stop - 2].type == "COMMA" or tokens[stop - 1].type == "COMMA")
    if verb == "derive" and starts_item and not open_brackets:
        fix = f"write, for example, `{VERBS['derive'].example}`; put an awkward name in backticks"
        return ExpressionError("`derive` takes `name = expression`", fix, span_of(tokens[max(stop - 1, 0)]))
    if stop < len(tokens):
        cause, fix = _unexpected_token(verb, tokens[stop], [verb, *tokens[:stop]], open_brackets)
        return ExpressionError(cause, fix, span_of(tokens[stop]))
    if open_brackets:
        opener = open_brackets[-1]
        return ExpressionError(
            f"this `{opener}` is never closed", f"add `{OPENERS[opener.type]}`", span_of(opener)
        )
    last = tokens[-1]
    fix = "write `is missing` or `is not missing`" if last.type == "IS" else f"finish it, or remove `{last}`"
    return ExpressionError(f"the expression ends after `{last}`", fix, span_of(last))


def _unexpected_token(
    verb: Token, token: Token, before: list[Token], open_brackets: list[Token]
) -> tuple[str, str]:
    """The cause and the fix for a token that cannot follow those `before` it."""
    previous, types = before[-1], [earlier.type for earlier in before[-2:]]
    cause = f"`{token}` cannot follow `{previous}`"
    if token.type == "STRAY":
        fix = _STRAY_FIXES.get(token, "put text in quotes, and an awkward column name in backticks")
        return f"{'a backtick' if token == '`' else character_text(token)} cannot stand here", fix
    if token.type == "EQUAL":
        return "`=` does not compare", "write `==`, `>=` or `<=`"
    if previous.type == "IS" or types == ["IS", "NOT"]:
        return cause, "write `is missing` or `is not missing`; compare values with `==`"
    if previous.type == "IN":
        return cause, 'write a list, as in `status in ["Late", "Default"]`'
    if token.type in CLOSERS and previous.type not in OPENERS:
        if not open_brackets:
            return f"this `{token}` closes nothing", "remove it"
        if token != (closer := OPENERS[open_brackets[-1].type]):
            return f"`{token}` does not close `{open_brackets[-1]}`", f"write `{closer}`"
    if previous.type not in (*_VALUE_TOKENS, *CLOSERS, "TRUE", "FALSE", "MISSING"):
        is_keyword = token.lower() in KEYWORDS
        return cause, "add a value; a column of this name goes in backticks" if is_keyword else "add a value"
    if token.type == "COMPARATOR":
        return "comparisons cannot be chained", "join them with `and`, as in `age >= 18 and age < 65`"
    if token.type == "COMMA":
        return "a comma cannot stand here", "join conditions with `and`, and write decimals with a point"
    if token in VERBS:
        return f"`{token}` starts a new stage", f"put `|` before `{token}`"
    joiner = "an operator or a comma" if verb == "derive" else "an operator"
    return f"nothing joins `{token}` to `{previous}`", f"add {joiner}, or put a name with spaces in backticks"


def _node(meta: Meta, kind: Any, text: str, *operands: Expression) -> Expression:
    return Expression(kind, text, operands, span=(meta.start_pos, meta.end_pos))


@v_args(meta=True)
class _TreeBuilder(Transformer_NonRecursive[Token, Any]):
    """Turns Lark's parse tree into row steps. Each method is named after its rule."""

    def leaf(self, meta: Meta, children: Any) -> Expression:
        [token] = children
        if token.type == "STRING":
            return _node(meta, "text", string_text(token))
        if token.type in ("NAME", "QUOTED_NAME"):
            return _node(meta, "column", name_text(token))
        return _node(meta, "number" if token.type == "NUMBER" else "constant", token.lower())

    def brackets(self, meta: Meta, children: Any) -> Expression:
        return replace(children[0], bracketed=True)

    def function(self, meta: Meta, children: Any) -> Expression:
        return _node(meta, "function", children[0].lower(), *children[1:])

    def prefix(self, meta: Meta, children: Any) -> Expression:
        operator, operand = children
        if operator.type == "PLUS":
            return operand
        return _node(meta, "operator", "not" if operator.type == "NOT" else "negative", operand)

    def binary(self, meta: Meta, children: Any) -> Expression:
        left, operator, right = children
        return _node(meta, "operator", _SPELLINGS.get(operator, operator.lower()), left, right)

    def membership(self, meta: Meta, children: Any) -> Expression:
        subject, negated, _, *items = children
        return _node(meta, "operator", "not in" if negated else "in", subject, *items)

    def missing_test(self, meta: Meta, children: Any) -> Expression:
        subject, _, negated, _ = children
        return _node(meta, "operator", "is not missing" if negated else "is missing", subject)

    def derivation(self, meta: Meta, children: Any) -> Derivation:
        name, expression = children
        return Derivation(tidy_name(name_text(name)), expression, span_of(name))

    def derivations(self, meta: Meta, children: Any) -> tuple[RowStep, ...]:
        return tuple(children)

    conditions = derivations
