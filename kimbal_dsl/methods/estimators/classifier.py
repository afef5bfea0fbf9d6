"""An outside classifier as a `Model`. It lives in memory alone, as storing it would take a pickle."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.estimators.calls import estimator_call
from kimbal_dsl.methods.estimators.encoding import Encoder, fit_encoder, pipeline_steps
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.table import Table

_UNSTORED_NOTE = "This model is scored, but cannot be exported: kimbal stores no pickles."
# How far a row's probabilities may add up to other than 1, as single precision leaves them.
_SUM_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class EstimatorModel(Model):
    """The fitted `estimator` calls class `labels[i]` of the schema `codes[i]`, in its column i."""

    is_storable = False
    memorizes_rows = True

    estimator: Any
    encode: Encoder
    codes: np.ndarray
    labels: np.ndarray
    n_classes: int

    def predict(self, X: np.ndarray) -> Prediction:
        proba = np.zeros((len(X), self.n_classes))
        if not len(X):
            return Prediction(np.empty(0, np.int32), proba)
        with estimator_call(self.estimator):
            rows = self.encode(X)
            own = self._checked_proba(np.asarray(self.estimator.predict_proba(rows), np.float64), len(X))
            columns = own.argmax(1)
            if hasattr(self.estimator, "predict"):  # It may have a threshold of its own.
                columns = self._columns_of(np.asarray(self.estimator.predict(rows)), len(X))
        proba[:, self.labels] = own
        return Prediction(self.labels[columns], proba)

    def _checked_proba(self, proba: np.ndarray, n_rows: int) -> np.ndarray:
        if proba.shape != (shape := (n_rows, len(self.labels))):
            raise self._fault("predict_proba", f"shape {proba.shape}", f"shape {shape}: rows by classes")
        totals = proba.sum(1, keepdims=True)
        if not ((proba >= 0).all() and (abs(totals - 1) <= _SUM_TOLERANCE).all()):
            raise self._fault("predict_proba", "values that are no probabilities", "rows that add up to 1")
        return proba / totals

    def _columns_of(self, predicted: np.ndarray, n_rows: int) -> np.ndarray:
        if predicted.shape not in ((n_rows,), (n_rows, 1)):
            raise self._fault("predict", f"shape {predicted.shape}", f"shape ({n_rows},)")
        matches = predicted.reshape(-1, 1) == self.codes
        if not matches.any(1).all():
            raise self._fault("predict", "a class that it was not fitted on", "the classes in `y`")
        return matches.argmax(1)

    def _fault(self, call: str, found: str, wanted: str) -> KimbalError:
        return KimbalError(f"`{type(self.estimator).__name__}.{call}` gave {found}", f"make it give {wanted}")


def weight_keyword(estimator: Any) -> str | None:
    """The keyword by which `fit` takes sample weights, if it does."""
    *earlier, (prefix, last) = pipeline_steps(estimator)
    resamples = any(hasattr(step, "fit_resample") for _, step in earlier)
    takes = not resamples and "sample_weight" in inspect.signature(last.fit).parameters
    return f"{prefix}sample_weight" if takes else None


def fit_classifier(estimator: Any, table: Table, context: Context) -> EstimatorModel:
    """Fit a configured estimator, on the classes that have rows, numbered from 0."""
    labels, y = np.unique(table.y, return_inverse=True)
    keywords = {}
    if table.weight is not None:
        if (keyword := weight_keyword(estimator)) is None:
            raise KimbalError(f"`{type(estimator).__name__}` takes no `sample_weight`", "remove `weight=`")
        keywords[keyword] = table.weight.copy()
    with estimator_call(estimator, context):
        encode = fit_encoder(estimator, table)
        estimator.fit(encode(table.X), y, **keywords)
    return _as_model(estimator, encode, labels, table, context)


def wrap_fitted(estimator: Any, table: Table, context: Context) -> EstimatorModel:
    """The model of an estimator that a plugin has fitted on `table.X` and `table.y` itself."""
    return _as_model(estimator, np.array, np.arange(len(table.schema.classes)), table, context)


def _as_model(
    estimator: Any, encode: Encoder, label_of_code: np.ndarray, table: Table, context: Context
) -> EstimatorModel:
    name = type(pipeline_steps(estimator)[-1][1]).__name__
    if not hasattr(estimator, "predict_proba"):
        fix = "wrap it in scikit-learn's `CalibratedClassifierCV`"
        if not hasattr(estimator, "classes_"):
            fix = "use a classifier, such as `LogisticRegression`"
        raise KimbalError(f"`{name}` has no `predict_proba`", fix)
    known = np.arange(len(label_of_code))
    codes = np.asarray(getattr(estimator, "classes_", known))
    if codes.ndim != 1 or not np.isin(codes, known).all() or len(np.unique(codes)) < len(codes):
        raise KimbalError(f"`{name}.classes_` are not those of its rows", "set it to `np.unique(y)`")
    context.note(_UNSTORED_NOTE)
    labels = label_of_code[codes.astype(np.intp)].astype(np.int32)
    return EstimatorModel(estimator, encode, codes, labels, len(table.schema.classes))
