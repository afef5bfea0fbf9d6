"""The columns that `mine boost` may use: those that pass the scorecard's test of evidence."""

import numpy as np

from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.interactions import interacting_columns
from kimbal_dsl.methods.scorecards.selection import ColumnSelector, used_columns

# Rules are made from no more columns, which bounds the time of a fit.
_MAX_COLUMNS = 100
# The log Bayes factor that a column needs alone, beyond its prior odds. It needs half of it where the rarest
# class has so many rows, and less with fewer, as real effects then prove little more than noise does.
_EXTRA_EVIDENCE = 1.5
_HALF_EVIDENCE_ROWS = 100
# A column with this log Bayes factor counts towards the prior odds.
_CLEAR_EVIDENCE = 1.0
# The size of the additive model that shows which columns matter only beside others.
_MAX_JOINT_COLUMNS = 12
# Interactions are sought among up to this many columns.
_MAX_PAIRED_COLUMNS = 40


def columns_with_evidence(table: BinnedTable) -> np.ndarray:
    """The rising positions of the columns with evidence: alone, beside others, or in an interaction."""
    selector = ColumnSelector(table, _MAX_JOINT_COLUMNS)
    candidates = selector.ranked_candidates(selector.empty_fit)[:_MAX_COLUMNS]
    alone = np.array([selector.evidence_for(selector.empty_fit, j).log_bayes_factor for j in candidates])
    fit = selector.select(selector.empty_fit)
    kept = used_columns(fit.terms)
    if kept:
        # The prior odds of a column are those among the table's columns.
        n_clear = np.count_nonzero(alone > _CLEAR_EVIDENCE)
        needed = np.log((len(alone) - n_clear + 1) / (n_clear + 1))
        rare_rows = selector.empty_fit.hessian.sum(1).min()  # About the rarest class's effective rows.
        needed += _EXTRA_EVIDENCE * rare_rows / (rare_rows + _HALF_EVIDENCE_ROWS)
        kept.update(np.array(candidates)[alone > needed].tolist())
    doubtful = [column for column in candidates if column not in kept]
    if doubtful:
        partners = sorted(used_columns(fit.terms))
        kept.update(
            interacting_columns(table, fit, partners, doubtful[: _MAX_PAIRED_COLUMNS - len(partners)])
        )
    return np.array(sorted(kept), np.int64)


def most_promising_columns(table: BinnedTable) -> np.ndarray:
    """The rising positions of as many columns as rules may be made from, whatever their evidence."""
    selector = ColumnSelector(table, _MAX_JOINT_COLUMNS)
    return np.array(sorted(selector.ranked_candidates(selector.empty_fit)[:_MAX_COLUMNS]), np.int64)
