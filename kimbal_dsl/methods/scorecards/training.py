"""From a table to a weighted rule ensemble, with every class counting the same.

The constants were tuned on the development tables of docs/scorecards.md.
"""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.scorecards.binning import BinMapper
from kimbal_dsl.methods.scorecards.boosting import boost_rules
from kimbal_dsl.methods.scorecards.constraints import output_signs
from kimbal_dsl.methods.scorecards.distillation import (
    balanced_sample,
    balanced_weights,
    soft_labels,
    synthetic_samples,
)
from kimbal_dsl.methods.scorecards.objective import LogisticObjective
from kimbal_dsl.methods.scorecards.rule_search import RuleSearcher
from kimbal_dsl.methods.weighting import effective_class_sizes
from kimbal_dsl.table import Table

# Rules are chosen on at most so many rows, which bounds the time of a fit.
_MAX_ROWS = 24_000
# Bin edges are quantiles of a balanced sample of this size.
_BINNING_ROWS = 6000
# A class that is past both limits is sampled: beside so few rare rows, more of it tells nothing new.
_MAX_CLASS_ROWS = 4000
_MAX_IMBALANCE_RATIO = 8
# At this effective sample size, real rows get about half the weight and synthetic samples the rest.
# Half this size lost 0.003 of mean AUC on 12 real tables, and twice it gained nothing.
_HALF_WEIGHT_SIZE = 1500
# From this effective sample size, there is no distillation.
_MAX_DISTILLATION_SIZE = 4000
# On the rules' coefficients, beside sample weights that sum to 1.
_L2_PENALTY = 0.0004
# The points of the strongest rule.
_MAX_POINTS = 30


@dataclass(frozen=True, eq=False)
class RuleEnsemble:
    """Each rule's conditions, and `coef` in logits, as classes × (the intercept, then each rule)."""

    rules: list[list[tuple[float, ...]]]
    coef: np.ndarray

    @property
    def intercept(self) -> np.ndarray:
        return self.coef[:, 0]

    @property
    def logit_per_point(self) -> float:
        return float(abs(self.coef[:, 1:]).max(initial=0)) / _MAX_POINTS or 1.0

    def round_to_points(self) -> list[tuple[list[tuple[float, ...]], np.ndarray]]:
        """The rules that get any points, strongest first, each with its points for every class."""
        points = np.rint(self.coef[:, 1:].T / self.logit_per_point).astype(np.int64)
        strength = np.ptp(points, axis=1)
        order = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
        return [(self.rules[index], points[index]) for index in order]


def fit_rule_ensemble(
    data: Table | Items,
    real: Table,
    columns: np.ndarray,
    directions: np.ndarray,
    max_rules: int,
    max_length: int,
    rng: np.random.Generator,
) -> RuleEnsemble:
    """Sample, bin, distil and boost on these `columns`. `real` has the rows before any resampling."""
    table = data.table if isinstance(data, Items) else data
    present, positive = np.flatnonzero(table.class_counts), table.schema.positive
    binary = len(table.schema.classes) == 2
    y = (table.y == positive).astype(np.int64) if binary else present.searchsorted(table.y)
    rows = _subsample(y, len(present), rng)
    y = y[rows]

    binning_rows = balanced_sample(y, min(np.bincount(y).max() * len(present), _BINNING_ROWS), rng)
    bin_mapper = BinMapper.fit(data, rows[binning_rows])
    bin_mapper = bin_mapper.take(columns)
    binned = bin_mapper.transform(table.X[np.ix_(rows, columns)])

    outputs = np.array([1]) if binary else np.arange(len(present))
    target, sample_weight = (
        (y == outputs[:, None]).astype(np.float64),
        balanced_weights(y, None if table.weight is None else table.weight[rows]),
    )
    counts = np.minimum(_effective_counts(table), _effective_counts(real).clip(1))[present]
    effective_size = len(counts) ** 2 / (1 / counts).sum()
    if effective_size < _MAX_DISTILLATION_SIZE:
        synthetic = synthetic_samples(bin_mapper, binned, y, rng)
        real_objective = LogisticObjective(target, sample_weight, 0.0)
        labels, forest_weight = soft_labels(
            bin_mapper,
            binned,
            y,
            real_objective,
            synthetic,
            rng,
            oversampled=bool((table.class_counts > real.class_counts).any()),
        )
        # Where the forest beats the kernel model, the classes have fine detail, which synthetic samples blur.
        real_share = effective_size / (effective_size + _HALF_WEIGHT_SIZE * np.exp(2 - 4 * forest_weight))
        synthetic_weight = np.full(synthetic.shape[1], (1 - real_share) / synthetic.shape[1])
        target = np.hstack([target, labels])
        sample_weight = np.append(sample_weight * real_share, synthetic_weight)
        binned = np.hstack([binned, synthetic])

    objective = LogisticObjective(target, sample_weight, _L2_PENALTY / len(target))
    signs = output_signs(np.array([positive]) if binary else present, positive)
    searcher = RuleSearcher(bin_mapper, binned, max_length, directions[columns] * bin_mapper.ordered, signs)
    rules, output_coef = boost_rules(searcher, objective, max_rules, len(y))
    coef = np.zeros((len(table.schema.classes), len(rules) + 1))
    if binary:
        coef[[positive]] = output_coef
    else:  # Only differences matter, and centring leaves most points small.
        coef[present] = output_coef - np.median(output_coef, 0)
    conditions = [
        [(columns[int(column)], *rest) for column, *rest in bin_mapper.conditions(rule)] for rule in rules
    ]
    return RuleEnsemble(conditions, coef)


def _subsample(y: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    """The rows to choose rules on: all of a small table, or else an equal quota for each class."""
    class_quota = max(_MAX_CLASS_ROWS, _MAX_IMBALANCE_RATIO * np.bincount(y).min())
    max_rows = min(n_classes * class_quota, _MAX_ROWS)
    return np.arange(len(y)) if len(y) <= max_rows // 2 else np.unique(balanced_sample(y, max_rows, rng))


def _effective_counts(table: Table) -> np.ndarray:
    """Kish's effective sample size of each class."""
    if table.weight is None:
        return table.class_counts
    return effective_class_sizes(table.y, table.weight / table.weight.max(), len(table.schema.classes))
