"""What `kimbal run --json` prints. Scripts read it, so it does not follow the run folder's format."""

from typing import Any

import msgspec

from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.views.classes import per_class_scores
from kimbal_dsl.views.subgroups import subgroups_json
from kimbal_dsl.views.verdicts import result_warnings, scored_model_text, selections, verdict_sentences

_RUN_KEYS = ("status", "comparisons", "expectations", "notes")
_RESULT_KEYS = (
    "data",
    "pipeline",
    "metrics",
    "label",
    "status",
    "error",
    "swept",
    "folds",
    "folds_done",
    "classes",
    "confusion",
    "notes",
)
_FINAL_KEYS = (
    "has_model",
    "resampled",
    "before",
    "after",
    "removed",
    "rules",
    "notes",
    "facts",
    "labelled",
    "trace",
)


def run_json(folder: RunFolder) -> dict[str, Any]:
    """The run's results, comparisons, expectations and notes as plain values."""
    record = folder.record
    positions = {id(result): position for position, result in enumerate(record.results)}
    best = [
        {"result": positions[id(best.result)], **_attributes(best, ("metric", "among", "corrected"))}
        for best in selections(record.results)
    ]
    return {
        "folder": str(folder.path.absolute()),
        "results": [_result_json(result) for result in record.results],
        **_attributes(record, _RUN_KEYS),
        "best": best,
        "verdicts": verdict_sentences(record),
    }


def _result_json(result: Result) -> dict[str, Any]:
    final = _attributes(result.final, _FINAL_KEYS) if result.final else None
    if final and result.is_tree:
        final["rules"] = None  # A tree's size is the fact `leaves`.
    return (
        _attributes(result, _RESULT_KEYS)
        | ({} if result.fit_seconds is None else {"fit_seconds": result.fit_seconds})
        | _verdicts_json(result)
        | subgroups_json(result)
        | {"final": final, "trace": result.trace}
    )


def _verdicts_json(result: Result) -> dict[str, Any]:
    """The keys of a result that was judged: one with scores, in a run that ended."""
    if result.guessing is None:
        return {}
    return {
        "guessing": {"beats": result.guessing.beats, **msgspec.to_builtins(result.guessing)},
        "warnings": result_warnings(result),
        "scored_model": scored_model_text(result),
        "counts": {name: scores._asdict() for name, scores in per_class_scores(result).items()},
    }


def _attributes(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: msgspec.to_builtins(getattr(record, name)) for name in names}
