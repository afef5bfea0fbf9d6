"""A whole pipeline once it is fitted: what predicts, and what a model file holds."""

from dataclasses import dataclass, replace

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.calibration import Calibration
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
        """Validate the stored fields against the schema of the rows that it will be given."""
        require(0 <= self.label < self.n_classes == len(schema.classes), "class")


@stored("pipeline")
@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """Transforms, then a model, then a correction of its probabilities.

    `reweighting` undoes resampling's shift of the classes: real share over resampled share, for each.
    Where resampling removed rows, `calibration` takes its place.
    `imputer` fills gaps that training never showed, and `summary` is what new rows are compared with.
    """

    schema: Schema
    transforms: tuple[Transform, ...]
    model: Model
    reweighting: np.ndarray | None = None
    calibration: Calibration | None = None
    imputer: Imputer | None = None
    summary: TrainingSummary | None = None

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

    def predict(self, X: np.ndarray) -> Prediction:
        """The model's own decisions, with probabilities true to the real class mix."""
        prediction = self.model.predict(self.transform(X))
        return replace(prediction, proba=self.calibrate(prediction.proba))

    def calibrate(self, proba: np.ndarray) -> np.ndarray:
        """The model's probabilities, as rows × classes, corrected for resampling."""
        if self.calibration is not None:
            return self.calibration.apply(proba)
        if self.reweighting is None:
            return proba
        proba = proba * self.reweighting
        return proba / proba.sum(1, keepdims=True)

    def explain(self, X: np.ndarray) -> list[str]:
        texts = self.model.explain_with_schema(self.transform(X), self.model_schema)
        return texts if self.imputer is None else self.imputer.annotate(texts, X, self.schema)

    def reasons(self, X: np.ndarray, labels: np.ndarray, count: int) -> Reasons:
        """The model's own reason codes, where it sees the user's columns; else those found by occlusion."""
        own = self.model.reasons(self._apply_transforms(X), self.model_schema, labels, count)
        names = {column.name for column in self.schema.columns}
        if own is not None and all(column.name in names for column in self.model_schema.columns):
            return own
        if self.imputer is None and not self.model.neutralizes_gaps:
            raise KimbalError(
                "this model is from an older release, and lacks the average row that reasons start from",
                "run its spec again with this kimbal, or read `why` instead",
            )
        neutral = (self.imputer or Imputer.none(self.schema)).neutral
        return occlusion_reasons(self.predict, X, self.schema, self.input_columns(), neutral, labels, count)

    def display(self) -> Display:
        return self.model.display(self.model_schema, self.calibrate)

    def to_sql(self, table: str = "data", dialect: str | None = None) -> str:
        """One SELECT of every column of `table`, any that the model adds, and `prediction`.

        `dialect` is as in `kimbal export --dialect`; None is SQL for SQLite, DuckDB and PostgreSQL alike.
        """
        sql = SqlBuilder(self.schema, self._log_odds_shift(), dialect)
        if self.imputer is not None:
            self.imputer.to_sql(sql)
        for transform in self.transforms:
            transform.to_sql(sql)
        return sql.statement(self.model.to_sql(sql), table)

    def _log_odds_shift(self) -> float | None:
        """What `calibrate` adds to the log odds of two classes; None where it is not such a shift."""
        if self.calibration is not None or len(self.schema.classes) != 2:
            return None
        if self.reweighting is None:
            return 0.0
        log_weights = np.log(self.reweighting + 1e-300)
        return float(log_weights[self.schema.positive] - log_weights[1 - self.schema.positive])

    def check(self) -> None:
        require(isinstance(self.schema, Schema) and isinstance(self.model, Model), "pipeline")
        schema = self.schema
        require(isinstance(self.imputer, Imputer | None), "imputer")
        require(isinstance(self.summary, TrainingSummary | None), "training summary")
        for part in filter(None, (self.imputer, self.summary)):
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
        if self.reweighting is not None:
            require_array(self.reweighting, np.float64, (len(schema.classes),), "class weights")


def _positions_or_all(positions: list[int] | None, schema: Schema) -> list[int]:
    return list(range(len(schema.columns))) if positions is None else sorted(set(map(int, positions)))
