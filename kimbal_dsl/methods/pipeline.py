"""A whole pipeline once it is fitted: what predicts, and what a model file holds."""

from dataclasses import dataclass, replace

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.calibration import Calibration
from kimbal_dsl.methods.model import Model, Prediction, Transform
from kimbal_dsl.table import Schema


@stored("constant")
@dataclass(frozen=True)
class Constant(Model):
    """All that can be learnt from rows of a single class."""

    label: int
    classes: int

    def predict(self, X: np.ndarray) -> Prediction:
        proba = np.zeros((len(X), self.classes))
        proba[:, self.label] = 1
        return Prediction(np.full(len(X), self.label, np.int32), proba)

    def check_input(self, schema: Schema) -> None:
        require(0 <= self.label < self.classes == len(schema.classes), "class")


@stored("pipeline")
@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """`reweighting` undoes resampling's shift of the classes: real share over resampled share, for each.

    Where resampling removed rows, `calibration` takes its place.
    """

    schema: Schema
    transforms: tuple[Transform, ...]
    model: Model
    reweighting: np.ndarray | None = None
    calibration: Calibration | None = None

    def transform(self, X: np.ndarray) -> np.ndarray:
        """The rows as the model and its rules see them."""
        for transform in self.transforms:
            X = transform.apply(X)
        return X

    def predict(self, X: np.ndarray) -> Prediction:
        """The model's own decisions, with probabilities true to the real class mix."""
        prediction = self.model.predict(self.transform(X))
        if self.calibration is not None:
            return replace(prediction, proba=self.calibration.apply(prediction.proba))
        if self.reweighting is None:
            return prediction
        proba = prediction.proba * self.reweighting
        return replace(prediction, proba=proba / proba.sum(1, keepdims=True))

    def explain(self, X: np.ndarray) -> list[str]:
        return self.model.explain(self.transform(X))

    def check(self) -> None:
        require(isinstance(self.schema, Schema) and isinstance(self.model, Model), "pipeline")
        schema = self.schema
        for transform in self.transforms:
            require(isinstance(transform, Transform), "pipeline")
            transform.check_input(schema)
            schema = transform.schema
        require(schema.classes == self.schema.classes, "classes")
        self.model.check_input(schema)
        if self.calibration is not None:
            require(isinstance(self.calibration, Calibration), "calibration")
            self.calibration.check_classes(len(schema.classes))
        if self.reweighting is not None:
            require_array(self.reweighting, np.float64, (len(schema.classes),), "class weights")
