"""Checks a spec's statements and turns them into experiments."""

from dataclasses import replace
from pathlib import PurePath

from kimbal_dsl.core.errors import listed, suggest
from kimbal_dsl.evaluation.metrics import DEFAULT_METRICS, METRICS
from kimbal_dsl.evaluation.options import Evaluation
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.language.arguments import MOST_ALTERNATIVES, bind, unfold
from kimbal_dsl.language.diagnostics import Faults
from kimbal_dsl.language.order import check_verbs
from kimbal_dsl.language.synonyms import suggest_metric
from kimbal_dsl.language.tree import Call, Comparison, Spec, Stage, Statement
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.model import Expectation, Experiment, Pipeline, Plan, Protocol, Source
from kimbal_dsl.plan.pipelines import PIPELINE_VERBS, PipelineWriter, calls_of, distinct, swept_arguments

_JOIN = "a line without `|` at its start, or at the end of the line before, begins a new experiment"
# In `expect`, a bound above this and above the metric's range is taken for a percentage without its sign.
_PERCENTAGE_THRESHOLD = 2
_RIVAL_OPTIONS = (
    ("holdout", "test"), ("holdout", "labelled"), ("test", "labelled"),
    ("test", "group"), ("test", "time"),
)  # fmt: skip


def build_plan(spec: Spec, faults: Faults) -> Plan:
    """As much of the plan as is sound. It may run only if `faults` stays empty."""
    statements = [_with_known_verbs(statement, faults) for statement in spec.statements]
    writer = PipelineWriter([statement for statement in statements if statement.name], faults)
    experiments: list[Experiment] = []
    for statement in statements:
        if not statement.name:
            experiments.append(_experiment(statement, writer, faults))
            if sum(experiment.size for experiment in experiments) > MOST_ALTERNATIVES:
                reason = f"the spec has more than {MOST_ALTERNATIVES:,} results, the limit"
                faults.add(statement, reason, "use fewer data sets, alternatives or swept values")
                faults.raise_any()
    if not experiments and not faults.diagnostics:
        fix = (
            "add a line `try NAME | eval gmean`"
            if statements
            else "write one, such as `mine car | eval gmean`"
        )
        faults.add(statements[-1] if statements else None, "the spec holds no experiment", fix)
    return Plan(faults.source, spec, tuple(experiments))


def _with_known_verbs(statement: Statement, faults: Faults) -> Statement:
    known = []
    for stage in statement.stages:
        word = stage.verb.text
        if word not in VERBS:
            homes = [verb for verb, methods in registry().items() if word in methods] + ["eval"] * (
                word in METRICS
            )
            faults.add(
                stage.verb,
                f"`{word}` is not a verb",
                f"write `{homes[0]} {word}`" if homes else suggest(word, VERBS),
            )
        elif statement.name and word not in PIPELINE_VERBS:
            faults.add(
                stage.verb,
                f"`{word}` cannot stand in a `let`",
                "move it to the experiment that tries this name",
            )
        else:
            known.append(stage)
    return replace(
        statement, stages=tuple(known), whole=statement.whole and len(known) == len(statement.stages)
    )


def _experiment(statement: Statement, writer: PipelineWriter, faults: Faults) -> Experiment:
    by_verb = {stage.verb.text: stage for stage in statement.stages}
    middle = [stage for stage in statement.stages if stage.verb.text in PIPELINE_VERBS]
    in_order = check_verbs([stage.verb for stage in statement.stages], faults)
    pipelines = writer.complete(middle, check=statement.whole) if middle else None
    if not middle and statement.whole:
        faults.add(
            statement, "this experiment has no method to run", f"add one, such as `| mine car`; {_JOIN}"
        )

    evaluation = by_verb.get("eval")
    expectations = [
        e for stage in statement.stages if stage.verb.text == "expect" for e in _expectations(stage, faults)
    ]
    metrics = _metrics(evaluation, faults) if evaluation else []
    metrics += [e.comparison.metric.text for e in expectations]
    compare = by_verb.get("compare")
    comparing = bind(compare.options, VERBS["compare"].parameters, "compare", faults) if compare else {}
    experiment = Experiment(
        _sources(by_verb["data"], faults) if "data" in by_verb else (),
        tuple(pipelines or ()),
        _protocols(evaluation, faults) if evaluation else (),
        tuple(dict.fromkeys(metrics)),
        compare is not None,
        _baseline(compare, comparing.get("baseline"), pipelines if statement.whole else None, faults)
        if compare
        else None,
        tuple(expectations),
        comparing.get("each", False),
    )
    if statement.whole and in_order:
        _check_ending(experiment, by_verb, faults)
    return experiment


def _check_ending(experiment: Experiment, by_verb: dict[str, Stage], faults: Faults) -> None:
    for verb in ("compare", "expect"):
        if verb in by_verb and "eval" not in by_verb:
            faults.add(by_verb[verb].verb, f"`{verb}` needs scores", f"put `eval` before `{verb}`")
    for pipeline in experiment.pipelines:
        last = pipeline.choices[-1]
        fix = "add a stage such as `mine car` or `fit tree`"
        if pipeline.predicts:
            continue
        if "eval" in by_verb:
            faults.add(by_verb["eval"].verb, "`eval` has no model to score", f"{fix} before it")
        elif pipeline.tuned:
            faults.add(last.verb, "`tune` has no model to score", f"{fix} after this one")
        elif last.step.method.gives == "graph":
            faults.add(last.verb, "nothing uses these links", "add a stage such as `fit pool`")
    for expectation in experiment.expectations:
        if experiment.pipelines and (expectation.result or 0) > experiment.size:
            reason = f"there is no result {expectation.result}"
            faults.add(expectation.comparison, reason, f"give a number from 1 to {experiment.size}")


def _sources(stage: Stage, faults: Faults) -> tuple[Source, ...]:
    parameters = VERBS["data"].parameters
    calls: list[Call] = []
    for written in calls_of(stage, faults):
        if len(calls) <= MOST_ALTERNATIVES:
            calls += unfold(replace(written, arguments=written.arguments + stage.options), parameters, faults)
    return tuple(
        Source(call, DataOptions(**bind(call.arguments, parameters, "data", faults)), label)
        for call, label in zip(calls, distinct(_source_labels(calls)), strict=True)
    )


def _source_labels(calls: list[Call]) -> list[str]:
    """File names, each with the options that tell it from others of that name."""
    names = [PurePath(call.name.text).name or call.name.text for call in calls]
    common: dict[str, set[str]] = {}
    for name, call in zip(names, calls, strict=True):
        written = set(map(str, call.arguments))
        common[name] = common.get(name, written) & written
    labels = []
    for name, call in zip(names, calls, strict=True):
        own = [str(a) for a in call.arguments if str(a) not in common[name] and str(a.key) != "sha256"]
        labels.append(f"{name}({', '.join(own)})" if own else name)
    return labels


def _metrics(stage: Stage, faults: Faults) -> list[str]:
    if not stage.items:
        return list(DEFAULT_METRICS)
    calls = calls_of(stage, faults)
    for call in calls:
        if call.name.text not in METRICS:
            faults.add(call.name, f"`{call.name.text}` is not a metric", suggest_metric(call.name.text))
        for argument in call.arguments:
            faults.add(
                argument, "a metric takes no parameters", "put options after the metrics: `eval gmean cv=10`"
            )
    return [call.name.text for call in calls if call.name.text in METRICS]


def _protocols(stage: Stage, faults: Faults) -> tuple[Protocol, ...]:
    parameters = VERBS["eval"].parameters
    keys = {str(option.key): option.key for option in stage.options}
    for first, second in _RIVAL_OPTIONS:
        if first in keys and second in keys:
            faults.add(keys[second], f"`{second}` and `{first}` cannot both be given", "remove one")
    if "sha256" in keys and "test" not in keys:
        faults.add(
            keys["sha256"], "here `sha256` pins the `test` file, and there is none", "move it to `data`"
        )
    written = Call(stage.verb, stage.options, span=stage.span)
    return tuple(
        Protocol(
            Evaluation(**bind(call.arguments, parameters, "eval", faults)),
            stage,
            swept_arguments(written, call),
        )
        for call in unfold(written, parameters, faults)
    )


def _baseline(
    stage: Stage, wanted: str | None, pipelines: list[Pipeline] | None, faults: Faults
) -> int | None:
    for item in stage.items:
        faults.add(item, "`compare` takes no calls", f"write `compare baseline={item}`, or `compare` alone")
    if pipelines is None:
        return None
    if len(pipelines) < 2:
        faults.add(
            stage.verb, "`compare` needs two or more pipelines", "list alternatives: `resample none, smote`"
        )
        return None
    if wanted is None:
        return None
    common = set.intersection(*({str(choice) for choice in pipeline.choices} for pipeline in pipelines))
    matches = [at for at, pipeline in enumerate(pipelines) if wanted in (pipeline.label, pipeline.text)] or [
        at for at, pipeline in enumerate(pipelines) if wanted in _aliases(pipeline, common)
    ]
    if len(matches) == 1:
        return matches[0]
    where = next(option.value for option in stage.options if str(option.key) == "baseline")
    if matches:
        labels = listed(f'"{pipelines[at].label}"' for at in matches)
        faults.add(where, f"`{wanted}` fits {len(matches)} pipelines", f"quote one in full: {labels}")
    else:
        faults.add(
            where, f"no pipeline is `{wanted}`", suggest(wanted, (pipeline.label for pipeline in pipelines))
        )
    return None


def _aliases(pipeline: Pipeline, common: set[str]) -> set[str]:
    """Stages that every pipeline has in `common` name none of them."""
    written = [choice for choice in pipeline.choices if not choice.implied and str(choice) not in common]
    return {*pipeline.names, *(text for c in written for text in (c.step.name, str(c.call), str(c)))}


def _expectations(stage: Stage, faults: Faults) -> list[Expectation]:
    fix = "write, for example, `expect gmean >= 0.8`"
    if not stage.items:
        faults.add(stage, "`expect` needs a comparison", f"{fix}; equality is `==`")
        return []
    options = bind(stage.options, VERBS["expect"].parameters, "expect", faults)
    found = []
    for item in stage.items:
        if not isinstance(item, Comparison):
            faults.add(item, "`expect` needs a comparison", fix)
        elif item.metric.text not in METRICS:
            faults.add(item.metric, f"`{item.metric}` is not a metric", suggest_metric(item.metric.text))
        elif item.bound.value > max(METRICS[item.metric.text].bounds[1], _PERCENTAGE_THRESHOLD):
            faults.add(
                item.bound,
                f"`{item.metric}` is never as high as {item.bound}",
                f"did you mean `{item.bound}%`?",
            )
        else:
            found.append(Expectation(item, options.get("result"), options.get("within")))
    return found
