"""The language's verbs as Python functions, with signatures and help from their declarations."""

import inspect
import keyword
import os
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from kimbal_dsl.api.values import Spec, as_spec, assemble, parse, single_call, split, value_of, word
from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.core.params import Parameter
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.language.arguments import bind, find_method, unfold
from kimbal_dsl.language.diagnostics import Faults, SpecText
from kimbal_dsl.language.reference import Topic, default_text, method_topic, verb_topic
from kimbal_dsl.language.tree import Argument, Call, Stage, Statement, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.registry import registry

Parameters = dict[str, Parameter]


def _python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _arguments(given: dict[str, Any], parameters: Parameters) -> tuple[Argument, ...]:
    """None leaves a parameter unset."""
    named = {name.removesuffix("_"): value for name, value in given.items() if value is not None}
    return tuple(
        Argument(Word(name), value_of(value, parameters[name].kind if name in parameters else None))
        for name, value in named.items()
    )


def _checked(stage: Stage) -> Spec:
    """A fault in a stage is raised where it is built, with the message that its text would get."""
    spec = assemble([Statement((stage,))])
    faults = Faults(SpecText(str(spec)))
    [stage] = spec.statements[0].stages
    verb = stage.verb.text
    checks = [(verb, Call(stage.verb, stage.options), VERBS[verb].parameters)]
    for call in (item for item in stage.items if isinstance(item, Call)):
        if verb == "data":
            checks.append((verb, call, VERBS[verb].parameters))
        elif verb in registry() and (method := find_method(verb, call.name, faults)):
            checks.append((f"{verb} {method.name}", call, method.parameters))
        elif verb == "eval" and call.name.text not in METRICS:
            faults.add(call.name, f"`{call.name.text}` is not a metric", suggest(call.name.text, METRICS))
    for owner, written, parameters in checks:
        for swept in unfold(written, parameters, faults):
            for call in unfold(swept, parameters, faults, tuning=verb in registry()):
                bind(call.arguments, parameters, owner, faults)
    faults.raise_any()
    return spec


def _documented(function: Callable[..., Spec], topic: Topic, positional: str = "") -> Callable[..., Spec]:
    each = inspect.Parameter
    parameters = [each(_python_name(p.name), each.KEYWORD_ONLY, default=p.default) for p in topic.parameters]
    rest = [each(positional, each.VAR_POSITIONAL)] if positional else []
    lines = [
        f"{_python_name(p.name)}{f' = {default_text(p)}' if default_text(p) else ''}\n"
        f"    {p.kind.text.rstrip('.')}. Takes {p.kind.describe()}."
        for p in topic.parameters
    ]
    blocks = [topic.text, inspect.getdoc(function), "\n".join(lines), f"As text: {topic.example}"]
    function.__doc__ = "\n\n".join(filter(None, blocks))
    function.__name__, function.__qualname__ = topic.title.split()[-1], topic.title.replace(" ", ".")
    function.__dict__["__signature__"] = inspect.Signature([*rest, *parameters], return_annotation=Spec)
    return function


class Verb:
    """A verb's methods as attributes. Calling the verb itself lists alternatives."""

    def __init__(self, name: str) -> None:
        self._name = name
        topic = verb_topic(name)
        members = "\n".join(f"{method}: {summary}" for method, summary in topic.members)
        self.__doc__ = f"{topic.text} `kim.{name}(a, b)` lists alternatives.\n\n{members}"

    def __call__(self, *alternatives: Any) -> Spec:
        if not alternatives:
            raise KimbalError(f"`{self._name}` needs a method", suggest("", dir(self)))
        return _checked(Stage(Word(self._name), tuple(single_call(one, self._name) for one in alternatives)))

    def __getattr__(self, name: str) -> Callable[..., Spec]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = registry()[self._name].get(name.removesuffix("_"))
        if method is None:
            raise AttributeError(f"`{self._name}` has no method `{name}`; {suggest(name, dir(self))}")

        def build(*unnamed: Any, **given: Any) -> Spec:
            arguments = (
                *(Argument(None, value_of(v, None)) for v in unnamed),
                *_arguments(given, method.parameters),
            )
            return _checked(Stage(Word(self._name), (Call(Word(method.name), arguments),)))

        return _documented(build, method_topic(self._name, method.name))

    def __dir__(self) -> list[str]:
        return [_python_name(name) for name in registry()[self._name]]

    def __repr__(self) -> str:
        return f"<kim.{self._name}: {', '.join(dir(self))}>"


links, reduce, resample, discretize = Verb("links"), Verb("reduce"), Verb("resample"), Verb("discretize")
mine, prune, vote, fit = Verb("mine"), Verb("prune"), Verb("vote"), Verb("fit")


def _verb(name: str, positional: str = "") -> Callable[[Callable[..., Spec]], Callable[..., Spec]]:
    return lambda function: _documented(function, verb_topic(name), positional)


def _options(verb: str, given: dict[str, Any]) -> tuple[Argument, ...]:
    return _arguments(given, VERBS[verb].parameters)


@_verb("data", "sources")
def data(*sources: Any, **options: Any) -> Spec:
    """A source is a name, a path or another `kim.data(…)`. Text with an ending or a `/` is a path."""
    calls = []
    for source in sources:
        if isinstance(source, Spec):
            call = single_call(source, "data")
        elif isinstance(source, str | os.PathLike):
            text = os.fspath(source)
            call = Call(word(text, quoted=not isinstance(source, str) or bool(PurePath(text).suffix)))
        else:
            raise KimbalError(
                f"a spec cannot hold a {type(source).__name__}", "pass it to `kim.run(spec, data=…)`"
            )
        calls.append(Call(call.name, call.arguments + _options("data", options)))
    if not calls:
        raise KimbalError("`data` needs a source", 'write, for example, `kim.data("clinic.csv")`')
    return _checked(Stage(Word("data"), tuple(calls)))


@_verb("eval", "metrics")
def eval(*metrics: Any, **options: Any) -> Spec:
    names = [
        name for metric in metrics for name in (metric.split(",") if isinstance(metric, str) else metric)
    ]
    calls = tuple(Call(word(str(name).strip())) for name in names)
    return _checked(Stage(Word("eval"), calls, _options("eval", options)))


@_verb("compare")
def compare(**options: Any) -> Spec:
    if isinstance(baseline := options.get("baseline"), Spec):
        name = baseline.statements[-1].name
        options["baseline"] = str(name or baseline)
    return _checked(Stage(Word("compare"), (), _options("compare", options)))


@_verb("expect", "comparisons")
def expect(*comparisons: str, **options: Any) -> Spec:
    """Each comparison is text, such as `"gmean >= 0.8"`."""
    match parse(f"expect {', '.join(map(str, comparisons))}").statements:
        case (Statement(stages=(Stage(items=items, options=()),)),) if items:
            return _checked(Stage(Word("expect"), items, _options("expect", options)))
    raise KimbalError("`expect` takes comparisons", 'write, for example, `kim.expect("gmean >= 0.8")`')


def let(name: str, pipeline: Spec | str) -> Spec:
    """Names a row of stages, for `kim.try_` to run."""
    lets, rows = split(as_spec(pipeline))
    if len(rows) != 1 or Word.of(name).quoted:
        raise KimbalError(
            "`let` takes a plain name and one row of stages", 'write `kim.let("a", kim.fit.tree())`'
        )
    return assemble([*lets, Statement(rows[0].stages, Word(name))])


def try_(*lets: Spec | str, **pipelines: Spec | str) -> Spec:
    """Runs whole pipelines as alternatives: `kim.try_(rules=kim.mine.car(), forest=kim.fit.forest())`.

    It also takes what `kim.let` gives, and the name of a `let` that stands elsewhere in the spec.
    """
    statements: list[Statement] = []
    names: list[Word] = []
    for given in (*lets, *(let(name, pipeline) for name, pipeline in pipelines.items())):
        own = () if isinstance(given, str) else as_spec(given).statements
        name = word(given) if isinstance(given, str) else own[-1].name if own else None
        if name is None:
            raise KimbalError(f"`{given}` has no name", "pass it by keyword: `kim.try_(name=…)`")
        statements += own
        names.append(name)
    return assemble([*statements, Statement((Stage(Word("try"), tuple(map(Call, names))),))])


def experiments(*parts: Spec | str) -> Spec:
    """One spec that holds several experiments, and any `let`s."""
    return assemble(statement for part in parts for statement in as_spec(part).statements)
