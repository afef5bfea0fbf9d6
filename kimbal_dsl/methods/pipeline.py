"""A whole pipeline once it is fitted: what predicts, and what a model file holds."""

from dataclasses import dataclass, replace

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.graph.aggregation.recipe import AggregationRecipe
from kimbal_dsl.methods.calibration import Calibration
from kimbal_dsl.methods.decisions.decision import Decision
from kimbal_dsl.methods.decisions.display import display_with_decision
from kimbal_dsl.methods.decisions.sql import SqlDecision
from kimbal_dsl.methods.display import Display
from kimbal_dsl.methods.imputer import Imputer
from kimbal_dsl.methods.model import Model, Prediction, Reasons, Transform
from kimbal_dsl.methods.reasons import occlusion_reasons
from kimbal_dsl.methods.training_summary import TrainingSummary
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression
from kimbal_dsl.table import Schema


@stored("constant", n_classes="classes")
@dataclass(frozen=True)
class Constant(Model):
    """The constant classifier: all that can be learned from rows of a single class."""

    label: int
    n_classes: int

    def predict(self, X: np.ndarray) -> Prediction:
        proba = np.zeros((len(X), self.n_classes))
        proba[:, self.label] = 1
        return Prediction(np.full(len(X), self.label, np.int32), proba)

    def input_columns(self) -> list[int]:
        return []

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        return sql.label(self.label)

    def check_input(self, schema: Schema) -> None:
        require(0 <= self.label < self.n_classes == len(schema.classes), "class")


@stored("pipeline")
@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """Transforms, then a model, then the calibration of its probabilities, then any `decision` on those.

    Older files may have `reweighting` in place of a calibration: each class's real share over its resampled.
    `imputer` fills gaps that training never showed, and `summary` is what new rows are compared with.
    After `aggregate`, `schema` is that of the table which `aggregation` makes from a graph.
    """

    schema: Schema
    transforms: tuple[Transform, ...]
    model: Model
    reweighting: np.ndarray | None = None
    calibration: Calibration | None = None
    imputer: Imputer | None = None
    summary: TrainingSummary | None = None
    decision: Decision | None = None
    aggregation: AggregationRecipe | None = None

    @property
    def model_schema(self) -> Schema:
        """The schema of the rows as the model sees them."""
        return self.transforms[-1].schema if self.transforms else self.schema

    def input_columns(self) -> list[int]:
        """The rising positions in `schema` of the columns that new rows need. The others change no result."""
        needed = self.model.input_columns()
        for transform in reversed(self.transforms):
            needed = transform.input_columns(_positions_or_all(needed, transform.schema))
        return _positions_or_all(needed, self.schema)

    def transform(self, X: np.ndarray) -> np.ndarray:
        """The rows as the model and its rules see them."""
        return self._apply_transforms(X if self.imputer is None else self.imputer.apply(X))

    def _apply_transforms(self, X: np.ndarray) -> np.ndarray:
        for transform in self.transforms:
            X = transform.apply(X)
        return X

    def with_calibration(self, calibration: Calibration | None) -> "FittedPipeline":
        """With this calibration, folded into the model if that can hold it."""
        if calibration is None:
            return self
        model = None if calibration.floor else self.model.recalibrated(calibration.slope, calibration.offsets)
        return replace(self, calibration=calibration) if model is None else replace(self, model=model)

    def with_decision(self, decision: Decision) -> "FittedPipeline":
        """With this decision, folded into the model if that can hold it and has the final risks."""
        model = None
        if decision.cutoff is not None and self.calibration is None and self.reweighting is None:
            model = self.model.with_cutoff(decision.cutoff, decision.basis)
        return (
            replace(self, decision=decision) if model is None else replace(self, model=model, decision=None)
        )

    def predict(self, X: np.ndarray) -> Prediction:
        """Calibrated probabilities, and the classes that `decision` or else the model gives."""
        return self.finish(self.model.predict(self.transform(X)))

    def finish(self, prediction: Prediction) -> Prediction:
        """Apply the calibration and the decision to the model's own prediction."""
        proba = self.calibrate(prediction.proba)
        labels = self.decision.labels(proba, self.schema.positive) if self.decision else prediction.labels
        return replace(prediction, labels=labels, proba=proba)

    def calibrate(self, proba: np.ndarray) -> np.ndarray:
        """The model's probabilities, as rows × classes, calibrated."""
        if self.calibration is not None:
            return self.calibration.apply(proba)
        if self.reweighting is None:
            return proba
        proba = proba * self.reweighting
        return proba / proba.sum(1, keepdims=True)

    def explain(self, X: np.ndarray) -> list[str]:
        rows = self.transform(X)
        if self.decision is None:
            texts = self.model.explain_with_schema(rows, self.model_schema)
        else:
            prediction = self.finish(self.model.predict(rows))
            evidence = self.model.evidence(rows, self.model_schema, prediction.labels)
            texts = self.decision.explain(prediction.proba, evidence, self.schema)
        if self.imputer is None:
            return texts
        imputer = self.imputer
        if self.aggregation is not None:  # Gaps there mean that no label is known, which one note says.
            imputer = replace(imputer, filled=np.setdiff1d(imputer.filled, [*self.aggregation.label_columns]))
        return imputer.annotate(texts, X, self.schema)

    def reasons(self, X: np.ndarray, labels: np.ndarray, count: int) -> Reasons:
        """The model's own reason codes, where it sees the user's columns; else those found by occlusion."""
        own = self.model.reasons(self._apply_transforms(X), self.model_schema, labels, count)
        names = {column.name for column in self.schema.columns}
        if own is not None and all(column.name in names for column in self.model_schema.columns):
            return own
        neutral, tested = (self.imputer or Imputer.none(self.schema)).neutral, self.input_columns()
        if tested and np.isnan(neutral).all() and not self.model.neutralizes_gaps:
            raise KimbalError(
                "this model is from an older release, and lacks the average row that reasons start from",
                "run its spec again with this kimbal, or read `why` instead",
            )
        return occlusion_reasons(self.predict, X, self.schema, tested, neutral, labels, count)

    def require_plain_rows(self, action: str) -> None:
        """Refuse an `action`, such as `be written as SQL`, that would give the model rows without links."""
        if self.aggregation is not None:
            edges = "" if self.aggregation.shared_by else " --edges LINKS"
            raise KimbalError(
                f"this model reads each node's neighbours through `aggregate`, so it cannot {action}",
                f"score new nodes with `kimbal predict MODEL NODES{edges}`",
            )

    def display(self) -> Display:
        if self.decision is not None:
            return display_with_decision(self.model, self.model_schema, self.calibrate, self.decision)
        return self.model.display(self.model_schema, self.calibrate)

    def to_sql(self, table: str = "data", dialect: str | None = None) -> str:
        """One SELECT of every column of `table`, any that the model adds, and `prediction`.

        `dialect` is as in `kimbal export --dialect`; None is SQL for SQLite, DuckDB and PostgreSQL alike.
        """
        self.require_plain_rows("be written as SQL")
        calibration = self.calibration or Calibration.shift(
            np.ones(len(self.schema.classes)) if self.reweighting is None else self.reweighting
        )
        is_linear = len(self.schema.classes) == 2 and not calibration.floor
        log_odds_map = calibration.log_odds_map(self.schema.positive) if is_linear else None
        sql = SqlBuilder(self.schema, log_odds_map, dialect)
        if self.imputer is not None:
            self.imputer.to_sql(sql)
        for transform in self.transforms:
            transform.to_sql(sql)
        if self.decision is None:
            return sql.statement(self.model.to_sql(sql), table)
        return sql.statement(
            self.model.decision_sql(sql, SqlDecision(sql, calibration, self.decision)), table
        )

    def check(self) -> None:
        require(isinstance(self.schema, Schema) and isinstance(self.model, Model), "pipeline")
        schema = self.schema
        require(isinstance(self.aggregation, AggregationRecipe | None), "aggregation")
        require(self.aggregation is None or self.aggregation.schema == schema, "aggregation")
        require(isinstance(self.imputer, Imputer | None), "imputer")
        require(isinstance(self.summary, TrainingSummary | None), "training summary")
        for part in (self.imputer, self.summary):
            if part is not None:
                part.check_input(schema)
        for transform in self.transforms:
            require(isinstance(transform, Transform), "pipeline")
            transform.check_input(schema)
            schema = transform.schema
        require(schema.classes == self.schema.classes, "classes")
        self.model.check_input(schema)
        if self.calibration is not None:
            require(isinstance(self.calibration, Calibration), "calibration")
            self.calibration.check_classes(len(schema.classes))
        if self.decision is not None:
            require(isinstance(self.decision, Decision), "decision")
            self.decision.check_classes(len(schema.classes))
        if self.reweighting is not None:
            require_array(self.reweighting, np.float64, (len(schema.classes),), "class weights")


def _positions_or_all(positions: list[int] | None, schema: Schema) -> list[int]:
    return list(range(len(schema.columns))) if positions is None else sorted(set(map(int, positions)))
