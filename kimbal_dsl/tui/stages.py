"""One result's plan, stage by stage, with how far each has come."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from kimbal_dsl.core.text import counted
from kimbal_dsl.language.diagnostics import Faults, SpecText
from kimbal_dsl.language.parser import parse_leniently
from kimbal_dsl.language.tree import Stage
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views.results import protocol_text


class StageState(NamedTuple):
    status: str
    text: str
    detail: str


@lru_cache(4)
def _written(spec: str) -> list[tuple[Stage, ...]]:
    return [s.stages for s in parse_leniently(Faults(SpecText(spec))).statements if not s.name]


def stage_states(spec: str, record: RunRecord, at: int) -> Iterator[StageState]:
    """Every fold fits each method again, so those stages run until the last fold has ended."""
    result = record.results[at]
    report = record.datasets[result.dataset].report
    used = sum(column.used for column in report.columns)
    sizes = [counted(report.rows, "row"), counted(used, "column")]
    if report.graph:
        sizes = [counted(report.rows, "node"), counted(report.graph["links"], "link")]
    classes = ", ".join(f"{name} {rows:,}" for name, rows in report.classes.items())
    yield StageState("done", f"data {result.data}", f"{', '.join(sizes)}; {classes}")
    yield from _methods(result)
    experiments = _written(spec)
    for stage in experiments[result.experiment] if 0 <= result.experiment < len(experiments) else ():
        if stage.verb.text == "eval":
            yield _evaluation(stage, result)
        elif stage.verb.text == "compare":
            yield _comparison(stage, record, result)
        elif stage.verb.text == "expect":
            yield _expectation(stage, record, at)


def _methods(result: Result) -> Iterator[StageState]:
    facts = result.final.facts if result.final else ()
    broken = result.failure.stage if result.failure else None
    for at, step in enumerate(result.steps):
        status, details = str(result.status), _fact_texts(facts[at]) if at < len(facts) else []
        if broken is not None:
            status = "done" if at < broken else "failed" if at == broken else "waiting"
        if result.final and result.final.rules is not None and at == _last_rule_stage(result):
            details.insert(0, counted(result.final.rules, "rule"))
        yield StageState(status, step.text, ", ".join(details))


def _last_rule_stage(result: Result) -> int:
    makers = (at for at, step in enumerate(result.steps) if step.verb in ("mine", "prune", "fit"))
    return max(makers, default=-1)


def _fact_texts(facts: dict[str, Any]) -> list[str]:
    return [
        f"{name.replace('_', ' ')} {value:,}"
        if isinstance(value, int)
        else f"{name.replace('_', ' ')} {value:.3g}"
        for name, value in facts.items()
        if isinstance(value, int | float) and not isinstance(value, bool) and value
    ]


def _evaluation(stage: Stage, result: Result) -> StageState:
    status = "waiting" if result.status == "failed" else result.status
    far = f"{result.folds_done:,} of {counted(result.folds, 'fold')}"
    return StageState(status, str(stage), protocol_text(result) if status == "done" else far)


def _comparison(stage: Stage, record: RunRecord, result: Result) -> StageState:
    found = [compared for compared in record.comparisons if compared.experiment == result.experiment]
    return StageState("done" if found else "waiting", str(stage), found[0].verdict.sentence if found else "")


def _expectation(stage: Stage, record: RunRecord, at: int) -> StageState:
    texts = set(map(str, stage.items))
    judged = [e for e in record.expectations if e.result == at and e.text in texts]
    status = "waiting" if not judged else "done" if all(e.holds for e in judged) else "failed"
    found = ", ".join("no value" if e.found is None else f"it is {e.found:.4g}" for e in judged)
    return StageState(status, str(stage), found)
