"""The test of evidence: priors on the shape of a column's effect, and the Bayes factor for having one.

A number's shape is a trend in its normal scores plus a random walk over them, in a cosine basis. Categories
have independent effects, and so has a missing cell. The prior is a mixture over how large and how rough the
shape is, so a column pays for its freedom: forty categories need more proof than one trend.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

# The standard deviations of an effect, in logits, which are equally likely beforehand.
_SCALES = np.array([0.1, 0.2, 0.45, 1.0])
# The share of a number's variance that is in its walk and not its trend.
_ROUGHNESS = np.array([0.02, 0.25, 0.9])
# The variance of the walk's first cosine, which falls with the square of the frequency.
_WALK = 2.5
# The least standard deviation of a missing cell's effect, which can be large where the values say little.
_MIN_MISSING_SCALE = 0.4
# The cosines of the walk while columns are chosen. Cuts are placed with as many as there are bins.
N_SMOOTH_COSINES = 7
# The standard deviations of the sum of all the features' effects, in logits.
_JOINT_SCALES = np.array([0.25, 0.5, 1.0, 2.0])


@dataclass(frozen=True, eq=False)
class Evidence:
    """A log Bayes factor, and the posterior: `coef` (outputs × functions), and each prior's probability."""

    log_bayes_factor: float
    coef: np.ndarray
    prior_weights: np.ndarray


def free_share(n_outputs: int) -> float:
    """The share of the outputs that are free. Of several, one is implied by the rest."""
    return 1 - 1 / n_outputs if n_outputs > 1 else 1.0


def coefficient_evidence(
    score: np.ndarray, information: np.ndarray, variance: float | np.ndarray
) -> np.ndarray:
    """The log Bayes factor of each of some coefficients, taken alone, under a prior of this variance."""
    return (score**2 / (information + 1 / variance) - np.log1p(information * variance)) / 2


def weigh_evidence(score: np.ndarray, information: np.ndarray, variances: np.ndarray) -> Evidence:
    """Laplace's approximation to the Bayes factor against zero coefficients, averaged over some priors.

    `score` and `information` are as `AdditiveFit.likelihood_of_new` gives them. `variances` is priors ×
    functions, for independent coefficients.
    """
    n_outputs, n_functions = score.shape
    deviations = np.sqrt(variances)[:, None]
    matrices = deviations[..., None] * information * deviations[..., None, :] + np.eye(n_functions)
    whitened = deviations * score
    solved = np.linalg.solve(matrices, whitened[..., None])[..., 0]
    log_factors = ((solved * whitened).sum((1, 2)) - np.linalg.slogdet(matrices)[1].sum(1)) / 2
    log_factors *= free_share(n_outputs)
    factors = np.exp(log_factors - log_factors.max())
    weights = factors / factors.sum()
    coef = (weights[:, None, None] * deviations * solved).sum(0)
    return Evidence(float(log_factors.max() + np.log(factors.mean())), coef, weights)


def joint_evidence(score: np.ndarray, information: np.ndarray, correlations: np.ndarray) -> float:
    """The log Bayes factor for small effects of many features at once, as in Goeman's global test.

    `score` and `information` are outputs × features, each taken alone. Through their `correlations`,
    copies of a feature count once.
    """
    deviations, n_features = np.sqrt(information.clip(0)), len(correlations)
    variances = np.repeat(_JOINT_SCALES[:, None] ** 2 / n_features, n_features, 1)
    joint_information = deviations[..., None] * correlations * deviations[:, None]
    return weigh_evidence(score, joint_information, variances).log_bayes_factor


def inclusion_log_odds(log_bayes_factors: np.ndarray) -> float:
    """The log odds that a column has an effect, learned from all the columns' evidence (empirical Bayes)."""
    shares = np.linspace(0, 1, 101)[1:-1]
    logs = np.logaddexp(np.log1p(-shares), np.log(shares) + log_bayes_factors[:, None]).sum(0)
    share = np.average(shares, weights=np.exp(logs - logs.max()))
    return float(np.log(share / (1 - share)))


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """A column's `basis` (bins × functions) and its coefficients' `variances` (priors × functions).

    `trend` has each bin's normal score, and is all 0 for more than two categories. Every function averages 0
    over the rows that have a value.
    """

    basis: np.ndarray
    variances: np.ndarray
    trend: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, ordered: bool, n_cosines: int = N_SMOOTH_COSINES) -> Self:
        """From the rows in each bin, of which the first is for missing cells."""
        filled = np.flatnonzero(counts[1:]) + 1
        shares, trend = counts[filled] / max(counts[filled].sum(), 1e-300), np.zeros(len(counts))
        squares = _SCALES[:, None] ** 2
        if len(filled) < 2:
            functions, variances = np.empty((len(filled), 0)), np.empty((len(_SCALES), 0))
        elif len(filled) == 2:
            trend[filled] = _normal_scores(shares)
            functions, variances = trend[filled, None], squares
        elif ordered:
            trend[filled] = scores = _normal_scores(shares)
            frequencies = np.arange(1, min(n_cosines, len(filled) - 1) + 1)
            positions = (scores - scores[0]) / (scores[-1] - scores[0])
            functions = np.column_stack([scores, np.cos(np.pi * positions[:, None] * frequencies)])
            mixes = np.column_stack([1 - _ROUGHNESS, _WALK * _ROUGHNESS[:, None] / frequencies**2])
            variances = (squares[:, None] * mixes).reshape(-1, mixes.shape[1])
            squares = squares.repeat(len(_ROUGHNESS), 0)
        else:
            functions, variances = np.eye(len(filled)), squares.repeat(len(filled), 1)
        has_missing = bool(counts[0] > 0 and len(filled))
        basis = np.zeros((len(counts), functions.shape[1] + has_missing))
        basis[filled, : functions.shape[1]] = functions - shares @ functions
        if has_missing:
            basis[0, -1] = 1
            variances = np.hstack([variances, np.maximum(squares, _MIN_MISSING_SCALE**2)])
        return cls(basis, variances, trend)


def _normal_scores(shares: np.ndarray) -> np.ndarray:
    """The mean of a standard normal variable in each of the ordered bins that hold these shares of it."""
    edges = np.array(list(map(NormalDist().inv_cdf, shares.cumsum()[:-1].clip(1e-12, 1 - 1e-12).tolist())))
    density = np.concatenate([[0], np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi), [0]])
    return (density[:-1] - density[1:]) / np.maximum(shares, 1e-12)
