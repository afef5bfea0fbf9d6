"""A fitted ensemble of gradient-boosted trees."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.display import Calibrate, Display
from kimbal_dsl.methods.gradient_boosting.predictor import NUMERIC, RegressionTrees
from kimbal_dsl.methods.model import Decider, Model, Prediction, Reasons, explain_by_evidence, softmax
from kimbal_dsl.methods.reasons import top_reasons
from kimbal_dsl.methods.trees.nodes import LEAF
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, EQUAL
from kimbal_dsl.sql import INSTEAD_OF_SQL
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Schema

# The reasons in a row's explanation.
_REASONS_SHOWN = 3
# Engines take minutes to plan a longer statement, or refuse it.
_MAX_SQL_SPLITS = 50_000


@stored("gradient boosting")
@dataclass(frozen=True, eq=False)
class GradientBoostingModel(Model):
    """The probabilities are the softmax of a score for each class in `labels`, the classes seen in training.

    `ensembles` gives those scores. Of two classes, the first scores 0 and has none. `importance` is each
    column's mean absolute contribution to the scores of training rows.
    """

    ensembles: tuple[RegressionTrees, ...]
    labels: np.ndarray
    n_classes: int
    importance: np.ndarray

    is_log_linear = True
    memorizes_rows = True

    def predict(self, X: np.ndarray) -> Prediction:
        scores = np.zeros((len(X), len(self.labels)))
        scores[:, -len(self.ensembles) :] = np.column_stack([trees.scores(X) for trees in self.ensembles])
        return Prediction.from_scores(scores, softmax(scores), self.labels, self.n_classes)

    def input_columns(self) -> list[int]:
        return np.setdiff1d(np.concatenate([trees.column for trees in self.ensembles]), [LEAF]).tolist()

    def reasons(self, X: np.ndarray, schema: Schema, labels: np.ndarray, count: int) -> Reasons:
        columns = self.input_columns()
        own, total = np.zeros((2, len(X), len(columns)))
        for label, trees in zip(self.labels[-len(self.ensembles) :], self.ensembles, strict=True):
            contributions = trees.contributions(X)[:, columns]
            own[labels == label] = contributions[labels == label]
            total += contributions
        return top_reasons(own - total / len(self.labels), X, schema, columns, count)

    def evidence(self, X: np.ndarray, schema: Schema, labels: np.ndarray) -> list[str]:
        """The cells that moved each row furthest toward its class, from an average row."""
        ranks = self.reasons(X, schema, labels, _REASONS_SHOWN).texts
        return ["; ".join(filter(None, texts)) or "an average row" for texts in zip(*ranks, strict=True)]

    def explain_with_schema(self, X: np.ndarray, schema: Schema) -> list[str]:
        return explain_by_evidence(self, X, schema)

    def display(self, schema: Schema, calibrate: Calibrate) -> Display:
        used = sorted(self.input_columns(), key=lambda column: -self.importance[column])
        shares = self.importance / (self.importance.sum() or 1)
        records = [{"column": schema.columns[j].name, "importance": float(shares[j])} for j in used]
        n_trees = sum(len(trees.roots) for trees in self.ensembles)
        table = Grid(
            ("column", "importance"),
            tuple((schema.columns[j].name, f"{shares[j]:.1%}") for j in used),
            frozenset({1}),
            f"Gradient boosting: {pluralize(n_trees, 'tree')} on {pluralize(len(used), 'column')}",
        )
        guide = "A column's importance is its share of all that moves the training rows' scores from average."
        return Display(table, records, [guide])

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        """With two classes, it adds the columns `logit` and `risk`."""
        outcomes = [sql.label(label) for label in self.labels.tolist()]
        if self.n_classes > 2:
            return sql.argmax(self._scores_sql(sql), outcomes)
        return sql.by_sign(self._add_log_odds(sql), outcomes, sql.schema.positive)

    def decision_sql(self, sql: SqlBuilder, decider: Decider) -> SqlExpression:
        if self.n_classes > 2:
            return decider.from_logits(self._scores_sql(sql), self.labels.tolist())
        return decider.from_log_odds(self._add_log_odds(sql), 0.0)

    def _add_log_odds(self, sql: SqlBuilder) -> SqlExpression:
        """Add the columns `logit` and `risk` for the positive one of two classes, and give the first."""
        logit = sql.add_column("logit", self._scores_sql(sql, 1 if sql.schema.positive else -1)[1])
        sql.add_risk(logit, 1.0, 0.0)
        return logit

    def _scores_sql(self, sql: SqlBuilder, sign: int = 1) -> list[SqlExpression]:
        """`sign` times the score of each class in `labels`."""
        n_splits = sum(np.count_nonzero(trees.column != LEAF) for trees in self.ensembles)
        if n_splits > _MAX_SQL_SPLITS:
            raise KimbalError(
                f"the trees have {n_splits:,} tests, and SQL is written for up to {_MAX_SQL_SPLITS:,}",
                f"write `fit gbm(leaves=8)`, or {INSTEAD_OF_SQL}",
            )
        scores = [_sum_sql(sql, trees, sign) for trees in self.ensembles]
        return scores if len(scores) > 1 else [sql.number(0.0), *scores]

    def check_input(self, schema: Schema) -> None:
        require_array(self.labels, np.int32, (None,), "classes")
        require(self.n_classes == len(schema.classes) and len(self.labels) > 1, "classes")
        require(np.array_equal(self.labels, np.intersect1d(self.labels, range(self.n_classes))), "classes")
        require(len(self.ensembles) == (1 if len(self.labels) == 2 else len(self.labels)), "trees")
        require_array(self.importance, np.float64, (len(schema.columns),), "importance")
        for trees in self.ensembles:
            require(isinstance(trees, RegressionTrees), "trees")
            trees.check_input(schema)


def _sum_sql(sql: SqlBuilder, trees: RegressionTrees, sign: int) -> SqlExpression:
    """`sign` times the sum of the trees. A node's `missing` side is its CASE's ELSE, so gaps need no test."""

    def subtree(node: int) -> SqlExpression:
        branches = []
        while trees.column[node] != LEAF:
            child, side = int(trees.child[node]), 1 - int(trees.missing[node])
            branches.append((_branch_test(sql, trees, node, side), subtree(child + side)))
            node = child + 1 - side
        return sql.case(branches, sql.number(sign * float(trees.value[node])))

    return sql.add([subtree(root) for root in trees.roots.tolist()])


def _branch_test(sql: SqlBuilder, trees: RegressionTrees, node: int, side: int) -> SqlExpression:
    """The test that a row with a known cell goes from `node` to its child on `side`."""
    column, start = int(trees.column[node]), int(trees.members_start[node])
    if start == NUMERIC:
        return sql.condition(column, (AT_MOST, ABOVE)[side], float(trees.threshold[node]))
    flags = trees.members[start : start + sql.schema.levels[column]]
    return sql.any_of([sql.condition(column, EQUAL, code) for code in np.flatnonzero(flags != side).tolist()])
