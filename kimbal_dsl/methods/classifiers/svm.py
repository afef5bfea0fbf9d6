"""Support vector machine: `fit svm`."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Choice, Real
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.calibration import fit_sigmoid
from kimbal_dsl.methods.classifiers.base import PreprocessedModel
from kimbal_dsl.methods.classifiers.logistic import Balance, InversePenalty
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Prediction, softmax
from kimbal_dsl.methods.model_selection import stratified_folds
from kimbal_dsl.methods.preprocessing.preprocessor import Preprocessor, skip_sklearn_validation
from kimbal_dsl.methods.weighting import balanced_sample_weights, frequency_weights
from kimbal_dsl.table import Schema, Table

# Fitting takes time that grows with the square of the rows.
_MAX_ROWS = 100_000
# Each fold is one more fit, so they are few.
_CALIBRATION_FOLDS = 3
# Prediction holds about this many cells of the kernel matrix at once: 1 MB.
_BLOCK_CELLS = 2**17
# Within these sizes, one precomputed Gram matrix is quicker than libsvm's own kernel in every fit.
_MAX_GRAM_ROWS = 3000
_MIN_GRAM_FEATURES = 24


def _kernel_matrix(X: np.ndarray, vectors: np.ndarray, squared_norms: np.ndarray, gamma: float) -> np.ndarray:
    """The RBF kernel as rows × vectors, or the linear one if `gamma` is 0. The norms are the vectors'."""
    kernel = X @ vectors.T
    if gamma:
        kernel *= 2
        kernel -= _squared_norms(X)[:, None]
        kernel -= squared_norms
        kernel *= gamma
        np.exp(np.minimum(kernel, 0, out=kernel), out=kernel)
    return kernel


def _squared_norms(X: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X)


def _decision_function(X: np.ndarray, vectors: np.ndarray, gamma: float, dual_coef: np.ndarray) -> np.ndarray:
    """Each row's margins, without the intercept."""
    block_rows, norms = 16 + _BLOCK_CELLS // max(len(vectors), 1), _squared_norms(vectors)
    blocks = (X[start : start + block_rows] for start in range(0, max(len(X), 1), block_rows))
    return np.concatenate([_kernel_matrix(block, vectors, norms, gamma) @ dual_coef for block in blocks])


@stored("svm", support_vectors="vectors", dual_coef="weights", preprocessor="design")
@dataclass(frozen=True, eq=False)
class SvmModel(PreprocessedModel):
    """One-vs-rest support vector machines; `gamma` is 0 for the linear kernel.

    `dual_coef` is support vectors × classes. `sigmoids` is 2 × classes: the slope and intercept of Platt
    scaling, which turn a margin into log odds.
    """

    is_log_linear = True
    memorizes_rows = True

    gamma: float
    support_vectors: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray
    sigmoids: np.ndarray

    def predict(self, X: np.ndarray) -> Prediction:
        features = self.preprocessor.apply(X)
        margins = _decision_function(features, self.support_vectors, self.gamma, self.dual_coef)
        return self.predict_from_margins(margins + self.intercept)

    def predict_from_margins(self, margins: np.ndarray) -> Prediction:
        """`margins` is rows × present classes."""
        log_odds = margins * self.sigmoids[0] + self.sigmoids[1]
        return self.make_prediction(margins, softmax(-np.logaddexp(0, -log_odds)))

    def check_input(self, schema: Schema) -> None:
        super().check_input(schema)
        require(isinstance(self.gamma, float) and self.gamma >= 0, "kernel")
        require_array(
            self.support_vectors, np.float64, (None, self.preprocessor.n_features_out), "support vectors"
        )
        require_array(self.dual_coef, np.float64, (len(self.support_vectors), self.n_classes), "weights")
        require_array(self.intercept, np.float64, (self.n_classes,), "intercept")
        require_array(self.sigmoids, np.float64, (2, self.n_classes), "calibration")


@method("fit", example="fit svm(c=10, balance=true)", takes_weights=True)
def svm(
    table: Table,
    context: Context,
    *,
    kernel: Annotated[str, Choice("The kernel", ("rbf", "linear"))] = "rbf",
    c: InversePenalty = 1.0,
    gamma: Annotated[float | str, Real("How narrow the RBF kernel is", words=("auto",))] = "auto",
    balance: Balance = False,
) -> SvmModel:
    """scikit-learn's support vector machine, with each class against the rest.

    The margin decides the class. Probabilities come from a sigmoid on cross-validated margins.
    Its time grows with the square of the rows, and it takes up to 100,000. Its model file holds the support
    vectors, which are training rows.
    """
    if len(table) > _MAX_ROWS:
        fix = "put `resample undersample` first, or use `fit logistic`"
        raise KimbalError(f"it takes up to {_MAX_ROWS:,} rows, and these are {len(table):,}", fix)
    preprocessor, present = Preprocessor.fit(table), table.class_counts > 0
    # Weights multiply `c`, and so slow the solver as that many rows would.
    X, weight = preprocessor.apply(table.X), frequency_weights(table, _MAX_ROWS)
    if kernel == "linear":
        gamma = 0.0
    elif isinstance(gamma, str):
        gamma = 1 / (preprocessor.n_features_out * _cell_variance(X, weight) or 1)  # scikit-learn's "scale".
    solver = _BinarySvc(X, float(gamma), c, balance, weight)
    labels = np.flatnonzero(present)
    binary = len(labels) == 2
    dual_coef, intercept = np.zeros((len(X), len(labels))), np.zeros(len(labels))
    sigmoids, margins = np.zeros((2, len(labels))), np.zeros((len(X), len(labels)))
    with skip_sklearn_validation():
        for index in [1] if binary else range(len(labels)):
            is_positive = table.y == labels[index]
            support, coef, intercept[index] = solver.fit(np.arange(len(X)), is_positive)
            dual_coef[support, index] = coef
            margins[:, index] = _cross_val_margins(solver, is_positive, context.rng)
            # Unweighted: the calibrator then corrects it for the weights.
            sigmoids[:, index] = fit_sigmoid(margins[:, index], is_positive)
    if binary:  # One machine serves both sides.
        dual_coef[:, 0], intercept[0] = -dual_coef[:, 1], -intercept[1]
        sigmoids[:, 0], margins[:, 0] = sigmoids[:, 1] * (1, -1), -margins[:, 1]
    used = dual_coef.any(1)
    model = SvmModel(preprocessor, present, solver.gamma, X[used], dual_coef[used], intercept, sigmoids)
    context.out_of_bag = lambda rows: model.predict_from_margins(margins[rows])
    return model


def _cell_variance(X: np.ndarray, weight: np.ndarray | None) -> float:
    """The variance of all cells, each of which has its row's weight."""
    if weight is None:
        return float(X.var())
    return float(np.average(np.square(X - np.average(X.mean(1), weights=weight)).mean(1), weights=weight))


class _BinarySvc:
    """scikit-learn's `SVC`, for fitting again and again on subsets of the same rows `X`."""

    def __init__(
        self, X: np.ndarray, gamma: float, c: float, balance: bool, weight: np.ndarray | None
    ) -> None:
        from sklearn.svm import SVC

        self.X, self.gamma, self._balance, self._weight = X, gamma, balance, weight
        self._gram: np.ndarray | None = None
        kernel = "rbf" if gamma else "linear"
        if len(X) <= _MAX_GRAM_ROWS and X.shape[1] >= _MIN_GRAM_FEATURES:
            self._gram, kernel = _kernel_matrix(X, X, _squared_norms(X), gamma), "precomputed"
        class_weight = "balanced" if balance and weight is None else None
        self._svc = SVC(C=c, kernel=kernel, gamma=gamma, class_weight=class_weight)

    def fit(self, train: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Fit to the rows `train`: the support vectors' rows, their dual coefficients and the intercept."""
        raise_if_cancelled()
        inputs = self.X[train] if self._gram is None else self._gram[train].take(train, 1)
        y, weight = is_positive[train], None if self._weight is None else self._weight[train]
        if self._balance and weight is not None:
            weight = balanced_sample_weights(y.astype(np.int64), weight)
        svc = self._svc.fit(inputs, y, weight)
        return train[svc.support_], svc.dual_coef_[0], svc.intercept_[0]


def _cross_val_margins(solver: _BinarySvc, is_positive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's out-of-fold margin; its training margin if a side has too few rows to fill the folds."""
    n_folds = _CALIBRATION_FOLDS if np.bincount(is_positive).min() >= _CALIBRATION_FOLDS else 1
    rows, margins = np.arange(len(is_positive)), np.empty(len(is_positive))
    for test in stratified_folds(is_positive, n_folds, rng):
        support, coef, intercept = solver.fit(np.delete(rows, test) if n_folds > 1 else test, is_positive)
        margins[test] = _decision_function(solver.X[test], solver.X[support], solver.gamma, coef) + intercept
    return margins
