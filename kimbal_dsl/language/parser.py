"""The parser: source text to AST, with error recovery at each stage."""

from dataclasses import replace
from itertools import accumulate
from typing import Any

from lark import Token, Transformer, UnexpectedToken, v_args
from lark.tree import Meta

from kimbal_dsl.expressions.tree import ExpressionError
from kimbal_dsl.language.diagnostics import Diagnostic, DiagnosticCollector, SpecText
from kimbal_dsl.language.expression_parser import parse_steps
from kimbal_dsl.language.grammars import parse_tokens, spec_grammar
from kimbal_dsl.language.lexer import CLOSERS, OPENERS, join_continued_lines, string_text, tokenize
from kimbal_dsl.language.syntax_errors import describe_syntax_error, span_of
from kimbal_dsl.language.syntax_tree import (
    Argument,
    Call,
    Comparison,
    List,
    Number,
    Span,
    SpecNode,
    Stage,
    Statement,
    Word,
)

# Keeps the recursive passes over the AST far from Python's recursion limit.
_MAX_NESTING = 20


def parse(source: SpecText) -> SpecNode:
    """The AST, or a SpecError with every syntax error."""
    diagnostics = DiagnosticCollector(source)
    spec = parse_with_recovery(diagnostics)
    diagnostics.raise_if_any()
    return spec


def parse_with_recovery(diagnostics: DiagnosticCollector) -> SpecNode:
    """Parse `diagnostics.source` with error recovery: stages with syntax errors are reported and left out."""
    recovered: list[Token] = []
    stage_tokens: list[Token] = []
    separator: Token | None = None
    for token in [*join_continued_lines(tokenize(diagnostics.source.text)), None]:
        if token is not None and token.type not in ("VBAR", "_BREAK"):
            stage_tokens.append(token)
            continue
        if stage_tokens or separator or token:
            recovered += _recover_stage(stage_tokens, separator, token, diagnostics)
        recovered += [token] if token else []
        stage_tokens, separator = [], token
    return _AstBuilder().transform(parse_tokens(spec_grammar(), recovered, "start"))


def _recover_stage(
    stage_tokens: list[Token], before: Token | None, after: Token | None, diagnostics: DiagnosticCollector
) -> list[Token]:
    """One stage's tokens or, after a diagnostic, an error token. `before` and `after` are its separators."""
    follows_bar = before is not None and before.type == "VBAR"
    if not stage_tokens:
        bar = before if follows_bar else after
        assert bar is not None
        diagnostics.add(span_of(bar), "a stage is missing beside this `|`", "add one, or remove the bar")
        return [Token.new_borrow_pos("FAULTY", "", bar)]
    error = _nesting_error(stage_tokens)
    try:
        stage_tokens = stage_tokens if error else _parse_expression_stage(stage_tokens)
    except ExpressionError as fault:
        error = Diagnostic(fault.span and Span(*fault.span), fault.cause, fault.fix)
    error = error or _syntax_error(stage_tokens, follows_bar)
    if error is None:
        return stage_tokens
    diagnostics.add(error.span, error.reason, error.fix)
    names_a_let = not follows_bar and [token.type for token in stage_tokens[:3]] == ["LET", "NAME", "EQUAL"]
    return [*(stage_tokens[:3] if names_a_let else []), Token.new_borrow_pos("FAULTY", "", stage_tokens[-1])]


def _nesting_error(stage_tokens: list[Token]) -> Diagnostic | None:
    depths = accumulate((token.type in OPENERS) - (token.type in CLOSERS) for token in stage_tokens)
    for token, depth in zip(stage_tokens, depths, strict=True):
        if depth > _MAX_NESTING:
            reason = f"brackets nest more than {_MAX_NESTING} deep, which is the limit"
            return Diagnostic(span_of(token), reason, "flatten the value")
    return None


def _parse_expression_stage(stage_tokens: list[Token]) -> list[Token]:
    """The tokens, with those of a `where` or `derive` stage parsed into one whose value is the Stage."""
    for index, verb in enumerate(stage_tokens):
        if verb.type == "EXPRESSION_VERB":
            span, steps = span_of(verb, stage_tokens[-1]), parse_steps(verb, stage_tokens[index + 1 :])
            parsed = Token.new_borrow_pos("EXPRESSION_STAGE", str(verb), verb)
            parsed.value, parsed.end_pos = (
                Stage(Word(str(verb), span=span_of(verb)), steps, span=span),
                span.end,
            )
            return [*stage_tokens[:index], parsed]
    return stage_tokens


def _syntax_error(stage_tokens: list[Token], follows_bar: bool) -> Diagnostic | None:
    """The first syntax error in one stage's tokens."""
    if follows_bar and stage_tokens[0].type == "LET":
        return Diagnostic(span_of(stage_tokens[0]), "`let` starts a statement", "remove the `|` before it")
    try:
        parse_tokens(spec_grammar(), stage_tokens, "piece")
    except UnexpectedToken as error:
        stop = next(
            (index for index, token in enumerate(stage_tokens) if token is error.token), len(stage_tokens)
        )
        return describe_syntax_error(stage_tokens, stop, set(error.expected))
    return None


def _span(meta: Meta) -> Span:
    return Span(meta.start_pos, meta.end_pos)


@v_args(meta=True)
class _AstBuilder(Transformer[Token, SpecNode]):
    """Turns Lark's parse tree into the AST. Each method is named after its terminal or rule."""

    def NAME(self, token: Token) -> Word:
        return Word(str(token), span=span_of(token))

    def STRING(self, token: Token) -> Word:
        return Word(string_text(token), quoted=True, span=span_of(token))

    def EXPRESSION_STAGE(self, token: Token) -> Any:
        return token.value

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
        return Statement(stages, is_complete=len(stages) == len(parts), span=_span(meta))

    def definition(self, meta: Meta, children: Any) -> Statement:
        _, name, statement = children
        return replace(statement, name=name, span=_span(meta))

    def start(self, meta: Meta, statements: Any) -> SpecNode:
        return SpecNode(tuple(statements))
