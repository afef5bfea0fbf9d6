"""Writes out the pipelines of a row of stages: alternatives, sweeps and `try`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from math import prod

from kimbal_dsl.core.errors import suggest
from kimbal_dsl.language.arguments import MOST_ALTERNATIVES, find_method, to_step, unfold
from kimbal_dsl.language.diagnostics import Faults
from kimbal_dsl.language.order import check_flow, check_verbs, needs_links
from kimbal_dsl.language.tree import Argument, Call, List, Span, Stage, Statement, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.declare import METHOD_VERBS, Method, Step
from kimbal_dsl.plan.model import Choice, Pipeline

MOST_STAGES = 50
MOST_CANDIDATES = 1_000
PIPELINE_VERBS = (*METHOD_VERBS, "try")


def calls_of(stage: Stage, faults: Faults) -> list[Call]:
    """The stage's calls, where it must have at least one and no comparison."""
    if not stage.items:
        example = VERBS[stage.verb.text].example
        faults.add(
            stage.verb, f"`{stage.verb}` needs something to work with", f"write, for example, `{example}`"
        )
    for item in stage.items:
        if not isinstance(item, Call):
            faults.add(
                item, f"a comparison cannot stand in `{stage.verb}`", f"write `| expect {item}` after `eval`"
            )
    return [item for item in stage.items if isinstance(item, Call)]


def swept_arguments(written: Call, unfolded: Call) -> tuple[Argument, ...]:
    """The arguments whose values a sweep chose, those of nested calls included."""
    found: list[Argument] = []
    for before, after in zip(written.arguments, unfolded.arguments, strict=True):
        if isinstance(before.value, List) and before.value != after.value:
            found.append(after)
        elif isinstance(before.value, Call) and isinstance(after.value, Call):
            found += swept_arguments(before.value, after.value)
    return tuple(found)


class PipelineWriter:
    """Its methods give None where a fault, already reported, leaves the pipelines unknown."""

    def __init__(self, definitions: Sequence[Statement], faults: Faults) -> None:
        self._faults = faults
        self._definitions: dict[str, Statement] = {}
        self._written: dict[str, list[Pipeline] | None] = {}
        self._open: list[str] = []
        for definition in definitions:
            assert definition.name is not None
            if self._definitions.setdefault(definition.name.text, definition) is not definition:
                faults.add(
                    definition.name, f"`{definition.name}` is named twice", "give one of them another name"
                )
        for definition in self._definitions.values():
            assert definition.name is not None
            self._named(definition.name)

    def complete(self, stages: Sequence[Stage], check: bool) -> list[Pipeline] | None:
        """The pipelines with their implied stages and labels. `check` is false where a stage was lost."""
        pipelines = self._write(stages)
        if pipelines is None:
            return None
        for shape in dict.fromkeys(_shape(pipeline) for pipeline in pipelines):
            chain = [(Word(method.verb, span=span), method) for span, method in shape]
            if check_verbs([word for word, _ in chain], self._faults) and check:
                check_flow(chain, self._faults)
        for pipeline in pipelines:
            if prod(len(choice.candidates) for choice in pipeline.choices) > MOST_CANDIDATES:
                reason = f"`tune` has more than {MOST_CANDIDATES:,} combinations to try, the limit"
                self._faults.add(stages[0], reason, "tune fewer values")
        return [_with_implied(pipeline) for pipeline in _labelled(pipelines)]

    def _write(self, stages: Sequence[Stage]) -> list[Pipeline] | None:
        found = [
            self._tried(stage) if stage.verb.text == "try" else self._alternatives(stage) for stage in stages
        ]
        parts = [part for part in found if part]
        if len(parts) < len(found):
            return None
        if prod(map(len, parts)) > MOST_ALTERNATIVES:
            reason = f"these stages give more than {MOST_ALTERNATIVES:,} pipelines, the limit"
            self._faults.add(stages[0], reason, "use fewer alternatives or swept values, or split the spec")
            return None
        if sum(max(len(pipeline.choices) for pipeline in part) for part in parts) > MOST_STAGES:
            self._faults.add(
                stages[0], f"a pipeline has more than {MOST_STAGES} stages, the limit", "shorten it"
            )
            return None
        return [
            Pipeline(
                sum((p.choices for p in row), ()),
                sum((p.names for p in row), ()),
                " | ".join(p.label for p in row),
            )
            for row in product(*parts)
        ]

    def _alternatives(self, stage: Stage) -> list[Pipeline] | None:
        verb, faults = stage.verb.text, self._faults
        calls = calls_of(stage, faults)
        methods = [find_method(verb, call.name, faults) for call in calls]
        found: list[Pipeline] = []
        for call, method in zip(calls, methods, strict=True):
            if method is not None and len(found) <= MOST_ALTERNATIVES:
                # An option goes to each call that has it; one that none has goes to all, to be reported.
                options = [
                    option
                    for option in stage.options
                    if str(option.key) in method.parameters
                    or not any(other and str(option.key) in other.parameters for other in methods)
                ]
                found += self._sweep(stage.verb, method, replace(call, arguments=(*call.arguments, *options)))
        return None if None in methods else found

    def _sweep(self, verb: Word, method: Method, written: Call) -> Iterable[Pipeline]:
        for call in unfold(written, method.parameters, self._faults):
            tuned = unfold(call, method.parameters, self._faults, tuning=True)
            if steps := tuple(to_step(method, candidate, self._faults) for candidate in tuned):
                texts = tuple(f"{method.verb} {candidate}" for candidate in tuned)
                choice = Choice(verb, call, steps, texts, swept_arguments(written, call))
                yield Pipeline((choice,), label=str(choice))

    def _tried(self, stage: Stage) -> list[Pipeline] | None:
        calls = calls_of(stage, self._faults)
        for extra in (*stage.options, *(argument for call in calls for argument in call.arguments)):
            self._faults.add(extra, "`try` takes names alone", "set parameters in the `let`")
        named = [self._named(call.name) for call in calls]
        if None in named:
            return None
        every = (pipeline for pipelines in named for pipeline in pipelines or ())
        return [pipeline for pipeline, _ in zip(every, range(MOST_ALTERNATIVES + 1), strict=False)]

    def _named(self, word: Word) -> list[Pipeline] | None:
        name, faults = word.text, self._faults
        if name not in self._definitions:
            fix = suggest(name, self._definitions) if self._definitions else f"add a line `let {name} = …`"
            faults.add(word, f"no `let` names `{name}`", fix)
            return None
        if name in self._open:
            circle = " → ".join([*self._open[self._open.index(name) :], name])
            faults.add(
                word, f"these names refer to each other in a circle: {circle}", "write one of them out"
            )
            return None
        if len(self._open) >= MOST_STAGES:
            faults.add(
                word, f"`let` names nest more than {MOST_STAGES} deep, the limit", "write some of them out"
            )
            return None
        if name not in self._written:
            self._open.append(name)
            self._written[name] = self._define(name, self._definitions[name])
            self._open.pop()
        return self._written[name]

    def _define(self, name: str, definition: Statement) -> list[Pipeline] | None:
        check_verbs([stage.verb for stage in definition.stages], self._faults)
        pipelines = self._write(definition.stages)
        if pipelines is None or not definition.whole:
            return None
        return [
            Pipeline(
                pipeline.choices, (name, *pipeline.names), f"{name} ({detail})" if pipelines[1:] else name
            )
            for pipeline, detail in zip(pipelines, _differences(pipelines), strict=True)
        ]


def _shape(pipeline: Pipeline) -> tuple[tuple[Span | None, Method], ...]:
    return tuple((choice.verb.span, choice.step.method) for choice in pipeline.choices)


def _differences(pipelines: list[Pipeline]) -> list[str]:
    """For each pipeline, the least that tells it from the others."""
    by_sweep = [", ".join(map(str, pipeline.swept)) for pipeline in pipelines]
    if all(by_sweep) and len(set(by_sweep)) == len(pipelines) > 1 and len(set(map(_shape, pipelines))) == 1:
        return by_sweep
    parts = [pipeline.label.split(" | ") for pipeline in pipelines]
    for written in set.intersection(*(set(_shape(pipeline)) for pipeline in pipelines)) if pipelines else ():
        own = [p.choices[_shape(p).index(written)] for p in pipelines]
        # Where all make this call and only its swept values differ, those values are enough.
        if len({str(c) for c in own}) == len({", ".join(map(str, c.swept)) for c in own}) and all(
            c.swept for c in own
        ):
            parts = [
                [", ".join(map(str, c.swept)) if part == str(c) else part for part in row]
                for c, row in zip(own, parts, strict=True)
            ]
    uses = Counter(part for row in parts for part in set(row))
    return [" | ".join(part for part in row if uses[part] < len(parts)) or " | ".join(row) for row in parts]


def _labelled(pipelines: list[Pipeline]) -> list[Pipeline]:
    return [
        replace(p, label=label) for p, label in zip(pipelines, distinct(_differences(pipelines)), strict=True)
    ]


def distinct(labels: Iterable[str]) -> list[str]:
    """The labels, with a number after any that repeats."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return numbered


def _with_implied(pipeline: Pipeline) -> Pipeline:
    choices: list[Choice] = []
    for choice in pipeline.choices:
        method = choice.step.method
        if method.takes == ("items",) and not (choices and choices[-1].step.method.gives == "items"):
            choices.append(_implied("discretize", "auto"))
        if needs_links(method) and method.verb != "links" and not choices:
            choices.append(_implied("links", "direct"))
        choices.append(choice)
    if choices[-1].step.method.gives == "rules":
        choices.append(_implied("vote", "first"))
    return replace(pipeline, choices=tuple(choices))


def _implied(verb: str, name: str) -> Choice:
    return Choice(Word(verb), Call(Word(name)), (Step.of(verb, name),), (f"{verb} {name}",), implied=True)
