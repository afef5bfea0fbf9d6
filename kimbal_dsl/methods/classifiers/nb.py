"""Naive Bayes: `fit nb`."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Real
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.classifiers.base import PreprocessedModel
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.graphs.content import content_naive_bayes
from kimbal_dsl.methods.graphs.graph import Graph, Labeling
from kimbal_dsl.methods.model import Prediction, softmax
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor, weighted_moments
from kimbal_dsl.methods.weighting import class_totals, frequency_weights
from kimbal_dsl.table import Schema, Table

# Keeps the density of a column that is constant within a class finite.
_MIN_VARIANCE = 1e-9


@stored("bayes", log_likelihoods="log_shares", preprocessor="design")
@dataclass(frozen=True, eq=False)
class NaiveBayesModel(PreprocessedModel):
    """Gaussian and categorical naive Bayes. Each array has a row for each class.

    `means` and `variances` have a column for each numeric column, and `log_likelihoods` for each category.
    """

    neutralizes_gaps = True

    log_prior: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    log_likelihoods: np.ndarray

    def predict(self, X: np.ndarray) -> Prediction:
        scores = self.preprocessor.one_hot(X) @ self.log_likelihoods.T + self.log_prior
        numbers = self.preprocessor.standardize(X)
        missing, precisions = np.isnan(numbers), 1 / self.variances
        numbers[missing] = 0
        constants = np.square(self.means) * precisions + np.log(self.variances)
        scores += (
            numbers @ (self.means * precisions).T
            - (np.square(numbers) @ precisions.T + ~missing @ constants.T) / 2
        )
        return self.make_prediction(scores, softmax(scores))

    def degrees_of_freedom(self) -> float:
        return 2 * self.means.shape[1] + self.log_likelihoods.shape[1]

    def check_input(self, schema: Schema) -> None:
        super().check_input(schema)
        require_array(self.log_prior, np.float64, (self.n_classes,), "prior")
        for array in (self.means, self.variances):
            require_array(array, np.float64, (self.n_classes, len(self.preprocessor.numeric)), "class means")
        require((self.variances > 0).all(), "variances")
        require_array(
            self.log_likelihoods, np.float64, (self.n_classes, len(self.preprocessor.columns)), "class shares"
        )


@method("fit", takes=("table", "graph"), takes_weights=True)
def nb(
    data: Table | Graph,
    context: Context,
    *,
    alpha: Annotated[float, Real("The count added to every category or word")] = 1.0,
) -> NaiveBayesModel | Labeling:
    """Naive Bayes: Gaussian for numbers, and smoothed counts for categories.

    An empty cell or an unseen category counts for no class. On linked data it is also multinomial on the
    nodes' words; it uses no links.
    """
    return content_naive_bayes(data, alpha) if isinstance(data, Graph) else _fit_table(data, alpha)


def _fit_table(table: Table, alpha: float) -> NaiveBayesModel:
    preprocessor, counts, weight = Preprocessor.fit(table), class_totals(table), frequency_weights(table)
    present, numbers = counts > 0, preprocessor.standardize(table.X)
    members = table.y == np.flatnonzero(present)[:, None]
    if weight is None:
        means, variances = _gaussians(_impute_by_class(numbers, table.y), members)
    else:
        means, variances = _weighted_gaussians(numbers, table.y, weight)
    class_weights = members.astype(np.float64) if weight is None else members * weight
    log_likelihoods = np.log(class_weights @ preprocessor.one_hot(table.X) + alpha)
    for column in np.unique(preprocessor.columns):  # One column's categories share a distribution.
        categories = preprocessor.columns == column
        log_likelihoods[:, categories] -= np.logaddexp.reduce(
            log_likelihoods[:, categories], axis=1, keepdims=True
        )
    return NaiveBayesModel(
        preprocessor, present, np.log(counts[present] / counts.sum()), means, variances, log_likelihoods
    )


def _gaussians(numbers: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, as present classes × columns. `members` has each class's mask of rows."""
    means, variances = np.empty((2, len(members), numbers.shape[1]))
    for label, is_member in enumerate(members):
        own = numbers.compress(is_member, 0)
        means[label] = np.einsum("ij->j", own) / len(own)
        own -= means[label]
        variances[label] = np.einsum("ij,ij->j", own, own) / len(own)
    return means, variances + _MIN_VARIANCE


def _weighted_gaussians(
    numbers: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, as present classes × columns, of z-scores with gaps.

    As in `_impute_by_class`, a class with gaps and under two known cells takes those of all rows: 0 and 1.
    """
    means, variances = [], []
    for label in np.unique(y):
        own = numbers[y == label]
        mean, variance = weighted_moments(own, weight[y == label])
        n_known = np.count_nonzero(~np.isnan(own), axis=0)
        is_unknown = n_known < min(len(own), 2)
        means.append(np.where(is_unknown, 0, mean))
        variances.append(np.where(is_unknown, 1, variance))
    return np.array(means), np.array(variances) + _MIN_VARIANCE


def _impute_by_class(numbers: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Imputation, in place: empty cells take their class's known values in turn, to keep its variance."""
    for column in np.flatnonzero(np.isnan(numbers).any(0)):
        values = numbers[:, column]
        known = ~np.isnan(values)
        for label in np.unique(y[~known]):
            missing, donors = ~known & (y == label), known & (y == label)
            values[missing] = np.resize(values[donors] if donors.sum() > 1 else values[known], missing.sum())
    return numbers
