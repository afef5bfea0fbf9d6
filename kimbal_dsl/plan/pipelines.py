"""Expands a sequence of stages into pipelines: alternatives, sweeps and `try`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice, product
from math import prod

from kimbal_dsl.core.errors import suggest
from kimbal_dsl.language.arguments import MAX_ALTERNATIVES, bind_step, expand_call, find_method, name_argument
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.language.order import check_stage_order, check_stage_types, needs_links
from kimbal_dsl.language.syntax_tree import Argument, Call, List, Span, Stage, Statement, Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.declare import METHOD_VERBS, Method, Step
from kimbal_dsl.plan.model import Pipeline, StageChoice

# Limits that stop a runaway spec before it is expanded.
_MAX_STAGES = 50
_MAX_CANDIDATES = 1_000
PIPELINE_VERBS = (*METHOD_VERBS, "try")


def stage_calls(stage: Stage, diagnostics: DiagnosticCollector) -> list[Call]:
    """The stage's calls. Reports a stage that has none, or that holds a comparison."""
    if not stage.items:
        example = VERBS[stage.verb.text].example
        diagnostics.add(
            stage.verb, f"`{stage.verb}` needs something to work with", f"write, for example, `{example}`"
        )
    for item in stage.items:
        if not isinstance(item, Call):
            diagnostics.add(
                item, f"a comparison cannot stand in `{stage.verb}`", f"write `| expect {item}` after `eval`"
            )
    return [item for item in stage.items if isinstance(item, Call)]


def swept_arguments(original: Call, expanded: Call) -> tuple[Argument, ...]:
    """The arguments whose values a sweep chose, those of nested calls included."""
    swept: list[Argument] = []
    for before, after in zip(original.arguments, expanded.arguments, strict=True):
        if isinstance(before.value, List) and before.value != after.value:
            swept.append(after)
        elif isinstance(before.value, Call) and isinstance(after.value, Call):
            swept += swept_arguments(before.value, after.value)
    return tuple(swept)


class PipelineExpander:
    """Expands stages and `let` names. Methods give None where a reported error leaves the result unknown."""

    def __init__(self, definitions: Sequence[Statement], diagnostics: DiagnosticCollector) -> None:
        self._diagnostics = diagnostics
        self._definitions: dict[str, Statement] = {}
        self._expansions: dict[str, list[Pipeline] | None] = {}
        self._expansion_stack: list[str] = []
        for definition in definitions:
            assert definition.name is not None
            if self._definitions.setdefault(definition.name.text, definition) is not definition:
                diagnostics.add(
                    definition.name, f"`{definition.name}` is named twice", "give one of them another name"
                )
        for definition in self._definitions.values():
            assert definition.name is not None
            self._resolve_let(definition.name)

    def expand(self, stages: Sequence[Stage], check: bool) -> list[Pipeline] | None:
        """The pipelines, with implied stages and labels. Without `check`, types are not checked."""
        pipelines = self._cross_product(stages)
        if pipelines is None:
            return None
        for signature in dict.fromkeys(_signature(pipeline) for pipeline in pipelines):
            chain = [(Word(method.verb, span=span), method) for span, method in signature]
            if check_stage_order([word for word, _ in chain], self._diagnostics) and check:
                check_stage_types(chain, self._diagnostics)
        for pipeline in pipelines:
            if prod(len(choice.candidates) for choice in pipeline.choices) > _MAX_CANDIDATES:
                reason = f"`tune` has more than {_MAX_CANDIDATES:,} combinations to try, the limit"
                self._diagnostics.add(stages[0], reason, "tune fewer values")
        return [_insert_implied_stages(pipeline) for pipeline in _assign_labels(pipelines)]

    def _cross_product(self, stages: Sequence[Stage]) -> list[Pipeline] | None:
        """One pipeline for each combination of the stages' alternatives."""
        expansions = [
            self._expand_try(stage) if stage.verb.text == "try" else self._expand_method_stage(stage)
            for stage in stages
        ]
        parts = [part for part in expansions if part]
        if len(parts) < len(expansions):
            return None
        if prod(map(len, parts)) > MAX_ALTERNATIVES:
            reason = f"these stages give more than {MAX_ALTERNATIVES:,} pipelines, the limit"
            self._diagnostics.add(
                stages[0], reason, "use fewer alternatives or swept values, or split the spec"
            )
            return None
        if sum(max(len(pipeline.choices) for pipeline in part) for part in parts) > _MAX_STAGES:
            self._diagnostics.add(
                stages[0], f"a pipeline has more than {_MAX_STAGES} stages, the limit", "shorten it"
            )
            return None
        return [
            Pipeline(
                sum((p.choices for p in combination), ()),
                sum((p.names for p in combination), ()),
                " | ".join(p.label for p in combination),
            )
            for combination in product(*parts)
        ]

    def _expand_method_stage(self, stage: Stage) -> list[Pipeline] | None:
        """A one-stage pipeline for each call and each swept value."""
        verb, diagnostics = stage.verb.text, self._diagnostics
        calls = stage_calls(stage, diagnostics)
        methods = [find_method(verb, call.name, diagnostics) for call in calls]
        pipelines: list[Pipeline] = []
        for call, method in zip(calls, methods, strict=True):
            if method is not None and len(pipelines) <= MAX_ALTERNATIVES:
                # An option goes to each call that has it; one that none has goes to all, to be reported.
                options = [
                    option
                    for option in stage.options
                    if str(option.key) in method.parameters
                    or not any(other and str(option.key) in other.parameters for other in methods)
                ]
                pipelines += self._expand_sweeps(
                    stage.verb, method, replace(call, arguments=(*call.arguments, *options))
                )
        return None if None in methods else pipelines

    def _expand_sweeps(self, verb: Word, method: Method, original: Call) -> Iterable[Pipeline]:
        """A one-stage pipeline for each combination of swept values, holding its `tune` candidates."""
        for call in expand_call(original, method.parameters, self._diagnostics):
            tuned = expand_call(call, method.parameters, self._diagnostics, tuning=True)
            if steps := tuple(bind_step(method, candidate, self._diagnostics) for candidate in tuned):
                texts = tuple(f"{method.verb} {candidate}" for candidate in tuned)
                swept = tuple(name_argument(a, method.parameters) for a in swept_arguments(original, call))
                choice = StageChoice(verb, call, steps, texts, swept)
                yield Pipeline((choice,), label=str(choice))

    def _expand_try(self, stage: Stage) -> list[Pipeline] | None:
        """The pipelines of every `let` that a `try` stage names."""
        calls = stage_calls(stage, self._diagnostics)
        for extra in (*stage.options, *(argument for call in calls for argument in call.arguments)):
            self._diagnostics.add(extra, "`try` takes names alone", "set parameters in the `let`")
        expansions = [self._resolve_let(call.name) for call in calls]
        if None in expansions:
            return None
        flattened = (pipeline for pipelines in expansions for pipeline in pipelines or ())
        return list(islice(flattened, MAX_ALTERNATIVES + 1))

    def _resolve_let(self, word: Word) -> list[Pipeline] | None:
        """The pipelines of the `let` with this name, memoized. Reports unknown names and cycles."""
        name, diagnostics = word.text, self._diagnostics
        if name not in self._definitions:
            fix = suggest(name, self._definitions) if self._definitions else f"add a line `let {name} = …`"
            diagnostics.add(word, f"no `let` names `{name}`", fix)
            return None
        if name in self._expansion_stack:
            cycle = " → ".join([*self._expansion_stack[self._expansion_stack.index(name) :], name])
            diagnostics.add(
                word, f"these names refer to each other in a circle: {cycle}", "write one of them out"
            )
            return None
        if len(self._expansion_stack) >= _MAX_STAGES:
            diagnostics.add(
                word, f"`let` names nest more than {_MAX_STAGES} deep, the limit", "write some of them out"
            )
            return None
        if name not in self._expansions:
            self._expansion_stack.append(name)
            self._expansions[name] = self._expand_let(name, self._definitions[name])
            self._expansion_stack.pop()
        return self._expansions[name]

    def _expand_let(self, name: str, definition: Statement) -> list[Pipeline] | None:
        """The pipelines of one `let`, labeled with its name."""
        check_stage_order([stage.verb for stage in definition.stages], self._diagnostics)
        pipelines = self._cross_product(definition.stages)
        if pipelines is None or not definition.is_complete:
            return None
        return [
            Pipeline(
                pipeline.choices,
                (name, *pipeline.names),
                f"{name} ({detail})" if len(pipelines) > 1 else name,
            )
            for pipeline, detail in zip(pipelines, _distinguishing_labels(pipelines), strict=True)
        ]


def _signature(pipeline: Pipeline) -> tuple[tuple[Span | None, Method], ...]:
    """Each stage's place in the source and its method: what pipelines from one sweep have in common."""
    return tuple((choice.verb.span, choice.step.method) for choice in pipeline.choices)


def _distinguishing_labels(pipelines: list[Pipeline]) -> list[str]:
    """For each pipeline, the shortest label that tells it from the others."""
    by_sweep = [", ".join(map(str, pipeline.swept)) for pipeline in pipelines]
    if (
        all(by_sweep)
        and len(set(by_sweep)) == len(pipelines) > 1
        and len(set(map(_signature, pipelines))) == 1
    ):
        return by_sweep
    parts = [pipeline.label.split(" | ") for pipeline in pipelines]
    for shared_stage in (
        set.intersection(*(set(_signature(pipeline)) for pipeline in pipelines)) if pipelines else ()
    ):
        choices = [p.choices[_signature(p).index(shared_stage)] for p in pipelines]
        # Where all make this call and only its swept values differ, those values are enough.
        if len({str(c) for c in choices}) == len({", ".join(map(str, c.swept)) for c in choices}) and all(
            c.swept for c in choices
        ):
            parts = [
                [", ".join(map(str, c.swept)) if part == str(c) else part for part in row]
                for c, row in zip(choices, parts, strict=True)
            ]
    uses = Counter(part for row in parts for part in set(row))
    return [" | ".join(part for part in row if uses[part] < len(parts)) or " | ".join(row) for row in parts]


def _assign_labels(pipelines: list[Pipeline]) -> list[Pipeline]:
    return [
        replace(p, label=label)
        for p, label in zip(pipelines, number_duplicates(_distinguishing_labels(pipelines)), strict=True)
    ]


def number_duplicates(labels: Iterable[str]) -> list[str]:
    """The labels, with a number after any that repeats."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return numbered


def _insert_implied_stages(pipeline: Pipeline) -> Pipeline:
    """Add the default `discretize`, `links` and `vote` stages where a method needs them."""
    choices: list[StageChoice] = []
    for choice in pipeline.choices:
        method = choice.step.method
        if method.takes == ("items",) and not (choices and choices[-1].step.method.gives == "items"):
            choices.append(_implied_choice("discretize", "auto"))
        if needs_links(method) and method.verb != "links" and not choices:
            choices.append(_implied_choice("links", "direct"))
        if method.gives == "decision" and choices and choices[-1].step.method.gives == "rules":
            choices.append(_implied_choice("vote", "first"))
        choices.append(choice)
    if choices[-1].step.method.gives == "rules":
        choices.append(_implied_choice("vote", "first"))
    return replace(pipeline, choices=tuple(choices))


def _implied_choice(verb: str, name: str) -> StageChoice:
    return StageChoice(
        Word(verb), Call(Word(name)), (Step.of(verb, name),), (f"{verb} {name}",), implied=True
    )
