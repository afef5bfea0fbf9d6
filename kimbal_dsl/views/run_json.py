"""What `kimbal run --json` prints. Scripts read it, so it does not follow the run folder's format."""

from typing import Any

import msgspec

from kimbal_dsl.store.folder import RunFolder, is_tree
from kimbal_dsl.store.record import Result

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
    return {
        "folder": str(folder.path.absolute()),
        "results": [_result_json(result) for result in folder.record.results],
        **_attributes(folder.record, _RUN_KEYS),
    }


def _result_json(result: Result) -> dict[str, Any]:
    final = _attributes(result.final, _FINAL_KEYS) if result.final else None
    if final and is_tree(result):
        final["rules"] = None  # A tree's size is the fact `leaves`.
    return _attributes(result, _RESULT_KEYS) | {"final": final, "trace": result.trace}


def _attributes(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: msgspec.to_builtins(getattr(record, name)) for name in names}
