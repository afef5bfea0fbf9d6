"""Calibrates one fitted chain on its own training rows, from the cheapest predictions that are honest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kimbal_dsl.engine.inner_folds import InnerFolds
from kimbal_dsl.methods.calibration import Calibration, LabeledProba
from kimbal_dsl.methods.decisions.decision import Risks
from kimbal_dsl.methods.model import Model, Prediction
from kimbal_dsl.methods.model_selection import rarest_class, sample_rows
from kimbal_dsl.table import Table

# Inner folds are fitted until this many rows outside the commonest class are held out.
_EVENTS_TO_CALIBRATE = 150
# The same for a cut-off, as positive rows. A recall of 80% is then known to about 1.3 points.
_EVENTS_FOR_CUTOFF = 1000
# So many held-out rows show how scores are spread, however few of them are positive.
_ROWS_FOR_SPREAD = 3000
# With this many rows of its rarest class for each degree of freedom, a model hardly overfits.
_EVENTS_PER_DEGREE_OF_FREEDOM = 20
# With this model χ² for each rule that decides rows, a rule list hardly overfits. Mining itself adds 1 to 4.
_CHI2_PER_RULE = 15
# About this many rows of a large class are predicted.
_MAX_ROWS_PER_CLASS = 5_000
# A fit and its refits are compared on the same rows, so fewer are enough.
_ANCHOR_ROWS_PER_CLASS = 250

# From positions in the training rows to their uncalibrated prediction.
PredictRows = Callable[[np.ndarray], Prediction]


@dataclass(frozen=True, eq=False)
class Refits:
    """A chain's fits without one inner fold each. `predict(fold, rows)` gives None if that fit failed.

    `held_out` keeps each one's predictions for its own fold.
    """

    predict: Callable[[int, np.ndarray], Prediction | None]
    held_out: dict[int, LabeledProba] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Calibrator:
    """The one calibrator. Nothing is computed until it is asked for, and nothing twice.

    `real` holds the training rows, and `fitted` what resampling made of them. `predict` is the fit's own,
    and None for a labelling of a graph. Cut-offs come from `refits`, and the calibration from `stand_ins`,
    which are those or cheaper ones. A model's `out_of_bag` may replace both.
    """

    real: Table
    fitted: Table
    model: Model
    folds: InnerFolds
    predict: PredictRows | None
    refits: Refits
    stand_ins: Refits
    out_of_bag: PredictRows | None

    @cached_property
    def prior(self) -> np.ndarray:
        """The class shares in the population."""
        return _class_shares(self.real, self.real.population_weight)

    @property
    def is_free(self) -> bool:
        """Whether `calibration` needs no predictions. A model's own allowance assumes independent rows."""
        return self.model.is_prefitted or (self.model.calibrates_itself and self.folds.rows_are_independent)

    @cached_property
    def calibration(self) -> Calibration | None:
        """What corrects the model's probabilities, if they need it."""
        if self.model.is_prefitted:
            return None
        if self.is_free:
            return self.prior_shift
        if self._rules_hardly_overfit:
            return self._on_own_rows
        calibration = self._for_refits
        if calibration is None or self._anchors is None:
            return calibration
        fit, refits = self._anchors
        return calibration.transferred(refits, fit)

    @cached_property
    def prior_shift(self) -> Calibration | None:
        """Prior correction, from the class shares that the model was fitted on to the population's."""
        shares = _class_shares(self.fitted, self.fitted.weight)
        if np.allclose(shares, self.prior, rtol=1e-12, atol=0):
            return None
        return Calibration.shift(np.divide(self.prior, shares, out=np.ones(len(shares)), where=shares > 0))

    @cached_property
    def _for_refits(self) -> Calibration | None:
        """The calibration of the held-out predictions themselves."""
        if self.is_free:
            return self.calibration
        if self._rules_hardly_overfit:
            own = self._on_own_rows
            return own.transferred(*self._anchors) if own and self._anchors else own
        rows = self._held_out(self.stand_ins, self._calibration_folds)
        return Calibration.fit(rows, linear=self.model.is_log_linear)

    @cached_property
    def _on_own_rows(self) -> Calibration | None:
        return Calibration.fit(self._in_sample)

    @cached_property
    def _rules_hardly_overfit(self) -> bool:
        """Whether mined rules explain far more of their own rows than a search would find in noise."""
        counts = self.real.class_counts
        rarest = rarest_class(counts)
        is_plain = self.folds.rows_are_independent and self.fitted.schema is self.real.schema
        if not self.model.has_mined_rules or not is_plain or counts[rarest] < _EVENTS_TO_CALIBRATE:
            return False
        n_deciding = len(np.unique(self._own_prediction.rule))  # type: ignore[arg-type]
        sampled_share = np.bincount(self._in_sample.y)[rarest] / counts[rarest]
        chi2 = self._in_sample.calibrated(self._on_own_rows).likelihood_ratio() / sampled_share
        return bool(chi2 >= _CHI2_PER_RULE * n_deciding)

    @cached_property
    def _calibration_folds(self) -> list[int]:
        is_event = self._classes != self.real.class_counts.argmax()
        return self._folds_holding(self.stand_ins, _EVENTS_TO_CALIBRATE, is_event)

    @cached_property
    def _anchors(self) -> tuple[LabeledProba, LabeledProba] | None:
        """The fit's and its refits' probabilities for rows that both saw, to carry a calibration across.

        After a filter, or with few rules, a fit's scores may lie at another level than those of its refits.
        Both overfit their own rows alike, so those rows show the difference.
        """
        if self.predict is None or not self._calibration_folds:
            return None
        rows = self._thinned(np.arange(len(self.real)), _ANCHOR_ROWS_PER_CLASS, is_random=False)
        own, by_fit, by_refits = self.predict(rows), [], []
        for fold in self._calibration_folds:
            is_seen = np.isin(rows, self.folds.split(fold)[0], kind="table")
            if is_seen.any() and (prediction := self.stand_ins.predict(fold, rows[is_seen])) is not None:
                by_refits.append(self._labeled(rows[is_seen], prediction))
                by_fit.append(
                    self._labeled(rows[is_seen], Prediction(own.labels[is_seen], own.proba[is_seen]))
                )
        if not by_fit:
            return None
        fit, refits = (LabeledProba.concatenate(p).with_class_shares(self.prior) for p in (by_fit, by_refits))
        return fit, refits

    def risks(self) -> Risks:
        """The input of a `decide` method."""
        return Risks(
            self.real.schema,
            self.prior,
            lambda: self._for_cutoff,
            lambda: self._typical,
            lambda: self.model.input_columns() == [],
        )

    @cached_property
    def _for_cutoff(self) -> LabeledProba:
        is_event = self._classes == self.real.schema.positive
        folds = self._folds_holding(self.refits, _EVENTS_FOR_CUTOFF, is_event)
        return self._held_out(self.refits, folds).calibrated(self._for_refits)

    def spread(self) -> LabeledProba:
        """Probabilities spread as those of new rows will be, with no further refit if the rows are many."""
        if self._own_rows_are_typical or self._without_refit is not None:
            return self._typical
        rows = self._held_out(self.stand_ins, self._calibration_folds)
        return rows.calibrated(self._for_refits) if len(rows.y) >= _ROWS_FOR_SPREAD else self._typical

    @cached_property
    def _typical(self) -> LabeledProba:
        return (
            self._in_sample.calibrated(self.calibration) if self._own_rows_are_typical else self._for_cutoff
        )

    @property
    def _own_rows_are_typical(self) -> bool:
        """Rules and linear scores spread their own rows as they do new ones; forests do not.

        Nor does a tree once rows are weighted, as its leaves keep the heavy class's own rows from high risks.
        """
        model = self.model
        is_unweighted = self.real.population_weight is None
        are_rules_typical = model.rule_count() is not None and (is_unweighted or model.calibrates_itself)
        is_simple = model.is_log_linear or are_rules_typical or self._hardly_overfits
        return self.predict is not None and is_simple and (model.is_prefitted or not model.memorizes_rows)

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
    def _own_prediction(self) -> Prediction:
        assert self.predict is not None
        return self.predict(self._sampled_rows)

    @cached_property
    def _in_sample(self) -> LabeledProba:
        return self._labeled_sample(self._own_prediction)

    @cached_property
    def _without_refit(self) -> LabeledProba | None:
        """Held-out predictions that cost no further fit, where there are such."""
        if self._hardly_overfits:
            return self._in_sample
        is_as_given = self.fitted.y is self.real.y and self.fitted.schema is self.real.schema
        if self.out_of_bag is not None and is_as_given:
            return self._labeled_sample(self.out_of_bag(self._sampled_rows))
        return None

    def _held_out(self, refits: Refits, folds: list[int]) -> LabeledProba:
        """Uncalibrated predictions by fits that did not see their rows, in the population's class shares."""
        if self._without_refit is not None:
            return self._without_refit
        if parts := [refits.held_out[fold] for fold in folds]:
            return LabeledProba.concatenate(parts).with_class_shares(self.prior)
        # The rows are too few to split, so nothing shows that the model knows more than the class shares.
        no_rows, no_proba = np.arange(0), np.empty((0, len(self.prior)))
        return self._labeled(no_rows, Prediction(no_rows, no_proba)).with_class_shares(self.prior)

    def _folds_holding(self, refits: Refits, n_events: int, is_event: np.ndarray) -> list[int]:
        """Predict inner folds until they hold `n_events` rows of the classes in the mask `is_event`.

        A fold whose refit failed is passed over, and so are rows of a class that the refit never saw.
        """
        folds: list[int] = []
        for fold in self.folds if self._without_refit is None else ():
            if fold not in refits.held_out:
                training, rows = self.folds.split(fold)
                is_seen = np.bincount(self.real.y[training], minlength=len(self.prior)) > 0
                rows = self._thinned(rows[is_seen[self.real.y[rows]]], _MAX_ROWS_PER_CLASS)
                prediction = refits.predict(fold, rows) if len(rows) and is_seen.sum() > 1 else None
                if prediction is None:
                    continue
                refits.held_out[fold] = self._labeled(rows, prediction)
            folds.append(fold)
            n_events -= int(is_event[refits.held_out[fold].y].sum())
            if n_events <= 0:
                break
        return folds

    @cached_property
    def _sampled_rows(self) -> np.ndarray:
        return self._thinned(np.arange(len(self.real)), _MAX_ROWS_PER_CLASS)

    def _labeled_sample(self, prediction: Prediction) -> LabeledProba:
        return self._labeled(self._sampled_rows, prediction).with_class_shares(self.prior)

    def _thinned(self, rows: np.ndarray, size: int, is_random: bool = True) -> np.ndarray:
        """With a sample of about `size` rows in place of each class of twice as many or more.

        Evenly spaced rows serve to compare two fits, but misrepresent a table whose rows alternate.
        """
        if len(rows) < 2 * size:
            return rows
        y = self.real.y[rows]
        samples = []
        for label in np.flatnonzero(self.real.class_counts):
            own = rows[y == label]
            spaced = own[:: max(len(own) // size, 1)]
            samples.append(own[sample_rows(len(own), len(spaced))] if is_random else spaced)
        return np.sort(np.concatenate(samples))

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
