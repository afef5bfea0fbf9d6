"""What each word of a spec is, and what could stand in its place. Half-typed text is fine."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from lark import Token

from kimbal_dsl.core.params import Choice, Flag, Name, Nested, Parameter
from kimbal_dsl.language.layout import CLOSERS, OPENERS, significant
from kimbal_dsl.language.parser import grammar
from kimbal_dsl.language.reference import Topic, default_text, topics
from kimbal_dsl.language.syntax_faults import span_of
from kimbal_dsl.language.tree import Span, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.registry import registry

Role = Literal["verb", "let", "call", "key", "value"]
_WORDS = ("NAME", "STRING", "NUMBER")
_UNFINISHED = re.compile(r"""(?:"[^"\n]*|[\w.\-]*)\Z""")
_REST_OF_WORD = re.compile(r"[\w.\-]*")


@dataclass(frozen=True)
class Place:
    """One word. `owner` is the title of the help topic whose parameters apply there.

    `parameter` is the one that a key names or a value is for. `given` are the keys written before it.
    """

    span: Span
    text: str
    role: Role
    verb: str = ""
    owner: str = ""
    parameter: Parameter | None = None
    given: tuple[str, ...] = ()


@dataclass(frozen=True)
class Names:
    """What the spec's surroundings offer: `sources` as a spec writes them, and the data's own names.

    Where `about` is given, the columns and classes serve only a spec whose `named_sources` are those.
    """

    sources: tuple[Word, ...] = ()
    columns: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    about: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Completion:
    """`text` takes the place of `span`."""

    text: str
    meaning: str
    span: Span


@dataclass
class _Bracket:
    owner: str
    parameter: Parameter | None = None
    holds_values: bool = False
    given: list[str] = field(default_factory=list)


def parameters_under(owner: str) -> dict[str, Parameter]:
    verb, _, name = owner.partition(" ")
    if name in registry().get(verb, ()):
        return registry()[verb][name].parameters
    return VERBS[owner].parameters if owner in VERBS else {}


def _title(place: Place) -> str:
    """The help topic of a word that may be called."""
    if place.role == "call":
        return "data" if place.verb == "data" else f"{place.verb} {place.text}"
    kind = place.parameter.kind if place.parameter else None
    return f"{kind.verb} {place.text}" if place.role == "value" and isinstance(kind, Nested) else ""


def places(text: str) -> list[Place]:
    found: list[Place] = []
    stage: list[Token] = []
    for token in [*significant(grammar().lex(text)), None]:
        if token is None or token.type in ("VBAR", "_BREAK"):
            found += _stage_places(stage)
            stage = []
        else:
            stage.append(token)
    return found


def _stage_places(tokens: Sequence[Token]) -> Iterator[Place]:
    if tokens and tokens[0].type == "LET":
        yield Place(span_of(tokens[0]), "let", "verb")
        yield from (Place(span_of(name), str(name), "let") for name in tokens[1:2])
        tokens = tokens[3:]
    if not tokens or tokens[0].type != "NAME":
        return
    verb = str(tokens[0])
    yield (place := Place(span_of(tokens[0]), verb, "verb", verb))
    brackets = [_Bracket(verb)]
    for at, token in enumerate(tokens[1:], 1):
        inner, before = brackets[-1], tokens[at - 1].type
        if token.type in OPENERS:
            is_call = token.type == "LPAR" and place.text != "tune"
            brackets.append(_Bracket(_title(place)) if is_call else replace(inner, holds_values=True))
        elif token.type in CLOSERS and brackets[1:]:
            brackets.pop()
        elif token.type in _WORDS:
            named = [following.type for following in tokens[at + 1 : at + 2]] == ["EQUAL"]
            listed = not brackets[1:] and (at == 1 or before == "COMMA") and not inner.given
            role: Role = "key"
            if inner.holds_values or before in ("EQUAL", "OPERATOR") or token.type == "NUMBER":
                role = "value"
            elif listed and not named and verb != "compare":
                role = "call"
            if role == "key":
                inner.parameter = parameters_under(inner.owner).get(token)
            parameter = None if role == "call" else inner.parameter
            place = Place(span_of(token), str(token), role, verb, inner.owner, parameter, tuple(inner.given))
            inner.given += [str(token)] * (role == "key")
            yield place


def named_sources(found: Sequence[Place]) -> tuple[str, ...]:
    """As they are written, also in a `data` stage that does not parse yet."""
    return tuple(dict.fromkeys(p.text for p in found if (p.role, p.verb) == ("call", "data")))


def explain(found: Sequence[Place], offset: int) -> Topic | None:
    """Help on the word at this offset, or on the last one before it."""
    place = next((place for place in reversed(found) if place.span.start <= offset), None)
    if place is None:
        return None
    every = topics()
    if place.role in ("verb", "let"):
        return every.get("let" if place.role == "let" else place.text)
    if place.role == "value" and place.text == "tune":
        return every["tune"]
    if title := _title(place).replace("expect ", "eval "):
        return every.get(title) or every.get(place.verb)
    if parameter := place.parameter:
        default = f" Default: `{text}`." if (text := default_text(parameter)) else ""
        meaning = f"{parameter.kind.text.rstrip('.')}. Takes {parameter.kind.describe()}.{default}"
        return replace(every[place.owner], title=f"{place.owner} › {parameter.name}", text=meaning)
    return every.get(place.owner)


def complete(text: str, offset: int, names: Names) -> list[Completion]:
    """What could finish the word that ends at `offset`: those that start like it, then those that hold it."""
    line_start = text.rfind("\n", 0, offset) + 1
    line = text[line_start:offset]
    closed = max((span_of(t).end for t in grammar().lex(line) if t.type == "STRING"), default=0)
    typed = match[0] if (match := _UNFINISHED.search(line, closed)) else ""
    start = offset - len(typed)
    found = places(text[:start] + "x")
    if not found or found[-1].span.start != start:  # In a comment, or where no word can stand.
        return []
    rest = match[0] if (match := _REST_OF_WORD.match(text, offset)) else ""
    end = offset + len(rest)
    closer = '"' if typed.startswith('"') else "=" if found[-1].role == "key" else None
    span = Span(start, end + (text[end : end + 1] == closer))
    every = places(text)
    lets = [place.text for place in every if place.role == "let"]
    if names.about not in (None, named_sources(every)):
        names = Names(names.sources)
    wanted = typed.removeprefix('"').casefold()
    ranked = [
        (not word.lstrip('"').casefold().startswith(wanted), Completion(word, meaning, span))
        for word, meaning in _offers(found[-1], names, lets).items()
        if wanted in word.casefold()
    ]
    return [offer for inside, offer in sorted(ranked, key=lambda pair: pair[0]) if not inside or wanted[1:]]


def _offers(place: Place, names: Names, lets: list[str]) -> dict[str, str]:
    if place.role == "verb":
        return {name: verb.text for name, verb in VERBS.items()} | {"let": topics()["let"].text}
    if place.role == "key":
        unset = (p for p in parameters_under(place.owner).values() if p.name not in place.given)
        return {f"{p.name}=": p.kind.text for p in unset}
    if place.role == "value":
        return _values(place, names, lets)
    if place.role == "let":
        return {}
    if place.verb == "data":
        return {str(source): "file" if source.quoted else "sample" for source in names.sources}
    if place.verb == "try":
        return dict.fromkeys(lets, "named pipeline")
    topic = topics().get("eval" if place.verb == "expect" else place.verb)
    return dict(topic.members) if topic else {}


def _values(place: Place, names: Names, lets: list[str]) -> dict[str, str]:
    if place.parameter is None:
        return {}
    kind = place.parameter.kind
    offers = dict.fromkeys(kind.words, "")
    if isinstance(kind, Name):
        files = [source.text for source in names.sources if source.quoted]
        known = {"column": names.columns, "class": names.classes, "pipeline": lets, "path": files}
        words = (Word(name, True) if kind.of == "path" else Word.of(name) for name in known.get(kind.of, ()))
        return offers | dict.fromkeys(map(str, words), kind.of)
    if default := default_text(place.parameter):
        offers[default] = "the default"
    if isinstance(kind, Nested):
        methods = registry()[kind.verb].values()
        offers |= {m.name: m.summary for m in methods if not kind.takes or kind.takes in m.takes}
    for word in kind.choices if isinstance(kind, Choice) else ("true", "false") * isinstance(kind, Flag):
        offers.setdefault(word, "")
    return offers | ({"tune(": topics()["tune"].text} if " " in place.owner else {})
