"""A finished run in brief: what `kimbal run` prints, as text or as JSON."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from kimbal_dsl.runs.folder import RunFolder
from kimbal_dsl.runs.record import Result
from kimbal_dsl.views.grid import Grid
from kimbal_dsl.views.results import (
    comparison_grid,
    experiments_of,
    resampling_text,
    result_name,
    scores_grid,
)
from kimbal_dsl.views.rules import rules_grid

_RULES_SHOWN = 12


def summary(folder: RunFolder) -> Iterator[Grid | str]:
    """Tables and sentences, in reading order."""
    record = folder.record
    for places in experiments_of(record):
        yield scores_grid(record, places)
        for compared in record.comparisons:
            if compared.experiment == record.results[places[0]].experiment:
                yield comparison_grid(compared)
                yield compared.verdict.sentence
    for result in record.results:
        subject = f" for {result_name(record, result)}" if record.results[1:] else ""
        if result.final and result.final.resampled and (not result.final.has_model or not record.results[1:]):
            yield f"Resampling all rows{subject}: {resampling_text(result.final)}."
        if result.final and not result.final.has_model:
            yield f"Table{subject}: {folder.model_folder(result) / 'resampled.csv'}"
    if any(result.final and result.final.rules and result.status != "failed" for result in record.results):
        yield from _top_rules(folder, folder.choose(with_rules=True))


def _top_rules(folder: RunFolder, result: Result) -> Iterator[Grid | str]:
    rules = folder.model(result).model.rule_table()
    assert rules is not None
    if folder.record.results[1:]:
        yield f"Rules of {result_name(folder.record, result)}"
    # The very top is often one class alone, and the rare class is the one that readers came for.
    share = max(_RULES_SHOWN // len(rules.schema.classes), 1) if len(rules) > _RULES_SHOWN else _RULES_SHOWN
    best = np.concatenate(
        [np.flatnonzero(rules.label == label)[:share] for label in range(len(rules.schema.classes))]
    )
    yield rules_grid(result, rules, np.sort(best).tolist())
    if len(best) < len(rules):
        yield f"These are each class's best. `kimbal rules {folder.path}` lists them all."


def summary_json(folder: RunFolder) -> dict[str, Any]:
    record = msgspec.to_builtins(folder.record)
    shown = (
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
        "final",
    )
    return {
        "folder": str(folder.path.absolute()),
        "results": [{key: result[key] for key in shown} for result in record["results"]],
        **{key: record[key] for key in ("status", "comparisons", "expectations", "notes")},
    }
