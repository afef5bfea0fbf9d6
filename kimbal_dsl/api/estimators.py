"""Pipelines as scikit-learn classifiers and imbalanced-learn samplers."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from kimbal_dsl.api.labels import LabeledRules
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.thread_limits import limit_thread_pools
from kimbal_dsl.datasets.frames import decode_like, encode_like, encode_xy
from kimbal_dsl.engine.fitting import FitState
from kimbal_dsl.engine.training import train
from kimbal_dsl.evaluation.metrics import DEFAULT_METRICS
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.evaluation.splits import Splitter
from kimbal_dsl.language.diagnostics import DiagnosticCollector, SpecText
from kimbal_dsl.language.order import needs_links
from kimbal_dsl.language.parser import parse_with_recovery
from kimbal_dsl.language.syntax_tree import SpecNode
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.plan.build import build_plan
from kimbal_dsl.plan.model import Experiment
from kimbal_dsl.plan.study import TrainingSetup
from kimbal_dsl.table import ORIGIN_NAMES


@lru_cache(maxsize=256)
def _plan_single_pipeline(text: str) -> Experiment:
    """The plan of a spec, which must be one pipeline for tables, without `data`."""
    faults = DiagnosticCollector(SpecText(text))
    plan = build_plan(parse_with_recovery(faults), faults)
    faults.raise_if_any()
    experiment, *others = plan.experiments
    if others or experiment.pipelines[1:]:
        raise KimbalError(
            "the spec holds several pipelines", "keep one, choose with `tune(…)`, or use `kim.run`"
        )
    if experiment.sources:
        raise KimbalError("the spec has a `data` stage", "remove it: the data comes from `X` and `y`")
    if any(needs_links(choice.step.method) for choice in experiment.pipelines[0].choices):
        raise KimbalError("the spec needs linked data", "use `kim.run(spec, data=graph)`")
    return experiment


def _is_numeric_array(value: Any, dimensions: int) -> bool:
    """Whether it is an array that scikit-learn's checks, slower than a small fit, would pass as it is."""
    is_array = type(value) is np.ndarray and value.ndim == dimensions
    return is_array and value.size > 0 and value.dtype.kind in "fiub"


class _SpecEstimator(BaseEstimator):
    def __init__(self, spec: str | SpecNode, random_state: Any = None) -> None:
        self.spec = spec
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags

    def _validate_X(self, X: Any, *, reset: bool) -> Any:
        """A DataFrame as it is, since its columns are matched by name; anything else as an array."""
        if reset and _is_numeric_array(X, 2):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        if not isinstance(X, pd.DataFrame):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        if reset or not isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _train(self, experiment: Experiment, X: Any, y: Any) -> FitState:
        """Fit the pipeline on all rows, and set `classes_` and `notes_`."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if not isinstance(y, pd.Series) and not _is_numeric_array(y, 1):
            y = column_or_1d(y, warn=True)
        if y.dtype.kind in "fc":
            check_classification_targets(y)
        table, self.classes_ = encode_xy(X, y)
        for choice in experiment.pipelines[0].choices_on_input_columns:
            choice.verify(table.schema)
        splitter = Splitter(EvaluationOptions(), table.y, np.arange(len(table)))
        setting = TrainingSetup(table, None, splitter, experiment.metrics or DEFAULT_METRICS, evaluated=False)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        seed_sequence = int(seed), 0, 0
        with limit_thread_pools():
            [(_, fit)] = train(setting, experiment.pipelines, splitter.rows, seed_sequence, inspected=True)
        if fit.error:
            raise fit.error
        self.notes_ = list(fit.notes)
        return fit


class Classifier(ClassifierMixin, _SpecEstimator):
    """A pipeline that ends in a model. After `fit`: `classes_`, `rules_` and `notes_`.

    `predict` gives the model's decision, and `predict_proba` probabilities true to the real class mix.
    After resampling, or with a balanced threshold, the decision need not be the most probable class.
    """

    def fit(self, X: Any, y: Any) -> Self:
        experiment = _plan_single_pipeline(str(self.spec))
        if not experiment.pipelines[0].predicts:
            raise KimbalError("the spec ends without a model", "add `mine` or `fit`, or use `kim.sampler`")
        self.pipeline_ = self._train(experiment, self._validate_X(X, reset=True), y).pipeline()
        return self

    @property
    def rules_(self) -> LabeledRules:
        """The mined rules, or a tree's leaves."""
        check_is_fitted(self)
        rules = self.pipeline_.model.rule_table()
        if rules is None:
            raise AttributeError("this model has no rules; a `mine` or `fit tree` stage gives them")
        return LabeledRules(rules, self.classes_)

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._validate_X(X, reset=False)
        by_position = isinstance(X, pd.DataFrame) and not hasattr(self, "feature_names_in_")
        return encode_like(X.to_numpy() if by_position else X, self.pipeline_.schema)

    def _predict(self, X: Any) -> Prediction:
        encoded = self._encode(X)
        return self.pipeline_.predict(encoded)

    def predict(self, X: Any) -> np.ndarray:
        labels = self._predict(X).labels
        return self.classes_[labels]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X).proba

    def explain(self, X: Any) -> list[str]:
        """Why each row gets its class."""
        encoded = self._encode(X)
        return self.pipeline_.explain(encoded)


class Sampler(_SpecEstimator):
    """One or more `resample` stages. After `fit_resample`: `origins_` and `notes_`."""

    def fit(self, X: Any, y: Any) -> Self:
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The resampled rows, in the containers and with the labels that came in."""
        text = str(self.spec).strip()
        experiment = _plan_single_pipeline(text if text.partition(" ")[0] in VERBS else f"resample {text}")
        if any(choice.step.verb != "resample" for choice in experiment.pipelines[0].choices):
            raise KimbalError(
                "a sampler takes `resample` stages alone", "use `kim.estimator` for a whole pipeline"
            )
        X = self._validate_X(X, reset=True)
        fit = self._train(experiment, X, y)
        table = fit.table
        self._origin = table.origin
        if isinstance(y, pd.Series):
            # A plugin's new rows have no parent, so each takes its label from an input row of its class.
            first_rows = np.unique(fit.input_table.y, return_index=True)[1][table.y]
            return decode_like(table, X), y.iloc[first_rows].reset_index(drop=True)
        return decode_like(table, X), self.classes_[table.y]

    @property
    def origins_(self) -> pd.DataFrame:
        """For each row returned: its `origin`, the input `row` that it came from, and a `partner` or -1."""
        check_is_fitted(self)
        kind, row, partner = self._origin.T
        return pd.DataFrame(
            {"origin": pd.Categorical.from_codes(kind, ORIGIN_NAMES), "row": row, "partner": partner}
        )


def estimator(spec: str | SpecNode, random_state: Any = None) -> Classifier:
    """A scikit-learn classifier for a pipeline such as `resample ksi | mine car`."""
    _plan_single_pipeline(str(spec))
    return Classifier(spec, random_state)


def sampler(spec: str | SpecNode, random_state: Any = None) -> Sampler:
    """A sampler, such as `smote(k=5)`, that works in imbalanced-learn's pipelines."""
    return Sampler(spec, random_state)
