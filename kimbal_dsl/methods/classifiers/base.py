"""The base class of the models that predict from preprocessed columns."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, require_array
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor
from kimbal_dsl.table import Schema


@dataclass(frozen=True, eq=False)
class PreprocessedModel(Model):
    """A model on preprocessed columns.

    `preprocessor` makes the design matrix. `present` is the mask of the classes
    seen in training, and a subclass's arrays have an entry for each of those alone.
    """

    imputes_means = True

    preprocessor: Preprocessor
    present: np.ndarray

    def make_prediction(self, scores: np.ndarray, proba: np.ndarray) -> Prediction:
        """A prediction over all classes, from arrays of rows × present classes. The highest score wins."""
        return Prediction.from_scores(scores, proba, np.flatnonzero(self.present), len(self.present))

    def check_input(self, schema: Schema) -> None:
        require(isinstance(self.preprocessor, Preprocessor), "encoding")
        self.preprocessor.check_input(schema)
        require_array(self.present, np.bool_, (len(schema.classes),), "classes")
        require(self.present.any(), "classes")

    @property
    def n_classes(self) -> int:
        """The number of classes seen in training."""
        return int(self.present.sum())
