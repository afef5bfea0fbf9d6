"""The objective that a scorecard's rules minimise: weighted log loss on soft targets, with Newton steps.

This is a second logistic regression beside `methods.logistic_regression`. Boosting refits some 35 times,
each a few steps from the last fit. On three KEEL sets, warm-started scikit-learn took 9 to 20 times as long
over those refits, which would more than double a whole fit. Nor can this solver replace scikit-learn's: its
Hessian is dense, and on 1,433 sparse features one step took 60 times as long as that whole fit.

Logits are outputs × rows. Two classes have one output, for the positive class; more have one each.
Features are features × rows, the first all ones for the intercept, and coefficients are outputs × features.
"""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.methods.model import softmax

# With many outputs each steps as if the others stood still, which can go twice too far.
_MULTICLASS_STEP_SIZE = 0.7
# No step moves a logit by more. An overshoot could refuse the first rule and leave an empty card.
_MAX_LOGIT_CHANGE = 4


def logits_to_proba(logits: np.ndarray) -> np.ndarray:
    """The sigmoid of one output, or the softmax of several."""
    return softmax(logits, axis=0) if len(logits) > 1 else 0.5 + 0.5 * np.tanh(logits / 2)


def newton_step(
    hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, signs: np.ndarray | None
) -> np.ndarray:
    """A Newton step for each output, after which, as before, `signs * coef` is nowhere below 0.

    `hessian` is outputs × features × features, and the rest outputs × features. This is an active-set method:
    a coefficient that would cross 0 is put there, and the others are solved for again.
    """
    step_size = 1.0 if len(coef) == 1 else _MULTICLASS_STEP_SIZE
    if signs is None or not signs.any():
        return step_size * np.linalg.solve(hessian, gradient[..., None])[..., 0]
    steps = -coef
    for matrix, slope, start, sign, step in zip(hessian, gradient, coef, signs, steps, strict=True):
        free = (start != 0) | (sign * slope >= 0)
        while True:
            pull = slope[free] - matrix[np.ix_(free, ~free)] @ step[~free]
            step[free] = np.linalg.solve(matrix[np.ix_(free, free)], pull)
            crossing = free & (sign * (start + step) < 0)
            if not crossing.any():
                break
            free &= ~crossing
            step[crossing] = -start[crossing]
    return step_size * steps


@dataclass(frozen=True, eq=False)
class LogisticObjective:
    """Log loss against `target` probabilities (outputs × rows), plus an L2 `penalty`.

    `sample_weight` sums to 1. The intercept has no penalty.
    """

    target: np.ndarray
    sample_weight: np.ndarray
    penalty: float

    def derivatives(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log likelihood's gradient in each logit, and the diagonal of the loss's Hessian."""
        proba = logits_to_proba(logits)
        return self.sample_weight * (self.target - proba), self.sample_weight * proba * (1 - proba)

    def loss(self, features: np.ndarray, coef: np.ndarray) -> float:
        proba = logits_to_proba(coef @ features)
        log_likelihood = self.target * np.log(proba + 1e-300)
        if len(proba) == 1:
            log_likelihood += (1 - self.target) * np.log(1 - proba + 1e-300)
        return float(self.penalty / 2 * (coef[:, 1:] ** 2).sum() - log_likelihood.sum(0) @ self.sample_weight)

    def newton_steps(
        self, features: np.ndarray, coef: np.ndarray, n_steps: int, signs: np.ndarray | None = None
    ) -> np.ndarray:
        """The coefficients after `n_steps` damped Newton steps from `coef`, held to any `signs`."""
        penalties = self._penalties(features)
        if signs is not None:
            coef = np.where(signs * coef < 0, 0, coef)
        for _ in range(n_steps):
            gradient, hessian = self.derivatives(coef @ features)
            matrices = self._hessian_matrices(features, hessian)
            step = newton_step(matrices, gradient @ features.T - penalties * coef, coef, signs)
            logit_change = abs(step @ features).max(1, keepdims=True)
            step /= np.maximum(logit_change / _MAX_LOGIT_CHANGE, 1)
            if len(coef) > 1 and self.loss(features, coef + step) > self.loss(features, coef):
                step /= 3  # Two classes overshot together.
            coef = coef + step
        return coef

    def leave_one_out_logits(self, features: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Approximate leave-one-out: each row's logits one Newton step from the fitted `coef`, without it."""
        logits = coef @ features
        gradient, hessian = self.derivatives(logits)
        inverses = np.linalg.inv(self._hessian_matrices(features, hessian))
        influence = np.array([np.einsum("ij,ij->j", inverse @ features, features) for inverse in inverses])
        return logits - gradient * influence / np.maximum(1 - hessian * influence, 1e-6)

    def variances(self, features: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Of each fitted coefficient, if `sample_weight` counts rows."""
        matrices = self._hessian_matrices(features, self.derivatives(coef @ features)[1])
        return np.linalg.inv(matrices).diagonal(axis1=1, axis2=2)

    def _hessian_matrices(self, features: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """Each output's Hessian in its coefficients, as outputs × features × features."""
        # Single precision is twice as fast, and blurs only the path to the optimum.
        scaled = (np.multiply(features, root, dtype=np.float32) for root in np.sqrt(hessian))
        return np.array([matrix @ matrix.T for matrix in scaled]) + np.diag(self._penalties(features))

    def _penalties(self, features: np.ndarray) -> np.ndarray:
        """Each feature's penalty. The intercept's is only enough to keep the Hessian invertible."""
        return np.append(1e-9, np.full(len(features) - 1, self.penalty))
