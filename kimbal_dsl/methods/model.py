"""What methods give back: transforms of columns, and models that predict."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Schema


class Transform:
    """A fitted change of columns. Subclasses are `@stored` dataclasses with `schema`, that of the output."""

    schema: Schema

    def apply(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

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


class Model:
    """A fitted classifier. Subclasses are `@stored` dataclasses.

    One that `calibrates_itself` does so on `Context.unsampled`, and needs only its classes reweighted.
    """

    calibrates_itself: ClassVar[bool] = False

    def predict(self, X: np.ndarray) -> Prediction:
        raise NotImplementedError

    def rule_table(self) -> RuleTable | None:
        """The model as rules, if it has any."""
        return None

    def rule_count(self) -> int | None:
        """The number of rules that the model reads as; None if it has none."""
        rules = self.rule_table()
        return None if rules is None else len(rules)

    def explain(self, X: np.ndarray) -> list[str]:
        """Why each row got its class, in the user's names."""
        return [""] * len(X)

    def check_input(self, schema: Schema) -> None:
        """On loading from a file, `require` that this can predict rows of that schema."""


def softmax(scores: np.ndarray, axis: int = 1) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis, keepdims=True))
    return odds / odds.sum(axis, keepdims=True)
