"""Logistic regression as a fitted model."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require_array, stored
from kimbal_dsl.methods.classifiers.scores import DesignModel
from kimbal_dsl.methods.model import Prediction, softmax
from kimbal_dsl.table import Schema


@stored("logistic")
@dataclass(frozen=True, eq=False)
class LogisticModel(DesignModel):
    """`prior` moves the log odds of a balanced fit back to the table's class mix."""

    weights: np.ndarray
    intercept: np.ndarray
    prior: np.ndarray

    def predict(self, X: np.ndarray) -> Prediction:
        scores = self.design.apply(X) @ self.weights + self.intercept
        return self.prediction(scores, softmax(scores + self.prior))

    def check_input(self, schema: Schema) -> None:
        super().check_input(schema)
        require_array(self.weights, np.float64, (self.design.width, self.classes), "weights")
        require_array(self.intercept, np.float64, (self.classes,), "intercept")
        require_array(self.prior, np.float64, (self.classes,), "prior")
