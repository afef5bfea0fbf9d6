"""What the classifiers share: the way from present classes to a prediction, and the checks on loading."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, require_array
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.methods.preprocessing.preprocessor import Design
from kimbal_dsl.table import Schema


@dataclass(frozen=True, eq=False)
class DesignModel(Model):
    """A model of the encoded columns. `present` marks the classes that it saw, which alone it scores."""

    design: Design
    present: np.ndarray

    def prediction(self, merits: np.ndarray, proba: np.ndarray) -> Prediction:
        """Both have a column for each present class; the highest merit decides."""
        every = np.zeros((len(proba), len(self.present)))
        every[:, self.present] = proba
        return Prediction(np.flatnonzero(self.present).astype(np.int32)[merits.argmax(1)], every)

    def check_input(self, schema: Schema) -> None:
        require(isinstance(self.design, Design), "encoding")
        self.design.check_input(schema)
        require_array(self.present, np.bool_, (len(schema.classes),), "classes")
        require(self.present.any(), "classes")

    @property
    def classes(self) -> int:
        return int(self.present.sum())
