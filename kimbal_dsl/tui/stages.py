"""One result's plan, stage by stage, with how far each has come."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from kimbal_dsl.core.text import pluralize
from kimbal_dsl.language.diagnostics import DiagnosticCollector, SpecText
from kimbal_dsl.language.lexer import EXPRESSION_VERBS
from kimbal_dsl.language.parser import parse_with_recovery
from kimbal_dsl.language.syntax_tree import Stage
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.link_evidence import links_text
from kimbal_dsl.views.results import protocol_text


class StageState(NamedTuple):
    """One line of the plan: a stage's status, its text, and what it found."""

    status: str
    text: str
    detail: str


@lru_cache(4)
def _experiment_stages(spec: str) -> list[tuple[Stage, ...]]:
    """The stages of each experiment, as the spec's own text has them."""
    return [
        s.stages for s in parse_with_recovery(DiagnosticCollector(SpecText(spec))).statements if not s.name
    ]


def stage_states(spec: str, record: RunRecord, index: int) -> Iterator[StageState]:
    """Yield the state of each stage of one result, from `data` to `expect`.

    Every fold fits each method again, so those stages run until the last fold has ended.
    """
    result = record.results[index]
    report = record.datasets[result.dataset].report
    used = sum(column.used for column in report.columns)
    sizes = [pluralize(report.rows, "row"), pluralize(used, "column")]
    if report.graph:
        sizes = [pluralize(report.rows, "node"), links_text(report.graph)]
    classes = ", ".join(f"{name} {rows:,}" for name, rows in report.classes.items())
    yield StageState("done", f"data {result.data}", f"{', '.join(sizes)}; {classes}")
    experiments = _experiment_stages(spec)
    stages = experiments[result.experiment] if 0 <= result.experiment < len(experiments) else ()
    yield from (StageState("done", str(stage), "") for stage in stages if stage.verb.text in EXPRESSION_VERBS)
    yield from _method_states(result)
    for stage in stages:
        if stage.verb.text == "eval":
            yield _eval_state(stage, result)
        elif stage.verb.text == "compare":
            yield _compare_state(stage, record, result)
        elif stage.verb.text == "expect":
            yield _expect_state(stage, record, index)


def _method_states(result: Result) -> Iterator[StageState]:
    facts = result.final.facts if result.final else ()
    failed_step = result.failure.stage if result.failure else None
    for index, step in enumerate(result.steps):
        status, details = str(result.status), _fact_texts(facts[index]) if index < len(facts) else []
        if failed_step is not None:
            status = "done" if index < failed_step else "failed" if index == failed_step else "waiting"
        if result.final and result.final.rules is not None and index == _last_rule_stage(result):
            details.insert(0, pluralize(result.final.rules, "rule"))
        yield StageState(status, step.text, ", ".join(details))


def _last_rule_stage(result: Result) -> int:
    """The position of the last stage that can change the number of rules, or -1."""
    positions = (index for index, step in enumerate(result.steps) if step.verb in ("mine", "prune", "fit"))
    return max(positions, default=-1)


def _fact_texts(facts: dict[str, Any]) -> list[str]:
    """A stage's non-zero numeric facts, as in `rows made 120`."""
    return [
        f"{name.replace('_', ' ')} {value:,}"
        if isinstance(value, int)
        else f"{name.replace('_', ' ')} {value:.3g}"
        for name, value in facts.items()
        if isinstance(value, int | float) and not isinstance(value, bool) and value
    ]


def _eval_state(stage: Stage, result: Result) -> StageState:
    status = "waiting" if result.status == "failed" else result.status
    progress = f"{result.folds_done:,} of {pluralize(result.folds, 'fold')}"
    return StageState(status, str(stage), protocol_text(result) if status == "done" else progress)


def _compare_state(stage: Stage, record: RunRecord, result: Result) -> StageState:
    comparisons = [
        comparison for comparison in record.comparisons if comparison.experiment == result.experiment
    ]
    return StageState(
        "done" if comparisons else "waiting",
        str(stage),
        comparisons[0].verdict.sentence if comparisons else "",
    )


def _expect_state(stage: Stage, record: RunRecord, index: int) -> StageState:
    texts = set(map(str, stage.items))
    checked = [e for e in record.expectations if e.result == index and e.text in texts]
    status = "waiting" if not checked else "done" if all(e.holds for e in checked) else "failed"
    detail = ", ".join("no value" if e.found is None else f"it is {e.found:.4g}" for e in checked)
    return StageState(status, str(stage), detail)
