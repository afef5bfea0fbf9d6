"""`fit svm`."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Choice, Real
from kimbal_dsl.core.stored import require, require_array, stored
from kimbal_dsl.data.table import Schema, Table
from kimbal_dsl.methods.classifiers.logistic import Balance, Strength
from kimbal_dsl.methods.classifiers.scores import DesignModel
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.design import Design, trusting_sklearn
from kimbal_dsl.methods.model import Prediction, softmax

MOST_ROWS = 100_000
_CALIBRATION_FOLDS = 3
_CELLS_A_BLOCK = 2**22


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
        step = 1 + _CELLS_A_BLOCK // max(len(self.vectors), 1)
        margins = np.concatenate([self._margins(X[at : at + step]) for at in range(0, max(len(X), 1), step)])
        odds = margins * self.sigmoids[0] + self.sigmoids[1]
        return self.prediction(margins, softmax(-np.logaddexp(0, -odds)))

    def _margins(self, X: np.ndarray) -> np.ndarray:
        rows = self.design.apply(X)
        kernel = rows @ self.vectors.T
        if self.gamma:
            squared = np.square(rows).sum(1)[:, None] + np.square(self.vectors).sum(1) - 2 * kernel
            kernel = np.exp(-self.gamma * np.maximum(squared, 0))
        return kernel @ self.weights + self.intercept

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
    from sklearn.svm import SVC

    if len(table) > MOST_ROWS:
        fix = "put `resample undersample` first, or use `fit logistic`"
        raise KimbalError(f"it takes up to {MOST_ROWS:,} rows, and these are {len(table):,}", fix)
    design, present = Design.of(table), table.class_counts > 0
    rows = design.apply(table.X)
    width = 1 / (design.width * rows.var() or 1) if isinstance(gamma, str) else gamma
    machine = SVC(C=c, kernel=kernel, gamma=width, class_weight="balanced" if balance else None)
    labels = np.flatnonzero(present)
    weights, intercept, sigmoids = (
        np.zeros((len(rows), len(labels))),
        np.zeros(len(labels)),
        np.zeros((2, len(labels))),
    )
    with trusting_sklearn():
        for at in [1] if len(labels) == 2 else range(len(labels)):
            members = table.y == labels[at]
            machine.fit(rows, members)
            weights[machine.support_, at], intercept[at] = machine.dual_coef_[0], machine.intercept_[0]
            sigmoids[:, at] = _sigmoid(machine, rows, members, context)
    if len(labels) == 2:  # One machine serves both sides.
        weights[:, 0], intercept[0], sigmoids[:, 0] = -weights[:, 1], -intercept[1], sigmoids[:, 1] * (1, -1)
    support = weights.any(1)
    return SvmModel(
        design,
        present,
        float(width) * (kernel == "rbf"),
        rows[support],
        weights[support],
        intercept,
        sigmoids,
    )


def _sigmoid(machine: Any, rows: np.ndarray, members: np.ndarray, context: Context) -> tuple[float, float]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    inside = int(members.sum())
    if min(inside, len(members) - inside) >= _CALIBRATION_FOLDS:
        folds = StratifiedKFold(_CALIBRATION_FOLDS, shuffle=True, random_state=context.rng.integers(2**31))
        margins = cross_val_predict(machine, rows, members, cv=folds, method="decision_function")
    else:
        margins = machine.decision_function(rows)
    fitted = LogisticRegression().fit(margins[:, None], members)
    if fitted.coef_[0, 0] > 0:
        return fitted.coef_[0, 0], fitted.intercept_[0]
    # The margins say nothing: stay at the prior, but keep their order.
    return 1e-6, float(np.log(inside / (len(members) - inside)))
