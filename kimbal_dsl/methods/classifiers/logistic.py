"""`fit logistic`."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Flag, Real
from kimbal_dsl.methods.classifiers.logistic_model import LogisticModel
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.preprocessor import Design, trusting_sklearn
from kimbal_dsl.table import Table

Strength = Annotated[float, Real("How closely to fit; smaller is smoother", most=1e6)]
Balance = Annotated[bool, Flag("Weigh the classes equally")]
_MOST_STEPS = 1000


@method("fit", example="fit logistic(balance=true)")
def logistic(table: Table, context: Context, *, c: Strength = 1.0, balance: Balance = False) -> LogisticModel:
    """scikit-learn's logistic regression, with an L2 penalty.

    As for `svm` and `knn`, numbers are standardised, an empty cell takes its column's mean, and each of a
    column's 64 commonest categories gets an indicator. All of that is fitted on the training rows.
    """
    from sklearn.linear_model import LogisticRegression

    design, counts = Design.of(table), table.class_counts
    with trusting_sklearn():
        fitted = LogisticRegression(C=c, class_weight="balanced" if balance else None, max_iter=_MOST_STEPS)
        fitted.fit(design.apply(table.X), table.y)
    if fitted.n_iter_.max() >= _MOST_STEPS:
        context.note("Logistic regression stopped before it converged; a smaller `c` helps.")
    weights, intercept = fitted.coef_.T, fitted.intercept_
    if weights.shape[1] == 1:
        weights, intercept = np.hstack([np.zeros_like(weights), weights]), np.append(0.0, intercept)
    return LogisticModel(design, counts > 0, weights, intercept, np.log(counts[counts > 0]) * balance)
