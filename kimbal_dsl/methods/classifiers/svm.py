"""`fit svm`."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Choice, Real
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.classifiers.logistic import Balance, Strength
from kimbal_dsl.methods.classifiers.scores import DesignModel
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Prediction, softmax
from kimbal_dsl.methods.preprocessing.preprocessor import Design, trusting_sklearn
from kimbal_dsl.table import Schema, Table

MOST_ROWS = 100_000
_CALIBRATION_FOLDS = 3
_CELLS_A_BLOCK = 2**17
# Within these sizes, one product of matrices is quicker than libsvm's own kernel in every fit.
_MOST_PAIRED_ROWS, _LEAST_PAIRED_WIDTH = 3000, 24


def _similarities(rows: np.ndarray, vectors: np.ndarray, lengths: np.ndarray, gamma: float) -> np.ndarray:
    """The kernel, which is linear where `gamma` is 0. `lengths` are the vectors', squared."""
    kernel = rows @ vectors.T
    if gamma:
        kernel *= 2
        kernel -= _lengths(rows)[:, None]
        kernel -= lengths
        kernel *= gamma
        np.exp(np.minimum(kernel, 0, out=kernel), out=kernel)
    return kernel


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _margins(rows: np.ndarray, vectors: np.ndarray, gamma: float, weights: np.ndarray) -> np.ndarray:
    step, lengths = 16 + _CELLS_A_BLOCK // max(len(vectors), 1), _lengths(vectors)
    blocks = (rows[at : at + step] for at in range(0, max(len(rows), 1), step))
    return np.concatenate([_similarities(block, vectors, lengths, gamma) @ weights for block in blocks])


@stored("svm")
@dataclass(frozen=True, eq=False)
class SvmModel(DesignModel):
    """A margin for each class against the rest; `gamma` is 0 for the linear kernel.

    `sigmoids` holds each class's slope and offset, which turn its margin into log odds.
    """

    gamma: float
    vectors: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    sigmoids: np.ndarray

    def predict(self, X: np.ndarray) -> Prediction:
        margins = _margins(self.design.apply(X), self.vectors, self.gamma, self.weights) + self.intercept
        odds = margins * self.sigmoids[0] + self.sigmoids[1]
        return self.prediction(margins, softmax(-np.logaddexp(0, -odds)))

    def check_input(self, schema: Schema) -> None:
        super().check_input(schema)
        require(isinstance(self.gamma, float) and self.gamma >= 0, "kernel")
        require_array(self.vectors, np.float64, (None, self.design.width), "support vectors")
        require_array(self.weights, np.float64, (len(self.vectors), self.classes), "weights")
        require_array(self.intercept, np.float64, (self.classes,), "intercept")
        require_array(self.sigmoids, np.float64, (2, self.classes), "calibration")


@method("fit", example="fit svm(c=10, balance=true)")
def svm(
    table: Table,
    context: Context,
    *,
    kernel: Annotated[str, Choice("The kernel", ("rbf", "linear"))] = "rbf",
    c: Strength = 1.0,
    gamma: Annotated[float | str, Real("How narrow the RBF kernel is", words=("auto",))] = "auto",
    balance: Balance = False,
) -> SvmModel:
    """scikit-learn's support vector machine, with each class against the rest.

    The margin decides the class. Probabilities come from a sigmoid on cross-validated margins.
    Its time grows with the square of the rows, and it takes up to 100,000. Its model file holds the support
    vectors, which are training rows.
    """
    if len(table) > MOST_ROWS:
        fix = "put `resample undersample` first, or use `fit logistic`"
        raise KimbalError(f"it takes up to {MOST_ROWS:,} rows, and these are {len(table):,}", fix)
    design, present = Design.of(table), table.class_counts > 0
    rows = design.apply(table.X)
    width = 1 / (design.width * rows.var() or 1) if isinstance(gamma, str) else gamma
    machine = _Machine(rows, float(width) * (kernel == "rbf"), c, balance)
    labels = np.flatnonzero(present)
    weights, intercept = np.zeros((len(rows), len(labels))), np.zeros(len(labels))
    sigmoids = np.zeros((2, len(labels)))
    with trusting_sklearn():
        for at in [1] if len(labels) == 2 else range(len(labels)):
            members = table.y == labels[at]
            used, weights[used, at], intercept[at] = machine.fit(np.arange(len(rows)), members)
            sigmoids[:, at] = _sigmoid(machine, members, context)
    if len(labels) == 2:  # One machine serves both sides.
        weights[:, 0], intercept[0], sigmoids[:, 0] = -weights[:, 1], -intercept[1], sigmoids[:, 1] * (1, -1)
    support = weights.any(1)
    return SvmModel(design, present, machine.gamma, rows[support], weights[support], intercept, sigmoids)


class _Machine:
    """scikit-learn's machine, for fitting again and again on parts of the same rows."""

    def __init__(self, rows: np.ndarray, gamma: float, c: float, balance: bool) -> None:
        from sklearn.svm import SVC

        self.rows, self.gamma = rows, gamma
        paired = len(rows) <= _MOST_PAIRED_ROWS and rows.shape[1] >= _LEAST_PAIRED_WIDTH
        self._pairs = _similarities(rows, rows, _lengths(rows), gamma) if paired else None
        kernel = "precomputed" if paired else "rbf" if gamma else "linear"
        self._svc = SVC(C=c, kernel=kernel, gamma=gamma, class_weight="balanced" if balance else None)

    def fit(self, part: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The support vectors' rows, their weights and the intercept."""
        given = self.rows[part] if self._pairs is None else self._pairs[part].take(part, 1)
        fitted = self._svc.fit(given, members[part])
        return part[fitted.support_], fitted.dual_coef_[0], fitted.intercept_[0]


def _sigmoid(machine: _Machine, members: np.ndarray, context: Context) -> tuple[float, float]:
    from sklearn.linear_model import LogisticRegression

    inside, margins = int(members.sum()), np.empty(len(members))
    dealt = context.rng.permutation(len(members))
    dealt = dealt[members[dealt].argsort(kind="stable")]
    folds = _CALIBRATION_FOLDS if min(inside, len(members) - inside) >= _CALIBRATION_FOLDS else 1
    for held in (dealt[fold::folds] for fold in range(folds)):
        support, weights, intercept = machine.fit(np.setdiff1d(dealt, held) if folds > 1 else held, members)
        margins[held] = (
            _margins(machine.rows[held], machine.rows[support], machine.gamma, weights) + intercept
        )
    fitted = LogisticRegression().fit(margins[:, None], members)
    if fitted.coef_[0, 0] > 0:
        return fitted.coef_[0, 0], fitted.intercept_[0]
    # The margins say nothing: stay at the prior, but keep their order.
    return 1e-6, float(np.log(inside / (len(members) - inside)))
