"""Cache keys: digests of everything that stored work depends on, so that nothing stale is served."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from kimbal_dsl.engine.software import external_methods, software_versions
from kimbal_dsl.engine.training import scores_need_calibration
from kimbal_dsl.evaluation.metrics import needs_rule_count
from kimbal_dsl.plan.study import TrainingSetup, Trial
from kimbal_dsl.store.stored_data import StoredData


def _digest(*parts: object) -> str:
    """The first 16 hex digits of the SHA-256 of arrays' contents and other values' `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:16]


def data_key(data: StoredData) -> str:
    """The digest of a data set's schema, cells, labels, weights, row numbers and links."""
    table, links = data.table, data.links.arrays() if data.links else ()
    return _digest(table.schema, table.X, table.y, table.weight, data.row_numbers, *links)


def split_key(setting: TrainingSetup) -> str:
    """The digest of all that decides the train/test splits, but for the number of runs."""
    splitter, table = setting.splitter, setting.table
    test = None if splitter.test_rows is None else table.take(splitter.test_rows)
    evaluation = replace(splitter.evaluation, runs=1, test=None, sha256=(), by=())
    structure = splitter.groups, splitter.times, splitter.is_panel, splitter.quantile_class
    return _digest(evaluation, *structure, *((test.X, test.y, test.weight) if test else ()))


@dataclass(frozen=True)
class CacheKeys:
    """A trial's keys: `model` for its final fit, `folds` for any number of runs, `scores` for its result."""

    model: str
    folds: str
    scores: str

    @classmethod
    def of(cls, trial: Trial, data: str, split: str) -> "CacheKeys":
        """The keys of a trial, given its `data_key` and `split_key`."""
        setting, pipeline = trial.setting, trial.pipeline
        steps = [choice.candidates for choice in pipeline.choices]
        tuning = (setting.metrics[0], split) if pipeline.tuned else None
        # Calibration's inner folds keep to groups and time.
        structure = (
            split if setting.splitter.groups is not None or setting.splitter.times is not None else None
        )
        software = software_versions(external_methods([pipeline]))
        model = _digest(
            software, data, steps, setting.splitter.evaluation.seed, tuning, structure, setting.filters
        )
        folds = _digest(model, split, needs_rule_count(setting.metrics), scores_need_calibration(setting))
        return cls(model, folds, _digest(folds, setting.runs, setting.metrics, trial.operating_condition))
