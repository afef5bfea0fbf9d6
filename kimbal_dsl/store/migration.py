"""Migration of run folder format 1, which kept stages, notes, failures and column roles as text.

This is the one place that parses such text. It works on decoded JSON, in memory: no file is rewritten.
The wordings here are those of format 1, and must not follow later changes to kimbal's messages.
"""

import re
from functools import lru_cache
from math import isclose
from typing import Any

import msgspec

from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.parser import parse
from kimbal_dsl.language.syntax_tree import Call
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.profiling.report import Role
from kimbal_dsl.store.record import ArgumentRecord, Failure, FinalRecord, Note, RunRecord, StageRecord

Json = dict[str, Any]

_NOTE_SCOPE = re.compile(r"In (?:(the final fit)|(the final fit and )?(\d+) of (\d+) folds): ")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WEIGHT_PREFIX = "weight of "
_ROLES_BY_REASON = {
    "": Role.FEATURE,
    "empty": Role.EMPTY,
    "a date": Role.DATE,
    "the same in every row": Role.CONSTANT,
    "an identifier": Role.IDENTIFIER,
    "the row number": Role.ROW_NUMBER,
    "free text": Role.FREE_TEXT,
    "named in `drop=`": Role.DROPPED,
    "not among the file's `@inputs`": Role.NOT_AN_INPUT,
}


def migrate_record(content: bytes) -> RunRecord:
    """A `run.json` of format 1 as today's record. Damage raises ValueError or msgspec.DecodeError."""
    record = msgspec.json.decode(content)
    try:
        for dataset in record["datasets"]:
            for column in dataset["report"]["columns"]:
                column["role"] = _ROLES_BY_REASON.get(column["reason"], Role.GRAPH_METADATA)
        record["results"] = [_migrate_result(result) for result in record["results"]]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"bad record: {error}") from error
    return msgspec.convert(msgspec.to_builtins(record), RunRecord)


def migrate_final(content: bytes) -> FinalRecord:
    """A `fit.json` of format 1 as today's record. Damage raises ValueError or msgspec.DecodeError."""
    try:
        return msgspec.convert(_migrate_final(msgspec.json.decode(content)), FinalRecord)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"bad fit: {error}") from error


def _migrate_result(result: Json) -> Json:
    """One result, with typed records beside the texts that they are parsed from."""
    steps = _parse_stages(result["stages"], result["pipeline"])
    return result | {
        "steps": steps,
        "sweep": [_find_argument(name, value, result["pipeline"]) for name, value in result["swept"].items()],
        "eval_options": result["evaluation"],
        "failure": _parse_failure(result["error"], steps),
        "scoped_notes": [_parse_note(text, result) for text in result["notes"]],
        "final": _migrate_final(result["final"]) if result["final"] else None,
        "diagnostics": _parse_trace(result["trace"]),
    }


def _migrate_final(final: Json) -> Json:
    """Format 1 counted a tree's leaves among the facts, and gave it no `rules`."""
    rules = final["rules"]
    if rules is None and final["facts"]:
        rules = final["facts"][-1].get("leaves")
    return final | {"rules": rules, "diagnostics": _parse_trace(final["trace"])}


def _parse_stages(texts: list[str], pipeline: str) -> list[StageRecord]:
    """A stage was implied if the pipeline's own text leaves it out."""
    steps, remaining = [], f"{pipeline} | "
    for text in texts:
        implied = not remaining.startswith(f"{text} | ")
        remaining = remaining.removeprefix(f"{text} | ")
        steps.append(_parse_stage(text, implied))
    return steps


@lru_cache(1024)
def _parse_stage(text: str, implied: bool) -> StageRecord:
    """One stage, such as `fit tree(depth=3)`, parsed as a spec."""
    try:
        [statement] = parse(SpecText(text)).statements
        [stage] = statement.stages
        [call] = stage.items
    except ValueError:
        raise ValueError("bad stage") from None
    if not isinstance(call, Call):
        raise ValueError("bad stage")
    # The method may be that of a plugin which is no longer installed, and plugins take tables.
    method = registry().get(stage.verb.text, {}).get(call.name.text)
    arguments = tuple(map(ArgumentRecord.from_argument, call.arguments))
    takes = method.takes if method else ("table",)
    return StageRecord(stage.verb.text, call.name.text, arguments, takes, implied)


def _find_argument(name: str, value: float | str, pipeline: str) -> ArgumentRecord:
    """A swept value, with the spelling that the pipeline's text gives it."""
    if not isinstance(value, str):
        for digits, percent in re.findall(rf"\b{re.escape(name)}=({_NUMBER})(%?)", pipeline):
            if isclose(float(digits) / (100 if percent else 1), value):
                return ArgumentRecord(name, value, digits + percent, bool(percent))
    return ArgumentRecord(name, value, str(value))


def _parse_failure(text: str, steps: list[StageRecord]) -> Failure | None:
    """An error began with the name of its stage, which is taken to be the first of that name."""
    if not text:
        return None
    cause, _, fix = text.partition("\n  fix: ")
    positions = (
        index for index, step in enumerate(steps) if cause.startswith(f"`{step.verb} {step.method}`")
    )
    return Failure(cause, fix, next(positions, None))


def _parse_note(text: str, result: Json) -> Note:
    """A note began with where it arose, such as `In 3 of 10 folds:`."""
    folds = result["folds_done"]
    if scope := _NOTE_SCOPE.match(text):
        in_final_fit = bool(scope[1] or scope[2])
        return Note(text[scope.end() :], in_final_fit, int(scope[3] or 0), int(scope[4] or folds))
    if result["final"] and text in result["final"]["notes"]:
        return Note(text, True, folds, folds)
    return Note(text)


def _parse_trace(trace: Json) -> Json:
    """A trace held named series, among which were a stack's weights, each as `weight of NAME`."""
    weights = {
        name.removeprefix(_WEIGHT_PREFIX): values[0]
        for name, values in trace.items()
        if name.startswith(_WEIGHT_PREFIX)
    }
    # The curves kept their names, and decoding passes over the other keys.
    return {"weights": weights, "unreached": trace.get("unreached", [None])[0], "curves": trace}
