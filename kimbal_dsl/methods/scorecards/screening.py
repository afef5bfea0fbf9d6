"""The columns that `mine boost` may use: those that pass the scorecard's test of evidence."""

import numpy as np

from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.interactions import interacting_columns
from kimbal_dsl.methods.scorecards.selection import ColumnSelector, used_columns

# Rules are made from no more columns, which bounds the time of a fit.
_MAX_COLUMNS = 100
# The log Bayes factor that a column needs alone, where every other has the evidence.
_MIN_EVIDENCE = 0.0
_ODDS = 1.0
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
        n_clear = np.count_nonzero(alone > 1)
        needed = _MIN_EVIDENCE + _ODDS * np.log((len(alone) - n_clear + 1) / (n_clear + 1))
        kept.update(np.array(candidates)[alone > needed].tolist())
    doubtful = [column for column in candidates if column not in kept]
    if doubtful:
        partners = sorted(used_columns(fit.terms))
        kept.update(
            interacting_columns(table, fit, partners, doubtful[: _MAX_PAIRED_COLUMNS - len(partners)])
        )
    return np.array(sorted(kept), np.int64)
