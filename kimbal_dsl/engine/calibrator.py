"""Calibrates one fitted chain on its own training rows, from the cheapest predictions that are honest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kimbal_dsl.engine.inner_folds import InnerFolds
from kimbal_dsl.methods.calibration import Calibration, LabeledProba
from kimbal_dsl.methods.decisions.decision import Risks
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.table import Table

# Inner folds are fitted until this many rows outside the commonest class are held out.
_EVENTS_TO_CALIBRATE = 150
# The same for a cut-off, as positive rows. A recall of 80% is then known to about 1.3 points.
_EVENTS_FOR_CUTOFF = 1000
# With this many rows of its rarest class for each degree of freedom, a model hardly overfits.
_EVENTS_PER_DEGREE_OF_FREEDOM = 20
# A class with twice as many rows or more is thinned to about this many before they are predicted.
_MAX_ROWS_PER_CLASS = 5_000

# From positions in the training rows to their uncalibrated prediction.
PredictRows = Callable[[np.ndarray], Prediction]


@dataclass(frozen=True, eq=False)
class Calibrator:
    """The one calibrator. Nothing is computed until it is asked for, and nothing twice.

    `real` holds the training rows, and `fitted` what resampling made of them. `predict` is the fit's own,
    and None for a labelling of a graph. `predict_fold(fold, rows)` is that of the chain refitted without an
    inner fold, and gives None if that failed. `out_of_bag` is the model's own stand-in for those refits.
    """

    real: Table
    fitted: Table
    model: Model
    folds: InnerFolds
    predict: PredictRows | None
    predict_fold: Callable[[int, np.ndarray], Prediction | None]
    out_of_bag: PredictRows | None

    @cached_property
    def prior(self) -> np.ndarray:
        """The class shares in the population."""
        return _class_shares(self.real, self.real.population_weight)

    @property
    def is_free(self) -> bool:
        """Whether `calibration` needs no predictions."""
        return self.model.calibrates_itself or self.model.is_prefitted

    @cached_property
    def calibration(self) -> Calibration | None:
        """What corrects the model's probabilities, if they need it."""
        if self.model.is_prefitted:
            return None
        if not self.model.calibrates_itself:
            rows = self._held_out(_EVENTS_TO_CALIBRATE, self.real.class_counts.argmax() != self._classes)
            return Calibration.fit(rows, linear=self.model.is_log_linear)
        shares = _class_shares(self.fitted, self.fitted.weight)
        if np.allclose(shares, self.prior, rtol=1e-12, atol=0):
            return None
        return Calibration.shift(np.divide(self.prior, shares, out=np.ones(len(shares)), where=shares > 0))

    def apply(self, proba: np.ndarray) -> np.ndarray:
        return proba if self.calibration is None else self.calibration.apply(proba)

    def risks(self) -> Risks:
        """The input of a `decide` method."""
        return Risks(self.real.schema, self.prior, lambda: self._for_cutoff, lambda: self._typical)

    @cached_property
    def _for_cutoff(self) -> LabeledProba:
        rows = self._held_out(_EVENTS_FOR_CUTOFF, self._classes == self.real.schema.positive)
        return replace(rows, proba=self.apply(rows.proba))

    @cached_property
    def _typical(self) -> LabeledProba:
        """Rules and linear scores spread their own rows as they do new ones; forests do not."""
        model = self.model
        is_simple = model.is_log_linear or model.rule_count() is not None or self._hardly_overfits
        if self.predict is None or not is_simple or (model.memorizes_rows and not model.is_prefitted):
            return self._for_cutoff
        return replace(self._in_sample, proba=self.apply(self._in_sample.proba))

    @property
    def _classes(self) -> np.ndarray:
        return np.arange(len(self.prior))

    @property
    def _hardly_overfits(self) -> bool:
        """Whether the fit's predictions for its own rows are as good as held out."""
        if self.model.is_prefitted:
            return True
        degrees, counts = self.model.degrees_of_freedom(), self.real.class_counts
        keeps_columns = self.fitted.schema is self.real.schema  # Selecting columns spends freedom too.
        if degrees is None or not keeps_columns or not self.folds.rows_are_independent:
            return False
        return bool(counts[counts > 0].min() >= _EVENTS_PER_DEGREE_OF_FREEDOM * degrees)

    @cached_property
    def _in_sample(self) -> LabeledProba:
        assert self.predict is not None
        return self._predict_all(self.predict)

    @cached_property
    def _without_refit(self) -> LabeledProba | None:
        """Held-out predictions that cost no further fit, where there are such."""
        if self._hardly_overfits:
            return self._in_sample
        is_as_given = self.fitted.y is self.real.y and self.fitted.schema is self.real.schema
        if self.out_of_bag is not None and is_as_given and self.folds.rows_are_independent:
            return self._predict_all(self.out_of_bag)
        return None

    def _held_out(self, n_events: int, is_event: np.ndarray) -> LabeledProba:
        """Uncalibrated predictions by fits that did not see their rows, in the population's class shares.

        Folds are added until they hold `n_events` rows of the classes in the mask `is_event`.
        """
        if self._without_refit is not None:
            return self._without_refit
        parts = []
        for part in self._fold_predictions():
            parts.append(part)
            n_events -= np.count_nonzero(is_event[part.y])
            if n_events <= 0:
                break
        if parts:
            return LabeledProba.concatenate(parts).with_class_shares(self.prior)
        # The rows are too few to split, so nothing shows that the model knows more than the class shares.
        no_rows, no_proba = np.arange(0), np.empty((0, len(self.prior)))
        return self._labeled(no_rows, Prediction(no_rows, no_proba)).with_class_shares(self.prior)

    @cached_property
    def _predictions_by_fold(self) -> dict[int, LabeledProba | None]:
        return {}

    def _fold_predictions(self) -> Iterator[LabeledProba]:
        """Each inner fold that could be fitted, less its rows of classes that its fit never saw."""
        for fold in self.folds:
            if fold not in self._predictions_by_fold:
                training, rows = self.folds.split(fold)
                is_seen = np.bincount(self.real.y[training], minlength=len(self.prior)) > 0
                rows = self._thinned(rows[is_seen[self.real.y[rows]]])
                found = self.predict_fold(fold, rows) if len(rows) and is_seen.sum() > 1 else None
                self._predictions_by_fold[fold] = found and self._labeled(rows, found)
            if (part := self._predictions_by_fold[fold]) is not None:
                yield part

    def _predict_all(self, predict: PredictRows) -> LabeledProba:
        rows = self._thinned(np.arange(len(self.real)))
        return self._labeled(rows, predict(rows)).with_class_shares(self.prior)

    def _thinned(self, rows: np.ndarray) -> np.ndarray:
        """A systematic sample of each large class."""
        if len(rows) < 2 * _MAX_ROWS_PER_CLASS:
            return rows
        y = self.real.y[rows]
        by_class = (rows[y == label] for label in np.flatnonzero(self.real.class_counts))
        return np.sort(np.concatenate([own[:: max(len(own) // _MAX_ROWS_PER_CLASS, 1)] for own in by_class]))

    def _labeled(self, rows: np.ndarray, prediction: Prediction) -> LabeledProba:
        """Less any row without a prediction, such as one that every tree was grown on."""
        is_known = np.isfinite(prediction.proba).all(1)
        rows = rows[is_known]
        weight = np.ones(len(rows)) if self.real.weight is None else self.real.weight[rows]
        return LabeledProba(
            prediction.proba[is_known], self.real.y[rows], weight, prediction.labels[is_known]
        )


def _class_shares(table: Table, weight: np.ndarray | None) -> np.ndarray:
    totals = table.class_counts if weight is None else np.bincount(table.y, weight, len(table.class_counts))
    return totals / totals.sum()
