"""Logistic regression on dense or sparse features: the one place that calls scikit-learn's.

`scorecards.objective` has a second solver, and says why.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kimbal_dsl.methods.preprocessing.preprocessor import skip_sklearn_validation
from kimbal_dsl.methods.weighting import balanced_sample_weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class LogisticFit:
    """The probabilities of `classes`, the labels seen, are the softmax of `features @ coef + intercept`."""

    classes: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    converged: bool

    def for_all_classes(self, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """`coef` and `intercept` with a column for every class; an unseen one gets a probability of 0."""
        coef, intercept = np.zeros((len(self.coef), n_classes)), np.full(n_classes, -np.inf)
        coef[:, self.classes], intercept[self.classes] = self.coef, self.intercept
        return coef, intercept


def fit_logistic_regression(
    features: "np.ndarray | csr_array",
    y: np.ndarray,
    *,
    c: float,
    balance: bool = False,
    max_iter: int = 100,
    sample_weight: np.ndarray | None = None,
) -> LogisticFit:
    """Multinomial logistic regression with an L2 penalty of `1 / c`. `features` is rows × features."""
    from sklearn.linear_model import LogisticRegression

    if y.min() == y.max():
        return LogisticFit(y[:1], np.zeros((features.shape[1], 1)), np.zeros(1), converged=True)
    if balance and sample_weight is not None:  # Older scikit-learn balances the rows, not their weights.
        sample_weight, balance = balanced_sample_weights(y, sample_weight), False
    with skip_sklearn_validation():
        model = LogisticRegression(C=c, class_weight="balanced" if balance else None, max_iter=max_iter)
        model.fit(features, y, sample_weight)
    coef, intercept = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:  # scikit-learn scores only the second class.
        coef, intercept = np.hstack([np.zeros_like(coef), coef]), np.append(0.0, intercept)
    return LogisticFit(model.classes_, coef, intercept, converged=bool(model.n_iter_.max() < max_iter))
