"""What methods give back: transforms of columns, and models that predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.display import Calibrate, Display
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql import INSTEAD_OF_SQL
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Schema


class Transform:
    """A fitted change of columns. Subclasses are `@stored` dataclasses with `schema`, that of the output."""

    schema: Schema

    def apply(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def input_columns(self, outputs: list[int]) -> list[int] | None:
        """The rising positions of the input columns that these output columns depend on; None for all."""
        return None

    def to_sql(self, sql: SqlBuilder) -> None:
        """Change the builder's columns as `apply` changes those of X."""
        raise KimbalError(
            "a stage before the model makes new columns, as `reduce pca` does, and cannot be written as SQL",
            INSTEAD_OF_SQL,
        )

    def check_input(self, schema: Schema) -> None:
        """On loading from a file, `require` that this can be applied to rows of that schema."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """`labels` (int32) are the decisions, which need not be the most probable classes.

    `proba` has a column for each class of the schema, and is true to the class mix of the table that the
    model was given. `rule` is each row's deciding or strongest rule, or -1 where none matched.
    """

    labels: np.ndarray
    proba: np.ndarray
    rule: np.ndarray | None = None

    @classmethod
    def from_scores(cls, scores: np.ndarray, proba: np.ndarray, seen: np.ndarray, n_classes: int) -> Self:
        """From arrays with a column for each class `seen` in training. The first highest score wins."""
        of_all_classes = np.zeros((len(proba), n_classes))
        of_all_classes[:, seen] = proba
        return cls(seen.astype(np.int32)[scores.argmax(1)], of_all_classes)


@dataclass(frozen=True, eq=False)
class Reasons:
    """Reason codes: `texts[k][i]` is what moved row i k-th furthest toward its class, or "" if nothing did.

    `totals` has each row's total of points, where the model has points. `columns` is laid out as `texts`,
    and names the column that each is about.
    """

    texts: list[list[str]]
    totals: np.ndarray | None = None
    columns: list[list[str]] | None = None


class Decider(Protocol):
    """What `decide` adds to a model's SQL. It takes the model's own probabilities, in one of four forms."""

    def labels(self, proba: np.ndarray) -> np.ndarray:
        """The class for each row of `proba`, for a model that gives only a few, as a tree does."""

    def from_log_odds(self, log_odds: SqlExpression, shift: float) -> SqlExpression:
        """The class, where the log odds of the positive one of two are `log_odds + shift`."""

    def from_logits(self, logits: Sequence[SqlExpression], labels: Sequence[int]) -> SqlExpression:
        """The class, where the probabilities of the classes `labels` are the softmax of `logits`."""

    def from_proba(self, proba: Sequence[SqlExpression]) -> SqlExpression:
        """The class, from the probability of every class."""


class Model:
    """A fitted classifier. Subclasses are `@stored` dataclasses, and only `predict` is required.

    The other methods are all that the commands, the dashboard, the report and Python know of a model.
    """

    # It does so on `Context.unsampled`, allowing for its overfitting, and needs only its classes reweighted.
    calibrates_itself: ClassVar[bool] = False
    # Its probabilities are a softmax of additive scores, which calibration may only rescale and shift.
    is_log_linear: ClassVar[bool] = False
    # It wraps `pipeline`, which was fitted on other rows and is used as it is.
    is_prefitted: ClassVar[bool] = False
    # It labels the nodes of its own graph, and no other rows.
    is_transductive: ClassVar[bool] = False
    # It scores a gap in a column that had none in training as average, so no cell is imputed for it.
    neutralizes_gaps: ClassVar[bool] = False
    # It takes a missing number for its column's mean, which is then the neutral value too.
    imputes_means: ClassVar[bool] = False
    # Its probabilities for its own training rows are unlike those for new rows.
    memorizes_rows: ClassVar[bool] = False
    # It votes with mined rules, so `Prediction.rule` shows how many of them matter.
    has_mined_rules: ClassVar[bool] = False
    # It is plain data. One that is not is scored, and then dropped.
    is_storable: ClassVar[bool] = True

    @property
    def has_probabilities(self) -> bool:
        """False where `Prediction.proba` only ranks rows, as for a typed-in score without risks."""
        return True

    @property
    def is_readable(self) -> bool:
        """Whether a person can follow the whole model: by default, whether it has rules."""
        return self.rule_count() is not None

    @property
    def caveat(self) -> str:
        """A sentence that anyone who predicts with it should read, or ""."""
        return ""

    def predict(self, X: np.ndarray) -> Prediction:
        raise NotImplementedError

    def input_columns(self) -> list[int] | None:
        """The rising positions of the columns that `predict` and `explain` depend on; None for all.

        New rows may lack the others, whose cells are then NaN. The list may be empty.
        """
        return None

    def rule_table(self) -> RuleTable | None:
        """The model as rules, if it has any. Folds ask only if `Prediction.rule` is set."""
        return None

    def rule_count(self) -> int | None:
        """The length of `rule_table`, or None. Override it where the table is slow to build."""
        rules = self.rule_table()
        return None if rules is None else len(rules)

    def rule_proba(self) -> np.ndarray | None:
        """Where one rule sets a row's probabilities: each rule's, then any for a row that matches none."""
        return None

    def degrees_of_freedom(self) -> float | None:
        """Its effective number of parameters for a class, if known. Many rows for each spare a refit."""
        return None

    def display(self, schema: Schema, calibrate: Calibrate) -> Display:
        """What to show besides, or in place of, the list of rules. Pass any risk through `calibrate`."""
        return Display()

    def explain(self, X: np.ndarray) -> list[str]:
        """Why each row got its class, in the user's names. By default, the rule in `Prediction.rule`."""
        rules = self.rule_table()
        if rules is None or (rule := self.predict(X).rule) is None:
            return [""] * len(X)
        return rules.texts_at(rule, "no rule matched")

    def explain_with_schema(self, X: np.ndarray, schema: Schema) -> list[str]:
        """What pipelines call. A model that keeps no names of its own overrides this, and not `explain`."""
        return self.explain(X)

    def evidence(self, X: np.ndarray, schema: Schema, labels: np.ndarray) -> list[str]:
        """As `explain_with_schema`, for rows to which `decide` gave `labels`, but with no verdict."""
        prediction, rules = self.predict(X), self.rule_table()
        if rules is not None and prediction.rule is not None:
            fired = prediction.rule.tolist()
            texts = {i: rules.conditions_text(i) if i >= 0 else "no rule matched" for i in set(fired)}
            return [texts[i] for i in fired]
        own = zip(self.explain_with_schema(X, schema), (prediction.labels == labels).tolist(), strict=True)
        return [text if agrees else "" for text, agrees in own]

    def reasons(self, X: np.ndarray, schema: Schema, labels: np.ndarray, count: int) -> Reasons | None:
        """The `count` columns that moved each row furthest from an average row toward its label, if known."""
        return None

    def recalibrated(self, slope: float, offsets: np.ndarray) -> "Model | None":
        """The same decisions with probabilities `softmax(slope * log(proba) + offsets)`, if it can."""
        return None

    def with_cutoff(self, risk: float, basis: str) -> "Model | None":
        """The model that predicts the positive class from this risk up, if it can hold that itself.

        `basis` says how the cut-off was chosen, as in `to find 90% of the cases`.
        """
        return None

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        """The expression for the class that `predict` gives."""
        raise KimbalError(
            "this model cannot be written as SQL; "
            "those of `mine`, `fit tree`, `fit logistic` and `fit gbm` can",
            INSTEAD_OF_SQL,
        )

    def decision_sql(self, sql: SqlBuilder, decider: Decider) -> SqlExpression:
        """The expression for the class after `decide`, which `decider` makes from the probabilities."""
        self.to_sql(sql)  # A model with no SQL at all says so itself.
        raise KimbalError("this model's SQL has no risk for `decide` to cut", INSTEAD_OF_SQL)

    def check_input(self, schema: Schema) -> None:
        """On loading from a file, `require` that this can predict rows of that schema."""


def explain_by_evidence(model: Model, X: np.ndarray, schema: Schema) -> list[str]:
    """`explain_with_schema` for a model with its own `evidence`: that, and then the class."""
    labels = model.predict(X).labels
    pairs = zip(model.evidence(X, schema, labels), labels.tolist(), strict=True)
    return [f"{text} → {schema.classes[label]}" for text, label in pairs]


def softmax(scores: np.ndarray, axis: int = 1) -> np.ndarray:
    exponentials = np.exp(scores - scores.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)
