"""An estimator's fitted pipeline, completed only as far as each use needs."""

from dataclasses import replace
from threading import RLock
from typing import Any

from kimbal_dsl.core.thread_limits import limit_thread_pools
from kimbal_dsl.engine.final_model import final_pipeline
from kimbal_dsl.engine.fitting import FitState
from kimbal_dsl.methods.pipeline import FittedPipeline


class DeferredPipeline:
    """Given a fit, it keeps the training rows until it is calibrated, which pickling forces.

    Its model's rules and classes must not depend on calibration.
    """

    def __init__(self, source: FitState | FittedPipeline) -> None:
        self._fit = source if isinstance(source, FitState) else None
        self._pipeline = None if isinstance(source, FitState) else source
        self._lock = RLock()
        self.model = source.output if isinstance(source, FitState) else source.model

    def for_labels(self) -> FittedPipeline:
        """Complete, except that its probabilities may be uncalibrated."""
        with self._lock:
            if self._pipeline is None:
                assert self._fit is not None
                self._pipeline = final_pipeline(replace(self._fit, calibrator=None), is_stored=False)
            return self._pipeline

    def calibrated(self) -> FittedPipeline:
        with self._lock:
            if self._fit is not None and self._fit.calibrator is not None:
                with limit_thread_pools():
                    self._pipeline = self.for_labels().with_calibration(self._fit.calibrator.calibration)
                self._fit = None
            return self.for_labels()

    def __reduce__(self) -> tuple[Any, ...]:
        return DeferredPipeline, (self.calibrated(),)
