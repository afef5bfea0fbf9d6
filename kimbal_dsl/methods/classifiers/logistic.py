"""Logistic regression: `fit logistic`."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Flag, Real
from kimbal_dsl.methods.classifiers.logistic_model import LogisticModel
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.logistic_regression import fit_logistic_regression
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor
from kimbal_dsl.methods.weighting import class_totals, frequency_weights
from kimbal_dsl.table import Table

InversePenalty = Annotated[float, Real("How closely to fit; smaller is smoother", most=1e6)]
Balance = Annotated[bool, Flag("Weigh the classes equally")]
# Ten times scikit-learn's default. A fit that needs more gets a note.
_MAX_ITER = 1000


@method("fit", example="fit logistic(balance=true)", takes_weights=True)
def logistic(
    table: Table, context: Context, *, c: InversePenalty = 1.0, balance: Balance = False
) -> LogisticModel:
    """scikit-learn's logistic regression, with an L2 penalty.

    As for `svm` and `knn`, numbers are standardised, an empty cell takes its column's mean, and each of a
    column's 64 commonest categories gets an indicator. All of that is fitted on the training rows.
    """
    preprocessor, counts, weight = Preprocessor.fit(table), class_totals(table), frequency_weights(table)
    features, present = preprocessor.apply(table.X), counts > 0
    fit = fit_logistic_regression(
        features, table.y, c=c, balance=balance, max_iter=_MAX_ITER, sample_weight=weight
    )
    if not fit.converged:
        context.note("Logistic regression stopped before it converged; a smaller `c` helps.")
    prior_correction = np.log(counts[present]) if balance else np.zeros(len(fit.classes))
    means = np.average(features, 0, weight)
    return LogisticModel(preprocessor, present, fit.coef, fit.intercept, prior_correction, means)
