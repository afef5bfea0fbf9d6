"""`fit knn`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.classifiers.scores import DesignModel
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.methods.preprocessing.preprocessor import Design, trusting_sklearn
from kimbal_dsl.table import Schema, Table

_WORTH_A_TREE = 2000


@stored("knn")
@dataclass(frozen=True, eq=False)
class NeighboursModel(DesignModel):
    k: int
    rows: np.ndarray
    labels: np.ndarray

    @cached_property
    def _classifier(self) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(
            self.k, algorithm="brute" if len(self.rows) < _WORTH_A_TREE else "auto"
        ).fit(self.rows, self.labels)

    def predict(self, X: np.ndarray) -> Prediction:
        with trusting_sklearn():
            proba = (
                self._classifier.predict_proba(self.design.apply(X))
                if len(X)
                else np.empty((0, self.classes))
            )
        return self.prediction(proba, proba)

    def check_input(self, schema: Schema) -> None:
        super().check_input(schema)
        require_array(self.labels, np.int32, (None,), "labels")
        require_array(self.rows, np.float64, (len(self.labels), self.design.width), "rows")
        require(np.array_equal(np.unique(self.labels), np.flatnonzero(self.present)), "labels")
        require(
            isinstance(self.k, int) and 1 <= self.k <= len(self.rows) and np.isfinite(self.rows).all(), "rows"
        )


@method("fit", example="fit knn(k=5)")
def knn(
    table: Table, context: Context, *, k: Annotated[int, Count("How many neighbours vote", most=1000)] = 5
) -> NeighboursModel:
    """scikit-learn's vote of the nearest training rows.

    Its model file holds every training row.
    """
    if k > len(table):
        context.note("`knn` has fewer training rows than neighbours, so all of them vote.")
    design = Design.of(table)
    return NeighboursModel(design, table.class_counts > 0, min(k, len(table)), design.apply(table.X), table.y)
