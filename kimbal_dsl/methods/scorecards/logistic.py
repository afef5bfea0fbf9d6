"""Logistic regression on a few features, by Newton's method.

Logits are outputs × rows. Two classes have one output, for the positive class; more have one each.
"""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.methods.model import softmax


def chances(logits: np.ndarray) -> np.ndarray:
    return softmax(logits, axis=0) if len(logits) > 1 else 0.5 + 0.5 * np.tanh(logits / 2)


@dataclass(frozen=True, eq=False)
class Goal:
    """The `target` probabilities of rows whose `weight` sums to 1. The first feature has no `penalty`."""

    target: np.ndarray
    weight: np.ndarray
    penalty: float

    def slopes(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood's gradient and curvature in each logit."""
        p = chances(logits)
        return self.weight * (self.target - p), self.weight * p * (1 - p)

    def loss(self, features: np.ndarray, weights: np.ndarray) -> float:
        p = chances(weights @ features)
        logs = self.target * np.log(p + 1e-300)
        if len(p) == 1:
            logs += (1 - self.target) * np.log(1 - p + 1e-300)
        return float(self.penalty / 2 * (weights[:, 1:] ** 2).sum() - logs.sum(0) @ self.weight)

    def fitted(self, features: np.ndarray, weights: np.ndarray, steps: int) -> np.ndarray:
        """Weights, as outputs × features, some steps on from these."""
        penalty = self._penalties(features)
        # Each output steps as if the others stood still, which can go twice too far.
        stride = 1.0 if len(weights) == 1 else 0.7
        for _ in range(steps):
            gradient, curvature = self.slopes(weights @ features)
            hessians = self._hessians(features, curvature)
            step = np.linalg.solve(hessians, (gradient @ features.T - penalty * weights)[..., None])[..., 0]
            reach = abs(step @ features).max(1, keepdims=True)
            weights = weights + stride * step / np.maximum(reach / 4, 1)
        return weights

    def left_out(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's logits after one Newton step from these fitted weights, taken without that row."""
        logits = weights @ features
        gradient, curvature = self.slopes(logits)
        inverses = np.linalg.inv(self._hessians(features, curvature))
        sway = np.array([np.einsum("ij,ij->j", inverse @ features, features) for inverse in inverses])
        return logits - gradient * sway / np.maximum(1 - curvature * sway, 1e-6)

    def _hessians(self, features: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        # Single precision is twice as fast, and blurs only the path to the optimum.
        scaled = (np.multiply(features, root, dtype=np.float32) for root in np.sqrt(curvature))
        return np.array([rows @ rows.T for rows in scaled]) + np.diag(self._penalties(features))

    def _penalties(self, features: np.ndarray) -> np.ndarray:
        return np.append(1e-9, np.full(len(features) - 1, self.penalty))
