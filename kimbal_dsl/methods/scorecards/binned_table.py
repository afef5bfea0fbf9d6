"""The training rows of a scorecard: binned at round cuts, with their classes, weights and constraints."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.methods.model_selection import sample_rows
from kimbal_dsl.methods.preprocessing.items import VALUES, Items
from kimbal_dsl.methods.scorecards.additive import Outcomes
from kimbal_dsl.methods.scorecards.binning import BinMapper
from kimbal_dsl.methods.scorecards.constraints import Constraints, output_signs
from kimbal_dsl.methods.scorecards.design_effects import design_effects
from kimbal_dsl.methods.scorecards.evidence import ShapePrior
from kimbal_dsl.methods.scorecards.histograms import histograms
from kimbal_dsl.methods.weighting import with_unit_class_means
from kimbal_dsl.table import Schema, Table

# Cuts are placed on a random sample of no more rows. Every second row could hold one category alone.
_MAX_BINNING_ROWS = 100_000
# Fewer missing cells than this get no line of their own, and so score as the column's average.
_MIN_MISSING_ROWS = 5


def weighted_rows(table: Table) -> Table:
    """The rows that have any weight; with no `weight` at all if theirs is equal."""
    if table.weight is None:
        return table
    is_equal = len(np.unique(table.weight[table.weight > 0])) <= 1
    table = table if table.weight.all() else table.take(np.flatnonzero(table.weight))
    return replace(table, weight=None) if is_equal else table


def scored_classes(table: Table) -> np.ndarray:
    """The classes that get logits: the positive one of two, or else each that has rows."""
    schema = table.schema
    return np.array([schema.positive]) if len(schema.classes) == 2 else np.flatnonzero(table.class_counts)


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """Rows as `codes` (columns × rows) of `bin_mapper`. `outputs` has the classes that get logits.

    `counts` has, for each column, the effective rows in each bin. Bins that score as average have 0.
    A column's score and information are divided by its `design_effects` in a test of evidence.
    """

    schema: Schema
    bin_mapper: BinMapper
    codes: np.ndarray
    counts: list[np.ndarray]
    priors: list[ShapePrior]
    y: np.ndarray
    outputs: np.ndarray
    outcomes: Outcomes
    constraints: Constraints
    design_effects: np.ndarray

    @classmethod
    def of(
        cls,
        table: Table,
        constraints: Constraints,
        items: Items | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """Bin a table that has rows of two classes or more, at the cut points of `items` if it has any."""
        data = table if items is None or items.style == VALUES else replace(items, table=table)
        sample = sample_rows(len(table), _MAX_BINNING_ROWS)
        bin_mapper, schema = BinMapper.fit(data, sample, readable=True), table.schema
        outputs = scored_classes(table)
        # A weight that depends on the class alone moves only the intercept, and is no evidence.
        outcomes = Outcomes.of(table.y, outputs, with_unit_class_means(table).weight)
        codes = bin_mapper.transform(table.X)
        counts = _bin_counts(bin_mapper, codes, outcomes.weight)
        priors = list(map(ShapePrior.of, counts, bin_mapper.ordered))
        effects = np.ones(len(codes)) if groups is None else design_effects(groups, outcomes, codes, priors)
        return cls(
            schema, bin_mapper, codes, counts, priors, table.y, outputs, outcomes, constraints, effects
        )

    def take(self, rows: np.ndarray, factors: np.ndarray | float = 1.0) -> Self:
        """These rows, with their weights multiplied by `factors`. It keeps the `counts` of all rows."""
        outcomes = Outcomes(self.outcomes.target.take(rows, 1), self.outcomes.weight[rows] * factors)
        return replace(self, codes=self.codes.take(rows, 1), y=self.y[rows], outcomes=outcomes)

    @cached_property
    def output_signs(self) -> np.ndarray:
        return output_signs(self.outputs, self.schema.positive)

    @cached_property
    def usable(self) -> np.ndarray:
        """The mask of the columns that vary and are not excluded."""
        return (
            np.array([prior.basis.size > 0 for prior in self.priors], np.bool_) & ~self.constraints.excluded
        )


def _bin_counts(bin_mapper: BinMapper, codes: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
    offsets = bin_mapper.offsets
    counts = histograms(codes, offsets, weight[None])[0]
    counts[offsets[1:][~bin_mapper.ordered] - 1] = 0
    counts[offsets[:-1][np.count_nonzero(codes == 0, axis=1) < _MIN_MISSING_ROWS]] = 0
    return np.split(counts, offsets[1:-1])
