"""Rewrites a plan's method stages so that nothing is left to a default or implied."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from kimbal_dsl.core.params import Nested, Parameter
from kimbal_dsl.language.arguments import name_argument
from kimbal_dsl.language.reference import explicit_arguments, step_call
from kimbal_dsl.language.syntax_tree import Argument, Call, List, Span, Stage, Statement, Value, Word
from kimbal_dsl.methods.declare import METHOD_VERBS, Method, Step
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.model import Pipeline, Plan, StageChoice
from kimbal_dsl.plan.pipelines import PIPELINE_VERBS

# Past this, a `let` for each pipeline would outgrow the limit on a spec's length.
_MAX_EXPANDED_PIPELINES = 1_000
_ImpliedStages = tuple[tuple[Stage, ...], tuple[Stage, ...]]


def with_defaults(
    arguments: Sequence[Argument], parameters: dict[str, Parameter], defaults: dict[str, object]
) -> tuple[Argument, ...]:
    """The arguments in declared order, joined by each default that none of them rules out."""
    written = {str(name_argument(argument, parameters).key): argument for argument in arguments}
    excluded = {parameters[name].kind.excludes for name in written}
    complete = {
        str(argument.key): argument
        for argument in explicit_arguments(defaults, parameters)
        if str(argument.key) not in excluded and parameters[str(argument.key)].kind.excludes not in written
    }
    for name, argument in written.items():
        kind = parameters[name].kind
        complete[name] = (
            replace(argument, value=_explicit_value(argument.value, kind))
            if isinstance(kind, Nested)
            else argument
        )
    return tuple(complete[name] for name in parameters if name in complete)


def _explicit_value(value: Value, kind: Nested) -> Value:
    """A nested method, or a sweep or `tune` of them, with its defaults written out."""
    if isinstance(value, List):
        return List(tuple(_explicit_value(item, kind) for item in value.items))
    call = Call(value) if isinstance(value, Word) and value.text not in kind.words else value
    if not isinstance(call, Call):
        return value
    if call.name.text == "tune":
        return Call(call.name, tuple(Argument(None, _explicit_value(a.value, kind)) for a in call.arguments))
    return _explicit_call(registry()[kind.verb][call.name.text], call.arguments)


def _explicit_call(method: Method, arguments: Sequence[Argument]) -> Call:
    """A call of the method with its defaults written out."""
    defaults = dict(Step.of(method.verb, method.name).values)
    return Call(Word(method.name), with_defaults(arguments, method.parameters, defaults))


def _explicit_stage(stage: Stage) -> Stage:
    """The stage with its defaults written out, and each option moved into the calls that take it."""
    calls = []
    for call in stage.items:
        assert isinstance(call, Call)
        method = registry()[stage.verb.text][call.name.text]
        options = [option for option in stage.options if str(option.key) in method.parameters]
        calls.append(_explicit_call(method, (*call.arguments, *options)))
    return Stage(stage.verb, tuple(calls))


def _stage_of(choice: StageChoice) -> Stage:
    """One choice as a stage of its own, with its defaults written out."""
    call = (
        step_call(choice.step)
        if choice.implied
        else _explicit_call(choice.step.method, choice.call.arguments)
    )
    return Stage(choice.verb, (call,))


def _implied_around(pipeline: Pipeline) -> Iterator[tuple[Span | None, _ImpliedStages]]:
    """Yield each written stage's span in the text, with the implied stages before and after it."""
    choices = pipeline.choices
    written = [index for index, choice in enumerate(choices) if not choice.implied]
    for previous, index in zip([-1, *written], written, strict=False):
        after = choices[index + 1 :] if index == written[-1] else ()
        yield (
            choices[index].verb.span,
            (tuple(map(_stage_of, choices[previous + 1 : index])), tuple(map(_stage_of, after))),
        )


def explicit_statements(plan: Plan) -> list[Statement]:
    """The spec's statements, with the same pipelines in the same order.

    Sweeps and names stay as they were written. Where the alternatives of one stage imply different stages,
    as in `mine car, boost`, no single row can say so, and each pipeline gets a `let` of its own.
    """
    implied: dict[Span | None, set[_ImpliedStages]] = {}
    for experiment in plan.experiments:
        for pipeline in experiment.pipelines:
            for span, around in _implied_around(pipeline):
                implied.setdefault(span, set()).add(around)

    def rewrite(stage: Stage) -> tuple[Stage, ...]:
        """A method's stage made explicit, between its implied stages if all pipelines agree on those."""
        if stage.verb.text not in METHOD_VERBS:
            return (stage,)
        (before, after), *others = implied.get(stage.verb.span) or [((), ())]
        return (_explicit_stage(stage),) if others else (*before, _explicit_stage(stage), *after)

    used_names = {str(statement.name) for statement in plan.spec.statements}
    names = (Word(name) for n in count(1) if (name := f"p{n}") not in used_names)
    experiments = iter(plan.experiments)
    statements: list[Statement] = []
    used: set[str] = set()
    for statement in plan.spec.statements:
        pipelines = () if statement.name else next(experiments).pipelines
        mixed = any(len(implied[c.verb.span]) > 1 for p in pipelines for c in p.choices if not c.implied)
        if mixed and len(pipelines) <= _MAX_EXPANDED_PIPELINES:
            lets = [Statement(tuple(map(_stage_of, p.choices)), next(names)) for p in pipelines]
            try_stage = Stage(Word("try"), tuple(Call(let.name) for let in lets if let.name))
            others = [stage for stage in statement.stages if stage.verb.text not in PIPELINE_VERBS]
            at = next(i for i, stage in enumerate(statement.stages) if stage.verb.text in PIPELINE_VERBS)
            statements += [*lets, Statement((*others[:at], try_stage, *others[at:]))]
            used.update(str(let.name) for let in lets)
        else:
            statements.append(replace(statement, stages=sum(map(rewrite, statement.stages), ())))
            used.update(name for pipeline in pipelines for name in pipeline.names)
    return [statement for statement in statements if not statement.name or str(statement.name) in used]
