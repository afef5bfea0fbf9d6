"""`kim.load`: a saved model as a fitted scikit-learn classifier."""

import os
import re
from pathlib import Path
from typing import Any, Self

import numpy as np

from kimbal_dsl.api.deferred import DeferredPipeline
from kimbal_dsl.api.estimators import Classifier
from kimbal_dsl.datasets.frames import RowEncoder
from kimbal_dsl.monitoring.feed import Fault, refusal
from kimbal_dsl.store.saved_models import open_model

# A whole number as Python writes it, and small enough for int64.
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


class LoadedClassifier(Classifier):
    """A saved model. It is never refitted: `fit` reads its file again, whatever rows it is given."""

    def __init__(
        self, path: str | os.PathLike[str], pipeline: str | int | None = None, force: bool = False
    ) -> None:
        self.path = path
        self.pipeline = pipeline
        self.force = force

    def fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        wanted = None if self.pipeline is None else str(self.pipeline)
        pipeline, _ = open_model(Path(self.path).expanduser(), wanted)
        self._deferred, schema = DeferredPipeline(pipeline), pipeline.schema
        self.classes_, self.notes_ = _typed_labels(schema.classes), []
        names = [column.name for column in schema.source_columns()]
        self._set_features(len(names), names)
        self._encoder = RowEncoder(schema, pipeline.input_columns())
        return self

    def _report_faults(self, faults: list[Fault]) -> None:
        if not self.force:
            raise refusal(faults, "X", "load the model with `force=True`")
        super()._report_faults(faults)


def _typed_labels(classes: tuple[str, ...]) -> np.ndarray:
    """Classes as pandas reads them from a file: whole numbers, booleans or text."""
    if all(map(_INTEGER.fullmatch, classes)):
        return np.array(list(map(int, classes)))
    if sorted(map(str.lower, classes)) == ["false", "true"]:
        return np.array([name.lower() == "true" for name in classes])
    return np.array(classes, object)


def load(
    path: str | os.PathLike[str], pipeline: str | int | None = None, *, force: bool = False
) -> LoadedClassifier:
    """The fitted classifier in a model file, a card or a run folder.

    `pipeline` picks one of a run's, by number, name or text; else the best. As `kimbal predict` does, it
    refuses rows in which a tested column is broken; with `force` it warns and scores them.
    """
    return LoadedClassifier(path, pipeline, force).fit()
