"""From a card in logits to small whole points."""

import numpy as np

from kimbal_dsl.methods.scorecards.additive import AdditiveFit, AdditiveTerm
from kimbal_dsl.methods.scorecards.assembly import ColumnBins, Test
from kimbal_dsl.methods.scorecards.binned_table import BinnedTable

# The most points that a column or a rule can add or take away. With 30, one strong line blurs the others.
_MAX_POINTS = 50
# A point is worth at least this many logits, so that a weak card has few, and a trifling column none.
_MIN_LOGITS_PER_POINT = 0.07


def point_size(widest: float, max_points: int) -> float:
    """The logits that a point is worth, where no column or rule moves a row by more than `widest` logits."""
    return max(widest / max_points, _MIN_LOGITS_PER_POINT)


def round_to_points(table: BinnedTable, fit: AdditiveFit) -> list[np.ndarray]:
    """Each term's points, as bins × classes. A column's least are 0.

    Rounding keeps the order of scores, and so keeps the constraints.
    """
    all_scores = [fit.scores(index).T for index in range(len(fit.terms))]
    widest = max((np.ptp(scores, axis=0).max() for scores in all_scores), default=0)
    logits_per_point = point_size(widest, _MAX_POINTS)
    all_points = []
    for term, scores in zip(fit.terms, all_scores, strict=True):
        points = np.zeros((len(scores), len(table.schema.classes)), np.int64)
        floor = scores.min(0) if term.rule is None else 0
        points[:, table.outputs] = np.rint((scores - floor) / logits_per_point)
        all_points.append(points)
    return all_points


def total_points(terms: list[AdditiveTerm], all_points: list[np.ndarray]) -> np.ndarray:
    """The training rows' totals, as classes × rows. There must be a term."""
    totals = np.zeros((all_points[0].shape[1], len(terms[0].codes)))
    for term, points in zip(terms, all_points, strict=True):
        totals += points.T.take(term.codes, 1)
    return totals


def card_lines(
    table: BinnedTable, terms: list[AdditiveTerm], all_points: list[np.ndarray]
) -> tuple[list[ColumnBins], list[tuple[list[Test], np.ndarray]]]:
    """The blocks and the rules that get any points, each from those that move the rows' totals most."""
    blocks, rules = [], []
    for term, points in zip(terms, all_points, strict=True):
        if term.rule is not None:
            if points.any():
                rules.append((table.bin_mapper.conditions(term.rule), points[1]))
        elif block := _block(table, term.column, points, term.basis):
            counts = table.counts[term.column]
            blocks.append((counts @ ((points - counts @ points / counts.sum()) ** 2).sum(1), block))
    blocks.sort(key=lambda pair: -pair[0])
    rules.sort(key=lambda rule: -np.ptp(rule[1]))
    return [block for _, block in blocks], rules


def _block(table: BinnedTable, column: int, points: np.ndarray, basis: np.ndarray) -> ColumnBins | None:
    """A column's lines, from `points` as bins × classes. Bins of equal points share one; None if all do."""
    counts, values = table.counts[column], table.bin_mapper.points[column]
    bins, missing = np.flatnonzero(counts[1:]) + 1, points[0] if counts[0] else None
    line_keys = points[bins]
    if not np.ptp(points[counts > 0], axis=0).any():
        if not table.constraints.required[column]:
            return None
        line_keys = basis[bins]  # The user asked to see it, so it keeps the lines that it had.
    if table.bin_mapper.ordered[column]:
        ends = np.flatnonzero(np.diff(line_keys, axis=0).any(1))
        return ColumnBins(column, points[bins[[*ends, -1]]], cuts=values[bins[ends] - 1], missing=missing)
    _, first, line_of_bin = np.unique(line_keys, axis=0, return_index=True, return_inverse=True)
    groups = [values[bins[line_of_bin.ravel() == line] - 1].astype(np.int64) for line in range(len(first))]
    return ColumnBins(column, points[bins[first]], groups=groups, missing=missing)
