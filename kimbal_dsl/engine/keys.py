"""Names for stored work, made from everything that it depends on, so that nothing stale is served."""

import hashlib
import platform
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from kimbal_dsl.core.version import VERSION
from kimbal_dsl.plan.study import Setting, Trial
from kimbal_dsl.runs.stored_data import StoredData


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "numba", "scipy", "scikit-learn")}
    return {"kimbal": VERSION, "python": platform.python_version(), **libraries}


@cache
def code_key() -> str:
    """Installs from git share a version number, so the code that computes results is part of the key."""
    root = Path(__file__).parents[1]
    files = [
        file
        for part in ("rules", "methods", "plan", "engine")
        for file in sorted((root / part).rglob("*.py"))
    ]
    return _digest(versions(), *(file.read_text(encoding="utf-8") for file in files))


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:16]


def data_key(data: StoredData) -> str:
    table = data.table
    return _digest(
        table.schema, table.X, table.y, data.row_numbers, *(data.links.arrays() if data.links else ())
    )


def split_key(setting: Setting) -> str:
    splitter, table = setting.splitter, setting.table
    test = () if splitter.test_rows is None else (table.X[splitter.test_rows], table.y[splitter.test_rows])
    return _digest(replace(splitter.evaluation, runs=1, test=None), splitter.ranks, *test)


@dataclass(frozen=True)
class Keys:
    """`model` names the final fit, `folds` the stored folds of any number of runs, `scores` one result."""

    model: str
    folds: str
    scores: str

    @classmethod
    def of(cls, trial: Trial, data: str, split: str) -> "Keys":
        setting, pipeline = trial.setting, trial.pipeline
        steps = [choice.candidates for choice in pipeline.choices]
        tuning = (setting.metrics[0], split) if pipeline.tuned else None
        model = _digest(code_key(), data, steps, setting.splitter.evaluation.seed, tuning)
        folds = _digest(model, split, "rules" in setting.metrics)
        return cls(model, folds, _digest(folds, setting.runs, setting.metrics))
