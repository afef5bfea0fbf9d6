"""Code completion and hover help. They work on tokens, so half-typed text is fine."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from lark import Token

from kimbal_dsl.core.params import Choice, Flag, Name, Nested, Parameter, positional_parameter
from kimbal_dsl.language.expression_help import ExpressionRole, expression_candidates, expression_words
from kimbal_dsl.language.lexer import CLOSERS, EXPRESSION_VERBS, OPENERS, join_continued_lines, tokenize
from kimbal_dsl.language.reference import Topic, all_topics, default_text
from kimbal_dsl.language.syntax_errors import span_of
from kimbal_dsl.language.syntax_tree import Span, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.registry import registry

Role = Literal["verb", "let", "call", "key", "value"] | ExpressionRole
# In characters, and far more than anyone types. Text beyond it is neither highlighted nor completed.
MAX_ANALYZED_LENGTH = 20_000
_WORD_TOKENS = ("NAME", "STRING", "NUMBER")
_PARTIAL_WORD = re.compile(r"""(?:"[^"\n]*|[\w.\-]*)\Z""")
# In an expression a hyphen is a minus, and a name may be in backticks.
_PARTIAL_OPERAND = re.compile(r"""(?:["'`][^\n]*|[\w.]*)\Z""")
_REST_OF_OPERAND = re.compile(r"[\w.]*")
_REST_OF_WORD = re.compile(r"[\w.\-]*")


@dataclass(frozen=True)
class WordContext:
    """One word and its syntactic context. `owner` is the title of the help topic whose parameters apply.

    `parameter` is the one that a key names or a value is for. `previous_keys` are those written before it.
    """

    span: Span
    text: str
    role: Role
    verb: str = ""
    owner: str = ""
    parameter: Parameter | None = None
    previous_keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class CompletionScope:
    """The completion scope: `sources` as a spec writes them, and the data's columns and classes.

    With `for_sources`, the columns and classes serve only a spec whose `named_sources` are those.
    """

    sources: tuple[Word, ...] = ()
    columns: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    for_sources: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Completion:
    """A completion item: `text` replaces `span`, and `description` is shown beside it."""

    text: str
    description: str
    span: Span


@dataclass
class _BracketScope:
    """The analysis's state inside one open bracket, or at the top level of a stage."""

    owner: str
    parameter: Parameter | None = None
    holds_values: bool = False
    previous_keys: list[str] = field(default_factory=list)


def _topic_parameters(owner: str) -> dict[str, Parameter]:
    """The parameters of the verb or method whose help topic has this title."""
    verb, _, name = owner.partition(" ")
    if name in registry().get(verb, ()):
        return registry()[verb][name].parameters
    return VERBS[owner].parameters if owner in VERBS else {}


def _callee_topic(context: WordContext) -> str:
    """The help topic's title for a word that may be called; else empty."""
    if context.role == "call":
        return "data" if context.verb == "data" else f"{context.verb} {context.text}"
    kind = context.parameter.kind if context.parameter else None
    return f"{kind.verb} {context.text}" if context.role == "value" and isinstance(kind, Nested) else ""


def analyze_words(text: str) -> list[WordContext]:
    """The context of each word in the text, in order."""
    contexts: list[WordContext] = []
    stage: list[Token] = []
    for token in [*join_continued_lines(tokenize(text)), None]:
        if token is None or token.type in ("VBAR", "_BREAK"):
            contexts += _analyze_stage(stage)
            stage = []
        else:
            stage.append(token)
    return contexts


def _analyze_stage(tokens: Sequence[Token]) -> Iterator[WordContext]:
    """The context of each word in one stage's tokens."""
    if tokens and tokens[0].type == "LET":
        yield WordContext(span_of(tokens[0]), "let", "verb")
        yield from (WordContext(span_of(name), str(name), "let") for name in tokens[1:2])
        tokens = tokens[3:]
    if tokens and tokens[0].type == "EXPRESSION_VERB":
        verb = str(tokens[0])
        yield WordContext(span_of(tokens[0]), verb, "verb", verb)
        for token, text, expression_role in expression_words(verb, tokens[1:]):
            yield WordContext(span_of(token), text, expression_role, verb, verb)
    if not tokens or tokens[0].type != "NAME":
        return
    verb = str(tokens[0])
    yield (context := WordContext(span_of(tokens[0]), verb, "verb", verb))
    brackets = [_BracketScope(verb)]
    for index, token in enumerate(tokens[1:], 1):
        bracket, previous_type = brackets[-1], tokens[index - 1].type
        if token.type in OPENERS:
            is_call = token.type == "LPAR" and context.text != "tune"
            brackets.append(
                _BracketScope(_callee_topic(context)) if is_call else replace(bracket, holds_values=True)
            )
        elif token.type in CLOSERS and len(brackets) > 1:
            brackets.pop()
        elif token.type in _WORD_TOKENS:
            is_keyword = [following.type for following in tokens[index + 1 : index + 2]] == ["EQUAL"]
            starts_item = (
                len(brackets) == 1 and (index == 1 or previous_type == "COMMA") and not bracket.previous_keys
            )
            role: Role = "key"
            unnamed = positional_parameter(_topic_parameters(bracket.owner))
            # A bare word there may yet become a name, so only a number, a text or a list is a value.
            if unnamed and previous_type in OPENERS and (token.type != "NAME" or bracket.holds_values):
                bracket.parameter, role = unnamed, "value"
            if bracket.holds_values or previous_type in ("EQUAL", "OPERATOR") or token.type == "NUMBER":
                role = "value"
            elif starts_item and not is_keyword and verb != "compare":
                role = "call"
            if role == "key":
                bracket.parameter = _topic_parameters(bracket.owner).get(token)
            parameter = None if role == "call" else bracket.parameter
            context = WordContext(
                span_of(token), str(token), role, verb, bracket.owner, parameter, tuple(bracket.previous_keys)
            )
            if role == "key":
                bracket.previous_keys.append(str(token))
            yield context


def named_sources(contexts: Sequence[WordContext]) -> tuple[str, ...]:
    """The data sources as they are written, also in a `data` stage that does not parse yet."""
    return tuple(dict.fromkeys(p.text for p in contexts if (p.role, p.verb) == ("call", "data")))


def hover_help(contexts: Sequence[WordContext], offset: int) -> Topic | None:
    """Hover help for the word at this offset, or for the last one before it."""
    context = next((context for context in reversed(contexts) if context.span.start <= offset), None)
    if context is None:
        return None
    topics = all_topics()
    if context.role in ("verb", "let"):
        return topics.get("let" if context.role == "let" else context.text)
    if context.role == "function":
        return topics.get(f"derive {context.text.lower()}") or topics[context.verb]
    if context.role == "value" and context.text == "tune":
        return topics["tune"]
    if title := _callee_topic(context).replace("expect ", "eval "):
        return topics.get(title) or topics.get(context.verb)
    if parameter := context.parameter:
        default = f" Default: `{text}`." if (text := default_text(parameter)) else ""
        meaning = parameter.kind.help_text() + default
        return replace(topics[context.owner], title=f"{context.owner} › {parameter.name}", text=meaning)
    return topics.get(context.owner)


def complete(text: str, offset: int, scope: CompletionScope) -> list[Completion]:
    """Completions of the word that ends at `offset`: prefix matches first, then substring matches."""
    line_start = text.rfind("\n", 0, offset) + 1
    quoted = (span_of(t).end for t in tokenize(text[:offset]) if t.type in ("STRING", "QUOTED_NAME"))
    earlier = analyze_words(text[:offset])
    in_expression = bool(earlier) and earlier[-1].verb in EXPRESSION_VERBS
    partial, rest_of = (
        (_PARTIAL_OPERAND, _REST_OF_OPERAND) if in_expression else (_PARTIAL_WORD, _REST_OF_WORD)
    )
    prefix = match[0] if (match := partial.search(text[:offset], max([line_start, *quoted]))) else ""
    if in_expression and prefix.startswith(('"', "'")):
        return []
    start = offset - len(prefix)
    contexts = analyze_words(text[:start] + "x")
    if not contexts or contexts[-1].span.start != start:  # In a comment, or where no word can stand.
        return []
    rest = match[0] if (match := rest_of.match(text, offset)) else ""
    end = offset + len(rest)
    closer = prefix[0] if prefix.startswith(('"', "`")) else "=" if contexts[-1].role == "key" else None
    span = Span(start, end + (text[end : end + 1] == closer))
    all_contexts = analyze_words(text)
    lets = [context.text for context in all_contexts if context.role == "let"]
    if scope.for_sources not in (None, named_sources(all_contexts)):
        scope = CompletionScope(scope.sources)
    derived = (
        c.text for c in all_contexts if c.role == "derived" and not (in_expression and c.span.start > start)
    )
    scope = replace(scope, columns=tuple(dict.fromkeys((*scope.columns, *derived))))
    query = prefix.lstrip('"`').casefold()
    ranked = [
        (not word.lstrip('"`').casefold().startswith(query), Completion(word, meaning, span))
        for word, meaning in _candidates(contexts[-1], scope, lets).items()
        if query in word.casefold()
    ]
    return [
        completion
        for is_infix, completion in sorted(ranked, key=lambda pair: pair[0])
        if not is_infix or len(query) > 1
    ]


def _candidates(context: WordContext, scope: CompletionScope, lets: list[str]) -> dict[str, str]:
    """Every word that may stand in this context, with its description."""
    if context.role == "verb":
        return {name: verb.text for name, verb in VERBS.items()} | {"let": all_topics()["let"].text}
    if context.verb in EXPRESSION_VERBS:
        return expression_candidates(context.role, scope.columns)
    if context.role == "key":
        unset = (p for p in _topic_parameters(context.owner).values() if p.name not in context.previous_keys)
        return {f"{p.name}=": p.kind.text for p in unset}
    if context.role == "value":
        values = _value_candidates(context, scope, lets)
        is_unnamed = context.parameter and context.parameter.kind.positional and not context.previous_keys
        return _candidates(replace(context, role="key"), scope, lets) if is_unnamed and not values else values
    if context.role == "let":
        return {}
    if context.verb == "data":
        return {str(source): "file" if source.quoted else "sample" for source in scope.sources}
    if context.verb == "try":
        return dict.fromkeys(lets, "named pipeline")
    topic = all_topics().get("eval" if context.verb == "expect" else context.verb)
    return dict(topic.members) if topic else {}


def _value_candidates(context: WordContext, scope: CompletionScope, lets: list[str]) -> dict[str, str]:
    """The values that the context's parameter takes, with their descriptions."""
    if context.parameter is None:
        return {}
    kind = context.parameter.kind
    candidates = dict.fromkeys(kind.words, "")
    if isinstance(kind, Name):
        files = [source.text for source in scope.sources if source.quoted]
        names_by_kind = {"column": scope.columns, "class": scope.classes, "pipeline": lets, "path": files}
        words = (
            Word(name, True) if kind.of == "path" else Word.of(name)
            for name in names_by_kind.get(kind.of, ())
        )
        return candidates | dict.fromkeys(map(str, words), kind.of)
    if default := default_text(context.parameter):
        candidates[default] = "the default"
    if isinstance(kind, Nested):
        methods = registry()[kind.verb].values()
        candidates |= {m.name: m.summary for m in methods if not kind.takes or kind.takes in m.takes}
    if isinstance(kind, Choice | Flag):
        for word in kind.choices if isinstance(kind, Choice) else ("true", "false"):
            candidates.setdefault(word, "")
    if " " in context.owner:  # A method's topic is `verb name`, and only methods can be tuned.
        candidates["tune("] = all_topics()["tune"].text
    return candidates
