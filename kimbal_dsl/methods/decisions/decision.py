"""The stored decision rule that `decide` gives, and the calibrated predictions that it is chosen from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.calibration import LabeledProba
from kimbal_dsl.methods.display import risk_text
from kimbal_dsl.table import Schema


@dataclass(frozen=True, eq=False)
class Risks:
    """What a `decide` method takes. Its probabilities are calibrated, and none is a test row's.

    `prior` (classes,) holds the class shares in the population. `held_out()` predicts training rows by fits
    that never saw them, and may cost an inner cross-validation. `typical()` has probabilities that are
    spread as those of new rows will be, though they may agree too well with the labels; it costs no fit
    where the model's own serve. `is_constant` says that the model gives every row the same.
    """

    schema: Schema
    prior: np.ndarray
    held_out: Callable[[], LabeledProba]
    typical: Callable[[], LabeledProba]
    is_constant: Callable[[], bool]


@stored("decision")
@dataclass(frozen=True, eq=False)
class Decision:
    """Predict the positive class from a risk of `cutoff` up, and below it the likeliest other class.

    With `class_weights` (classes,) in its place, the class of the greatest weighted probability wins.
    `basis` says how it was chosen, as in `to find 90% of the cases`.
    """

    basis: str
    cutoff: float | None = None
    class_weights: np.ndarray | None = None

    def labels(self, proba: np.ndarray, positive: int) -> np.ndarray:
        """The class (int32) of each row of calibrated probabilities."""
        if self.cutoff is None:
            return (proba * self.class_weights).argmax(1).astype(np.int32)
        others = np.delete(np.arange(proba.shape[1], dtype=np.int32), positive)
        likeliest = others[proba[:, others].argmax(1)]
        return np.where(proba[:, positive] >= self.cutoff, np.int32(positive), likeliest)

    def describe(self, schema: Schema) -> str:
        """The rule as a sentence."""
        if self.cutoff is None:
            return f"Predict the class whose risk is highest for its share of the rows ({self.basis})."
        name = schema.classes[schema.positive]
        otherwise = " Below that, predict the likeliest other class." if len(schema.classes) > 2 else ""
        return f"Predict {name} from a risk of {risk_text(self.cutoff)} ({self.basis}).{otherwise}"

    def explain(self, proba: np.ndarray, evidence: list[str], schema: Schema) -> list[str]:
        """For each row, its risk against the cut-off, its class, and then the model's `evidence`."""
        labels = self.labels(proba, schema.positive)
        if self.cutoff is None:
            risks = proba[np.arange(len(proba)), labels].tolist()
            verdicts = [f"risk {risk_text(risk)}, the highest for its class's share" for risk in risks]
        else:
            cutoff = risk_text(self.cutoff)
            verdicts = [
                f"risk {risk_text(risk)}, {'at least' if risk >= self.cutoff else 'below'} {cutoff}"
                for risk in proba[:, schema.positive].tolist()
            ]
        return [
            f"{verdict} → {schema.classes[label]}{text and ': '}{text}"
            for verdict, label, text in zip(verdicts, labels.tolist(), evidence, strict=True)
        ]

    def check_classes(self, n_classes: int) -> None:
        """On loading from a file, `require` a cut-off or a weight for each class."""
        require(isinstance(self.basis, str) and n_classes > 1, "decision")
        if self.cutoff is None:
            require_array(self.class_weights, np.float64, (n_classes,), "class weights")
        else:
            require(isinstance(self.cutoff, float) and 0 <= self.cutoff <= 1, "cut-off")
