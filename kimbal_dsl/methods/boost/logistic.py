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
        penalty = np.full(len(features), self.penalty)
        penalty[0] = 1e-9
        # Each output steps as if the others stood still, which can go twice too far.
        stride = 1.0 if len(weights) == 1 else 0.7
        for _ in range(steps):
            gradient, curvature = self.slopes(weights @ features)
            hessians = np.array([(features * row) @ features.T for row in curvature]) + np.diag(penalty)
            step = np.linalg.solve(hessians, (gradient @ features.T - penalty * weights)[..., None])[..., 0]
            reach = abs(step @ features).mean(1, keepdims=True)
            weights = weights + stride * step / np.maximum(reach / 2, 1)
        return weights
