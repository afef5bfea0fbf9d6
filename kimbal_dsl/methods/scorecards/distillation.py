"""Knowledge distillation: synthetic samples with soft labels, which the rules are fitted to.

A few dozen rare rows cannot place a dozen rules. So two smoother models, a forest and a kernel logistic
regression, label thousands of synthetic samples near the real rows, and the rules learn from those as well.
Binned rows are columns × rows. The constants were tuned on the development tables of docs/scorecards.md.
"""

import numpy as np

from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.scorecards.binning import BinMapper
from kimbal_dsl.methods.scorecards.forest import extra_trees_proba
from kimbal_dsl.methods.scorecards.objective import LogisticObjective, logits_to_proba

# These values lie on a plateau. Halving or doubling any of the rates, scales, penalties or counts of samples
# and landmarks moved the mean AUC on 12 real tables by under 0.003.

# The number of synthetic samples.
_N_SYNTHETIC = 4000
# A synthetic sample moves by this share of the difference between two other rows.
_MUTATION_FACTOR = 0.3
# The probability that it takes a category from one of those rows.
_SWAP_PROBABILITY = 0.1
# The landmarks of the Nyström approximation to the RBF kernel.
_N_LANDMARKS = 64
# Indicators are shared out so that the kernel model has about this many inputs at most.
_MAX_KERNEL_INPUTS = 128
# The scale of the kernel model's linear features, beside RBF features of scale 1.
_LINEAR_SCALE = 0.3
# Its inverse penalty, as scikit-learn's `C`.
_KERNEL_C = 3.0
# Its logits are clipped here, at a probability of 99.9%.
_MAX_LOGIT = 7.0
# The L2 penalty, in rows, that draws the blend weight towards a half.
_BLEND_PENALTY = 16.0
# Multiplies the blended logits. Over 1, as each model alone hedges.
_SHARPENING = 1.3


def balanced_sample(y: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """About `size` row numbers, equally many of each class, repeated as evenly as can be."""
    n_classes = int(y.max()) + 1
    per_class = max(size // n_classes, 1)
    return np.concatenate(
        [np.resize(rng.permutation(np.flatnonzero(y == label)), per_class) for label in range(n_classes)]
    )


def balanced_weights(y: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Sample weights that sum to 1, with an equal total for each class; within one, as `weight` has them."""
    totals = np.bincount(y, weight)
    return (1 if weight is None else weight) / (len(totals) * totals[y])


def synthetic_samples(
    bin_mapper: BinMapper, binned: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Real rows, each moved along the difference of two others, with a few categories from one of those."""
    rows = balanced_sample(y, _N_SYNTHETIC, rng)
    base, first, second = (
        binned.take(order, 1) for order in (rows, rng.permutation(rows), rng.permutation(rows))
    )
    noise, top_bin = rng.random(base.shape, np.float32), np.diff(bin_mapper.offsets)[:, None] - 1
    moved = (base + np.float32(_MUTATION_FACTOR) * (first - second) + noise).astype(np.int16)
    none_missing = (base > 0) & (first > 0) & (second > 0)
    moved = np.where(none_missing, moved.clip(1, top_bin.astype(np.int16)), base)
    return np.where(bin_mapper.ordered[:, None], moved, np.where(noise < _SWAP_PROBABILITY, first, base))


def soft_labels(
    bin_mapper: BinMapper,
    binned: np.ndarray,
    y: np.ndarray,
    objective: LogisticObjective,
    synthetic: np.ndarray,
    rng: np.random.Generator,
    oversampled: bool,
) -> tuple[np.ndarray, float]:
    """The two models' blended probabilities for `synthetic` (outputs × rows), and the forest's blend weight.

    `objective` is that of the real rows. Their held-out logits set the blend weight, and an intercept that
    undoes any bias to one class. An `oversampled` table has near copies, so no row of it is truly held out.
    """
    n_real = len(y)
    log_proba = np.log(
        extra_trees_proba(binned, y, objective.sample_weight, bin_mapper.ordered, synthetic, rng)
    )
    forest = log_proba if len(objective.target) > 1 else log_proba[1:] - log_proba[:1]
    inputs = _kernel_inputs(bin_mapper, np.hstack([binned, synthetic]), n_real)
    kernel = _kernel_logits(inputs, y, objective.target, objective.sample_weight, rng)
    blend_weight = 0.5 if oversampled else _blend_weight(forest[:, :n_real], kernel[:, :n_real], objective)
    logits = _SHARPENING * (blend_weight * forest + (1 - blend_weight) * kernel)
    intercept = np.zeros((len(logits), 1)) if oversampled else _fit_intercept(logits[:, :n_real], objective)
    return logits_to_proba(logits[:, n_real:] + intercept), blend_weight


def _fit_intercept(logits: np.ndarray, objective: LogisticObjective) -> np.ndarray:
    """The shift of each output's logits (outputs × 1) that fits best, by a few damped Newton steps."""
    intercept = np.zeros((len(logits), 1))
    penalty = objective.sample_weight @ objective.sample_weight  # One over the effective number of rows.
    for _ in range(4):
        gradient, hessian = objective.derivatives(logits + intercept)
        intercept[:, 0] += (gradient.sum(1) - penalty * intercept[:, 0]) / (hessian.sum(1) + penalty + 0.02)
    return intercept


def _blend_weight(first: np.ndarray, second: np.ndarray, objective: LogisticObjective) -> float:
    """Stacking: the share of `first` in the best blend of two models' logits; near a half for few rows."""
    log_odds = np.array([first, second])
    if len(first) > 1:  # Each class against the rest.
        proba = softmax(log_odds, axis=1)
        log_odds = np.log(proba / (1 - proba + 1e-9))
    # The mean is stretched so that the penalty falls on the difference alone.
    stretch = 10
    features = np.array(
        [np.ones(first.size), stretch * log_odds.mean(0).ravel(), (log_odds[0] - log_odds[1]).ravel()]
    )
    weight = objective.sample_weight
    stacking = LogisticObjective(
        objective.target.reshape(1, -1), np.tile(weight, len(first)), _BLEND_PENALTY * (weight @ weight)
    )
    _, mean_coef, difference_coef = stacking.newton_steps(features, np.array([[0, 0.05, 0]]), 5)[0]
    return float(np.clip(0.5 + difference_coef / max(stretch * mean_coef, 0.5), 0, 1))


def _kernel_logits(
    inputs: np.ndarray, y: np.ndarray, target: np.ndarray, sample_weight: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Kernel logistic regression on Nyström features: its logits, as outputs × rows.

    It is fitted to the real rows, which come first in `inputs` and get their leave-one-out logits.
    """
    n_real = len(y)
    landmarks = inputs[:, np.unique(balanced_sample(y, _N_LANDMARKS, rng))].astype(np.float64)
    gamma = 0.5 / (inputs[:, :n_real].var(1).sum() + 1e-9)

    def rbf_kernel(points: np.ndarray) -> np.ndarray:
        squared_distances = (landmarks**2).sum(0)[:, None] + (points**2).sum(0) - 2 * landmarks.T @ points
        return np.exp(-gamma * squared_distances)

    whitening = np.linalg.inv(np.linalg.cholesky(rbf_kernel(landmarks) + 1e-4 * np.eye(landmarks.shape[1])))

    def feature_map(points: np.ndarray) -> np.ndarray:
        return np.vstack([np.ones(points.shape[1]), _LINEAR_SCALE * points, whitening @ rbf_kernel(points)])

    objective = LogisticObjective(target, sample_weight, 1 / (_KERNEL_C * n_real))
    features = feature_map(inputs[:, :n_real])
    coef = objective.newton_steps(features, np.zeros((len(target), len(features))), 6)
    synthetic_logits = [coef @ feature_map(block) for block in np.array_split(inputs[:, n_real:], 8, 1)]
    logits = np.hstack([objective.leave_one_out_logits(features, coef), *synthetic_logits])
    if len(target) > 1:
        logits -= logits.max(0)
    return logits.clip(-_MAX_LOGIT, _MAX_LOGIT)


def _kernel_inputs(bin_mapper: BinMapper, binned: np.ndarray, n_real: int) -> np.ndarray:
    """Features × rows: each ordered column's standardised rank, and an indicator for each common category.

    Ranks and frequencies are those of the first `n_real` rows. A missing cell takes the mean rank.
    """
    features = [np.empty((0, binned.shape[1]))]
    max_indicators = max(_MAX_KERNEL_INPUTS // len(binned), 4)
    for bins, ordered, n_bins in zip(binned, bin_mapper.ordered, np.diff(bin_mapper.offsets), strict=True):
        counts = np.bincount(bins[:n_real], minlength=n_bins)
        if ordered:
            ranks, known_counts = counts.cumsum() - counts / 2, counts * (np.arange(n_bins) > 0)
            ranks -= ranks @ known_counts / max(known_counts.sum(), 1)
            ranks[0] = 0
            features.append((ranks / np.sqrt(ranks**2 @ counts / n_real + 1e-9)).clip(-4, 4)[None, bins])
        else:
            common = np.argsort(-counts, kind="stable")[: min(max_indicators, np.count_nonzero(counts))]
            features.append(bins == common[:, None])
    return np.vstack(features, dtype=np.float32)
