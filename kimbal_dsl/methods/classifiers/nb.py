"""`fit nb`."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Real
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.classifiers.scores import DesignModel
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.graphs.content import bayes
from kimbal_dsl.methods.graphs.graph import Graph, Labelling
from kimbal_dsl.methods.model import Prediction, softmax
from kimbal_dsl.methods.preprocessing.preprocessor import Design, trusting_sklearn
from kimbal_dsl.table import Schema, Table


@stored("bayes")
@dataclass(frozen=True, eq=False)
class BayesModel(DesignModel):
    """Each array has a row for each class. `log_shares` has a column for each of the design's indicators."""

    log_prior: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    log_shares: np.ndarray

    def predict(self, X: np.ndarray) -> Prediction:
        scores = self.design.indicators(X) @ self.log_shares.T + self.log_prior
        numbers = self.design.standardised(X)
        gaps, inverse = np.isnan(numbers), 1 / self.variances
        numbers[gaps] = 0
        constants = np.square(self.means) * inverse + np.log(self.variances)
        scores += (
            numbers @ (self.means * inverse).T - (np.square(numbers) @ inverse.T + ~gaps @ constants.T) / 2
        )
        return self.prediction(scores, softmax(scores))

    def check_input(self, schema: Schema) -> None:
        super().check_input(schema)
        require_array(self.log_prior, np.float64, (self.classes,), "prior")
        for array in (self.means, self.variances):
            require_array(array, np.float64, (self.classes, len(self.design.numeric)), "class means")
        require((self.variances > 0).all(), "variances")
        require_array(self.log_shares, np.float64, (self.classes, len(self.design.columns)), "class shares")


@method("fit", takes=("table", "graph"))
def nb(
    given: Table | Graph,
    context: Context,
    *,
    alpha: Annotated[float, Real("The count added to every category or word")] = 1.0,
) -> BayesModel | Labelling:
    """scikit-learn's naive Bayes: Gaussian for numbers, and smoothed counts for categories.

    An empty cell or an unseen category counts for no class. On linked data it is our own, which is
    also multinomial on the nodes' words; it uses no links.
    """
    return bayes(given, alpha) if isinstance(given, Graph) else _fit(given, alpha)


def _fit(table: Table, alpha: float) -> BayesModel:
    from sklearn.naive_bayes import GaussianNB, MultinomialNB

    design, counts = Design.of(table), table.class_counts
    present = counts > 0
    means, variances = np.zeros((2, present.sum(), len(design.numeric)))
    log_shares = np.zeros((present.sum(), len(design.columns)))
    with trusting_sklearn():
        if len(design.numeric):
            gaussian = GaussianNB().fit(_filled_by_class(design.standardised(table.X), table.y), table.y)
            means, variances = gaussian.theta_, np.maximum(gaussian.var_, 1e-9)
        if len(design.columns):
            log_shares = np.log(
                MultinomialNB().fit(design.indicators(table.X), table.y).feature_count_ + alpha
            )
    for column in np.unique(design.columns):  # One column's categories share a distribution.
        own = design.columns == column
        log_shares[:, own] -= np.logaddexp.reduce(log_shares[:, own], axis=1, keepdims=True)
    return BayesModel(design, present, np.log(counts[present] / len(table)), means, variances, log_shares)


def _filled_by_class(numbers: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Empty cells take their class's known values in turn, which keeps both its mean and its spread."""
    for column in np.flatnonzero(np.isnan(numbers).any(0)):
        cells = numbers[:, column]
        known = ~np.isnan(cells)
        for label in np.unique(y[~known]):
            gaps, own = ~known & (y == label), known & (y == label)
            cells[gaps] = np.resize(cells[own] if own.sum() > 1 else cells[known], gaps.sum())
    return numbers
