"""The language's verbs as Python functions, with signatures and help from their declarations."""

import inspect
import keyword
import os
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from kimbal_dsl.api.values import (
    Spec,
    as_spec,
    assemble,
    make_word,
    parse,
    python_to_ast,
    single_call,
    split_statements,
)
from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.core.params import Parameter, positional_parameter
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.expressions.tree import quote_name
from kimbal_dsl.language.arguments import bind_arguments, expand_call, find_method
from kimbal_dsl.language.diagnostics import DiagnosticCollector, SpecText
from kimbal_dsl.language.reference import Topic, default_text, method_topic, verb_topic
from kimbal_dsl.language.synonyms import suggest_metric
from kimbal_dsl.language.syntax_tree import Argument, Call, Stage, Statement, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.row_steps import row_steps

Parameters = dict[str, Parameter]


def _python_name(name: str) -> str:
    """The name, with a trailing underscore if it is a Python keyword."""
    return f"{name}_" if keyword.iskeyword(name) else name


def _keyword_arguments(keywords: dict[str, Any], parameters: Parameters) -> tuple[Argument, ...]:
    """Python keywords as AST arguments. None leaves a parameter unset."""
    named = {name.removesuffix("_"): value for name, value in keywords.items() if value is not None}
    return tuple(
        Argument(Word(name), python_to_ast(value, parameters[name].kind if name in parameters else None))
        for name, value in named.items()
    )


def _validate_stage(stage: Stage) -> Spec:
    """The one-stage spec. An error is raised here, with the message that its text would get."""
    spec = assemble([Statement((stage,))])
    diagnostics = DiagnosticCollector(SpecText(str(spec)))
    [stage] = spec.statements[0].stages
    verb = stage.verb.text
    checks = [(verb, Call(stage.verb, stage.options), VERBS[verb].parameters)]
    for call in (item for item in stage.items if isinstance(item, Call)):
        if verb == "data":
            checks.append((verb, call, VERBS[verb].parameters))
        elif verb in registry() and (method := find_method(verb, call.name, diagnostics)):
            checks.append((f"{verb} {method.name}", call, method.parameters))
        elif verb == "eval" and call.name.text not in METRICS:
            diagnostics.add(call.name, f"`{call.name.text}` is not a metric", suggest_metric(call.name.text))
    for owner, original, parameters in checks:
        for swept in expand_call(original, parameters, diagnostics):
            for call in expand_call(swept, parameters, diagnostics, tuning=verb in registry()):
                bind_arguments(call.arguments, parameters, owner, diagnostics)
    diagnostics.raise_if_any()
    return spec


def _attach_help(function: Callable[..., Spec], topic: Topic, positional: str = "") -> Callable[..., Spec]:
    """Give the function the topic's name, docstring and signature. `positional` names its `*args`."""
    parameters = [
        inspect.Parameter(
            _python_name(p.name),
            inspect.Parameter.POSITIONAL_OR_KEYWORD if p.kind.positional else inspect.Parameter.KEYWORD_ONLY,
            default=p.default,
        )
        for p in topic.parameters
    ]
    rest = [inspect.Parameter(positional, inspect.Parameter.VAR_POSITIONAL)] if positional else []
    lines = [
        f"{_python_name(p.name)}{f' = {default_text(p)}' if default_text(p) else ''}\n"
        f"    {p.kind.help_text()}"
        for p in topic.parameters
    ]
    blocks = [topic.text, inspect.getdoc(function), "\n".join(lines), f"As text: {topic.example}"]
    function.__doc__ = "\n\n".join(filter(None, blocks))
    function.__name__, function.__qualname__ = topic.title.split()[-1], topic.title.replace(" ", ".")
    function.__dict__["__signature__"] = inspect.Signature([*rest, *parameters], return_annotation=Spec)
    return function


class VerbBuilder:
    """A verb's methods as attributes. Calling the verb itself lists alternatives."""

    def __init__(self, name: str) -> None:
        self._name = name
        topic = verb_topic(name)
        members = "\n".join(f"{method}: {summary}" for method, summary in topic.members)
        self.__doc__ = f"{topic.text} `kim.{name}(a, b)` lists alternatives.\n\n{members}"

    def __call__(self, *alternatives: Any) -> Spec:
        if not alternatives:
            raise KimbalError(f"`{self._name}` needs a method", suggest("", dir(self)))
        return _validate_stage(
            Stage(
                Word(self._name), tuple(single_call(alternative, self._name) for alternative in alternatives)
            )
        )

    def __getattr__(self, name: str) -> Callable[..., Spec]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = registry()[self._name].get(name.removesuffix("_"))
        if method is None:
            raise AttributeError(f"`{self._name}` has no method `{name}`; {suggest(name, dir(self))}")

        def build(*positional: Any, **keywords: Any) -> Spec:
            unnamed = positional_parameter(method.parameters)
            arguments = (
                *(
                    Argument(None, python_to_ast(value, unnamed.kind if unnamed else None))
                    for value in positional
                ),
                *_keyword_arguments(keywords, method.parameters),
            )
            return _validate_stage(Stage(Word(self._name), (Call(Word(method.name), arguments),)))

        return _attach_help(build, method_topic(self._name, method.name))

    def __dir__(self) -> list[str]:
        return [_python_name(name) for name in registry()[self._name]]

    def __repr__(self) -> str:
        return f"<kim.{self._name}: {', '.join(dir(self))}>"


links = VerbBuilder("links")
aggregate = VerbBuilder("aggregate")
reduce = VerbBuilder("reduce")
resample = VerbBuilder("resample")
discretize = VerbBuilder("discretize")
mine = VerbBuilder("mine")
prune = VerbBuilder("prune")
vote = VerbBuilder("vote")
fit = VerbBuilder("fit")
decide = VerbBuilder("decide")


def _with_verb_help(name: str, positional: str = "") -> Callable[[Callable[..., Spec]], Callable[..., Spec]]:
    """A decorator that attaches this verb's help."""
    return lambda function: _attach_help(function, verb_topic(name), positional)


def _verb_options(verb: str, keywords: dict[str, Any]) -> tuple[Argument, ...]:
    return _keyword_arguments(keywords, VERBS[verb].parameters)


@_with_verb_help("data", "sources")
def data(*sources: Any, **options: Any) -> Spec:
    """A source is a name, a path or another `kim.data(…)`. Text with an ending or a `/` is a path."""
    calls = []
    for source in sources:
        if isinstance(source, Spec):
            call = single_call(source, "data")
        elif isinstance(source, str | os.PathLike):
            text = os.fspath(source)
            call = Call(make_word(text, quoted=not isinstance(source, str) or bool(PurePath(text).suffix)))
        else:
            raise KimbalError(
                f"a spec cannot hold a {type(source).__name__}", "pass it to `kim.run(spec, data=…)`"
            )
        calls.append(Call(call.name, call.arguments + _verb_options("data", options)))
    if not calls:
        raise KimbalError("`data` needs a source", 'write, for example, `kim.data("clinic.csv")`')
    return _validate_stage(Stage(Word("data"), tuple(calls)))


def _expression_stage(verb: str, text: str) -> Spec:
    """The spec of one `where` or `derive` stage. Its columns are checked once there is data."""
    spec = parse(f"{verb} {text}")
    stages = [stage for statement in spec.statements for stage in statement.stages]
    if stages[1:] or stages[0].verb.text != verb or stages[0].options:
        raise KimbalError(f"`{verb}` takes expressions alone", "join further stages with `|`")
    diagnostics = DiagnosticCollector(SpecText(f"{verb} {text}"))
    row_steps(stages, diagnostics)
    diagnostics.raise_if_any()
    return spec


def where(condition: str) -> Spec:
    """Keeps the rows for which a condition holds, in training and scoring: `kim.where("age >= 21")`."""
    return _expression_stage("where", condition)


def derive(*definitions: str, **expressions: str) -> Spec:
    """Computes new columns from each row: `kim.derive(ltv="amount / price")` or `kim.derive("a = b")`."""
    named = (f"{quote_name(name)} = {expression}" for name, expression in expressions.items())
    return _expression_stage("derive", ", ".join([*map(str, definitions), *named]))


@_with_verb_help("eval", "metrics")
def eval(*metrics: Any, **options: Any) -> Spec:
    names = [
        name for metric in metrics for name in (metric.split(",") if isinstance(metric, str) else metric)
    ]
    calls = tuple(Call(make_word(str(name).strip())) for name in names)
    return _validate_stage(Stage(Word("eval"), calls, _verb_options("eval", options)))


@_with_verb_help("compare")
def compare(**options: Any) -> Spec:
    if isinstance(baseline := options.get("baseline"), Spec):
        name = baseline.statements[-1].name
        options["baseline"] = str(name or baseline)
    return _validate_stage(Stage(Word("compare"), (), _verb_options("compare", options)))


@_with_verb_help("expect", "comparisons")
def expect(*comparisons: str, **options: Any) -> Spec:
    """Each comparison is text, such as `"gmean >= 0.8"`."""
    match parse(f"expect {', '.join(map(str, comparisons))}").statements:
        case (Statement(stages=(Stage(items=items, options=()),)),) if items:
            return _validate_stage(Stage(Word("expect"), items, _verb_options("expect", options)))
    raise KimbalError("`expect` takes comparisons", 'write, for example, `kim.expect("gmean >= 0.8")`')


def let(name: str, pipeline: Spec | str) -> Spec:
    """Names a row of stages, for `kim.try_` to run."""
    lets, experiments = split_statements(as_spec(pipeline))
    if len(experiments) != 1 or Word.of(name).quoted:
        raise KimbalError(
            "`let` takes a plain name and one row of stages", 'write `kim.let("a", kim.fit.tree())`'
        )
    return assemble([*lets, Statement(experiments[0].stages, Word(name))])


def try_(*lets: Spec | str, **pipelines: Spec | str) -> Spec:
    """Runs whole pipelines as alternatives: `kim.try_(rules=kim.mine.car(), forest=kim.fit.forest())`.

    It also takes what `kim.let` gives, and the name of a `let` that stands elsewhere in the spec.
    """
    statements: list[Statement] = []
    names: list[Word] = []
    for argument in (*lets, *(let(name, pipeline) for name, pipeline in pipelines.items())):
        definitions = () if isinstance(argument, str) else as_spec(argument).statements
        name = (
            make_word(argument)
            if isinstance(argument, str)
            else definitions[-1].name
            if definitions
            else None
        )
        if name is None:
            raise KimbalError(f"`{argument}` has no name", "pass it by keyword: `kim.try_(name=…)`")
        statements += definitions
        names.append(name)
    return assemble([*statements, Statement((Stage(Word("try"), tuple(map(Call, names))),))])


def experiments(*parts: Spec | str) -> Spec:
    """One spec that holds several experiments, and any `let`s."""
    return assemble(statement for part in parts for statement in as_spec(part).statements)
