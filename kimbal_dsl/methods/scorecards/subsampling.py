"""Local case-control sampling: the rows of a large table that lines are chosen on.

A pilot model finds the rows that it predicts badly, which hold most of the evidence. The others are thinned
and weighted, so the sample has the whole table's objective.
"""

import numpy as np

from kimbal_dsl.methods.model_selection import sample_by_class
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.objective import logits_to_proba
from kimbal_dsl.methods.scorecards.selection import ColumnSelector

# A table of more rows is sampled. Its card is then limited by its size, and seldom by the evidence.
_MAX_ROWS = 120_000
# The sample's expected size, as a share of `_MAX_ROWS`. With more, the pilot would cost more than it saves.
_SAMPLE_SHARE = 0.6
# The most rows of each class, and the most columns, of the pilot.
_PILOT_ROWS = 3000
_PILOT_COLUMNS = 12


def informative_sample(table: BinnedTable) -> BinnedTable:
    """The table itself if it is small, or else a weighted sample that is the same on every call."""
    if len(table.y) <= _MAX_ROWS:
        return table
    # Columns are tested both alone and beside others, so the sample must serve an empty model too.
    outcomes, all_logits = table.outcomes, (table.outcomes.base_logits[:, None], _pilot_logits(table))
    gradients = [outcomes.weight * (outcomes.target - logits_to_proba(logits)) for logits in all_logits]
    variance_shares = np.vstack(gradients) ** 2 + 1e-30
    variance_shares /= variance_shares.sum(1, keepdims=True)  # So a rare class counts as much as any other.
    probabilities = _inclusion_probabilities(np.sqrt(variance_shares.sum(0)), _SAMPLE_SHARE * _MAX_ROWS)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(probabilities)) < probabilities)
    # Sampling adds this much to the variance of a score, which would otherwise pass for evidence.
    design_effect = (variance_shares @ (1 / probabilities)).max()
    return table.take(rows, 1 / (probabilities[rows] * design_effect))


def _pilot_logits(table: BinnedTable) -> np.ndarray:
    """The logits of all rows, from a model fitted to a few of each class."""
    sample = table.take(np.concatenate(sample_by_class(table.y, _PILOT_ROWS)))
    selector = ColumnSelector(sample, _PILOT_COLUMNS)
    fit, outcomes = selector.select(selector.empty_fit), table.outcomes
    logits = np.zeros(outcomes.target.shape) + fit.intercept_for(outcomes)[:, None]
    for index, term in enumerate(fit.terms):
        logits += fit.scores(index).take(table.codes[term.column], 1)
    return logits


def _inclusion_probabilities(sizes: np.ndarray, total: float) -> np.ndarray:
    """Probabilities in proportion to `sizes` but at most 1, which sum to about `total`."""
    probabilities = sizes / sizes.sum() * total
    while (capped := np.minimum(probabilities, 1)).sum() < 0.95 * total:
        probabilities *= total / capped.sum()
    return capped
