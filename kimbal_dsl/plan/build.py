"""Semantic analysis: checks a spec's AST and lowers it to a plan of experiments."""

from dataclasses import replace
from pathlib import PurePath

from kimbal_dsl.core.errors import format_names, suggest
from kimbal_dsl.evaluation.metrics import DEFAULT_METRICS, METRICS
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.language.arguments import MAX_ALTERNATIVES, bind_arguments, expand_call
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.language.order import check_stage_order
from kimbal_dsl.language.synonyms import suggest_metric
from kimbal_dsl.language.syntax_tree import Call, Comparison, SpecNode, Stage, Statement
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.graphs.links import shared_by
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.model import EvalProtocol, Expectation, Experiment, Pipeline, Plan, Source
from kimbal_dsl.plan.pipelines import (
    PIPELINE_VERBS,
    PipelineExpander,
    number_duplicates,
    stage_calls,
    swept_arguments,
)
from kimbal_dsl.plan.row_steps import row_steps

_CONTINUATION_HINT = (
    "a line without `|` at its start, or at the end of the line before, begins a new experiment"
)
# In `expect`, a bound above this and above the metric's range is taken for a percentage without its sign.
_PERCENTAGE_THRESHOLD = 2
# Options of `eval` that exclude each other, besides those that their declarations name.
_EXCLUSIVE_OPTIONS = (
    ("holdout", "test"),
    ("holdout", "labelled"),
    ("test", "labelled"),
    ("test", "group"),
    ("test", "time"),
)


def build_plan(spec: SpecNode, diagnostics: DiagnosticCollector) -> Plan:
    """As much of the plan as is valid. It may run only if `diagnostics` stays empty.

    A spec with more than `MAX_ALTERNATIVES` results is refused at once.
    """
    statements = [_drop_invalid_verbs(statement, diagnostics) for statement in spec.statements]
    expander = PipelineExpander([statement for statement in statements if statement.name], diagnostics)
    experiments: list[Experiment] = []
    for statement in statements:
        if not statement.name:
            experiments.append(_build_experiment(statement, expander, diagnostics))
            if sum(experiment.size for experiment in experiments) > MAX_ALTERNATIVES:
                reason = f"the spec has more than {MAX_ALTERNATIVES:,} results, the limit"
                diagnostics.add(statement, reason, "use fewer data sets, alternatives or swept values")
                diagnostics.raise_if_any()
    if not experiments and not diagnostics.in_source_order:
        fix = (
            "add a line `try NAME | eval gmean`"
            if statements
            else "write one, such as `mine car | eval gmean`"
        )
        diagnostics.add(statements[-1] if statements else None, "the spec holds no experiment", fix)
    return Plan(diagnostics.source, spec, tuple(experiments))


def _drop_invalid_verbs(statement: Statement, diagnostics: DiagnosticCollector) -> Statement:
    """Report and drop the stages whose verb is unknown, or not allowed in a `let`."""
    valid = []
    for stage in statement.stages:
        word = stage.verb.text
        if word not in VERBS:
            owners = [verb for verb, methods in registry().items() if word in methods]
            if word in METRICS:
                owners.append("eval")
            diagnostics.add(
                stage.verb,
                f"`{word}` is not a verb",
                f"write `{owners[0]} {word}`" if owners else suggest(word, VERBS),
            )
        elif statement.name and word not in PIPELINE_VERBS:
            diagnostics.add(
                stage.verb,
                f"`{word}` cannot stand in a `let`",
                "move it to the experiment that tries this name",
            )
        else:
            valid.append(stage)
    return replace(
        statement,
        stages=tuple(valid),
        is_complete=statement.is_complete and len(valid) == len(statement.stages),
    )


def _build_experiment(
    statement: Statement, expander: PipelineExpander, diagnostics: DiagnosticCollector
) -> Experiment:
    by_verb = {stage.verb.text: stage for stage in statement.stages}
    method_stages = [stage for stage in statement.stages if stage.verb.text in PIPELINE_VERBS]
    in_order = check_stage_order([stage.verb for stage in statement.stages], diagnostics)
    pipelines = expander.expand(method_stages, check=statement.is_complete) if method_stages else None
    if not method_stages and statement.is_complete:
        diagnostics.add(
            statement,
            "this experiment has no method to run",
            f"add one, such as `| mine car`; {_CONTINUATION_HINT}",
        )

    evaluation = by_verb.get("eval")
    expectations = [
        e
        for stage in statement.stages
        if stage.verb.text == "expect"
        for e in _build_expectations(stage, diagnostics)
    ]
    metrics = _metric_names(evaluation, diagnostics) if evaluation else []
    metrics += [e.comparison.metric.text for e in expectations]
    compare = by_verb.get("compare")
    baseline, compares_each = None, False
    if compare:
        options = bind_arguments(compare.options, VERBS["compare"].parameters, "compare", diagnostics)
        candidates = pipelines if statement.is_complete else None
        baseline = _resolve_baseline(compare, options.get("baseline"), candidates, diagnostics)
        compares_each = options.get("each", False)
    steps = row_steps(statement.stages, diagnostics)
    links = (shared_by(step) for p in pipelines or () for choice in p.choices for step in choice.candidates)
    implied = DataOptions(prepare=steps, shared_by=tuple(dict.fromkeys(filter(None, links))))
    experiment = Experiment(
        _build_sources(by_verb["data"], implied, diagnostics) if "data" in by_verb else (),
        tuple(pipelines or ()),
        _build_protocols(evaluation, diagnostics) if evaluation else (),
        tuple(dict.fromkeys(metrics)),
        compare is not None,
        baseline,
        tuple(expectations),
        compares_each,
        steps,
    )
    if statement.is_complete and in_order:
        _check_final_stages(experiment, by_verb, diagnostics)
    return experiment


def _check_final_stages(
    experiment: Experiment, by_verb: dict[str, Stage], diagnostics: DiagnosticCollector
) -> None:
    """Report a stage that lacks what it needs before it, or whose output nothing uses."""
    for verb in ("compare", "expect"):
        if verb in by_verb and "eval" not in by_verb:
            diagnostics.add(by_verb[verb].verb, f"`{verb}` needs scores", f"put `eval` before `{verb}`")
    for pipeline in experiment.pipelines:
        last = pipeline.choices[-1]
        fix = "add a stage such as `mine car` or `fit tree`"
        if pipeline.predicts:
            continue
        if "eval" in by_verb:
            diagnostics.add(by_verb["eval"].verb, "`eval` has no model to score", f"{fix} before it")
        elif pipeline.tuned:
            diagnostics.add(last.verb, "`tune` has no model to score", f"{fix} after this one")
        elif last.step.method.gives == "graph":
            diagnostics.add(last.verb, "nothing uses these links", "add a stage such as `fit pool`")
    for expectation in experiment.expectations:
        if experiment.pipelines and (expectation.result or 0) > experiment.size:
            reason = f"there is no result {expectation.result}"
            diagnostics.add(expectation.comparison, reason, f"give a number from 1 to {experiment.size}")


def _build_sources(
    stage: Stage, implied: DataOptions, diagnostics: DiagnosticCollector
) -> tuple[Source, ...]:
    """The sources of a `data` stage, with sweeps expanded. `implied` has what later stages set."""
    parameters = VERBS["data"].parameters
    calls: list[Call] = []
    for source_call in stage_calls(stage, diagnostics):
        if len(calls) <= MAX_ALTERNATIVES:
            calls += expand_call(
                replace(source_call, arguments=source_call.arguments + stage.options), parameters, diagnostics
            )
    return tuple(
        Source(
            call,
            replace(implied, **bind_arguments(call.arguments, parameters, "data", diagnostics)),
            label,
        )
        for call, label in zip(calls, number_duplicates(_source_labels(calls)), strict=True)
    )


def _source_labels(calls: list[Call]) -> list[str]:
    """File names, each with the options that tell it from others of that name."""
    names = [PurePath(call.name.text).name or call.name.text for call in calls]
    common: dict[str, set[str]] = {}
    for name, call in zip(names, calls, strict=True):
        arguments = set(map(str, call.arguments))
        common[name] = common.get(name, arguments) & arguments
    labels = []
    for name, call in zip(names, calls, strict=True):
        distinguishing = [
            str(a) for a in call.arguments if str(a) not in common[name] and str(a.key) != "sha256"
        ]
        labels.append(f"{name}({', '.join(distinguishing)})" if distinguishing else name)
    return labels


def _metric_names(stage: Stage, diagnostics: DiagnosticCollector) -> list[str]:
    """The known metrics of an `eval` stage; the default ones if it names none."""
    if not stage.items:
        return list(DEFAULT_METRICS)
    calls = stage_calls(stage, diagnostics)
    for call in calls:
        if call.name.text not in METRICS:
            diagnostics.add(call.name, f"`{call.name.text}` is not a metric", suggest_metric(call.name.text))
        for argument in call.arguments:
            diagnostics.add(
                argument, "a metric takes no parameters", "put options after the metrics: `eval gmean cv=10`"
            )
    return [call.name.text for call in calls if call.name.text in METRICS]


def _build_protocols(stage: Stage, diagnostics: DiagnosticCollector) -> tuple[EvalProtocol, ...]:
    """One protocol for each combination of `eval`'s swept options."""
    parameters = VERBS["eval"].parameters
    keys = {str(option.key): option.key for option in stage.options}
    for first, second in _EXCLUSIVE_OPTIONS:
        if first in keys and second in keys:
            diagnostics.add(keys[second], f"`{second}` and `{first}` cannot both be given", "remove one")
    if "sha256" in keys and "test" not in keys:
        diagnostics.add(
            keys["sha256"], "here `sha256` pins the `test` file, and there is none", "move it to `data`"
        )
    options_call = Call(stage.verb, stage.options, span=stage.span)
    return tuple(
        EvalProtocol(
            EvaluationOptions(**bind_arguments(call.arguments, parameters, "eval", diagnostics)),
            stage,
            swept_arguments(options_call, call),
        )
        for call in expand_call(options_call, parameters, diagnostics)
    )


def _resolve_baseline(
    stage: Stage, name: str | None, pipelines: list[Pipeline] | None, diagnostics: DiagnosticCollector
) -> int | None:
    """Check the `compare` stage, and give its baseline's position; None if that is unset or invalid."""
    for item in stage.items:
        diagnostics.add(
            item, "`compare` takes no calls", f"write `compare baseline={item}`, or `compare` alone"
        )
    if pipelines is None:
        return None
    if len(pipelines) < 2:
        diagnostics.add(
            stage.verb, "`compare` needs two or more pipelines", "list alternatives: `resample none, smote`"
        )
        return None
    if name is None:
        return None
    common = set.intersection(*({str(choice) for choice in pipeline.choices} for pipeline in pipelines))
    matches = [
        index for index, pipeline in enumerate(pipelines) if name in (pipeline.label, pipeline.text)
    ] or [index for index, pipeline in enumerate(pipelines) if name in _pipeline_aliases(pipeline, common)]
    if len(matches) == 1:
        return matches[0]
    node = next(option.value for option in stage.options if str(option.key) == "baseline")
    if matches:
        labels = format_names(f'"{pipelines[index].label}"' for index in matches)
        diagnostics.add(node, f"`{name}` fits {len(matches)} pipelines", f"quote one in full: {labels}")
    else:
        diagnostics.add(
            node, f"no pipeline is `{name}`", suggest(name, (pipeline.label for pipeline in pipelines))
        )
    return None


def _pipeline_aliases(pipeline: Pipeline, common: set[str]) -> set[str]:
    """The names by which `baseline=` may refer to a pipeline. Stages in `common` to all name none."""
    choices = [choice for choice in pipeline.choices if not choice.implied and str(choice) not in common]
    return {*pipeline.names, *(text for c in choices for text in (c.step.name, str(c.call), str(c)))}


def _build_expectations(stage: Stage, diagnostics: DiagnosticCollector) -> list[Expectation]:
    fix = "write, for example, `expect gmean >= 0.8`"
    if not stage.items:
        diagnostics.add(stage, "`expect` needs a comparison", f"{fix}; equality is `==`")
        return []
    options = bind_arguments(stage.options, VERBS["expect"].parameters, "expect", diagnostics)
    expectations = []
    for item in stage.items:
        if not isinstance(item, Comparison):
            diagnostics.add(item, "`expect` needs a comparison", fix)
        elif item.metric.text not in METRICS:
            diagnostics.add(item.metric, f"`{item.metric}` is not a metric", suggest_metric(item.metric.text))
        elif item.bound.value > max(METRICS[item.metric.text].bounds[1], _PERCENTAGE_THRESHOLD):
            diagnostics.add(
                item.bound,
                f"`{item.metric}` is never as high as {item.bound}",
                f"did you mean `{item.bound}%`?",
            )
        else:
            expectations.append(Expectation(item, options.get("result"), options.get("within")))
    return expectations
