"""k-nearest neighbours: `fit knn`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.classifiers.base import PreprocessedModel
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.methods.neighbors.nearest import kneighbors
from kimbal_dsl.methods.neighbors.points import Points
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor, skip_sklearn_validation
from kimbal_dsl.table import Schema, Table

# Fewer rows are searched by brute force, which spares building a k-d tree.
_MIN_ROWS_FOR_TREE = 2000


@stored("knn", preprocessor="design")
@dataclass(frozen=True, eq=False)
class KNeighborsModel(PreprocessedModel):
    """The preprocessed training `rows` and their `labels`, of which the nearest `k` vote.

    With `ties_to_earliest`, equally near rows are taken in order. A model of release 0.1.0 leaves that to
    scikit-learn's slower search, so that it predicts as it did.
    """

    memorizes_rows = True

    k: int
    rows: np.ndarray
    labels: np.ndarray
    ties_to_earliest: bool = False

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, float]:
        """A shift for each column and one divisor, which put the rows between 0 and 1 for the search."""
        return self.rows.min(0), float(np.ptp(self.rows, 0).max(initial=0)) or 1.0

    def _points(self, rows: np.ndarray) -> Points:
        low, span = self._scaling
        return Points(np.ascontiguousarray((rows - low) / span), len(low), len(low))

    @cached_property
    def _references(self) -> Points:
        return self._points(self.rows)

    @cached_property
    def _classifier(self) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        algorithm = "brute" if len(self.rows) < _MIN_ROWS_FOR_TREE else "auto"
        return KNeighborsClassifier(self.k, algorithm=algorithm).fit(self.rows, self.labels)

    def predict(self, X: np.ndarray) -> Prediction:
        proba = np.empty((0, self.n_classes))
        if self.ties_to_earliest:
            neighbors = kneighbors(self._points(self.preprocessor.apply(X)), self._references, self.k)
            votes = self.labels.take(neighbors.rows)
            proba = np.column_stack([(votes == label).mean(1) for label in np.flatnonzero(self.present)])
        elif len(X):  # scikit-learn refuses an empty array.
            with skip_sklearn_validation():
                proba = self._classifier.predict_proba(self.preprocessor.apply(X))
        return self.make_prediction(proba, proba)

    def check_input(self, schema: Schema) -> None:
        super().check_input(schema)
        require_array(self.labels, np.int32, (None,), "labels")
        require_array(self.rows, np.float64, (len(self.labels), self.preprocessor.n_features_out), "rows")
        require(np.array_equal(np.unique(self.labels), np.flatnonzero(self.present)), "labels")
        require(
            isinstance(self.k, int) and 1 <= self.k <= len(self.rows) and np.isfinite(self.rows).all(), "rows"
        )


@method("fit", example="fit knn(k=5)")
def knn(
    table: Table, context: Context, *, k: Annotated[int, Count("How many neighbours vote", most=1000)] = 5
) -> KNeighborsModel:
    """The vote of the nearest training rows, by standardised numbers and one-hot categories.

    Of equally near rows the earlier votes. Its model file holds every training row.
    """
    if k > len(table):
        context.note("`knn` has fewer training rows than neighbours, so all of them vote.")
    preprocessor = Preprocessor.fit(table)
    rows, present = preprocessor.apply(table.X), table.class_counts > 0
    return KNeighborsModel(preprocessor, present, min(k, len(table)), rows, table.y, ties_to_earliest=True)
