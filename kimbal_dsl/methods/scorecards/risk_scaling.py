"""What totals of points mean: `base` and `scale` for the probabilities `softmax(base + scale * totals)`.

Totals are classes × rows, and come from the training rows as they were before any resampling. A card was
chosen on those rows and flatters them, so its scale is shrunk by the part of its fit that chance could have
given (van Houwelingen and le Cessie's heuristic shrinkage).
"""

import math
from dataclasses import replace

import numpy as np

from kimbal_dsl.methods.calibration import fit_platt_scaling
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.scorecards.additive import AdditiveFit, effective_weights
from kimbal_dsl.methods.scorecards.assembly import build_scorecard
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.scorecard import Scorecard
from kimbal_dsl.methods.weighting import class_totals
from kimbal_dsl.table import Table

# The slope on the logits of `boost`. The upper bound keeps it finite where the rules separate the rows.
_SLOPE_BOUNDS = (0.25, 6.0)
# What a freely chosen rule of `boost` takes off the deviance by chance.
_CHANCE_DEVIANCE_PER_RULE = 7
# The same for a column or a rule of `scorecard`, beyond what its prior has already taken.
_CHANCE_DEVIANCE_PER_TERM = 2.5
# Or, if it is more, this much for each unit of log(columns tried / terms kept), as the best of many flatter.
_CHANCE_DEVIANCE_OF_CHOICE = 3.0


def shrunk_scale(table: BinnedTable, fit: AdditiveFit, totals: np.ndarray) -> float:
    """The scale of `mine scorecard`: the slope of the fit's logits on its outputs' totals, shrunk."""
    weight = fit.hessian.sum(0)
    centred = totals - (totals @ weight / weight.sum())[:, None]
    if len(centred) > 1:
        centred -= centred.mean(0)
    slope = (centred * fit.logits).sum(0) @ weight / max((centred**2).sum(0) @ weight, 1e-9)
    deviance_drop = max(2 * (AdditiveFit.empty(fit.outcomes).log_loss - fit.log_loss), 1.0)
    n_tried = int(table.usable.sum())
    per_term = max(_CHANCE_DEVIANCE_PER_TERM, _CHANCE_DEVIANCE_OF_CHOICE * math.log(n_tried / len(fit.terms)))
    by_chance = per_term * sum(table.design_effects[term.columns].mean() for term in fit.terms)
    return max(float(slope), 0.0) * deviance_drop / (deviance_drop + by_chance)


def boosted_scale(totals: np.ndarray, real: Table, logit_per_point: float, n_rules: int) -> float:
    """The scale of `mine boost`: half way from the balanced fit's to the one that fits best, shrunk."""
    logits, y, weight, prior = _distinct_rows(logit_per_point * totals, real)
    start = 1.0, _rough_base(logits, weight, prior)
    best_slope, base = fit_platt_scaling(logits, y, _SLOPE_BOUNDS, sample_weight=weight, start=start)
    proba = softmax(best_slope * logits + base)[np.arange(len(y)), y]
    deviance_drop = max(2 * float(np.log(proba / prior[y] + 1e-300) @ weight), 1.0)
    shrinkage = deviance_drop / (deviance_drop + _CHANCE_DEVIANCE_PER_RULE * n_rules)
    return math.sqrt(best_slope) * shrinkage * logit_per_point


def fit_base_logits(totals: np.ndarray, real: Table, scale: float) -> np.ndarray:
    """The `base` with which each class's mean probability is its share of the rows."""
    logits, y, weight, prior = _distinct_rows(scale * totals, real)
    start = 1.0, _rough_base(logits, weight, prior)
    return fit_platt_scaling(logits, y, (1.0, 1.0), sample_weight=weight, start=start)[1]


def shifted_to(card: Scorecard, real: Table, table: Table) -> Scorecard:
    """The card with probabilities true to the class mix of `table`, which the pipeline expects and undoes."""
    if table is real:
        return card
    given, found = (class_totals(rows) for rows in (table, real))
    ratios = np.divide(given / given.sum(), found / found.sum(), np.ones(len(given)), where=given * found > 0)
    return replace(card, base_logits=card.base_logits + np.log(ratios))


def empty_card(real: Table, table: Table, context: Context) -> Scorecard:
    """The card without lines, and a note that says so."""
    context.note("No column has the evidence to tell the classes apart, so the card is empty.")
    shares = class_totals(real)
    return shifted_to(build_scorecard(real, [], [], 0.0, np.log(shares / shares.sum() + 1e-300)), real, table)


def _distinct_rows(logits: np.ndarray, real: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Equal rows as one: their logits (rows × classes), classes, weights, and the prior."""
    # A fixed random mix of the logits tells rows apart.
    keys = np.random.default_rng(0).random(len(logits)) @ logits + real.y * math.pi
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    weight, y = np.bincount(inverse, effective_weights(real.y, real.weight)), real.y[first]
    return logits[:, first].T, y, weight, (np.bincount(y, weight, len(logits)) + 1e-9) / weight.sum()


def _rough_base(logits: np.ndarray, weight: np.ndarray, prior: np.ndarray) -> np.ndarray:
    return np.log(prior) - weight @ logits / weight.sum()
