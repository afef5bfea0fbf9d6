"""What the scorecard's test of evidence tells `mine boost`: its columns, and which way their effects go."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.methods.scorecards.additive import AdditiveFit
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable
from kimbal_dsl.methods.scorecards.card_training import bent_columns
from kimbal_dsl.methods.scorecards.evidence import weigh_evidence
from kimbal_dsl.methods.scorecards.interactions import interacting_columns
from kimbal_dsl.methods.scorecards.selection import ColumnSelector, used_columns

# Rules are made from no more columns, which bounds the time of a fit.
_MAX_COLUMNS = 100
# The log Bayes factor that a column needs alone, beyond its prior odds: with no rare rows, and with many.
# Among few, real effects prove little more than noise does. It is half way at so many rare rows.
_EXTRA_EVIDENCE = (-0.7, 1.5)
_HALF_EVIDENCE_ROWS = 100
# A log Bayes factor that is taken to show an effect, in counting the table's real columns.
_CLEAR_EVIDENCE = 1.0
# With fewer rows of a class than this, a lack of evidence says little: real effects fail the test too.
_MIN_TESTABLE_ROWS = 25
# The size of the additive model that shows which columns matter only beside others.
_MAX_JOINT_COLUMNS = 12
# Interactions are sought among up to this many columns.
_MAX_PAIRED_COLUMNS = 40
# A trend that turns round beside the other columns, by so many standard errors, is not imposed.
_REVERSED_TREND = 2.0


@dataclass(frozen=True, eq=False)
class Screening:
    """The rising positions of the `columns` to use, and every column's direction, as in `Constraints`.

    `is_untested` says that no column has evidence, and that all are offered as the rare rows are so few.
    """

    columns: np.ndarray
    directions: np.ndarray
    is_untested: bool = False


def screen_columns(table: BinnedTable) -> Screening:
    """Keep the columns with evidence: alone, beside others, or in an interaction."""
    selector = ColumnSelector(table, _MAX_JOINT_COLUMNS)
    candidates = selector.ranked_candidates(selector.empty_fit)[:_MAX_COLUMNS]
    fit = selector.select(selector.empty_fit)
    joint = sorted(used_columns(fit.terms))
    rare_rows = selector.empty_fit.hessian.sum(1).min()  # About the rarest class's effective rows.
    kept = set(joint)
    if joint:
        alone = np.array([selector.evidence_for(selector.empty_fit, j).log_bayes_factor for j in candidates])
        n_clear = np.count_nonzero(alone > _CLEAR_EVIDENCE)
        needed = np.log((len(alone) - n_clear + 1) / (n_clear + 1))
        needed += np.interp(rare_rows / (rare_rows + _HALF_EVIDENCE_ROWS), (0, 1), _EXTRA_EVIDENCE)
        kept.update(np.array(candidates)[alone > needed].tolist())
    paired = list(dict.fromkeys([*joint, *candidates]))[:_MAX_PAIRED_COLUMNS]
    interacting = interacting_columns(table, fit, paired)
    kept |= interacting

    directions = table.constraints.directions.copy()
    if not kept and rare_rows < _MIN_TESTABLE_ROWS:
        return Screening(np.array(sorted(candidates), np.int64), directions, is_untested=bool(candidates))
    for column in kept.difference(interacting, bent_columns(table, fit)):
        sign = selector.marginal_signs[column]
        if sign and not directions[column] and _keeps_trend(table, fit, column, sign):
            directions[column] = sign
    return Screening(np.array(sorted(kept), np.int64), directions)


def _keeps_trend(table: BinnedTable, fit: AdditiveFit, column: int, sign: int) -> bool:
    """Whether nothing in the additive fit speaks against an ordered column's going only this way."""
    if not table.bin_mapper.ordered[column]:
        return False
    prior, in_fit = table.priors[column], [term.column for term in fit.terms]
    if column in in_fit:
        score, information = fit.likelihood_of(in_fit.index(column))
    else:
        score, information = fit.likelihood_of_new(table.codes[column], prior.basis)
        if weigh_evidence(score, information, prior.variances).log_bayes_factor > _CLEAR_EVIDENCE:
            return False  # It has a shape that the fit had no room to judge.
    # The trend is the first function of the basis.
    return bool(sign * score[0, 0] > -_REVERSED_TREND * np.sqrt(max(information[0, 0, 0], 0)))
