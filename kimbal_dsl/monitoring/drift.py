"""Drift detection without labels: how far the score and each tested column have moved since training."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io.raw import RawTable, match_columns
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.training_summary import MISSING_BIN, UNSEEN_BIN, ColumnSummary, rounded_risks
from kimbal_dsl.monitoring.eligibility import Eligibility
from kimbal_dsl.monitoring.feed import FeedCheck, moves_with_time
from kimbal_dsl.monitoring.stability import ACT_PSI, WATCH_PSI, Stability
from kimbal_dsl.parsing.categories import category_codes
from kimbal_dsl.parsing.cells import Cells
from kimbal_dsl.schema.apply import missing_words_of
from kimbal_dsl.table import Column

# From worst to best. `noise` is an index that so few rows could give by chance; `unjudged` is bound to move.
Status = Literal["broken", "shifted", "watch", "noise", "stable", "unjudged"]
_RANKS = {"broken": 0, "shifted": 1, "watch": 2, "noise": 3, "stable": 3, "unjudged": 4}
# The share flagged calls for action once its odds are this many times greater or smaller.
_ACT_RATIO = 2.0
# Past this ratio, it is worth watching.
_WATCH_RATIO = 1.5
# The new categories that are named for each column.
_MAX_NEW_CATEGORIES = 10


@dataclass(frozen=True, eq=False)
class Shift:
    """A histogram in training and now. `fault` says why a column is `broken`."""

    trained: ColumnSummary
    counts: np.ndarray
    stability: Stability
    status: Status
    fault: str = ""
    new_categories: tuple[str, ...] = ()
    new_category_rows: int = 0
    new_gaps: int = 0


@dataclass(frozen=True, eq=False)
class Drift:
    """`columns` are worst first. `flagged` is the share given the positive class.

    A model that kept no summary of its scores has no `score`, and no `trained_flagged`.
    `left_out` rows failed the `condition`, and are not among the `rows`. `filtered_by` is as in
    `TrainingSummary`, less the columns that the condition reads.
    """

    rows: int
    columns: tuple[Shift, ...]
    score: Shift | None
    flagged: float
    trained_flagged: float | None
    flagged_status: Status
    filtered_by: tuple[str, ...] = ()
    condition: str = ""
    left_out: int = 0

    @property
    def needs_action(self) -> bool:
        shifts = (*self.columns, *filter(None, [self.score]))
        return self.flagged_status == "shifted" or any(s.status in ("broken", "shifted") for s in shifts)


class DriftMonitor:
    """Accumulates new rows batch by batch, in constant memory.

    Only the rows that pass `eligibility` can shift. Any can break the feed, as `predict` scores them all.
    """

    def __init__(self, pipeline: FittedPipeline, eligibility: Eligibility | None = None) -> None:
        if pipeline.summary is None:
            raise KimbalError(
                "this model lacks the summary of its training rows that `drift` needs, "
                "as do models of older releases and cards without counts of rows",
                "run its spec again with this kimbal, and use that model",
            )
        self._pipeline, self._summary, self._feed = pipeline, pipeline.summary, FeedCheck.of(pipeline)
        self._eligibility = eligibility
        self._whole_feed = FeedCheck.of(pipeline) if eligibility else self._feed
        self._score_counts = [np.zeros(len(score.risk.counts)) for score in self._summary.scores]
        self._n_flagged = 0
        self._new_names: dict[int, dict[str, None]] = {}
        self._new_rows = np.zeros(len(pipeline.schema.columns), np.int64)

    @property
    def rows(self) -> int:
        return self._feed.rows

    def add(self, X: np.ndarray, raw: RawTable) -> None:
        """Count a batch, which `raw` holds as it was written."""
        if self._eligibility:
            self._whole_feed.add(X)
            if not len(rows := np.flatnonzero(self._eligibility.passes(raw))):
                return
            X, raw = X[rows], raw.take(rows)
        self._feed.add(X)
        prediction, schema = self._pipeline.predict(X), self._pipeline.schema
        self._n_flagged += int(np.count_nonzero(prediction.labels == schema.positive))
        for score, counts in zip(self._summary.scores, self._score_counts, strict=True):
            counts += score.risk.histogram(rounded_risks(prediction, schema.positive))
        for position in (trained.column for trained in self._summary.columns):
            column = schema.columns[position]
            if not (column.categories or column.order) or (X[:, position] >= 0).all():
                continue
            for name in match_columns([column.name], raw.columns, raw.title).values():
                found = _unseen_categories(column, Cells(raw.columns[name], missing_words_of(column)))
                names = self._new_names.setdefault(position, {})
                names |= dict.fromkeys(
                    [n for n in found if n not in names][: _MAX_NEW_CATEGORIES - len(names)]
                )
                self._new_rows[position] += sum(found.values())

    def result(self) -> Drift:
        """The verdicts on the rows so far, of which there must be some."""
        faults = {fault.column: fault.text for fault in self._whole_feed.faults()}
        columns = [self._column_shift(i, faults) for i in range(len(self._summary.columns))]
        columns.sort(key=lambda shift: (_RANKS[shift.status], -shift.stability.psi))
        rows, flagged, filtered_by = self.rows, self._n_flagged / self.rows, self._summary.filtered_by
        drift = Drift(rows, tuple(columns), None, flagged, None, "unjudged", filtered_by)
        if self._eligibility:
            filters = self._eligibility.filters
            applied = {*filters.program.derived, *(column.name for column in filters.inputs)}
            drift = replace(
                drift,
                filtered_by=tuple(name for name in filtered_by if name not in applied),
                condition=self._eligibility.text,
                left_out=self._whole_feed.rows - rows,
            )
        if not self._summary.scores:
            return drift
        # Rows that the model was trained on are compared with its scores of those.
        stability, trained, counts = min(
            (
                (Stability.of(score.risk.counts, score.rows, counts), score, counts)
                for score, counts in zip(self._summary.scores, self._score_counts, strict=True)
            ),
            key=lambda candidate: candidate[0].psi,
        )
        score = Shift(trained.risk, counts, stability, self._status(stability))
        status = self._flagged_status(trained.flagged, trained.rows)
        if status == "shifted" and self._pipeline.model.memorizes_rows and not stability.is_significant(1):
            status = "watch"  # The held-out share comes from fewer trees or another fit, and is only rough.
        return replace(drift, score=score, trained_flagged=trained.flagged, flagged_status=status)

    @property
    def _n_tests(self) -> int:
        """One for each column, the score and the share flagged."""
        return len(self._summary.columns) + 2

    def _column_shift(self, i: int, faults: dict[int, str]) -> Shift:
        trained, counts, stability = (
            self._summary.columns[i],
            self._feed.histograms[i],
            self._feed.stability(i),
        )
        position = trained.column
        column = self._pipeline.schema.columns[position]
        status = "unjudged" if moves_with_time(column) else self._status(stability)
        # An ordered column's new categories are read as missing.
        new_rows = int(self._new_rows[position] if column.order else counts[UNSEEN_BIN])
        gaps = max(0, int(counts[MISSING_BIN]) - (new_rows if column.order else 0))
        return Shift(
            trained,
            counts,
            stability,
            "broken" if position in faults else status,
            faults.get(position, ""),
            tuple(self._new_names.get(position, ())) if new_rows else (),
            new_rows,
            0 if self._summary.had_gaps(trained) else gaps,
        )

    def _status(self, stability: Stability) -> Status:
        if stability.reaches(ACT_PSI, self._n_tests):
            return "shifted"
        if stability.psi < WATCH_PSI:
            return "stable"
        return "watch" if stability.is_significant(self._n_tests) else "noise"

    def _flagged_status(self, trained: float, n_trained: float) -> Status:
        """A rare class's cut-off lies inside the score's top bin, so its share gets a test of its own."""
        counts = np.array([self._n_flagged, self._feed.rows - self._n_flagged])
        now = self._n_flagged / self._feed.rows
        # The two odds, cross-multiplied. A plain ratio could never double from over 50%.
        less, more = sorted([trained * (1 - now), now * (1 - trained)])
        if more <= _WATCH_RATIO * less:
            return "stable"
        if not Stability.of(np.array([trained, 1 - trained]), n_trained, counts).is_significant(
            self._n_tests
        ):
            return "noise"
        return "shifted" if more >= _ACT_RATIO * less else "watch"


def _unseen_categories(column: Column, cells: Cells) -> dict[str, int]:
    """The rows of each value that is none of the column's categories, the commonest first."""
    distinct, spellings = cells.distinct, dict(column.format.spellings if column.format else ())
    codes = category_codes(distinct, column.order or column.categories or (), spellings, cells.missing)
    unseen = np.flatnonzero(codes < 0)
    unseen = unseen[np.argsort(-distinct.counts[unseen], kind="stable")]
    return dict(zip(distinct.texts_at(unseen), distinct.counts[unseen].tolist(), strict=True))
