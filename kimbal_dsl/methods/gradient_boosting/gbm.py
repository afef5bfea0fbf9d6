"""Gradient-boosted trees: `fit gbm`."""

from itertools import chain
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.gradient_boosting.conversion import convert_trees
from kimbal_dsl.methods.gradient_boosting.model import GradientBoostingModel
from kimbal_dsl.methods.gradient_boosting.training import (
    fit_members,
    fold_count,
    out_of_fold_scores,
    typical_rows,
)
from kimbal_dsl.methods.model import Prediction, softmax
from kimbal_dsl.methods.scorecards.constraints import Constraints, Falling, Rising
from kimbal_dsl.table import Schema, Table

# From so many rows, members hold back whole groups, which spares calibration its refits.
_MIN_ROWS_FOR_GROUP_FOLDS = 5000


def _verify(schema: Schema, **parameters: Any) -> None:
    if Constraints.of(schema, **parameters).directions.any() and len(schema.classes) > 2:
        raise KimbalError(
            f"`rising` and `falling` need two classes here, and there are {len(schema.classes)} classes",
            "make two classes with `derive`, or use `mine scorecard`",
        )


@method("fit", example="fit gbm", verify=_verify, takes_weights=True)
def gbm(
    table: Table,
    context: Context,
    *,
    rising: Rising = None,
    falling: Falling = None,
    leaves: Annotated[int | str, Count("The most leaves in a tree", 2, 256, words=("auto",))] = "auto",
) -> GradientBoostingModel:
    """Gradient-boosted trees that need no tuning: the ceiling against which to judge a readable model.

    It averages four LightGBM models, each stopped early on its own quarter of the training rows; a table of
    over 100,000 rows gets fewer. Trees have 4 or 16 leaves, or more where held-back rows call for them.
    From 5,000 rows, those quarters keep each `group` whole. Categories and empty cells are taken as they are.
    From 50,000 unweighted rows with 85% in one class, it learns from a weighted sample of that class.
    It predicts the likeliest class, so for a rare one add `decide`.
    """
    schema, labels = table.schema, np.flatnonzero(table.class_counts).astype(np.int32)
    toward_positive = 1 if labels[-1] == schema.positive else -1
    monotone = toward_positive * Constraints.of(schema, rising=rising, falling=falling).directions
    fold_ids = None
    if context.group_folds and len(table) >= _MIN_ROWS_FOR_GROUP_FOLDS:
        fold_ids = context.group_folds(fold_count(table))
    members = fit_members(table, monotone, None if isinstance(leaves, str) else leaves, context.rng, fold_ids)

    by_score = zip(*(member.trees for member in members), strict=True)
    ensembles = tuple(convert_trees([*chain(*trees)], 1 / len(members), schema) for trees in by_score)
    sample = typical_rows(table)
    importance = np.sum([np.abs(trees.contributions(sample)).mean(0) for trees in ensembles], 0)

    def out_of_fold(rows: np.ndarray) -> Prediction:
        scores = out_of_fold_scores(members, table.X, rows)
        return Prediction.from_scores(scores, softmax(scores), labels, len(schema.classes))

    context.out_of_bag = out_of_fold
    context.out_of_bag_keeps_groups = fold_ids is not None
    return GradientBoostingModel(ensembles, labels, len(schema.classes), importance)
