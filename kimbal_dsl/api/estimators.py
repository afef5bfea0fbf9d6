"""Pipelines as scikit-learn classifiers and imbalanced-learn samplers."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from kimbal_dsl.api.deferred import DeferredPipeline
from kimbal_dsl.api.labels import LabeledRules
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.thread_limits import limit_thread_pools
from kimbal_dsl.datasets.frames import RowEncoder, decode_like, encode_xy
from kimbal_dsl.datasets.frames.containers import (
    as_dense,
    as_frame,
    as_series,
    header_of,
    in_container_of,
    is_series,
    take_labels,
)
from kimbal_dsl.datasets.frames.preparation import prepare_table
from kimbal_dsl.engine.final_model import final_pipeline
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
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.methods.resampling.random_sampling import RANDOM_SAMPLERS
from kimbal_dsl.monitoring.feed import Fault, check_rows, describe_faults
from kimbal_dsl.plan.build import build_plan
from kimbal_dsl.plan.model import Experiment
from kimbal_dsl.plan.study import TrainingSetup
from kimbal_dsl.plan.weights import weight_faults
from kimbal_dsl.schema.weights import check_sample_weight, require_weighted_classes
from kimbal_dsl.table import ORIGIN_NAMES

# Rows that are scored at once, which bounds a model's temporary arrays.
_BLOCK_ROWS = 1 << 15


def _plan_single_pipeline(text: str) -> Experiment:
    """The plan of a spec, which must be one pipeline for tables, without `data`."""
    return _cached_plan(text, (*registry()["fit"].values(), *registry()["resample"].values()))


@lru_cache(maxsize=256)
def _cached_plan(text: str, methods: tuple[object, ...]) -> Experiment:
    """`methods` only keys the cache, since registering a name again changes what a text means."""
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


def _reads_cells(experiment: Experiment) -> bool:
    """False if the pipeline does nothing but pick rows at random."""
    steps = (step for choice in experiment.pipelines[0].choices for step in choice.candidates)
    return any(step.method.function not in RANDOM_SAMPLERS for step in steps)


class _SpecEstimator(BaseEstimator):
    def __init__(self, spec: str | SpecNode, random_state: Any = None) -> None:
        self.spec = spec
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def _validate_X(self, X: Any, *, reset: bool) -> Any:
        """`X` as an eager frame, an array or a sparse matrix. With `reset`, note its columns for a new fit.

        A frame's columns are matched by name later, so scikit-learn's check of their order is left out.
        """
        if (frame := as_frame(X)) is not None:
            if reset:
                self._set_features(frame.shape[1], header_of(frame))
            return frame
        if not _is_numeric_array(X, 2):
            X = X if sparse.issparse(X) and X.ndim == 2 else as_dense(X)
            X = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, estimator=self)
        if reset:
            self._set_features(X.shape[1], [])
        elif hasattr(self, "feature_names_in_") or X.shape[1] != self.n_features_in_:
            validate_data(self, X, reset=False, skip_check_array=True)  # For its warning or its error.
        return X

    def _set_features(self, count: int, names: list[Any]) -> None:
        """Set `n_features_in_`, and `feature_names_in_` if the columns are named by text."""
        is_text = {isinstance(name, str) for name in names}
        if len(is_text) > 1:
            raise KimbalError(
                "some columns of X are named by text, and some are not",
                "name them all by text: `X.columns = X.columns.astype(str)`",
            )
        self.n_features_in_ = count
        self.__dict__.pop("feature_names_in_", None)
        if is_text == {True}:
            self.feature_names_in_ = np.array(names, object)

    def _train(self, experiment: Experiment, X: Any, y: Any, sample_weight: Any = None) -> FitState:
        """Fit the pipeline on all rows, and set `classes_` and `notes_`."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if not _is_numeric_array(y, 1):
            y = as_series(y) if is_series(y) else column_or_1d(y, warn=True)
        if y.dtype.kind in "fc" and not pd.isna(y).any():  # `encode_xy` names the row of a gap.
            check_classification_targets(y)
        table, self.classes_ = encode_xy(X, y, _reads_cells(experiment))
        is_mined = any(choice.step.verb == "vote" for choice in experiment.pipelines[0].choices)
        if is_mined and (table.X is X or not table.X.flags.owndata):
            table = replace(table, X=table.X.copy())  # `DeferredPipeline` reads it after `fit`.
        if sample_weight is not None:
            for _, error in weight_faults(experiment.pipelines[0], option="`sample_weight`"):
                raise error
            table = replace(table, weight=check_sample_weight(sample_weight, len(table)))
        table, notes = prepare_table(table, X, experiment.prepare)
        if table.weight is not None:
            require_weighted_classes("sample_weight", table.weight, table.y, table.schema.classes)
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
        self.notes_ = [*notes, *fit.notes]
        return fit


class Classifier(ClassifierMixin, _SpecEstimator):
    """A pipeline that ends in a model. After `fit`: `classes_`, `rules_` and `notes_`.

    `predict` gives the model's decision, and `predict_proba` probabilities true to the real class mix.
    After resampling, or with a balanced threshold, the decision need not be the most probable class.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on all rows. `sample_weight`, of shape (rows,), means what `weight=` does on `data`."""
        experiment = _plan_single_pipeline(str(self.spec))
        if not experiment.pipelines[0].predicts:
            raise KimbalError("the spec ends without a model", "add `mine` or `fit`, or use `kim.sampler`")
        fit = self._train(experiment, self._validate_X(X, reset=True), y, sample_weight)
        # Mined rules are often only read, or asked for classes, and then need no calibration.
        can_wait = fit.output.has_mined_rules and fit.decision is None
        pipeline = fit.uncalibrated_pipeline() if can_wait else final_pipeline(fit, is_stored=False)
        self._deferred = DeferredPipeline(fit if can_wait else pipeline)
        by_name = hasattr(self, "feature_names_in_")
        self._encoder = RowEncoder(pipeline.schema, pipeline.input_columns(), by_name)
        return self

    @property
    def pipeline_(self) -> FittedPipeline:
        """The whole fitted pipeline, calibration included."""
        check_is_fitted(self, "_deferred")
        return self._deferred.calibrated()

    @property
    def rules_(self) -> LabeledRules:
        """The mined rules, or a tree's leaves."""
        check_is_fitted(self)
        rules = self._deferred.model.rule_table()
        if rules is None:
            raise AttributeError("this model has no rules; a `mine` or `fit tree` stage gives them")
        return LabeledRules(rules, self.classes_)

    def _encode_blocks(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self, "_deferred")
        for block in self._encoder.encode_blocks(self._validate_X(X, reset=False)):
            faults, notes = check_rows(self._deferred.for_labels(), block)
            if faults:
                self._report_faults(faults)
            for note in notes:
                warnings.warn(note, stacklevel=3)
            yield from np.split(block, range(_BLOCK_ROWS, len(block), _BLOCK_ROWS))

    def _report_faults(self, faults: list[Fault]) -> None:
        """Only warn, as scikit-learn's splitters and inspection tools pass odd rows on purpose."""
        warnings.warn(f"{describe_faults(faults, 'X')}.", stacklevel=4)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, of shape (rows,)."""
        labels = [self._deferred.for_labels().predict(block).labels for block in self._encode_blocks(X)]
        return self.classes_[np.concatenate(labels)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (rows, classes), in the order of `classes_`."""
        return np.concatenate([self.pipeline_.predict(block).proba for block in self._encode_blocks(X)])

    def explain(self, X: Any) -> list[str]:
        """Why each row gets its class."""
        blocks = self._encode_blocks(X)
        return [reason for block in blocks for reason in self._deferred.for_labels().explain(block)]


class UnweightedClassifier(Classifier):
    """A `Classifier` with a stage that cannot use weights.

    scikit-learn's ensembles pass `sample_weight` to any `fit` that names it, so this one does not.
    """

    def fit(self, X: Any, y: Any, **params: Any) -> Self:  # type: ignore[override]
        return super().fit(X, y, **params)


class Sampler(_SpecEstimator):
    """One or more `resample` stages. After `fit_resample`: `origins_` and `notes_`."""

    # `BalancedBaggingClassifier` fails without this, which says that the spec sets the ratio. The only public
    # way to have it is to inherit from `FunctionSampler`, and kimbal does not depend on imbalanced-learn.
    _sampling_type = "bypass"

    def fit(self, X: Any, y: Any) -> Self:
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The resampled rows, in the containers and with the labels that came in."""
        text = str(self.spec).strip()
        experiment = _plan_single_pipeline(text if text.partition(" ")[0] in VERBS else f"resample {text}")
        if experiment.prepare or any(c.step.verb != "resample" for c in experiment.pipelines[0].choices):
            raise KimbalError(
                "a sampler takes `resample` stages alone", "use `kim.estimator` for a whole pipeline"
            )
        rows = as_dense(self._validate_X(X, reset=True))
        fit = self._train(experiment, rows, y)
        table, source = fit.table, fit.input_table
        self._origin = table.origin
        resampled = in_container_of(X, decode_like(table, rows, source))
        if is_series(y) or as_frame(y) is not None:
            # A plugin's new rows have no parent, so each takes its label from an input row of its class.
            first_rows = np.array([(source.y == label).argmax() for label in range(len(self.classes_))])
            return resampled, take_labels(y, first_rows[table.y])
        return resampled, in_container_of(y, self.classes_.take(table.y))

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
    [pipeline] = _plan_single_pipeline(str(spec)).pipelines
    return (UnweightedClassifier if weight_faults(pipeline) else Classifier)(spec, random_state)


def sampler(spec: str | SpecNode, random_state: Any = None) -> Sampler:
    """A sampler, such as `smote(k=5)`, that works in imbalanced-learn's pipelines."""
    return Sampler(spec, random_state)
