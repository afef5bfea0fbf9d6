"""A result's held-out risks, read and summarized once for every plot and table of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.evaluation.accumulator import Estimate, ScoreAccumulator
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.evaluation.risk_tables import ThresholdCurve, calibration_table, gains_table
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.views.curves import has_curves

NO_RISKS = "Its risks cannot be checked, as the test rows lack either the positive class or any other."
CALIBRATION_METRICS = ("slope", "intercept")
# The threshold probabilities of the decision curve's table: 1% to 99%.
_THRESHOLDS = np.arange(1, 100) / 100
# As many results as one chart compares stay in memory.
_CACHED_RESULTS = 6


@dataclass(frozen=True, eq=False)
class HeldOutRisks:
    """The first run's predictions of the positive class (1 in `rows`) against the rest (0).

    Only that run is sure to hold each fit's own calibrated risks; see `FoldOutcome`. It also tests no row
    twice. `rows` has both classes and no weight of 0; `fold_edges` [folds + 1] bounds each fold's rows.
    """

    outcome: str  # As in `relapse = yes`.
    rows: HeldOutPredictions
    fold_edges: np.ndarray

    @cached_property
    def curve(self) -> ThresholdCurve:
        return ThresholdCurve.of(self.rows)

    @cached_property
    def calibration(self) -> dict[str, np.ndarray]:
        return calibration_table(self.rows, self.curve)

    @cached_property
    def gains(self) -> dict[str, np.ndarray]:
        return gains_table(self.curve)

    @property
    def decision_curve(self) -> dict[str, np.ndarray]:
        return {
            "threshold": _THRESHOLDS,
            "net_benefit": self.curve.net_benefit(_THRESHOLDS),
            "treat_all": self.curve.net_benefit_of_all(_THRESHOLDS),
            "treat_none": np.zeros(len(_THRESHOLDS)),
        }

    @cached_property
    def _calibration_estimates(self) -> dict[str, Estimate]:
        accumulator = ScoreAccumulator(CALIBRATION_METRICS, self.rows.y, 2, len(self.fold_edges) - 1)
        for fold, edges in enumerate(pairwise(self.fold_edges)):
            positions = np.arange(*edges)
            accumulator.add(0, fold, positions, self.rows.take(positions))
        return accumulator.estimates()

    def calibration_estimates(self, result: Result) -> dict[str, Estimate]:
        """The slope and the intercept: the result's own scores where it has them, so that they agree."""
        return {
            name: result.metrics.get(name) or self._calibration_estimates[name]
            for name in CALIBRATION_METRICS
        }

    def subject(self, result: Result) -> str:
        """What the rows are, as a caption begins."""
        # A saved model may have been trained on these very rows.
        kind = "A saved model's" if result.is_saved_model else "Held-out"
        text = f"{kind} risks of `{self.outcome}`"
        text += " against the rest" if len(result.classes) > 2 else ""
        text += ", weighted" if self.rows.weight is not None else ""
        return text + (", in the first run" if result.eval_options and result.eval_options.runs > 1 else "")


def load_risks(folder: RunFolder, result: Result) -> HeldOutRisks | None:
    """None until the result has ended, or if its test rows are all positive or none is."""
    if not has_curves(result):
        return None
    target, positive = (
        folder.record.datasets[result.dataset].report.target,
        folder.record.positive_class(result),
    )
    path = folder.predictions_file(result)
    try:
        status = path.stat()
        return _read_first_run(path, target, positive, (status.st_mtime_ns, status.st_size))
    except (OSError, LookupError, ValueError, TypeError, NotImplementedError) as error:
        raise KimbalError(f"`{path}` is missing or damaged ({error})", "run the spec again") from None


def risk_records(folder: RunFolder, result: Result, table: str) -> Iterator[dict[str, Any]]:
    """The rows of the table `calibration`, `gains` or `decision_curve`, with unrounded numbers."""
    if risks := load_risks(folder, result):
        columns = getattr(risks, table)
        overall = risks.calibration_estimates(result) if table == "calibration" else {}
        for cells in zip(*(column.tolist() for column in columns.values()), strict=True):
            yield dict(zip(columns, cells, strict=True)) | {name: e.mean for name, e in overall.items()}


@lru_cache(maxsize=_CACHED_RESULTS)
def _read_first_run(
    path: Path, target: str, positive: str, _file_version: tuple[int, int]
) -> HeldOutRisks | None:
    import pyarrow.parquet as pq

    parts = []
    with pq.ParquetFile(path) as file:
        names = ["run", "fold", "actual", "prediction", f"p_{positive}", "weight"]
        for batch in file.iter_batches(columns=[name for name in names if name in file.schema_arrow.names]):
            frame = batch.to_pandas(ignore_metadata=True)
            weight = frame["weight"].to_numpy(np.float64) if "weight" in frame else np.ones(len(frame))
            columns = (
                frame["fold"].to_numpy(np.int64),
                (frame["actual"] == positive).to_numpy(np.int32),
                (frame["prediction"] == positive).to_numpy(np.int32),
                frame[f"p_{positive}"].to_numpy(np.float64),
                weight,
            )
            is_first = frame["run"].to_numpy(np.int64) == 1
            parts.append([column[is_first & (weight != 0)] for column in columns])
            if not is_first.all():  # Runs are stored in order.
                break
    fold, y, labels, risk, weight = map(np.concatenate, zip(*parts, strict=True))
    if not (np.isfinite(risk + weight).all() and (weight > 0).all()):
        raise ValueError("bad risk or weight")
    if y.all() or not y.any():
        return None
    proba = np.column_stack([1 - risk, risk]).clip(0, 1)
    rows = HeldOutPredictions(y, labels, proba, 1, weight=None if (weight == 1).all() else weight)
    return HeldOutRisks(f"{target} = {positive}", rows, np.flatnonzero(np.diff(fold, prepend=-1, append=-1)))
